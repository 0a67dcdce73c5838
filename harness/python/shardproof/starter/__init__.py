"""The subject and the scenario that `shardproof init` copies."""

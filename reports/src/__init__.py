"""The commands `shardproof report` and `shardproof compare` (docs/dashboard.md).

`report` turns results files into a static site. `compare` is the regression gate: it fails if a run
is worse than an earlier one. Only `dashboard` needs more than the standard library.

A benchmark's floor is the time that the machine needs to move the same bytes in the simplest way.
It is measured beside the benchmark, and so shows how fast the machine was in that run.
"""

"""Writes the script and the report of `shardproof repro` (docs/reproducers.md).

Read `plan.py` for the input, and then `reproducer.py`. Nothing here imports PyTorch: only the
script does.
"""

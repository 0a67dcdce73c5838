"""Implements ci/gpu, which builds, tests and times shardproof on a GPU (docs/gpu.md).

It needs only the standard library. Start reading at `main`.
"""

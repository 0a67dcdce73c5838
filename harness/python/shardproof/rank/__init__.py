"""The rank's end of the protocol (docs/protocol.md), for any Python subject.

It runs on the interpreter under test, so it uses only the standard library and PyTorch.
"""

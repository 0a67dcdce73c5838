"""Turns a Python subject, which is a module of functions under test, into a rank program.

Each rank has a warden: the process that starts it, sends it requests and checks its replies
(docs/protocol.md). To follow a request, read `server`, then `request_handler`, then `operations`.

This code runs on the interpreter under test. It must work with Python 3.8 and PyTorch 2.3, and may
use only the standard library, PyTorch and NumPy.
"""

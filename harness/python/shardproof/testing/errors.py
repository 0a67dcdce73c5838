"""The exceptions for a run that gives no verdict. A case that fails raises nothing."""

from __future__ import annotations


class UsageError(ValueError):
    """An argument or a scenario is bad, or `resume` cannot test the command. This is status 2."""


class HarnessError(RuntimeError):
    """The harness or its environment failed, as without PyTorch. This is status 3."""


def error_for(status: int, message: str) -> UsageError | HarnessError:
    """Returns the exception for the binary's exit status and its message."""
    return UsageError(message) if status == 2 else HarnessError(message)

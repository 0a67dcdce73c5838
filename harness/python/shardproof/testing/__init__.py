"""Runs scenarios and resume checks from Python, and returns their results (docs/pytest.md).

It needs only the standard library, and imports neither PyTorch nor pytest.
"""

from .errors import HarnessError, UsageError
from .results import CaseResult, Result, Verdict
from .resume_check import resume
from .runner import Case, Runner, run

__all__ = [
    "Case",
    "CaseResult",
    "HarnessError",
    "Result",
    "Runner",
    "UsageError",
    "Verdict",
    "resume",
    "run",
]

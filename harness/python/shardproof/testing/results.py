"""The results of a run, as typed values."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal, Mapping

Verdict = Literal["pass", "wrong", "error", "hang", "crash", "skip", "known", "fixed"]


@dataclass(frozen=True)
class CaseResult:
    """How one case fared. `str()` gives the whole account, with logs and a command to rerun it."""

    name: str
    verdict: Verdict
    failed: bool  # Whether the verdict fails a run. A skip does only under --no-skips.
    message: str  # Where and how it failed, or why it was skipped.
    subject: str
    seconds: float
    details: Mapping[str, Any] = field(repr=False)  # The case as it stands in a results file.

    def __bool__(self) -> bool:
        return not self.failed and self.verdict != "skip"

    def __str__(self) -> str:
        lines = [self.message] if self.message else []
        outputs = {
            f"log of rank {log['rank']} ({log['file']})": log["tail"]
            for log in self.details.get("logs", ())
        }
        outputs["the program's output"] = self.details.get("program", {}).get("output", "")
        for title, text in outputs.items():
            if text.strip():
                lines += [f"{title}:", textwrap.indent(text.strip(), "  | ")]
        if self.failed:
            lines.append(f"rerun: {self.details['rerun']}")
        heading = f"{self.verdict.upper()}  {self.name}  ({self.subject})"
        return "\n".join([heading, *(textwrap.indent(line, "  ") for line in lines)])


@dataclass(frozen=True)
class Result:
    """How a run fared. It is true if it has `passed`, and `str()` describes what did not pass."""

    cases: tuple[CaseResult, ...]
    environment: Mapping[str, Any] = field(repr=False)  # As it stands in a results file.

    @property
    def passed(self) -> bool:
        """Whether no case failed and not all were skipped, as for exit status 0."""
        return not self.failures and any(self.cases)

    @property
    def failures(self) -> tuple[CaseResult, ...]:
        return tuple(case for case in self.cases if case.failed)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """The verdict of each case, by its name."""
        return {case.name: case.verdict for case in self.cases}

    def assert_passed(self) -> None:
        """Raises AssertionError with the whole account, unless the run has `passed`."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if not self.passed:
            raise AssertionError(str(self))

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        verdicts = [case.verdict for case in self.cases]
        counts = [f"{verdicts.count(each)} {each}" for each in dict.fromkeys(verdicts)]
        shown = [str(case) for case in self.cases if case.verdict != "pass"]
        return "\n".join([f"verdicts: {', '.join(counts)}", *shown])


def parse_result(document: Mapping[str, Any]) -> Result:
    """Converts the document that `--json` writes."""
    environment = document["environment"]
    harmless = ("pass", "known") if environment["no_skips"] else ("pass", "known", "skip")
    cases = tuple(
        CaseResult(
            name=case["name"],
            verdict=case["verdict"],
            failed=case["verdict"] not in harmless,
            message=case["message"],
            subject=case["subject"],
            seconds=case["seconds"],
            details=case,
        )
        for case in document["cases"]
    )
    return Result(cases, environment)

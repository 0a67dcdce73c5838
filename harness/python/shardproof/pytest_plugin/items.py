"""A scenario file as a pytest collector, and each of its cases as a test."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import pytest

from ..testing import Case, CaseResult, HarnessError, Result, Runner, UsageError


class CaseFailure(Exception):
    """A case has failed. Its text is the whole account, so no traceback is shown."""


class KnownFailure(CaseFailure):
    """A case has failed in the way that a [[known_failure]] records."""


class ScenarioFile(pytest.File):
    def __init__(self, *, runner: Runner, is_guess: bool, **arguments: Any) -> None:
        """`is_guess` says that only the file's content made it a scenario."""
        super().__init__(**arguments)
        self.runner = runner
        self._is_guess = is_guess
        self._cases: list[Case] = []
        self._results_ahead: dict[Case, Result] = {}
        self._started: set[Case] = set()

    def collect(self) -> Iterator[CaseItem]:
        try:
            self._cases = self.runner.list_cases(self.path)
        except (UsageError, HarnessError) as error:
            message = f"shardproof: {error}"
            if self._is_guess and "bad scenario file" in message:
                message += "\nIf this file is no scenario, leave it out with pytest's --ignore."
            raise self.CollectError(message) from None
        for case in self._cases:
            # The test's ID already has the folder.
            name = case.name[case.scenario.rfind("/") + 1 :]
            yield CaseItem.from_parent(self, name=name, case=case, file=self)

    def result_of(self, case: Case) -> Result:
        """Runs the case, unless it has just run along with another case of its program."""
        self._started.add(case)
        if case not in self._results_ahead:
            cases = self._cases_to_run_with(case)
            result = self.runner.run_cases(cases, self.path)
            for each, own in zip(cases, result.cases):
                self._results_ahead[each] = Result((own,), result.environment)
        return self._results_ahead.pop(case)

    def _cases_to_run_with(self, case: Case) -> list[Case]:
        """A program's cases share a recording and a sweep, so those still to come run together."""
        if not case.program:
            return [case]
        to_come = {
            item.case
            for item in self.session.items
            if isinstance(item, CaseItem) and item.parent is self
        }
        to_come -= self._started
        to_come.add(case)
        return [each for each in self._cases if each.program == case.program and each in to_come]


class CaseItem(pytest.Item):
    # Many a conftest.py reads this of every item.
    fixturenames: tuple[str, ...] = ()

    def __init__(self, *, case: Case, file: ScenarioFile, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.case = case
        self._file = file
        self.software = ""  # The subject and the PyTorch that the case ran on, once it has run.
        self.add_marker("shardproof")
        # An expression of -k cannot hold "=".
        self.extra_keyword_matches.add(self.name.replace("=", ":"))

    def runtest(self) -> None:
        try:
            result = self._file.result_of(self.case)
        except (UsageError, HarnessError) as error:
            raise CaseFailure(f"shardproof: {error}") from None
        (own,) = result.cases
        if not self.case.program:
            torch = result.environment.get("torch")
            joint = " " if own.subject == "pytorch" else " with torch "
            self.software = own.subject + (joint + torch if torch else "")
        self._conclude(own)

    def _conclude(self, result: CaseResult) -> None:
        """Gives the test the outcome that stands for the verdict."""
        if result.verdict in ("known", "fixed"):
            # With the marker, pytest itself deals with an unexpected pass, and with --runxfail.
            is_known = result.verdict == "known"
            reason = result.details["known_failure"]["reason"] if is_known else result.message
            self.add_marker(pytest.mark.xfail(reason=reason, strict=True, raises=KnownFailure))
            if is_known:
                raise KnownFailure(str(result))
        elif result.failed:
            raise CaseFailure(str(result))
        elif result.verdict == "skip":
            pytest.skip(result.message)

    def repr_failure(self, excinfo: Any, style: Any = None) -> Any:
        if isinstance(excinfo.value, CaseFailure):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

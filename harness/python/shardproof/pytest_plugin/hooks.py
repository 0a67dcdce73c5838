"""The hooks and the fixture, which share one runner for each subject until pytest ends."""

from __future__ import annotations

import collections
from pathlib import Path
from typing import Any, Generator

import pytest

from ..testing import Runner
from .items import CaseItem, ScenarioFile
from .recognition import Recogniser, may_be_scenario
from .settings import Settings


class ScenarioHooks:
    def __init__(self, config: pytest.Config) -> None:
        self._settings = Settings(config)
        self._recogniser = Recogniser()
        self._runners: dict[str | None, Runner] = {}
        self._cases_on: collections.Counter[str] = collections.Counter()

    def _runner_for(self, file: Path) -> Runner:
        settings = self._settings
        subject = settings.subject_for(file)
        if subject not in self._runners:
            self._runners[subject] = Runner(
                subject,
                python=settings.python,
                options=settings.options,
                env=settings.variables(),
                cwd=settings.working_folder,
            )
        return self._runners[subject]

    @pytest.fixture
    def shardproof_runner(self, request: pytest.FixtureRequest) -> Runner:
        """A `shardproof.testing.Runner` with the subject and the ranks of the scenario tests."""
        return self._runner_for(request.path)

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ScenarioFile | None:
        if not may_be_scenario(file_path):
            return None
        is_named = parent.session.isinitpath(file_path)
        is_guess = not (is_named or self._settings.is_declared_scenario(file_path))
        if is_guess and not self._recogniser.is_scenario(file_path):
            return None
        collector: ScenarioFile = ScenarioFile.from_parent(
            parent, path=file_path, runner=self._runner_for(file_path), is_guess=is_guess
        )
        return collector

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if not isinstance(item, CaseItem) or (report := outcome.get_result()).when != "call":
            return
        report.shardproof_software = item.software  # Under xdist, only reports reach the summary.
        if report.skipped and isinstance(report.longrepr, tuple):
            report.longrepr = (str(item.path), 1, report.longrepr[2])  # Not a line of this plugin.

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if software := getattr(report, "shardproof_software", ""):
            self._cases_on[software] += 1

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for software, count in self._cases_on.items():
            cases = "1 case" if count == 1 else f"{count} cases"
            terminalreporter.write_line(f"shardproof: {cases} on {software}")

    def pytest_sessionfinish(self) -> None:
        for runner in self._runners.values():
            runner.close()

    # An internal error can skip the end of the session.
    pytest_unconfigure = pytest_sessionfinish

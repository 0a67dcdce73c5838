"""Prepares the conformance page, a table of each scenario's outcome on each subject."""

from __future__ import annotations

import hashlib
import re
from collections import Counter
from dataclasses import dataclass, field

from ..results import VERDICTS, Case, Run

# Maps each outcome to its label on the page, from the worst outcome to the best.
OUTCOMES = {
    "failed": "failure",
    "bug": "known bug",
    "documented": "documented",
    "skip": "skipped",
    "pass": "pass",
}


def outcome_of(case: Case, run: Run) -> str:
    if run.fails(case):
        return "failed"
    if case.verdict == "known":
        return "documented" if case.by_design else "bug"
    return case.verdict


@dataclass
class Column:
    """A subject, in one version, on one backend and device."""

    label: str
    platform: str
    # Maps a case's name to the case and its outcome.
    cases: dict[str, tuple[Case, str]] = field(default_factory=dict)

    @property
    def totals(self) -> list[tuple[str, int]]:
        counts = Counter(outcome for _, outcome in self.cases.values())
        return [(outcome, counts[outcome]) for outcome in reversed(OUTCOMES) if counts[outcome]]


def anchor_for(kind: str, *identity: str) -> str:
    """Returns an HTML id that is the same in every report, so that links keep working."""
    return f"{kind}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:12]}"


def cell_anchor(column: Column, scenario: str) -> str:
    return anchor_for("cell", column.label, column.platform, scenario)


@dataclass
class Cell:
    """The cases of one scenario in one column."""

    column: Column
    scenario: str
    cases: list[tuple[Case, str]]  # Each has its outcome, and the worst comes first.

    @property
    def anchor(self) -> str:
        return cell_anchor(self.column, self.scenario)

    @property
    def outcome(self) -> str:
        return self.cases[0][1]

    @property
    def share(self) -> str:
        """How many of the cases have the worst outcome, as in "1/2". It is empty if all do."""
        alike = sum(outcome == self.outcome for _, outcome in self.cases)
        return f"{alike}/{len(self.cases)}" if alike < len(self.cases) else ""


@dataclass
class Row:
    scenario: str
    description: str
    cells: list[Cell | None]

    @property
    def is_all_pass(self) -> bool:
        return all(cell is None or cell.outcome in ("pass", "skip") for cell in self.cells)


def _column_order(column: Column) -> tuple[bool, list[str], str]:
    """Puts the reference first, and sorts versions by number, so that 2.3 precedes 2.14."""
    words = [word.zfill(8) if word.isdigit() else word for word in re.split(r"(\d+)", column.label)]
    return column.label != "reference", words, column.platform


def columns_of(runs: list[Run]) -> list[Column]:
    """Groups the runs' cases into columns. If several runs have a case, the last one counts.

    A program's cases are left out, because they say nothing about the run's subject.
    """
    columns: dict[tuple[str, str], Column] = {}
    for run in runs:
        key = (run.label, run.machine.platform)
        cases = columns.setdefault(key, Column(*key)).cases
        cases.update(
            {case.name: (case, outcome_of(case, run)) for case in run.cases if not case.is_program}
        )
    return sorted((column for column in columns.values() if column.cases), key=_column_order)


def _severity(judged: tuple[Case, str]) -> tuple[int, int]:
    return list(OUTCOMES).index(judged[1]), VERDICTS.index(judged[0].verdict)


def topics_of(columns: list[Column]) -> dict[str, list[Row]]:
    """Returns the table's rows, grouped by the scenarios' folders."""
    rows: dict[str, Row] = {}
    for place, column in enumerate(columns):
        for judged in sorted(column.cases.values(), key=_severity):
            name, description = judged[0].scenario, judged[0].description
            row = rows.setdefault(name, Row(name, description, [None] * len(columns)))
            cell = row.cells[place] = row.cells[place] or Cell(column, name, [])
            cell.cases.append(judged)
    topics: dict[str, list[Row]] = {}
    for name in sorted(rows):
        topics.setdefault(name.partition("/")[0], []).append(rows[name])
    return topics

"""Prepares the top of the overview: the cases that need attention, by name."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..results import Case
from .conformance import Column, cell_anchor
from .programs import Program

MOST_LINES, LONGEST_LINE = 4, 200


@dataclass
class ListedCase:
    case: Case
    outcome: str
    where: str  # The subject, or the command.
    link: str

    @property
    def excerpt(self) -> str:
        """The start of the case's message."""
        lines = self.case.message.splitlines()
        shown = [
            line if len(line) <= LONGEST_LINE else line[:LONGEST_LINE] + "…"
            for line in lines[:MOST_LINES]
        ]
        return "\n".join(shown) + (" …" if len(lines) > MOST_LINES else "")


@dataclass
class Overview:
    cases: list[ListedCase]

    def with_outcome(self, outcome: str) -> list[ListedCase]:
        return [each for each in self.cases if each.outcome == outcome]

    @property
    def counts(self) -> Counter[str]:
        return Counter(each.outcome for each in self.cases)

    @property
    def checked(self) -> int:
        return len(self.cases) - self.counts["skip"]


def overview_of(columns: list[Column], programs: list[Program]) -> Overview:
    cases = [
        ListedCase(
            each.case,
            each.outcome,
            program.title if program.is_command else program.label,
            f"resume.html#{each.anchor}",
        )
        for program in programs
        for each in program.cases.values()
    ]
    cases += [
        ListedCase(
            case,
            outcome,
            ", ".join(filter(None, [column.label, column.platform])),
            f"conformance.html#{cell_anchor(column, case.scenario)}",
        )
        for column in columns
        for case, outcome in column.cases.values()
    ]
    return Overview(cases)

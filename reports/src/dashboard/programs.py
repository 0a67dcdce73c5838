"""Prepares the resume page: each training command that was tested, with its cases' timelines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..program import ProgramResult
from ..results import Case, Run
from .conformance import anchor_for, outcome_of

# Maps the last part of a case's name to what the case resumes from.
INTERRUPTIONS = {
    "clean": "the folder after each completed save",
    "kill": "the folder at every file call, and in the middle of a write",
    "power_cut": "what a power cut may leave on the disk at those moments",
}


@dataclass
class ProgramCase:
    case: Case
    outcome: str
    # It is a key of INTERRUPTIONS, or empty if the case stands for the whole program.
    interruption: str
    anchor: str


@dataclass
class Program:
    """A command given to `resume`, or one combination of a [program] scenario's matrix."""

    title: str
    is_command: bool
    label: str
    cases: dict[str, ProgramCase] = field(default_factory=dict)  # The keys are interruptions.

    @property
    def description(self) -> str:
        return "" if self.is_command else next(iter(self.cases.values())).case.description

    @property
    def has_failed(self) -> bool:
        return any(each.outcome == "failed" for each in self.cases.values())


def _split(case: Case) -> tuple[str, str]:
    name, _, last = case.name.rpartition("/")
    return (name, last) if name and last in INTERRUPTIONS else (case.name, "")


def programs_of(runs: list[Run]) -> list[Program]:
    """Returns the programs, the failing ones first. If several runs have a case, the last counts.

    Every `resume` gives its cases the same names, so its programs are told apart by their commands.
    """
    found: dict[tuple[str, str], Program] = {}
    for run in runs:
        for case in (case for case in run.cases if case.is_program):
            name, interruption = _split(case)
            # A run of scenarios records the version of its subject, which a program need not use.
            key = (run.command or name, run.label if run.command else case.subject)
            cases = found.setdefault(key, Program(key[0], bool(run.command), key[1])).cases
            cases.pop("", None)  # An earlier run's verdict on the whole program is out of date.
            anchor = anchor_for("program", *key, interruption)
            cases[interruption] = ProgramCase(case, outcome_of(case, run), interruption, anchor)
    return sorted(found.values(), key=lambda program: (not program.has_failed, program.title))


def timeline_data(program: ProgramResult) -> dict[str, Any]:
    """Returns what shardproof-timeline.js draws. An entry is a list, to keep the page small."""
    return {
        "entries": [
            [
                *(each.rank, each.call, each.path, each.byte, each.step),
                *(each.moments, each.verdict, int(each.was_run), each.resumed_at),
            ]
            for each in program.timeline
        ],
        "stretches": [
            [each.start, each.start + len(each.entries)] for each in program.failing_stretches
        ],
    }

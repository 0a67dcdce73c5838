"""Parses what is particular to the cases of `shardproof resume` and of [program] scenarios.

Such a case interrupts a user's training command at many moments, and resumes from each. Its
timeline has the moments in the order of the command's file calls.
"""

from __future__ import annotations

import shlex
from dataclasses import dataclass
from itertools import groupby

from .fields import Fields

# The subject of these cases, whatever subject the run's other cases have.
SUBJECT = "program"
MOMENT_FAILURES = ("crash", "hang", "error", "wrong")
MOMENT_VERDICTS = (*MOMENT_FAILURES, "skip", "pass")


@dataclass(frozen=True)
class TimelineEntry:
    """The moment just before a file call, or `byte` bytes into a write."""

    rank: int
    call: str  # It is "end" for the end of the run.
    path: str  # It is relative to the checkpoint folder, and empty for that folder itself.
    byte: int
    step: int  # How many steps had been taken.
    moments: int  # How many moments the entry stands for.
    verdict: str
    was_run: bool  # Otherwise the verdict was inferred from another moment's.
    resumed_at: int | None

    def __str__(self) -> str:
        if self.call == "end":
            return "at the end of the run"
        call = f"{self.call} {self.path or '{out}'}"
        if self.byte:
            return f"rank {self.rank}, {self.byte:,} byte{'s' * (self.byte > 1)} into {call}"
        return f"rank {self.rank}, before {call}"


@dataclass(frozen=True)
class Stretch:
    """Consecutive entries that fail with the same verdict."""

    start: int  # The index of the first in the timeline.
    entries: list[TimelineEntry]

    @property
    def verdict(self) -> str:
        return self.entries[0].verdict


@dataclass(frozen=True)
class ProgramResult:
    moments: int
    run: int
    failed: int
    output: str  # What the program printed when it failed.
    timeline: list[TimelineEntry]

    @property
    def tally(self) -> str:
        total = f"{self.moments:,} moment{'s' * (self.moments != 1)}"
        return f"{self.failed:,} of {total} failed" if self.failed else total

    @property
    def failing_stretches(self) -> list[Stretch]:
        stretches, start = [], 0
        for verdict, group in groupby(self.timeline, lambda entry: entry.verdict):
            entries = list(group)
            if verdict in MOMENT_FAILURES:
                stretches.append(Stretch(start, entries))
            start += len(entries)
        return stretches


def _entry(fields: Fields) -> TimelineEntry:
    resumed_at = fields["resumed_at"]
    return TimelineEntry(
        rank=fields["rank"].count(),
        call=fields["call"].text(),
        path=fields["path"].text(""),
        byte=fields["byte"].count(0),
        step=fields["step"].count(),
        moments=fields["moments"].count(1),
        verdict=fields["verdict"].one_of(MOMENT_VERDICTS),
        was_run=fields["run"].flag(),
        resumed_at=None if resumed_at.is_absent else resumed_at.count(),
    )


def parse_program(fields: Fields) -> ProgramResult:
    program = ProgramResult(
        moments=fields["moments"].count(),
        run=fields["run"].count(),
        failed=fields["failed"].count(),
        output=fields["output"].text(""),
        timeline=[_entry(each) for each in fields["timeline"].items()],
    )
    for key, part in (("run", program.run), ("failed", program.failed)):
        if part > program.moments:
            fields[key].fail(f"at most the number of moments, {program.moments}")
    return program


def again_option(rerun: str) -> str:
    """Returns the value of `--again` in a `shardproof resume` command line, or "" without one."""
    try:
        words = shlex.split(rerun)
    except ValueError:  # The whole line then tells this run from others just as well.
        return rerun
    options = words[: words.index("--")] if "--" in words else words
    return options[options.index("--again") + 1] if "--again" in options[:-1] else ""

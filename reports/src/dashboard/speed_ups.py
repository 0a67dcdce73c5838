"""Works out what a benchmark's times mean: the speed-ups, and why a step is under its floor."""

from __future__ import annotations

from dataclasses import dataclass

from ..results import Measurement
from .performance import Benchmark

# Maps a kind of floor to the ways in which a step can do better.
WAYS_TO_BEAT = {
    "message": "The floor is one message. A step can have several in flight at once.",
    "write": "The floor writes everything and only then syncs. A save gains if it keeps the disk "
    "busy while it still writes, or if it never syncs.",
    "read": "The floor is one read on each rank. A load can read with several threads, or map "
    "the files.",
}
ANY_FLOOR = "A floor is the time of the plainest way to move the bytes, and not a limit."


@dataclass
class SpeedUp:
    """One step on two subjects."""

    own: Measurement
    other: Measurement

    @property
    def factor(self) -> float:
        return self.other.median / self.own.median

    @property
    def is_unclear(self) -> bool:
        """Whether the two ranges of samples overlap, so that noise may explain the difference."""
        own, other = self.own.seconds, self.other.seconds
        return min(own) <= max(other) and min(other) <= max(own)

    def __str__(self) -> str:
        digits = 0 if self.factor >= 9.95 else 1 if self.factor >= 1 else 2
        number = f"{self.factor:,.{digits}f}" if self.factor >= 0.1 else f"{self.factor:.2g}"
        return number + "\N{MULTIPLICATION SIGN}"


@dataclass
class SpeedUps:
    """The speed-ups of one subject over another in one benchmark."""

    own: str
    other: str
    is_one_run: bool  # Otherwise the machine's speed may have changed between the two.
    steps: dict[str, SpeedUp]


def speed_ups_of(benchmark: Benchmark) -> list[SpeedUps]:
    """Compares the first subject with each other one, in the steps where they did the same work."""
    own, *others = benchmark.subjects
    found = []
    for other in others:
        steps = {
            name: SpeedUp(step[own], step[other])
            for name, step in benchmark.steps.items()
            if own in step
            and other in step
            and (step[own].bytes, step[own].ranks) == (step[other].bytes, step[other].ranks)
        }
        if steps:
            found.append(SpeedUps(own, other, benchmark.runs[own] is benchmark.runs[other], steps))
    return found


def why_under_floor(each: Measurement) -> str:
    """Explains a median that is below its floor. It returns "" for any other."""
    if each.floor is None or each.median >= each.floor:
        return ""
    reasons = []
    if each.network_share < 1:
        reasons.append(
            f"The floor sends all the bytes, but a rank here receives only "
            f"{each.network_share:.0%} of them from other ranks."
        )
    if each.median < each.floor * each.network_share:
        if max(each.seconds) >= min(each.floor_samples) * each.network_share:
            reasons.append("The floor is measured too, and the gap is within the samples' noise.")
        else:
            reasons.append(WAYS_TO_BEAT.get(each.floor_kind, ANY_FLOOR))
    return " ".join(reasons)

"""Separates a step's own change between two runs from a change in the machine's speed.

The latter is called drift. The floors show it, since they do not depend on the code under test.
"""

from __future__ import annotations

from math import ceil
from statistics import geometric_mean, median

from .results import Measurement


def _typical(samples: list[float]) -> float:
    """Returns a trimmed geometric mean. A median would jump between the two modes that timings
    often have.
    """
    cut = ceil(len(samples) / 10) if len(samples) > 2 else 0
    return geometric_mean(sorted(samples)[cut : len(samples) - cut])


def time_ratio(before: list[float], after: list[float]) -> float:
    """Returns the typical time after, divided by the typical time before."""
    return _typical(after) / _typical(before)


def machine_drift(steps: list[tuple[Measurement, Measurement]]) -> float | None:
    """Returns the mean ratio of a case's distinct floors, given its steps in the two runs.

    It returns None unless there are several floors, because one alone is too noisy.
    """
    floors = {
        tuple(base.floor_samples): time_ratio(base.floor_samples, new.floor_samples)
        for base, new in steps
        if base.floor_samples and new.floor_samples
    }
    return geometric_mean(floors.values()) if len(floors) > 1 else None


def corrected_ratio(
    base: Measurement, new: Measurement, drift: float | None, margin: float
) -> float:
    """Returns the step's new time over its old one, without the drift.

    A change counts only as far as it shows both in the seconds and in their ratio to the step's own
    floor. The case's `drift` then corrects that by a factor of `margin` at most. So a disk that
    slows down neither hides a slower send nor makes a save look slower.
    """
    seconds = time_ratio(base.seconds, new.seconds)
    if not base.floor_samples or not new.floor_samples:
        return seconds
    agreed = median([seconds, 1, seconds / time_ratio(base.floor_samples, new.floor_samples)])
    if drift is None:
        return agreed
    return median([agreed / margin, seconds / drift, agreed * margin])

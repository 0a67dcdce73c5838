"""Tells a step's own change between two runs from the machine's, which the floors show."""

from __future__ import annotations

from math import ceil
from statistics import geometric_mean, median

from .results import Measurement


def _typical(samples: list[float]) -> float:
    """A trimmed mean. Timings often have two modes, between which a median jumps."""
    cut = ceil(len(samples) / 10) if len(samples) > 2 else 0
    return geometric_mean(sorted(samples)[cut : len(samples) - cut])


def rise(before: list[float], after: list[float]) -> float:
    return _typical(after) / _typical(before)


def pace(steps: list[tuple[Measurement, Measurement]]) -> float | None:
    """The mean rise of a case's distinct floors, if it has several. One alone is noisier."""
    floors = {
        tuple(base.floor_samples): rise(base.floor_samples, new.floor_samples)
        for base, new in steps
        if base.floor_samples and new.floor_samples
    }
    return geometric_mean(floors.values()) if len(floors) > 1 else None


def own_rise(base: Measurement, new: Measurement, machine: float | None, leeway: float) -> float:
    """The rise that shows both in the step's seconds and in their ratio to its floor.

    The machine's `pace` corrects that by a factor of `leeway` at most. So a disk that slows down
    neither hides a slower send nor makes a save look slower.
    """
    seconds = rise(base.seconds, new.seconds)
    if not base.floor_samples or not new.floor_samples:
        return seconds
    agreed = median([seconds, 1, seconds / rise(base.floor_samples, new.floor_samples)])
    if machine is None:
        return agreed
    return median([agreed / leeway, seconds / machine, agreed * leeway])

"""Tests whether one set of samples lies above another.

The Mann-Whitney U test assumes no distribution and tolerates outliers, which suits timings.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from math import comb, sqrt
from statistics import NormalDist

MOST_PAIRS_COUNTED_EXACTLY = 2500


@lru_cache(maxsize=None)
def _orders_with_at_most(m: int, n: int) -> list[int]:
    """Counts, for each u, the interleavings of m and n samples with at most u inverted pairs."""
    counts = [1] + [0] * (m * n)  # The coefficients of the Gaussian binomial (m + n, m).
    for i in range(1, m + 1):
        for u in range(m * n, n + i - 1, -1):
            counts[u] -= counts[u - n - i]
        for u in range(i, m * n + 1):
            counts[u] += counts[u - i]
    return list(accumulate(counts))


def p_above(lower: list[float], upper: list[float]) -> float:
    """Returns the one-sided p-value for `upper` lying above `lower`. A tie counts against that."""
    m, n = sorted((len(lower), len(upper)))
    ordered = sorted(lower)
    against = m * n - sum(bisect_left(ordered, sample) for sample in upper)
    if m * n <= MOST_PAIRS_COUNTED_EXACTLY:
        return _orders_with_at_most(m, n)[against] / comb(m + n, m)
    return NormalDist(m * n / 2, sqrt(m * n * (m + n + 1) / 12)).cdf(against + 0.5)


def smallest_p(m: int, n: int) -> float:
    """Returns the smallest p-value that sets of m and n samples can give."""
    return 1 / comb(m + n, m)


def holm(p_values: list[float]) -> list[float]:
    """Applies Holm's correction, so that a significance level bounds the chance of any false
    finding among all the tests.
    """
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - place)))
        adjusted[index] = highest
    return adjusted

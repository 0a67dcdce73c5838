"""Whether one set of samples lies above another. It assumes no distribution, and bears outliers."""

from __future__ import annotations

from bisect import bisect_left
from functools import lru_cache
from itertools import accumulate
from math import comb, sqrt
from statistics import NormalDist

MOST_PAIRS_COUNTED_EXACTLY = 2500


@lru_cache(maxsize=None)
def _orders_with_at_most(m: int, n: int) -> list[int]:
    """For each u, how many ways of interleaving m and n samples have at most u inverted pairs."""
    counts = [1] + [0] * (m * n)  # The coefficients of the Gaussian binomial (m + n, m).
    for i in range(1, m + 1):
        for u in range(m * n, n + i - 1, -1):
            counts[u] -= counts[u - n - i]
        for u in range(i, m * n + 1):
            counts[u] += counts[u - i]
    return list(accumulate(counts))


def p_above(lower: list[float], upper: list[float]) -> float:
    """The one-sided p-value of the Mann-Whitney U test. A tie counts against the claim."""
    m, n = sorted((len(lower), len(upper)))
    ordered = sorted(lower)
    against = m * n - sum(bisect_left(ordered, sample) for sample in upper)
    if m * n <= MOST_PAIRS_COUNTED_EXACTLY:
        return _orders_with_at_most(m, n)[against] / comb(m + n, m)
    return NormalDist(m * n / 2, sqrt(m * n * (m + n + 1) / 12)).cdf(against + 0.5)


def least_p(m: int, n: int) -> float:
    """The best that so many samples can show."""
    return 1 / comb(m + n, m)


def holm(p_values: list[float]) -> list[float]:
    """Adjusts each, so that a level holds for the chance of any false finding among them all."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for place, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = max(highest, min(1.0, p_values[index] * (len(p_values) - place)))
        adjusted[index] = highest
    return adjusted

"""Judges a run against an earlier one. docs/dashboard.md gives the rules and their error rates."""

from __future__ import annotations

from dataclasses import dataclass, field

from .drift import own_rise, pace, rise
from .rank_test import holm, least_p, p_above
from .results import Case, Measurement, Run
from .units import plural, show_bytes

LEVEL = 0.05
# A step that takes this many times as long has no need of the correction for many benchmarks, which
# a few samples could never satisfy.
LARGE = 2


@dataclass(frozen=True)
class Tolerances:
    time: float = 0.15
    memory: float = 0.10
    memory_bytes: int = 16 << 20


@dataclass
class Change:
    """One benchmark in both runs."""

    case: str
    base: Measurement
    new: Measurement
    ratio: float = 1  # New over base, less the machine's drift.
    p: float = 1  # Of a change beyond a rerun's, adjusted for the number of benchmarks.
    time: str = "same"  # Or "slower", "faster", or "unsure": beyond the tolerance, but unproven.
    memory: list[str] = field(default_factory=list)  # What grew beyond the tolerance.

    @property
    def has_regressed(self) -> bool:
        return self.time == "slower" or bool(self.memory)


@dataclass
class Comparison:
    base: Run | None
    new: Run
    failures: list[Case] = field(default_factory=list)  # Those that the base did not have.
    changes: list[Change] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unchecked: int = 0  # Cases that passed in the base, and are now skipped or missing.

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.has_regressed]

    @property
    def fails(self) -> bool:
        return bool(self.failures or self.regressions or self.new.aborted or self.is_empty)

    @property
    def is_empty(self) -> bool:
        return all(case.verdict == "skip" for case in self.new.cases)

    @property
    def unjudged(self) -> list[str]:
        """What keeps a comparison that does not fail from being a pass."""
        unsure = sum(change.time == "unsure" and change.ratio > 1 for change in self.changes)
        return [
            *([f"{plural(unsure, 'benchmark')} may be slower"] if unsure else []),
            *([f"{plural(self.unchecked, 'case')} no longer checked"] if self.unchecked else []),
            *(["not everything is comparable"] if self.not_comparable else []),
        ]


def baseline(earlier: list[Run], new: Run) -> Run | None:
    """The latest whole run of that subject, on such a machine, that shares a benchmark."""
    wanted = new.benchmarks().keys()
    for run in reversed(earlier):
        is_alike = run.machine == new.machine and run.subject == new.subject
        if is_alike and not run.aborted and (wanted & run.benchmarks().keys()):
            return run
    return None


def compare(base: Run | None, new: Run, tolerances: Tolerances) -> Comparison:
    comparison = Comparison(base, new)
    failed = {case.name for case in base.cases if base.fails(case)} if base else set()
    comparison.failures = [c for c in new.cases if new.fails(c) and c.name not in failed]
    if base is None:
        comparison.not_comparable.append(f"no earlier run of {new.subject} on {new.machine}")
        return comparison
    comparison.notes += _notes(base, new, failed)
    checked = {case.name for case in new.cases if case.verdict != "skip"}
    comparison.unchecked = sum(c.verdict == "pass" and c.name not in checked for c in base.cases)
    _pair_benchmarks(base, comparison)
    _judge_times(comparison, tolerances.time)
    for change in comparison.changes:
        change.memory = _memory_growth(change.base, change.new, tolerances)
    return comparison


def _notes(base: Run, new: Run, failed: set[str]) -> list[str]:
    now = {case.name: case.verdict for case in new.cases}
    passed = [case.name for case in base.cases if case.verdict == "pass"]
    groups = {
        "failing, as before": [c.name for c in new.cases if new.fails(c) and c.name in failed],
        "failed before, and now passing": [name for name in failed if now.get(name) == "pass"],
        "passed before, and now skipped": [name for name in passed if now.get(name) == "skip"],
        "passed before, and now a known failure": [n for n in passed if now.get(n) == "known"],
        "only in the base": [case.name for case in base.cases if case.name not in now],
    }
    notes = [
        f"{plural(len(names), 'case')} {what}: {', '.join(sorted(names)[:3])}"
        + (", ..." if len(names) > 3 else "")
        for what, names in groups.items()
        if names
    ]
    if base.label != new.label:
        notes.append(f"the subject was {base.label}, and is now {new.label}")
    if base.aborted:
        notes.append(f"the base ended early: {base.aborted}")
    return notes


def _pair_benchmarks(base: Run, comparison: Comparison) -> None:
    before, after = base.benchmarks(), comparison.new.benchmarks()
    if not before and not after:
        return
    if differences := base.machine.differences(comparison.new.machine):
        comparison.not_comparable += differences
        return
    if not before.keys() & after.keys():
        comparison.not_comparable.append("the runs share no benchmark")
        return
    for case, name in {**before, **after}:
        old, new = before.get((case, name)), after.get((case, name))
        if old is None or new is None:
            reason = "only in the base" if old else "not in the base"
        elif (old.bytes, old.ranks, old.cache) != (new.bytes, new.ranks, new.cache):
            reason = "its size, ranks or cache setting has changed"
        else:
            comparison.changes.append(Change(case, old, new))
            continue
        comparison.not_comparable.append(f"{case} {name}: {reason}")


def _judge_times(comparison: Comparison, tolerance: float) -> None:
    changes = comparison.changes
    steps: dict[str, list[tuple[Measurement, Measurement]]] = {}
    for change in changes:
        steps.setdefault(change.case, []).append((change.base, change.new))
    paces = {case: pace(pairs) for case, pairs in steps.items()}
    # What a rerun may differ by. It is under the tolerance, so that floors alone raise no alarm.
    leeway = 1 + tolerance * 2 / 3
    slower, faster = [], []
    for change in changes:
        change.ratio = own_rise(change.base, change.new, paces[change.case], leeway)
        before = change.base.seconds
        drift = rise(before, change.new.seconds) / change.ratio
        after = [sample / drift for sample in change.new.seconds]
        # A run's samples share its luck, so enough of them prove any two runs different.
        slower.append(p_above([sample * leeway for sample in before], after))
        faster.append(p_above([sample * leeway for sample in after], before))
    for change, p_alone, p_slower, p_faster in zip(changes, slower, holm(slower), holm(faster)):
        direction, change.p = ("slower", p_slower) if change.ratio > 1 else ("faster", p_faster)
        if max(change.ratio, 1 / change.ratio) <= 1 + tolerance:
            continue
        best = least_p(len(change.base.seconds), len(change.new.seconds))
        is_plain = change.ratio >= LARGE and (p_alone < LEVEL or p_alone <= best)
        change.time = direction if change.p < LEVEL or is_plain else "unsure"
    if any(
        least_p(len(c.base.seconds), len(c.new.seconds)) * len(changes) >= LEVEL for c in changes
    ):
        enough = next(n for n in range(1, 100) if least_p(n, n) * len(changes) < LEVEL)
        comparison.not_comparable.append(
            f"too few samples to prove a slowdown of less than {LARGE} times; "
            f"give bench --repetitions {enough} or more"
        )


def _memory_growth(base: Measurement, new: Measurement, tolerances: Tolerances) -> list[str]:
    peaks = {
        "host": (base.host_bytes, new.host_bytes),
        "GPU": (base.device_bytes, new.device_bytes),
    }
    return [
        f"{where} peak rose from {show_bytes(before)} to {show_bytes(after)}"
        for where, (before, after) in peaks.items()
        if before is not None
        and after is not None
        and after - before > max(before * tolerances.memory, tolerances.memory_bytes)
    ]

"""The regression gate, which judges a run against an earlier one, called the base.

docs/dashboard.md gives the rules and their error rates.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from .drift import corrected_ratio, machine_drift, time_ratio
from .results import Case, Measurement, Run
from .significance import holm, p_above, smallest_p
from .units import plural, show_bytes

SIGNIFICANCE_LEVEL = 0.05
# A slowdown by this factor is exempt from the correction for multiple comparisons. With many
# benchmarks and few samples, no slowdown could pass that correction.
LARGE_SLOWDOWN = 2


@dataclass(frozen=True)
class Tolerances:
    """The rises that are not yet regressions. `time` and `memory` are fractions of the base. A rise
    in memory must also exceed `memory_bytes`.
    """

    time: float = 0.15
    memory: float = 0.10
    memory_bytes: int = 16 << 20


@dataclass
class Change:
    """How one benchmark differs between the two runs."""

    case: str
    base: Measurement
    new: Measurement
    # The new time divided by the base's, corrected for the machine's drift.
    ratio: float = 1
    # The p-value for a change larger than a rerun's, adjusted for the number of benchmarks.
    p: float = 1
    # It is "same", "slower", "faster", or "unsure" if beyond the tolerance but not significant.
    time: str = "same"
    # It has a sentence for each memory peak that grew beyond the tolerance.
    memory: list[str] = field(default_factory=list)

    @property
    def has_regressed(self) -> bool:
        return self.time == "slower" or bool(self.memory)


@dataclass
class Comparison:
    """All that the gate has found. `base` is None if a history has no suitable run."""

    base: Run | None
    new: Run
    failures: list[Case] = field(default_factory=list)  # Only new failures are listed.
    changes: list[Change] = field(default_factory=list)
    not_comparable: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The number of cases that passed in the base and are now skipped or missing.
    unchecked: int = 0
    # The number of a program's cases that failed in the base too, but at fewer moments.
    widened: int = 0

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
        """The reasons why a comparison that does not fail is inconclusive, and not a pass."""
        unsure = sum(change.time == "unsure" and change.ratio > 1 for change in self.changes)
        return [
            *([f"{plural(unsure, 'benchmark')} may be slower"] if unsure else []),
            *([f"{plural(self.unchecked, 'case')} no longer checked"] if self.unchecked else []),
            *([f"{plural(self.widened, 'case')} failing at more moments"] if self.widened else []),
            *(["not everything is comparable"] if self.not_comparable else []),
        ]


def baseline(earlier: list[Run], new: Run) -> Run | None:
    """Returns the latest complete run with the same subject and machine, and a common benchmark."""
    wanted = new.benchmarks().keys()
    for run in reversed(earlier):
        is_alike = run.machine == new.machine and run.subject == new.subject
        if is_alike and not run.aborted and (wanted & run.benchmarks().keys()):
            return run
    return None


def compare(base: Run | None, new: Run, tolerances: Tolerances) -> Comparison:
    comparison = Comparison(base, new)
    comparison.failures = [case for case in new.cases if new.fails(case)]
    if base is None:
        comparison.not_comparable.append(f"no earlier run of {new.subject} on {new.machine}")
        return comparison
    if base.command and new.command and base.command != new.command:
        # Every `resume` gives its cases the same names, so the names alone would pair these.
        comparison.not_comparable.append(f"the command was {base.command}, now {new.command}")
        return comparison
    _excuse_old_failures(base, comparison)
    comparison.notes += _notes(base, comparison)
    checked = {case.name for case in new.cases if case.verdict != "skip"}
    comparison.unchecked = sum(c.verdict == "pass" and c.name not in checked for c in base.cases)
    _pair_benchmarks(base, comparison)
    _judge_times(comparison, tolerances.time)
    for change in comparison.changes:
        change.memory = _memory_growth(change.base, change.new, tolerances)
    return comparison


def _new_ways_to_fail(before: Case, now: Case) -> list[str]:
    """Returns the failing verdicts that a program's case has now, and did not have before.

    One such case covers many moments, so an old fault at some must not hide a new one at others.
    """
    if not now.is_program:
        return []
    old, new = {before.verdict}, {now.verdict}
    if before.program and now.program:
        old.update(stretch.verdict for stretch in before.program.failing_stretches)
        new.update(stretch.verdict for stretch in now.program.failing_stretches)
    return sorted(new - old)


def _excuse_old_failures(base: Run, comparison: Comparison) -> None:
    """Takes the cases that fail as they did in the base out of `comparison.failures`."""
    failed = {case.name: case for case in base.cases if base.fails(case)}
    failures, comparison.failures = comparison.failures, []
    for case in failures:
        before = failed.get(case.name)
        if before is None:
            comparison.failures.append(case)
        elif verdicts := _new_ways_to_fail(before, case):
            comparison.failures.append(case)
            comparison.notes.append(f"{case.name} failed before, but not as {', '.join(verdicts)}")
        elif before.program and case.program and case.program.failed > before.program.failed:
            # The number of moments varies with the order of the ranks' calls, so this is no proof.
            comparison.widened += 1
            comparison.notes.append(
                f"{case.name}: {before.program.tally} before, and {case.program.tally} now"
            )


def _notes(base: Run, comparison: Comparison) -> list[str]:
    new = comparison.new
    failed = {case.name for case in base.cases if base.fails(case)}
    excused = failed - {case.name for case in comparison.failures}
    now = {case.name: case.verdict for case in new.cases}
    passed = [case.name for case in base.cases if case.verdict == "pass"]
    groups = {
        "failing, as before": [c.name for c in new.cases if new.fails(c) and c.name in excused],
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
    """Adds a Change for each benchmark that can be compared, and a reason for each that cannot."""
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
    """Sets the `ratio`, `p` and `time` of each Change."""
    changes = comparison.changes
    steps: dict[str, list[tuple[Measurement, Measurement]]] = {}
    for change in changes:
        steps.setdefault(change.case, []).append((change.base, change.new))
    drifts = {case: machine_drift(pairs) for case, pairs in steps.items()}
    # Two runs of the same code may differ by this factor. It is less than the tolerance, so that
    # the correction for drift cannot raise an alarm by itself.
    margin = 1 + tolerance * 2 / 3
    slower, faster = [], []
    for change in changes:
        change.ratio = corrected_ratio(change.base, change.new, drifts[change.case], margin)
        before = change.base.seconds
        drift = time_ratio(before, change.new.seconds) / change.ratio
        after = [sample / drift for sample in change.new.seconds]
        # The samples of one run share its noise, so with enough samples any two runs differ
        # significantly. The test therefore asks for a change of more than the margin.
        slower.append(p_above([sample * margin for sample in before], after))
        faster.append(p_above([sample * margin for sample in after], before))
    for change, p_alone, p_slower, p_faster in zip(changes, slower, holm(slower), holm(faster)):
        direction, change.p = ("slower", p_slower) if change.ratio > 1 else ("faster", p_faster)
        if max(change.ratio, 1 / change.ratio) <= 1 + tolerance:
            continue
        best = smallest_p(len(change.base.seconds), len(change.new.seconds))
        is_obvious = change.ratio >= LARGE_SLOWDOWN and (
            p_alone < SIGNIFICANCE_LEVEL or p_alone <= best
        )
        change.time = direction if change.p < SIGNIFICANCE_LEVEL or is_obvious else "unsure"
    if any(
        smallest_p(len(c.base.seconds), len(c.new.seconds)) * len(changes) >= SIGNIFICANCE_LEVEL
        for c in changes
    ):
        enough = next(
            n for n in range(1, 100) if smallest_p(n, n) * len(changes) < SIGNIFICANCE_LEVEL
        )
        comparison.not_comparable.append(
            f"too few samples to prove a slowdown of less than {LARGE_SLOWDOWN} times; "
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

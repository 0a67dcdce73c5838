"""Prepares the performance page: each benchmark's latest figures, by machine and scenario."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..machine import Machine
from ..results import Case, Measurement, OtherSubject, Run


@dataclass
class Benchmark:
    """One case, on every subject that has figures for it."""

    case: Case
    # The keys are a step's title, and then a subject's label.
    steps: dict[str, dict[str, Measurement]] = field(default_factory=dict)
    # It lists the `--against` subject if that lacks some figures.
    missing: list[OtherSubject] = field(default_factory=list)
    # Maps a subject's label to the run that its figures come from.
    runs: dict[str, Run] = field(default_factory=dict)
    # The subject whose speed-ups are shown: as in `bench`, the one that ran `--against` another.
    first: str = "reference"

    @property
    def subjects(self) -> list[str]:
        labels = {label: None for step in self.steps.values() for label in step}
        return sorted(labels, key=lambda label: label != self.first)

    @property
    def measurements(self) -> list[Measurement]:
        return [each for step in self.steps.values() for each in step.values()]


@dataclass
class Scenario:
    name: str
    machine: Machine
    benchmarks: dict[str, Benchmark] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return next(iter(self.benchmarks.values())).case.description

    @property
    def subjects(self) -> list[str]:
        return list({label: None for each in self.benchmarks.values() for label in each.subjects})


def _add(benchmark: Benchmark, case: Case, run: Run) -> None:
    """Replaces a subject's figures with those of a later run, even if that run produced none."""
    labels = {case.subject: run.label}
    if case.against:
        labels.setdefault(case.against.subject, case.against.label)
        benchmark.first = run.label
        benchmark.missing = [case.against] if case.against.verdict != "pass" else []
    for step in benchmark.steps.values():
        for label in labels.values():
            step.pop(label, None)
    for each in case.measurements:
        label = labels.get(each.subject, each.subject)
        benchmark.steps.setdefault(each.title, {}).setdefault(label, each)
        benchmark.runs[label] = run
    benchmark.steps = {
        name: dict(sorted(step.items(), key=lambda entry: entry[0] != benchmark.first))
        for name, step in benchmark.steps.items()
        if step
    }


def scenarios_of(runs: list[Run]) -> list[Scenario]:
    found: dict[tuple[Machine, str], Scenario] = {}
    for run in runs:
        for case in run.cases:
            key = (run.machine, case.scenario)
            if case.measurements or (key in found and run.fails(case)):
                benchmarks = found.setdefault(key, Scenario(case.scenario, run.machine)).benchmarks
                _add(benchmarks.setdefault(case.name, Benchmark(case)), case, run)
    for scenario in found.values():
        scenario.benchmarks = {name: b for name, b in scenario.benchmarks.items() if b.steps}
    return sorted(
        (scenario for scenario in found.values() if scenario.benchmarks),
        key=lambda scenario: (str(scenario.machine), len(scenario.benchmarks) > 1, scenario.name),
    )

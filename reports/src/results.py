"""Parses a results file into typed values. docs/running.md and docs/benchmarks.md describe it."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from statistics import median

from .errors import BadInput
from .fields import Fields
from .machine import Machine, parse_machine
from .program import SUBJECT, ProgramResult, again_option, parse_program

FORMAT = 1
FAILURES = ("crash", "hang", "error", "wrong", "fixed")
VERDICTS = (*FAILURES, "known", "skip", "pass")


@dataclass(frozen=True)
class Measurement:
    """The timings of one step on one subject, and the rise in its peak memory."""

    name: str
    subject: str
    bytes: int
    ranks: int
    cache: str
    seconds: list[float]
    floor_samples: list[float]  # It is empty if the step has no floor.
    floor_kind: str  # It is "message", "write" or "read" if the file says which.
    # The share of the bytes that reach a rank over the network: (n-1)/n in a gather on n ranks.
    network_share: float
    host_bytes: int | None  # It is None if the system could not measure it.
    host_bytes_by_rank: list[int]
    device_bytes: int
    device_bytes_by_rank: list[int]

    @property
    def title(self) -> str:
        """The step's name with its cache setting, which keeps warm and cold loads apart."""
        return f"{self.name} ({self.cache})" if self.cache else self.name

    @property
    def median(self) -> float:
        return median(self.seconds)

    @property
    def floor(self) -> float | None:
        return median(self.floor_samples) if self.floor_samples else None

    @property
    def spread(self) -> float:
        return (max(self.seconds) - min(self.seconds)) / self.median


@dataclass(frozen=True)
class OtherSubject:
    """The outcome of a case on the subject of `bench --against`."""

    subject: str
    label: str
    verdict: str
    message: str


@dataclass(frozen=True)
class Case:
    name: str
    file: str
    subject: str
    verdict: str
    message: str
    description: str
    source: str
    rerun: str
    known_reason: str
    by_design: bool
    measurements: list[Measurement]
    against: OtherSubject | None
    # It is None for an ordinary case, for a program that was never resumed, and in a history.
    program: ProgramResult | None

    @property
    def is_program(self) -> bool:
        """Whether the case tests a user's training command, and not the run's subject."""
        return self.program is not None or self.subject == SUBJECT

    @property
    def scenario(self) -> str:
        """The name without its matrix values. A file's own name may have brackets too."""
        stem = PurePosixPath(self.file).stem
        found = stem and re.match(rf"(?s)(.*?/{re.escape(stem)})(\[.*)?$", self.name)
        return found[1] if found else self.name.partition("[")[0]


@dataclass(frozen=True)
class Run:
    """One results file: the cases of one invocation of shardproof, and where they ran."""

    subject: str
    torch: str
    started: str
    commit: str
    # What `shardproof resume` has tested: the command, and its `--again`. Otherwise it is empty.
    command: str
    no_skips: bool
    aborted: str
    machine: Machine
    cases: list[Case]

    @property
    def label(self) -> str:
        return subject_label(self.subject, self.torch)

    def fails(self, case: Case) -> bool:
        return case.verdict in FAILURES or (self.no_skips and case.verdict == "skip")

    def benchmarks(self) -> dict[tuple[str, str], Measurement]:
        """Returns the measurements by case and step, without those of the `--against` subject."""
        found: dict[tuple[str, str], Measurement] = {}
        for case in self.cases:
            other = case.against.subject if case.against else None
            for each in case.measurements:
                if each.subject == case.subject or each.subject != other:
                    found.setdefault((case.name, each.name), each)
        return found


def subject_label(subject: str, torch: str) -> str:
    if not torch or subject == "reference":
        return subject
    release = torch.partition(".post")[0]  # This drops conda-forge's build number.
    return f"{subject} {release}" if subject == "pytorch" else f"{subject} on {release}"


def _measurement(fields: Fields) -> Measurement:
    seconds = [sample.duration() for sample in fields["seconds"].items()]
    if not seconds:
        fields["seconds"].fail("at least one sample")
    floors = [sample.duration() for sample in fields["floor_samples"].items(optional=True)]
    if not floors and fields["floor_seconds"].raw:
        floors = [fields["floor_seconds"].duration()]

    host_peak = fields["extra_host_bytes"]
    bus, whole = fields["bus_bandwidth"].count(0), fields["algorithm_bandwidth"].count(0)

    def by_rank(key: str) -> list[int]:
        return [peak.count() for peak in fields[key].items(optional=True)]

    return Measurement(
        name=fields["name"].text(),
        subject=fields["subject"].text(),
        bytes=fields["bytes"].count(),
        ranks=fields["ranks"].count(0),
        cache=fields["cache"].text(""),
        seconds=seconds,
        floor_samples=floors,
        floor_kind=fields["floor"].text(""),
        network_share=min(bus / whole, 1) if bus and whole else 1,
        host_bytes=None if host_peak.is_absent else host_peak.count(),
        host_bytes_by_rank=by_rank("extra_host_bytes_by_rank"),
        device_bytes=fields["extra_device_bytes"].count(0),
        device_bytes_by_rank=by_rank("extra_device_bytes_by_rank"),
    )


def _measurements(fields: Fields) -> list[Measurement]:
    """Parses a case's measurements. Steps with the same name get numbers, so that none is lost."""
    found: dict[tuple[str, str], Measurement] = {}
    for each in map(_measurement, fields.items(optional=True)):
        name, number = each.name, 1
        while (each.subject, name) in found:
            number += 1
            name = f"{each.name} ({number})"
        found[each.subject, name] = replace(each, name=name)
    return list(found.values())


def _other_subject(fields: Fields) -> OtherSubject:
    subject, versions = fields["subject"].text(), fields["versions"]
    torch = "" if versions.is_absent else versions["torch"].text("")
    return OtherSubject(
        subject, subject_label(subject, torch), fields["verdict"].text(), fields["message"].text("")
    )


def _case(fields: Fields) -> Case:
    verdict = fields["verdict"].one_of(VERDICTS)
    program = None if fields["program"].is_absent else parse_program(fields["program"])
    if verdict == "pass" and program and (program.failed or program.failing_stretches):
        fields["verdict"].fail("a failure, since some of the case's moments failed")
    known = fields["known_failure"]
    return Case(
        name=fields["name"].text(),
        file=fields["file"].text(""),
        subject=fields["subject"].text(),
        verdict=verdict,
        message=fields["message"].text(""),
        description=fields["description"].text(""),
        source=fields["source"].text(""),
        rerun=fields["rerun"].text(""),
        known_reason="" if known.is_absent else known["reason"].text(""),
        by_design=not known.is_absent and known["by_design"].flag(),
        measurements=_measurements(fields["measurements"]),
        against=None if fields["against"].is_absent else _other_subject(fields["against"]),
        program=program,
    )


def _time(fields: Fields) -> str:
    """Checks that the text is a time in ISO 8601, because runs are sorted by it."""
    if fields.text("") and not re.match(r"\d{4}-\d\d-\d\d", fields.text()):
        fields.fail("a time in ISO 8601")
    return fields.text("")


def _with_unique_names(cases: list[Case]) -> list[Case]:
    """Renames duplicate cases. In older files, scenarios in two folders of the same name give their
    cases the same name.
    """
    counts = Counter(case.name for case in cases)
    seen: Counter[str] = Counter()
    named = []
    for case in cases:
        name = case.name
        if counts[name] > 1:
            name = "/".join([*PurePosixPath(case.file).parts[-3:-2], name])
        seen[name] += 1
        named.append(replace(case, name=name if seen[name] == 1 else f"{name} ({seen[name]})"))
    return named


def _command(environment: Fields, cases: list[Case]) -> str:
    command = environment["command"].text("")
    again = again_option(cases[0].rerun) if command and cases else ""
    return f"{command}, resumed with {again}" if again else command


def parse_run(fields: Fields) -> Run:
    cases = _with_unique_names([_case(each) for each in fields["cases"].items()])
    environment = fields["environment"]
    return Run(
        subject=environment["subject"].text(cases[0].subject if cases else ""),
        torch=environment["torch"].text(""),
        started=_time(environment["started"]),
        commit=environment["commit"].text(""),
        command=_command(environment, cases),
        no_skips=environment["no_skips"].flag(),
        aborted=fields["aborted"].text(""),
        machine=parse_machine(environment),
        cases=cases,
    )


def as_results(fields: Fields) -> Fields:
    """Raises BadInput unless the file claims to be results in the known format. `parse_run` checks
    the content.
    """
    file = fields.file
    if fields["cases"].is_absent and (fields["format"].is_absent or fields["runs"].raw is not None):
        raise BadInput(f"{file} is not a results file; `shardproof run --json FILE` writes one")
    fields.require_format(FORMAT)
    return fields

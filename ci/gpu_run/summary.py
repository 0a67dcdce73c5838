"""Formats the final tables of ci/gpu, as Markdown that also reads well in a terminal."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from .results import Json, Results, sample_count
from .stages import Stage

NOT_FAILURES = ("pass", "known", "skip")


@dataclass(frozen=True)
class Progress:
    """How far a stage has got, in this call and those before."""

    stage: Stage
    cases: list[Json]
    left: list[str]
    aborted_at: list[str]  # The cases in `left` at which shardproof itself gave up.
    insufficient_seconds: float

    @property
    def failures(self) -> list[Json]:
        allowed = NOT_FAILURES[:2] if "--no-skips" in self.stage.arguments else NOT_FAILURES
        return [case for case in self.cases if case["verdict"] not in allowed]

    @property
    def has_checked_nothing(self) -> bool:
        return not self.left and all(case["verdict"] == "skip" for case in self.cases)

    @property
    def fails(self) -> bool:
        has_failures = self.failures and not self.stage.is_on_pytorch
        return bool(has_failures or self.aborted_at or self.has_checked_nothing)

    @property
    def remark(self) -> str:
        if self.aborted_at:
            return f"shardproof gave up at {self.aborted_at[0]}; see log.txt"
        if self.left and self.insufficient_seconds:
            return f"needs more than {self.insufficient_seconds:.0f} s"
        if self.has_checked_nothing:
            return "nothing was checked"
        return "findings about PyTorch" if self.failures and not self.fails else ""


def _table(rows: list[list[str]], text_columns: tuple[int, ...]) -> list[str]:
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    signs = ["<" if column in text_columns else ">" for column in range(len(widths))]
    return ["| " + " | ".join(map("{:{}{}}".format, row, signs, widths)) + " |" for row in rows]


def _stage_table(stages: list[Progress]) -> list[str]:
    rows = [["stage", "passed", "failed", "known", "skipped", "left", "remark"]]
    for each in stages:
        failures = each.failures
        counts = Counter(
            case["verdict"]
            for case in each.cases
            if case not in failures and case["name"] not in each.left
        )
        numbers = [counts["pass"], len(failures), counts["known"], counts["skip"], len(each.left)]
        rows.append([each.stage.title, *map(str, numbers), each.remark])
    return _table(rows, (0, 6))


def _milliseconds(seconds: float | None) -> str:
    return f"{seconds * 1000:,.2f}" if seconds else ""


def _figure_rows(case: Json) -> list[list[str]]:
    figures = case["measurements"]
    others = {each["name"]: each for each in figures if each["subject"] != case["subject"]}
    rows = []
    for own in (each for each in figures if each["subject"] == case["subject"]):
        seconds, floor = own["median_seconds"], own["floor_seconds"]
        other = others.get(own["name"], {}).get("median_seconds")
        rows.append(
            [
                *(case["name"], own["name"], f"{own['bytes'] / 1e6:,.1f}", str(sample_count(case))),
                *(_milliseconds(seconds), _milliseconds(other) or "none"),
                f"{other / seconds:.2f}x" if other else "",
                *(_milliseconds(floor), f"{floor / seconds:.0%}" if floor else ""),
            ]
        )
    return rows


def _benchmark_table(document: Json) -> list[str]:
    timed = [case for case in document["cases"] if case.get("measurements")]
    if not timed:
        return []
    other = timed[0]["against"]["subject"]
    heading = ["case", "step", "MB", "samples", "reference ms", f"{other} ms", "speed-up"]
    rows = [row for case in timed for row in _figure_rows(case)]
    lines = ["", *_table([[*heading, "floor ms", "of floor"], *rows], (0, 1)), ""]
    for copy, rate in document["environment"].get("device_copy_floors", {}).items():
        lines.append(f"- The floor of a {copy} copy is {rate / 1e9:.1f} GB/s.")
    if any(case.get("gpu", {}).get("shared") for case in timed):
        lines.append("- The ranks shared a GPU, so these timings are not those of a real job.")
    for case in timed:
        if case["against"]["verdict"] != "pass":
            cause = " ".join(case["against"]["message"].split())[:200]
            lines.append(f"- {other} lacks figures for {case['name']}: {cause}")
    return lines


def summarise(machine: str, stages: list[Progress], results: Results) -> str:
    lines = [machine, "", *_stage_table(stages)]
    failures = [
        f"- {case['verdict']} in {each.stage.results}.json: {case['name']}"
        for each in stages
        for case in each.failures
    ]
    if failures:
        lines += ["", *failures]
    return "\n".join([*lines, *_benchmark_table(results.merged("bench"))]) + "\n"

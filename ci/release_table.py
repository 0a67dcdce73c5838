"""Prints docs/releases.md from --json results.

There is one file for each PyTorch release, and one for each pair of releases, which was run with
--restart-python.
"""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Iterable

INTRODUCTION = """\
# PyTorch releases

How each release fares on the bundled scenarios, on the CPU over Gloo.
`ci/releases` writes this page, and takes [the findings](#findings) from `ci/release_findings.md`.

`known` and `by design` are [recorded failures](pytorch.md#known-failures); the scenario's file
gives each one's cause. `skip` means that the release [lacks something](pytorch.md#skips). Where a
scenario's cases fare differently, the cell counts them.
"""
BETWEEN_RELEASES = """\
## Checkpoints between releases

Which release loads which one's checkpoints, through `torch.distributed.checkpoint`. Each cell is a
run of [`scenarios/upgrade`](../scenarios/upgrade) with `--no-known-failures`. The row's release is
`--python`, and the column's is [`--restart-python`](running.md#checking-an-upgrade). The scenarios
save `tensors`, plain `values` and a training `job`. A cell names those that do not pass.

Python's version counts too. A checkpoint's index holds a pickled `pathlib` path, and Python 3.12
cannot read one that 3.13 wrote.
"""
FINDINGS = Path(__file__).with_name("release_findings.md")
USUAL_OUTCOMES = ["pass", "known", "by design", "skip"]


def outcome_of(case: dict[str, Any]) -> str:
    if case["verdict"] == "known":
        return "by design" if case["known_failure"]["by_design"] else "known"
    return str(case["verdict"]) if case["verdict"] in USUAL_OUTCOMES else f"**{case['verdict']}**"


def scenario_of(case: dict[str, Any]) -> str:
    return str(case["name"]).partition("[")[0]


def in_order(outcomes: Iterable[str]) -> list[str]:
    present = set(outcomes)
    usual = [outcome for outcome in USUAL_OUTCOMES if outcome in present]
    return usual + sorted(present.difference(usual))


def cell(outcomes: Counter[str]) -> str:
    if len(outcomes) == 1:
        return next(iter(outcomes))
    return ", ".join(f"{outcomes[outcome]} {outcome}" for outcome in in_order(outcomes))


def table(heading: str, runs: list[Any], rows: dict[str, list[str]]) -> str:
    header = [heading, *(run["environment"]["torch"] for run in runs)]
    return markdown([header, *([name, *cells] for name, cells in rows.items())])


def markdown(lines: list[list[str]]) -> str:
    text = [f"| {' | '.join(line)} |\n" for line in lines]
    text.insert(1, "|---" * len(lines[0]) + "|\n")
    return "".join(text)


def totals(runs: list[Any]) -> str:
    counts = [Counter(map(outcome_of, run["cases"])) for run in runs]
    rows = {"Python": [run["environment"]["python"] for run in runs]}
    for outcome in in_order(outcome for count in counts for outcome in count):
        rows[f"Cases: {outcome}"] = [str(count[outcome]) for count in counts]
    return table("PyTorch", runs, rows)


def topics(runs: list[Any]) -> dict[str, dict[str, list[str]]]:
    """Returns a table's rows for each folder of scenarios. A row has a cell for each run."""
    outcomes: dict[str, list[Counter[str]]] = {}
    for column, run in enumerate(runs):
        for case in run["cases"]:
            row = outcomes.setdefault(scenario_of(case), [Counter() for _ in runs])
            row[column][outcome_of(case)] += 1
    rows: dict[str, dict[str, list[str]]] = {}
    for scenario, row in sorted(outcomes.items()):
        topic, _, name = scenario.partition("/")
        link = f"[{name}](../scenarios/{scenario}.toml)"
        rows.setdefault(topic, {})[link] = list(map(cell, row))
    return rows


def first_problem(case: dict[str, Any]) -> str:
    """Returns a failed case's first problem, without its ranks, or else a skip's reason."""
    lines = case["message"].splitlines()
    problem = next((line for line in lines if line.startswith("rank")), None)
    text = " ".join((lines[0] if problem is None else problem.partition("  ")[2]).split())
    return re.sub(r" from '/[^']*'", "", text)  # Python names the file of a module.


def between_releases(pairs: list[Any]) -> str:
    """Returns a table with a cell for each pair of releases, and then one of the failures."""
    cells: dict[str, dict[str, str]] = {}
    failures: dict[str, list[str]] = {}
    for run in pairs:
        saver, loader = run["environment"]["torch"], run["environment"]["restart_torch"]
        failed = [case for case in run["cases"] if case["verdict"] != "pass"]
        verdicts = [f"{scenario_of(c).partition('/')[2]}: **{c['verdict']}**" for c in failed]
        cells.setdefault(saver, {})[loader] = ", ".join(verdicts) or "all pass"
        for problem in dict.fromkeys(map(first_problem, failed)):
            failures.setdefault(problem, []).append(f"{saver} to {loader}")
    loaders = list(dict.fromkeys(loader for row in cells.values() for loader in row))
    lines = [["Saved by", *(f"Loaded by {loader}" for loader in loaders)]]
    lines += [[saver, *(row.get(loader, "") for loader in loaders)] for saver, row in cells.items()]
    parts = [BETWEEN_RELEASES, markdown(lines)]
    if failures:
        causes = [[", ".join(where), f"`{problem}`"] for problem, where in failures.items()]
        parts.append(markdown([["Releases", "First problem"], *causes]))
    return "\n".join(parts)


def page(results: list[Any]) -> str:
    runs = [run for run in results if "restart_torch" not in run["environment"]]
    pairs = [run for run in results if "restart_torch" in run["environment"]]
    parts = [INTRODUCTION, totals(runs), FINDINGS.read_text(encoding="utf-8")]
    if pairs:
        parts.append(between_releases(pairs))
    for topic, rows in topics(runs).items():
        parts += [f"## {topic}\n", table("Scenario", runs, rows)]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: release_table.py RESULTS.json...")
    sys.stdout.write(page([json.loads(Path(file).read_bytes()) for file in sys.argv[1:]]))

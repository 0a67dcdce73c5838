"""Prints docs/releases.md from --json results, one file for each PyTorch release."""

from __future__ import annotations

import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any, Iterable

INTRODUCTION = """\
# PyTorch releases

How each release fares on the bundled scenarios, on the CPU over Gloo.
`ci/releases` writes this page.

`known` and `by design` are [recorded failures](pytorch.md#known-failures); the scenario's file
gives each one's cause. `skip` means that the release [lacks something](pytorch.md#skips). Where a
scenario's cases fare differently, the cell counts them.
"""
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
    lines = [[heading, *(run["environment"]["torch"] for run in runs)]]
    lines += [[name, *cells] for name, cells in rows.items()]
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


def page(runs: list[Any]) -> str:
    parts = [INTRODUCTION, totals(runs)]
    for topic, rows in topics(runs).items():
        parts += [f"## {topic}\n", table("Scenario", runs, rows)]
    return "\n".join(parts)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit("usage: release_table.py RESULTS.json...")
    sys.stdout.write(page([json.loads(Path(file).read_bytes()) for file in sys.argv[1:]]))

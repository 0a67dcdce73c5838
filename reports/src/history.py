"""Keeps past benchmark runs in one JSON file. docs/dashboard.md describes the format."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from . import files
from .errors import BadInput
from .fields import Fields
from .results import Run, parse_run

FORMAT = 1
KIND = "shardproof history"

CASE_KEYS = ("name", "subject", "verdict", "against")
MEASUREMENT_KEYS = (
    *("name", "subject", "bytes", "ranks", "cache", "seconds", "floor_samples", "floor_seconds"),
    *("extra_host_bytes", "extra_device_bytes"),
)


def is_history(fields: Fields) -> bool:
    return bool(fields["kind"].raw == KIND)


def runs_of(history: Fields) -> list[Run]:
    """Returns the history's runs, oldest first. Raises BadInput if it cannot be understood."""
    if not is_history(history):
        raise BadInput(f"{history.file} is not a shardproof history")
    history.require_format(FORMAT)
    return sorted(map(parse_run, history["runs"].items()), key=lambda run: run.started)


def _entry(results: dict[str, Any]) -> dict[str, Any]:
    """Returns the part of a results file that the gate and the charts need.

    A program's case keeps only its verdict. Its timeline may have thousands of entries.
    """

    def only(keys: tuple[str, ...], source: dict[str, Any]) -> dict[str, Any]:
        return {key: source[key] for key in keys if key in source}

    cases = [
        {
            **only(CASE_KEYS, case),
            "measurements": [only(MEASUREMENT_KEYS, m) for m in case.get("measurements") or []],
        }
        for case in results["cases"]
    ]
    return {**only(("environment", "aborted"), results), "cases": cases}


def append(file: Path, results: list[Fields]) -> list[Run]:
    """Adds the results that have benchmarks and are not yet recorded, and returns all runs.

    The caller must hold `files.locked(file)`.
    """
    history = Fields({"format": FORMAT, "kind": KIND, "runs": []}, file)
    if file.exists():
        history = Fields.read(file)
    runs_of(history)  # It raises for a file that is not understood, before that is overwritten.
    entries = history.raw["runs"]
    before = len(entries)
    for each in results:
        if parse_run(each).benchmarks() and (entry := _entry(each.raw)) not in entries:
            entries.append(entry)
    if len(entries) > before:
        # Each run has one line, so that a diff of the file shows just the runs that were added.
        head = json.dumps({key: value for key, value in history.raw.items() if key != "runs"})
        lines = ",\n".join(json.dumps(entry, separators=(",", ":")) for entry in entries)
        files.write_atomically(file, f'{head[:-1]}, "runs": [\n{lines}\n]}}\n')
    return runs_of(history)


def is_record_of(past: Run, run: Run) -> bool:
    """Returns whether `past` is the history's copy of `run`, which must not be its own base."""

    def samples(of: Run) -> list[list[float]]:
        return [each.seconds for each in of.benchmarks().values()]

    return past.started == run.started and samples(past) == samples(run)

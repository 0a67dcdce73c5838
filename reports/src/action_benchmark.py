"""Exports a run's figures for github-action-benchmark, with `tool: customSmallerIsBetter`."""

from __future__ import annotations

import json

from .results import Run
from .units import show_seconds

# Matches the start of what `custom_json` returns, to recognise an earlier output.
START = rb'\[\]\n$|\[\n \{\n  "name": .*\n  "unit": "(x floor|ms)",'


def custom_json(run: Run) -> str:
    """Returns each step's time, as a multiple of its floor if it has one, and its memory peaks."""
    entries: list[dict[str, str | float]] = []
    for (case, step), each in run.benchmarks().items():
        unit, scale = ("x floor", each.floor) if each.floor else ("ms", 0.001)
        half_range = (max(each.seconds) - min(each.seconds)) / 2
        entries.append(
            {
                "name": f"{case} {step}",
                "unit": unit,
                "value": each.median / scale,
                "range": f"± {half_range / scale:.3g}",
                "extra": f"median {show_seconds(each.median)} of {len(each.seconds)} samples",
            }
        )
        peaks = {
            "host": each.host_bytes,
            **({"GPU": each.device_bytes} if each.device_bytes else {}),
        }
        entries += [
            {"name": f"{case} {step} {where} peak", "unit": "MiB", "value": peak / (1 << 20)}
            for where, peak in peaks.items()
            if peak is not None
        ]
    return json.dumps(entries, indent=1) + "\n"

"""Draws the performance page's curves of throughput over size and over ranks."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from ..results import Measurement
from ..units import figure, show_bytes, show_seconds
from .charts import FLOOR, Chart, Palette, chart, error_bars, hover
from .performance import Scenario


def _rate(each: Measurement, seconds: float) -> float:
    return each.bytes / seconds / 1e9


def _rates(series: list[Measurement]) -> tuple[list[float], dict[str, Any]]:
    rates = [_rate(each, each.median) for each in series]
    lows = [_rate(each, max(each.seconds)) for each in series]
    return rates, error_bars(rates, lows, [_rate(each, min(each.seconds)) for each in series])


def _describe(label: str, each: Measurement) -> str:
    return hover(
        f"{label}: {each.title}, {show_bytes(each.bytes)}",
        f"{figure(_rate(each, each.median))} GB/s, median {show_seconds(each.median)}",
        f"spread {each.spread:.0%} over {len(each.seconds)} samples",
        f"floor {show_seconds(each.floor)}" if each.floor else "",
    )


def _curve(title: str, lines: dict[str, list[Measurement]], over: str, palette: Palette) -> Chart:
    traces = []
    for label, series in lines.items():
        series.sort(key=lambda each: getattr(each, over))
        rates, spread = _rates(series)
        line = go.Scatter(
            x=[getattr(each, over) for each in series],
            y=rates,
            error_y=spread,
            hovertext=[_describe(label, each) for each in series],
            line_color=palette[label],
        )
        traces.append(line.update(mode="lines+markers"))
    floors = {
        getattr(each, over): _rate(each, each.floor)
        for series in reversed(lines.values())
        for each in series
        if each.floor
    }
    floor = go.Scatter(
        x=sorted(floors),
        y=[floors[x] for x in sorted(floors)],
        hovertext=[f"floor: {figure(floors[x])} GB/s" for x in sorted(floors)],
        mode="lines",
        line={"color": FLOOR, "dash": "dot"},
    )
    ticks = sorted({getattr(each, over) for series in lines.values() for each in series})
    x = {
        "type": "log",
        "tickvals": ticks,
        "ticktext": list(map(show_bytes if over == "bytes" else str, ticks)),
        "title_text": "size" if over == "bytes" else "ranks",
    }
    return chart(title, [floor, *traces], 210, x, {"title_text": "GB/s", "rangemode": "tozero"})


def curves_of(scenario: Scenario, palette: Palette) -> list[Chart]:
    """Returns a chart of throughput for each step whose size or number of ranks varies while the
    other stays the same.
    """
    charts = []
    for over, held in (("bytes", "ranks"), ("ranks", "bytes")):
        groups: dict[tuple[str, int], dict[str, list[Measurement]]] = {}
        for benchmark in scenario.benchmarks.values():
            for name, step in benchmark.steps.items():
                for label, each in step.items():
                    lines = groups.setdefault((name, getattr(each, held)), {})
                    lines.setdefault(label, []).append(each)
        for (name, value), lines in groups.items():
            if any(len({getattr(each, over) for each in line}) > 1 for line in lines.values()):
                constant = f"{value} ranks" if held == "ranks" else show_bytes(value)
                charts.append(_curve(f"{name}, {constant}", lines, over, palette))
    return charts

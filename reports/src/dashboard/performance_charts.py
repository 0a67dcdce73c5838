"""Draws the performance page's charts: throughput, memory by rank, and scaling curves."""

from __future__ import annotations

from typing import Any

import plotly.graph_objects as go

from ..results import Measurement
from ..units import figure, show_bytes, show_seconds
from .charts import FLOOR, INK, Chart, Palette, chart, error_bars, escape_label, hover
from .performance import Benchmark, Scenario

MIB = 1 << 20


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


def _bars(benchmark: Benchmark, label: str) -> tuple[list[float], list[Measurement], float]:
    """Returns the positions of a subject's bars, their measurements, and their thickness."""
    subjects = benchmark.subjects
    width = 0.76 / len(subjects)
    offset = (subjects.index(label) - (len(subjects) - 1) / 2) * width
    rows = {i: step[label] for i, step in enumerate(benchmark.steps.values()) if label in step}
    return [i + offset for i in rows], list(rows.values()), width * 0.92


def _bar_chart(title: str, benchmark: Benchmark, traces: list[Any], unit: str) -> Chart:
    steps = len(benchmark.steps)
    y = {
        "tickvals": list(range(steps)),
        "ticktext": [escape_label(name[:28]) for name in benchmark.steps],
        "range": [steps - 0.5, -0.5],
        "showgrid": False,
        "zeroline": False,
    }
    height = 60 + steps * (10 + 13 * len(benchmark.subjects))
    x = {"title_text": unit, "rangemode": "tozero"}
    return chart(title, traces, height, x, y, barmode="overlay")


def throughput(benchmark: Benchmark, palette: Palette) -> Chart:
    traces = []
    for label in benchmark.subjects:
        places, series, width = _bars(benchmark, label)
        rates, spread = _rates(series)
        floors = [(y, each, each.floor) for y, each in zip(places, series) if each.floor]
        floor_bars = go.Bar(
            x=[_rate(each, floor) for _, each, floor in floors],
            y=[y for y, _, _ in floors],
            hovertext=[f"floor: {figure(_rate(each, floor))} GB/s" for _, each, floor in floors],
            name="floor",
            marker={"color": FLOOR, "opacity": 0.3},
        )
        bars = go.Bar(
            x=rates,
            y=places,
            error_x=spread,
            hovertext=[_describe(label, each) for each in series],
            name=escape_label(label),
            marker_color=palette[label],
        )
        traces += [each.update(orientation="h", width=width) for each in (floor_bars, bars)]
    return _bar_chart("Throughput", benchmark, traces, "GB/s (more is better)")


def _memory(benchmark: Benchmark, palette: Palette, on_gpu: bool) -> Chart:
    traces = []
    for label in benchmark.subjects:
        places, series, width = _bars(benchmark, label)
        peaks = [each.device_bytes if on_gpu else each.host_bytes or 0 for each in series]
        ranks = [
            (y, rank, peak)
            for y, each in zip(places, series)
            for rank, peak in enumerate(
                each.device_bytes_by_rank if on_gpu else each.host_bytes_by_rank
            )
        ]
        bars = go.Bar(
            x=[peak / MIB for peak in peaks],
            y=places,
            hovertext=[hover(f"{label}: at most {show_bytes(peak)}") for peak in peaks],
            orientation="h",
            width=width,
            marker_color=palette[label],
        )
        dots = go.Scatter(
            x=[peak / MIB for _, _, peak in ranks],
            y=[y for y, _, _ in ranks],
            hovertext=[hover(f"{label}, rank {r}: {show_bytes(peak)}") for _, r, peak in ranks],
            mode="markers",
            marker={"color": "white", "size": 5, "line": {"color": INK, "width": 1}},
        )
        traces += [bars, dots]
    title = f"Extra {'GPU' if on_gpu else 'host'} memory per rank"
    return _bar_chart(title, benchmark, traces, "MiB at the peak; a dot is a rank")


def memory(benchmark: Benchmark, palette: Palette) -> list[Chart]:
    series = [each for step in benchmark.steps.values() for each in step.values()]
    is_measured = {
        False: all(each.host_bytes is not None for each in series),
        True: any(each.device_bytes for each in series),
    }
    return [_memory(benchmark, palette, on_gpu) for on_gpu in is_measured if is_measured[on_gpu]]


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


def curves(scenario: Scenario, palette: Palette) -> list[Chart]:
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

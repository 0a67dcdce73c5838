"""Prepares the history page: each benchmark over commits, with the regressions marked."""

from __future__ import annotations

from dataclasses import dataclass, field

import plotly.graph_objects as go

from .. import gate
from ..machine import Machine
from ..results import Measurement, Run
from ..units import show_bytes, show_seconds
from .charts import ALARM, FLOOR, Chart, Palette, chart, error_bars, escape_label, hover

MOST_RUNS_SHOWN = 200
MOST_TICKS = 5


@dataclass
class Point:
    run: Run
    measurement: Measurement
    regression: (
        str  # It describes the regression from the run before, and is empty if there is none.
    )

    @property
    def revision(self) -> str:
        return ", ".join(filter(None, [self.run.commit, self.run.started]))


@dataclass
class Trend:
    """The history of one subject on one machine."""

    machine: Machine
    subject: str
    runs: int = 0
    # The keys are a case's name, and then a step's title.
    cases: dict[str, dict[str, list[Point]]] = field(default_factory=dict)
    # Each point comes with its case's name.
    regressions: list[tuple[str, Point]] = field(default_factory=list)


def _in_words(change: gate.Change) -> str:
    slower = [f"{change.ratio - 1:.0%} slower"] if change.time == "slower" else []
    return "; ".join(slower + change.memory)


def trends_of(past: list[Run], tolerances: gate.Tolerances) -> list[Trend]:
    groups: dict[tuple[Machine, str], list[Run]] = {}
    for run in past:
        groups.setdefault((run.machine, run.subject), []).append(run)
    trends = []
    for (machine, subject), runs in groups.items():
        trend = Trend(machine, subject, len(runs))
        for index, run in list(enumerate(runs))[-MOST_RUNS_SHOWN:]:
            found = gate.compare(gate.baseline(runs[:index], run), run, tolerances).regressions
            words = {(change.case, change.new.name): _in_words(change) for change in found}
            for (case, step), measurement in run.benchmarks().items():
                point = Point(run, measurement, words.get((case, step), ""))
                trend.cases.setdefault(case, {}).setdefault(measurement.title, []).append(point)
                if point.regression:
                    trend.regressions.append((case, point))
        trends.append(trend)
    return trends


def _describe(point: Point) -> str:
    each = point.measurement
    return hover(
        point.run.commit,
        point.run.started,
        f"median {show_seconds(each.median)}, spread {each.spread:.0%}",
        f"{each.median / each.floor:.2f} times the floor" if each.floor else "",
        "" if each.host_bytes is None else f"host peak {show_bytes(each.host_bytes)}",
        point.regression and f"regression: {point.regression}",
    )


def over_commits(step: str, points: list[Point], palette: Palette) -> Chart:
    series = [point.measurement for point in points]
    medians = [each.median * 1000 for each in series]
    lows, highs = ([pick(each.seconds) * 1000 for each in series] for pick in (min, max))
    marked = [index for index, point in enumerate(points) if point.regression]
    floor = go.Scatter(
        y=[each.floor and each.floor * 1000 for each in series],
        hovertext=[f"floor {show_seconds(each.floor or 0)}" for each in series],
        mode="lines" if len(points) > 1 else "markers",
        line={"color": FLOOR, "dash": "dot"},
    )
    line = go.Scatter(
        y=medians,
        error_y=error_bars(medians, lows, highs),
        hovertext=list(map(_describe, points)),
        mode="lines+markers",
        marker_size=6 if len(points) < 40 else 3,
        line_color=palette[points[-1].run.label],
    )
    alarms = go.Scatter(
        x=marked,
        y=[medians[index] for index in marked],
        hovertext=[_describe(points[index]) for index in marked],
        name="regressions",
        mode="markers",
        marker={"color": ALARM, "size": 13, "symbol": "triangle-up"},
    )
    ticks = list(range(len(points) - 1, -1, -(len(points) // MOST_TICKS + 1)))
    x = {
        "tickvals": ticks,
        "ticktext": [
            escape_label(points[i].run.commit[:7] or points[i].run.started[:10]) for i in ticks
        ],
        "range": [-0.5, len(points) - 0.5],
        "showgrid": False,
        "zeroline": False,
    }
    return chart(step, [floor, line, alarms], 200, x, {"title_text": "ms", "rangemode": "tozero"})

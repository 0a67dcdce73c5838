"""The colours, layout and escaping that all charts share."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from typing import Any

import plotly.graph_objects as go

INK, GRID, FLOOR, ALARM = "#1c2430", "#e6e9ee", "#9aa4b2", "#d12f3f"
SUBJECT_COLOURS = ["#2563c9", "#e8833a", "#1f9d8b", "#8e5bc7", "#b8527f", "#7a7f24"]
FONT = "system-ui, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"


def escape_label(text: str) -> str:
    """Escapes a user's text, because Plotly interprets HTML tags and entities in every label."""
    return html.escape(text, quote=False)


def hover(*lines: str) -> str:
    return "<br>".join(escape_label(line) for line in lines if line)


@dataclass
class Palette:
    """Gives each subject one colour throughout the site."""

    colours: dict[str, str] = field(default_factory=dict)

    def __getitem__(self, label: str) -> str:
        unused = SUBJECT_COLOURS[len(self.colours) % len(SUBJECT_COLOURS)]
        return self.colours.setdefault(label, unused)


@dataclass
class Chart:
    title: str
    figure: dict[str, Any]


def chart(
    title: str, traces: list[Any], height: int, x: dict[str, Any], y: dict[str, Any], **layout: Any
) -> Chart:
    """Returns a chart in the site's style. `x` and `y` are Plotly's settings for the axes."""
    # Fixed ranges let a finger scroll the page.
    axis = {"automargin": True, "fixedrange": True, "gridcolor": GRID, "zerolinecolor": FLOOR}
    figure = go.Figure(traces)
    figure.update_traces(hoverinfo="text")
    figure.update_layout(
        template="none",
        height=height,
        showlegend=False,
        hovermode="closest",
        hoverlabel={"align": "left"},
        font={"family": FONT, "size": 12, "color": INK},
        margin={"l": 8, "r": 16, "t": 8, "b": 8, "pad": 4},
        xaxis={**axis, "title_standoff": 8, **x},
        yaxis={**axis, "title_standoff": 8, **y},
        **layout,
    )
    return Chart(title, figure.to_plotly_json())


def error_bars(values: list[float], lows: list[float], highs: list[float]) -> dict[str, Any]:
    return {
        "array": [high - value for value, high in zip(values, highs)],
        "arrayminus": [value - low for value, low in zip(values, lows)],
        "color": "rgba(28, 36, 48, 0.45)",
        "thickness": 1,
        "width": 2,
    }

"""Renders the pages, and writes the scripts and styles beside them, so the site works offline."""

from __future__ import annotations

import re
from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from .. import files, units
from ..errors import BadInput
from ..gate import Tolerances
from ..results import Run
from ..summary import printable
from . import conformance, curves, overview, performance, programs, speed_ups, trends
from .charts import Palette

HERE = Path(__file__).parent
PAGES = {
    "index.html": "Overview",
    "resume.html": "Resume",
    "conformance.html": "Conformance",
    "performance.html": "Performance",
    "history.html": "History",
}
STATIC = ("shardproof.css", "shardproof.js", "shardproof-timeline.css", "shardproof-timeline.js")
PLOTLY = "shardproof-plotly.js"
MARK = '<meta name="generator" content="shardproof">'


def files_in(out: Path) -> list[Path]:
    return [out / name for name in (*PAGES, *STATIC, PLOTLY)]


def check_folder(out: Path) -> None:
    """Raises BadInput if writing the site would replace a page that is not shardproof's."""
    if out.exists() and not out.is_dir():
        raise BadInput(f"cannot write the site to {out}: it is not a folder")
    for page in (out / name for name in PAGES):
        if page.exists() and not (page.is_file() and MARK.encode() in page.read_bytes()):
            raise BadInput(
                f"{page} is not shardproof's, and would be replaced; choose another --out"
            )


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        bytes=units.show_bytes, seconds=units.show_seconds, figure=units.figure, plural=units.plural
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.tests["web_address"] = re.compile(r"https?://\S+").fullmatch
    templates.globals.update(
        pages=PAGES,
        mark=MARK,
        words=conformance.OUTCOMES,
        palette=Palette(),
        curves_of=curves.curves_of,
        speed_ups_of=speed_ups.speed_ups_of,
        why_under_floor=speed_ups.why_under_floor,
        interruptions=programs.INTERRUPTIONS,
        timeline_data=programs.timeline_data,
        over_commits=trends.over_commits,
    )
    return templates


def write(out: Path, runs: list[Run], past: list[Run], tolerances: Tolerances) -> None:
    """Writes the site. It shows `runs` in full, and `past` on the history page. Both lists must be
    oldest first.
    """
    columns = conformance.columns_of(runs)
    tested = programs.programs_of(runs)
    content = {
        "overview": overview.overview_of(columns, tested),
        "programs": tested,
        "runs": runs,
        "columns": columns,
        "topics": conformance.topics_of(columns),
        "scenarios": performance.scenarios_of(runs),
        "trends": trends.trends_of(past, tolerances),
    }
    templates = _templates()
    texts = {PLOTLY: get_plotlyjs()}
    texts.update({name: (HERE / "static" / name).read_text(encoding="utf-8") for name in STATIC})
    for page in PAGES:
        texts[page] = printable(templates.get_template(page).render(content, page=page))
    for name, text in texts.items():
        files.write_atomically(out / name, text)

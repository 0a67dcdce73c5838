"""What `report` and `compare` do once their arguments are parsed."""

from __future__ import annotations

import sys
from pathlib import Path

from . import action_benchmark, files, gate, history, summary
from .fields import Fields
from .results import Run, as_results, parse_run


def _say(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    sys.stdout.flush()


def report(
    paths: list[Path], out: Path, history_file: Path | None, tolerances: gate.Tolerances
) -> None:
    from .dashboard import site  # Here, so that `compare` needs none of its packages.

    results = [as_results(Fields.read(path)) for path in paths]
    runs = sorted(map(parse_run, results), key=lambda run: run.started)
    history_file = history_file or out / "history.json"
    files.refuse_overlap(paths, [history_file, *site.files_in(out)])
    site.check_folder(out)
    # The site is written under the lock too, so that the last one written shows every run.
    with files.locked(history_file):
        past = history.append(history_file, results)
        site.write(out, runs, past, tolerances)
    _say(f"wrote {out / 'index.html'}; benchmark runs in {history_file}: {len(past)}")


def _read_base(path: Path, new: Run) -> Run | None:
    fields = Fields.read(path)
    if not history.is_history(fields):
        return parse_run(as_results(fields))
    earlier = [
        run
        for run in history.runs_of(fields)
        if run.started <= new.started and not history.is_record_of(run, new)
    ]
    return gate.baseline(earlier, new)


def compare(
    base_path: Path,
    new_path: Path,
    tolerances: gate.Tolerances,
    markdown: Path | None,
    action_json: Path | None,
) -> int:
    files.refuse_overlap([base_path, new_path], [each for each in (markdown, action_json) if each])
    if markdown:
        files.refuse_foreign(markdown, summary.MARKDOWN_START)
    if action_json:
        files.refuse_foreign(action_json, action_benchmark.START)
    new = parse_run(as_results(Fields.read(new_path)))
    comparison = gate.compare(_read_base(base_path, new), new, tolerances)
    _say(summary.console(comparison))
    if markdown:
        files.replace(markdown, summary.markdown(comparison))
    if action_json:
        files.replace(action_json, action_benchmark.custom_json(new))
    return int(comparison.fails)

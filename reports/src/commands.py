"""What `report` and `compare` do once their arguments are parsed."""

from __future__ import annotations

import sys
from pathlib import Path

from . import action_benchmark, files, gate, history, summary
from .fields import Fields
from .results import Run, as_results, parse_run


def _print(text: str) -> None:
    sys.stdout.buffer.write(f"{text}\n".encode(errors="replace"))
    sys.stdout.flush()


def report(
    paths: list[Path], out: Path, history_file: Path | None, tolerances: gate.Tolerances
) -> None:
    """Adds the runs to the history and writes the site. Bad input leaves both unchanged."""
    # It is imported here, so that `compare` works without the dashboard's packages.
    from .dashboard import site

    results = [as_results(Fields.read(path)) for path in paths]
    runs = sorted(map(parse_run, results), key=lambda run: run.started)
    history_file = history_file or out / "history.json"
    files.refuse_overlap(paths, [history_file, *site.files_in(out)])
    site.check_folder(out)
    # The site is written under the lock too, so that the last one written shows every run.
    with files.locked(history_file):
        past = history.append(history_file, results)
        site.write(out, runs, past, tolerances)
    _print(f"wrote {out / 'index.html'}; benchmark runs in {history_file}: {len(past)}")


def _read_base(path: Path, new: Run) -> Run | None:
    """Reads a results file, or picks the run to compare with from a history, if it has one."""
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
    """Prints the comparison, writes the optional files, and returns the exit status."""
    files.refuse_overlap([base_path, new_path], [each for each in (markdown, action_json) if each])
    if markdown:
        files.refuse_unrelated_file(markdown, summary.MARKDOWN_START)
    if action_json:
        files.refuse_unrelated_file(action_json, action_benchmark.START)
    new = parse_run(as_results(Fields.read(new_path)))
    comparison = gate.compare(_read_base(base_path, new), new, tolerances)
    _print(summary.console(comparison))
    if markdown:
        files.write_atomically(markdown, summary.markdown(comparison))
    if action_json:
        files.write_atomically(action_json, action_benchmark.custom_json(new))
    return int(comparison.fails)

"""Writes a plan's script in one style after another until one is confirmed, and then its report."""

from __future__ import annotations

import textwrap
from pathlib import Path

from . import report
from .confirm import Trial, try_script
from .faults import styles_for
from .plan import Json, Unscriptable, read_plan
from .script import write_script

# The status that tells harness/cli/repro.cpp that there is no confirmed script.
NOT_CONFIRMED = 10


def _say(text: str) -> None:
    shown = "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)
    print(shown, flush=True)


def _create(file: Path, text: str) -> None:
    with file.open("x", encoding="utf-8") as output:
        output.write(text)


def _write_and_confirm(plan: Json, file: Path) -> Trial:
    """Leaves the first script that is confirmed in `file`, or else the plainest."""
    paragraphs = [
        report.title(plan),
        f"Expected: {report.expected(plan)}",
        f"Seen with {', then '.join(report.software(plan))}. Run this file with python. It starts "
        "its own ranks, and prints OK once the fault is gone.",
    ]
    scripts = [write_script(plan, style, file, paragraphs) for style in styles_for(plan)]
    _create(file, "")
    trials = []
    for script in {each.text: each for each in scripts}.values():
        file.write_text(script.text, encoding="utf-8")
        trials.append(try_script(plan, script, file))
        if trials[-1].is_confirmed:
            return trials[-1]
    paragraphs[-1] = "NOT CONFIRMED: this script did not fail as the case does. See its report."
    file.write_text(
        write_script(plan, styles_for(plan)[0], file, paragraphs).text, encoding="utf-8"
    )
    return trials[0]


def write_reproducer(plan_file: Path, file: Path) -> int:
    """Writes the script `file` and the report beside it, and returns the exit status."""
    plan = read_plan(plan_file)
    report_file = file.with_suffix(".md")
    found = report.found_by_the_run(plan)
    try:
        trial = _write_and_confirm(plan, file)
    except Unscriptable as obstacle:
        note = f"There is no script: {obstacle}. Give the scenario below to shardproof run."
        _create(report_file, report.write_report(plan, found, None, note))
        _say(f"no script can show this failure: {obstacle}")
        _say(f"wrote {report_file}, with the shrunk scenario")
        return NOT_CONFIRMED
    text = report.without_folders(plan, trial.text)
    if trial.is_confirmed:
        note = "The script was run, and fails as shown above."
        _create(report_file, report.write_report(plan, text, file, note))
        _say(f"confirmed: the script fails for the same reason\n{textwrap.indent(text, '  ')}")
    else:
        note = f"NOT CONFIRMED: the script was run, but {text}. The scenario below does fail."
        _create(report_file, report.write_report(plan, found, file, note))
        _say(f"NOT CONFIRMED: the script does not fail as the case does: {text}")
    _say(f"wrote {file} and {report_file}")
    return 0 if trial.is_confirmed else NOT_CONFIRMED

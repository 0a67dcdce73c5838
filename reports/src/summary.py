"""Formats a comparison as text for a terminal, and as Markdown for a pull request."""

from __future__ import annotations

import re

from .gate import Change, Comparison
from .results import Case, Run
from .units import plural, show_bytes, show_seconds

HEADINGS = ["case", "step", "base", "new", "against floor", "p", "host peak", "verdict"]

# Every Markdown summary starts so, which identifies an earlier output.
MARKDOWN_START = b"### shardproof: "

# These limits keep a summary small enough for a GitHub comment.
MOST_FAILURES, MOST_ROWS, LONGEST_MESSAGE = 15, 100, 1500


def printable(text: str) -> str:
    """Escapes control characters, so that text from a results file cannot steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda c: f"\\x{ord(c[0]):02x}", text)


def headline(comparison: Comparison) -> str:
    found = [
        plural(len(group), noun)
        for noun, group in (
            ("new failure", comparison.failures),
            ("regression", comparison.regressions),
        )
        if group
    ]
    if comparison.new.aborted:
        found.append("the run ended early")
    elif comparison.is_empty:
        found.append("the run checked nothing")
    if found:
        return "FAILED: " + ", ".join(found)
    skips = sum(case.verdict == "skip" for case in comparison.new.cases)
    text = f"no new failure in {plural(len(comparison.new.cases), 'case')}"
    if skips:
        text += f" ({skips} skipped)"
    if comparison.unjudged:
        return f"Inconclusive: {text}, but {'; '.join(comparison.unjudged)}"
    if comparison.changes:
        text += f", no regression in {plural(len(comparison.changes), 'benchmark')}"
    return f"Passed: {text}"


def _row(change: Change) -> list[str]:
    before, after = change.base.host_bytes, change.new.host_bytes
    verdicts = ["SLOWER" if change.time == "slower" else change.time]
    return [
        change.case,
        change.new.name,
        show_seconds(change.base.median),
        show_seconds(change.new.median),
        f"{change.ratio - 1:+.0%}" + ("" if change.base.floor and change.new.floor else " (none)"),
        f"{change.p:.3f}" if change.p >= 0.001 else "<0.001",
        "not measured"
        if before is None or after is None
        else f"{show_bytes(before)} to {show_bytes(after)}",
        "; ".join(verdicts + [f"MORE MEMORY: {growth}" for growth in change.memory]),
    ]


def _identity(run: Run) -> str:
    return ", ".join(filter(None, [run.label, run.command, run.commit, run.started]))


def _tally(case: Case) -> str:
    return f" ({case.program.tally})" if case.program else ""


def _remarks(comparison: Comparison) -> list[tuple[str, str]]:
    new, base = comparison.new, comparison.base
    return [
        *([("ended early", new.aborted)] if new.aborted else []),
        *(("not comparable", reason) for reason in comparison.not_comparable),
        *(("note", note) for note in comparison.notes),
        *([("base", _identity(base))] if base else []),
        ("new", _identity(new)),
    ]


def console(comparison: Comparison) -> str:
    lines = []
    for case in comparison.failures:
        details = case.message.splitlines() + ([f"rerun: {case.rerun}"] if case.rerun else [])
        lines.append(f"{case.verdict.upper()}  {case.name}{_tally(case)}")
        lines += [*(f"  {line}" for line in details), ""]
    if comparison.changes:
        rows = [HEADINGS, *map(_row, comparison.changes)]
        widths = [max(map(len, column)) for column in zip(*rows)]
        for row in rows:
            cells = map("{:{}{}}".format, row, "<<>>>>><", widths)
            lines.append("  ".join(cells).rstrip())
        lines.append("")
    lines += [f"{kind}: {text}" for kind, text in _remarks(comparison)]
    return printable("\n".join([*lines, headline(comparison)]))


def _fence(text: str, least: int) -> str:
    """Returns at least `least` backticks, and more than any run of them in the text."""
    return "`" * max([least] + [len(run) + 1 for run in re.findall("`+", text)])


def _code(text: str) -> str:
    """Wraps a user's text in a code span, where it cannot become markup, a link or a mention."""
    text = " ".join(printable(text)[:LONGEST_MESSAGE].splitlines())
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}"


def _cell(text: str) -> str:
    # Markdown splits a table's row at bars before it reads code spans, so bars must be escaped.
    # Parsers disagree about a backslash before an escaped bar, so a space separates the two.
    return _code(text.replace("\\|", "\\ |")).replace("|", "\\|")


def markdown(comparison: Comparison) -> str:
    lines = [f"### shardproof: {headline(comparison)}", ""]
    for case in comparison.failures[:MOST_FAILURES]:
        text = printable(f"{case.message[:LONGEST_MESSAGE]}\nrerun: {case.rerun}")
        fence = _fence(text, 3)
        lines += [
            f"**{case.verdict}** {_code(case.name)}{_tally(case)}",
            "",
            fence,
            text,
            fence,
            "",
        ]
    lines += _rest(len(comparison.failures) - MOST_FAILURES, "failure")
    if comparison.changes:
        lines += [f"| {' | '.join(HEADINGS)} |", "|---|---|--:|--:|--:|--:|--:|---|"]
        for change in sorted(comparison.changes, key=lambda c: not c.has_regressed)[:MOST_ROWS]:
            name, step, *figures, verdict = _row(change)
            verdict = f"**{verdict}**" if change.has_regressed else verdict
            lines.append(f"| {' | '.join([_cell(name), _cell(step), *figures, verdict])} |")
        lines += ["", *_rest(len(comparison.changes) - MOST_ROWS, "benchmark")]
    lines += [f"- {kind}: {_code(text)}" for kind, text in _remarks(comparison)[:MOST_ROWS]]
    return "\n".join(lines) + "\n"


def _rest(count: int, noun: str) -> list[str]:
    return [f"And {plural(count, f'more {noun}')}.", ""] if count > 0 else []

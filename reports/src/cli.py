"""The command lines of `shardproof report` and `shardproof compare`."""

from __future__ import annotations

import argparse
import shlex
import signal
import sys
import traceback
from pathlib import Path

from . import commands
from .errors import BadEnvironment, BadInput
from .gate import Tolerances
from .summary import printable

REPORT_HELP = """\
Examples:
  shardproof report results.json --out site
  shardproof report results.json new.json --out site --history history.json

Exit status: 0 fine; 2 bad usage, or a damaged or newer file; 3 a package is missing."""

COMPARE_HELP = """\
Examples:
  shardproof compare base.json new.json
  shardproof compare history.json new.json --markdown summary.md

Exit status: 0 passed or inconclusive; 1 a new failure, a regression, or a run that
ended early or checked nothing; 2 bad usage, or a damaged or newer file."""


def _percent(text: str) -> float:
    try:
        if 0 <= (value := float(text.rstrip("%"))) <= 10_000:
            return value / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a percentage from 0 to 10000")


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"shardproof {command}", formatter_class=argparse.RawDescriptionHelpFormatter
    )

    def path(name: str, value: str, purpose: str, required: bool = False) -> None:
        parser.add_argument(name, metavar=value, type=Path, help=purpose, required=required)

    if command == "report":
        parser.description = "Turns results files into a static site, and keeps their history."
        parser.epilog = REPORT_HELP
        parser.add_argument("results", metavar="JSON", type=Path, nargs="+", help="results files")
        path("--out", "DIR", "where the site goes", required=True)
        path("--history", "FILE", "where benchmarks accumulate (default: DIR/history.json)")
    else:
        parser.description = "Fails on a new failure, or a regression in time or memory."
        parser.epilog = COMPARE_HELP
        parser.add_argument("base", metavar="BASE", type=Path, help="a results file, or a history")
        parser.add_argument("new", metavar="NEW", type=Path, help="a results file")
        path("--markdown", "FILE", "write a summary for a pull request")
        path("--action-json", "FILE", "write NEW's figures for github-action-benchmark")
    for kind, usual in (("time", Tolerances.time), ("memory", Tolerances.memory)):
        parser.add_argument(
            f"--{kind}-tolerance",
            metavar="PERCENT",
            type=_percent,
            default=usual,
            help=f"a smaller rise is no regression (default: {usual * 100:.0f})",
        )
    return parser


def _run(command: str, words: list[str]) -> int:
    given = _parser(command).parse_args(words)
    tolerances = Tolerances(given.time_tolerance, given.memory_tolerance)
    if command == "compare":
        return commands.compare(
            given.base, given.new, tolerances, given.markdown, given.action_json
        )
    try:
        commands.report(given.results, given.out, given.history, tolerances)
    except ModuleNotFoundError as error:
        # Only an installed tree has this file, under share/shardproof.
        pins = Path(__file__).parents[3] / "reports/requirements.txt"
        packages = ["-r", str(pins)] if pins.exists() else ["jinja2", "plotly"]
        wanted = shlex.join([sys.executable, "-m", "pip", "install", *packages])
        raise BadEnvironment(
            f"report needs the Python package {error.name}: run `{wanted}`, "
            "or name another interpreter in SHARDPROOF_REPORTS_PYTHON"
        ) from None
    return 0


def main(arguments: list[str]) -> int:
    """Runs the command that the first argument names, and returns the exit status."""
    try:
        return _run(arguments[0], arguments[1:])
    except (BadInput, BadEnvironment) as error:
        print(f"shardproof: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, BadInput) else 3
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except Exception:  # Python would exit with status 1, which means a regression here.
        traceback.print_exc()
        return 3

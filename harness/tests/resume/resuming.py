"""Runs `shardproof resume` on the programs beside this file."""

import sys
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"


def command(program, *arguments):
    # Programs without PyTorch start several times faster without site-packages.
    isolated = ["-S"] if program == "stores" else []
    return [
        sys.executable,
        *isolated,
        str(PROGRAMS / f"{program}.py"),
        "{out}",
        *map(str, arguments),
    ]


def resume(cli, words, *options, **variables):
    return cli.resume(*options, "--", *words, **variables)


def verdicts(run):
    return {case["name"].rsplit("/", 1)[1]: case["verdict"] for case in run.cases}


def message(run, case):
    return next(each["message"] for each in run.cases if each["name"].endswith("/" + case))

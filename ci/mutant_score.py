"""Runs the bundled scenarios on subjects with planted bugs, and prints how many they catch.

A bug is caught if a case fails that passes without it. The status is 1 if a bug is missed, or if
store.py with no bug does not fail exactly the scenarios that mutants.toml expects it to.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import lru_cache
from pathlib import Path

import tomllib

MUTANTS = Path(__file__).resolve().parents[1] / "harness/tests/mutants"
FAILURES = {"wrong", "error", "hang", "crash"}
EVERY_CASE = "*"


@lru_cache(maxsize=None)
def verdicts(binary: str, subject: str, bug: str, cases: str) -> dict[str, str]:
    """Runs the cases that match the glob `cases`, and returns each one's verdict by its name."""
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder, "results.json")
        command = [binary, "run", "--subject", str(MUTANTS / f"{subject}.py"), "--filter", cases]
        command += ["--python", sys.executable, "--json", str(results), "--scratch", folder]
        command += ["--jobs", str(len(os.sched_getaffinity(0)))]
        done = subprocess.run(
            command, env={**os.environ, "BUG": bug}, capture_output=True, encoding="utf-8"
        )
        if done.returncode not in (0, 1, 77):
            sys.exit(f"{subject}.py with BUG={bug}: status {done.returncode}\n{done.stderr}")
        return {case["name"]: case["verdict"] for case in json.loads(results.read_bytes())["cases"]}


def failed(verdicts_by_case: dict[str, str]) -> list[str]:
    return [name for name, verdict in verdicts_by_case.items() if verdict in FAILURES]


def find_catching_case(binary: str, subject: str, bug: str, first_filter: str) -> str | None:
    """Describes a case that catches the bug, if any. It tries `first_filter` before all cases."""
    for cases in (first_filter, EVERY_CASE):
        planted = verdicts(binary, subject, bug, cases)
        for name in failed(planted):
            if verdicts(binary, subject, "", name)[name] == "pass":
                return f"{planted[name]} in {name}"
    return None


def has_only_expected_failures(binary: str, expected: dict[str, str]) -> bool:
    """Checks that store.py with no bug fails exactly the scenarios in `expected`."""
    sound = verdicts(binary, "store", "", EVERY_CASE)
    found = {name.split("[")[0] for name in failed(sound)}
    for name in sorted(found - expected.keys()):
        print(f"FALSE ALARM: {name}")
    for name in sorted(expected.keys() - found):
        print(f"NO LONGER FAILS: {name}")
    passes = sum(verdict == "pass" for verdict in sound.values())
    print(f"With no bug, store.py passes {passes} cases and fails {len(found)} scenarios.")
    return found == expected.keys()


def main() -> int:
    parser = argparse.ArgumentParser(prog="ci/mutants", description=__doc__)
    parser.add_argument("binary", help=argparse.SUPPRESS)
    parser.add_argument("bugs", nargs="*", help="try only these, and not the sound store")
    arguments = parser.parse_args()
    table = tomllib.loads((MUTANTS / "mutants.toml").read_text(encoding="utf-8"))
    bugs = {
        bug: (subject, cases)
        for subject, own in table["bugs"].items()
        for bug, cases in own.items()
    }
    if unknown := set(arguments.bugs) - bugs.keys():
        parser.error(f"mutants.toml has no {', '.join(sorted(unknown))}")

    chosen = arguments.bugs or list(bugs)
    caught = 0
    for bug in chosen:
        subject, first_filter = bugs[bug]
        found = find_catching_case(arguments.binary, subject, bug, first_filter)
        caught += found is not None
        print(f"{subject + '.py':14} {bug:22} {found or 'MISSED'}", flush=True)
    print(f"Caught {caught} of {len(chosen)} planted bugs.", flush=True)
    has_no_false_alarm = arguments.bugs or has_only_expected_failures(
        arguments.binary, table["expected_failures"]
    )
    return 0 if caught == len(chosen) and has_no_false_alarm else 1


if __name__ == "__main__":
    sys.exit(main())

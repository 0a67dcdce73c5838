"""A user's project in which pytest runs with the plugin, and scenarios to put in it."""

import json
import subprocess
import sys
from xml.etree import ElementTree

from driver import GATHER, PLANTED, ROOT

STORES = ROOT / "harness/tests/resume/programs/stores.py"
MATRIX = 'ranks = "${ranks}"\nmatrix.ranks = [1, 2]\n' + GATHER
# With this bug, the planted subject fails GATHER on two ranks.
BUG = "gather_reverses_ranks"
KNOWN = """
[[known_failure]]
subject = "planted"
step = 1
verdict = "wrong"
reason = "It swaps <two> ranks."
"""


def store_command(store):
    return [sys.executable, "-S", str(STORES), "{out}", store]


def program(command):
    return f'description = "A job."\n[program]\ncommand = {json.dumps(command)}\n'


class Project:
    def __init__(self, cli):
        self.cli = cli
        self.folder = cli.write("[pytest]\n", "project/pytest.ini").parent

    def write(self, name, text):
        return self.cli.write(text, f"project/{name}")

    def counting_subject(self):
        """Writes a subject that adds a line to the file `starts` for each rank that starts."""
        subject = self.write("counted", f"#!/bin/sh\necho >>starts\nexec '{PLANTED}'\n")
        subject.chmod(0o755)
        return subject

    def start(self, *arguments, bug="", cwd=None, **variables):
        plugin = {
            "PYTHONPATH": str(ROOT / "harness/python"),
            "PYTEST_PLUGINS": "shardproof.pytest_plugin",
            "PYTEST_ADDOPTS": "",
        }
        return subprocess.Popen(
            [sys.executable, "-B", "-m", "pytest", "-ra", *map(str, arguments)],
            cwd=cwd or self.folder,
            env=self.cli.environment(bug, **{**plugin, **variables}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            start_new_session=True,
        )

    def pytest(self, *arguments, **options):
        """Returns the exit status, the output, and each test's outcome in the JUnit file."""
        junit = self.cli.folder / "junit.xml"
        junit.unlink(missing_ok=True)
        run = self.start(f"--junitxml={junit}", *arguments, **options)
        output = run.communicate(timeout=240)[0]
        cases = ElementTree.parse(junit).iter("testcase") if junit.exists() else ()
        return run.returncode, output, {case.get("name"): _outcome(case) for case in cases}


def _outcome(case):
    if len(case) == 0:
        return "passed"
    return "xfailed" if case[0].get("type") == "pytest.xfail" else case[0].tag

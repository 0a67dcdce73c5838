"""Runs the shardproof binary as a user would. Tests get a `Cli` from the fixture `cli`."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

BINARY = os.environ["SHARDPROOF_BINARY"]
# A C++ subject that is right, except for the bug that PLANTED_BUG names.
PLANTED = os.environ["SHARDPROOF_PLANTED"]
ROOT = Path(__file__).resolve().parents[2]
SCENARIOS = ROOT / "scenarios"
MUTANTS = ROOT / "harness/tests/mutants"

GATHER = """
description = "A small gather."

[state.model]
weight = { tensor = [4, 2], layout = "shard(0)" }

[[step]]
op = "gather"
from = "model"
into = "whole"
"""
# The options that choose the stand-ins for a GPU and NCCL, in a binary that has them.
ON_GPUS = ("--device", "cuda", "--backend", "nccl")


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


@dataclass
class Run:
    """The exit status, the output and the results file of one command."""

    status: int
    output: str
    document: dict

    @property
    def cases(self):
        return self.document["cases"]

    @property
    def verdicts(self):
        return [case["verdict"] for case in self.cases]

    def cases_of(self, scenario):
        """Returns the cases of one scenario, which is named without its folder."""
        return [case for case in self.cases if Path(case["file"]).stem == scenario]


class Cli:
    """A folder for a test's files, and commands that keep their scratch files within it.

    In each method, keywords in capitals are environment variables.
    """

    def __init__(self, tmp_path_factory):
        # Unlike `tmp_path`, this folder is not named after the test. Messages quote paths, so a
        # test could otherwise find its own name in them and take that for the expected words.
        self.folder = tmp_path_factory.mktemp("work")
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()
        self.prefix = []  # A command that the binary is run under, such as `unshare`.

    def write(self, text, name="topic/case.toml"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def environment(self, bug="", **variables):
        return {**os.environ, "TMPDIR": str(self.scratch), "PLANTED_BUG": bug, **variables}

    def processes(self):
        """Returns the ids of this test's processes, which have its scratch folder as TMPDIR."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.scratch}\0".encode() in (folder / "environ").read_bytes():
                    found.append(int(folder.name))
            except OSError:
                continue
        return found

    def command(self, *arguments, bug="", timeout=240, cwd=None, **variables):
        return subprocess.run(
            [*self.prefix, BINARY, *map(str, arguments)],
            env=self.environment(bug, **variables),
            capture_output=True,
            encoding="utf-8",
            timeout=timeout,
            cwd=cwd,
        )

    def run(self, *arguments, bug=None, command="run", **variables):
        """Runs the reference, or PLANTED if `bug` is given. The empty string plants no bug."""
        subject = [] if bug is None else ["--subject", PLANTED]
        run = self._with_results(command, *arguments, *subject, bug=bug or "", **variables)
        assert "format" in run.document, f"there is no results file:\n{run.output}"
        return run

    def run_python(self, subject, *arguments, python=sys.executable, **variables):
        """Runs a Python subject, by default on the interpreter that runs the tests."""
        choice = ["--subject", subject, "--python", python]
        return self._with_results("run", *arguments, *choice, timeout=1200, **variables)

    def resume(self, *arguments, **variables):
        """Runs `shardproof resume` in the test's folder."""
        return self._with_results("resume", *arguments, timeout=1200, cwd=self.folder, **variables)

    def _with_results(self, command, *arguments, **options):
        results = self.folder / "results.json"
        done = self.command(command, "--json", results, *arguments, **options)
        document = {"cases": []}
        if results.exists():
            document = json.loads(results.read_text(encoding="utf-8"))
            results.unlink()
        return Run(done.returncode, done.stdout + done.stderr, document)

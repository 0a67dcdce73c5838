"""Runs the shardproof binary as a user would."""

import json
import os
import subprocess
import tempfile
import time
import unittest
from pathlib import Path
from types import SimpleNamespace

BINARY = os.environ["SHARDPROOF_BINARY"]
PLANTED = os.environ["SHARDPROOF_PLANTED"]
ROOT = Path(__file__).resolve().parents[3]
SCENARIOS = ROOT / "scenarios"
HAS_MOUNTS = subprocess.call(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL) == 0

GATHER = """
description = "A small gather."

[state.model]
weight = { tensor = [4, 2], layout = "shard(0)" }

[[step]]
op = "gather"
from = "model"
into = "whole"
"""


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


class CommandTest(unittest.TestCase):
    prefix = ()  # A command that runs the binary.

    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.scratch = self.folder / "scratch"
        self.scratch.mkdir()

    def write(self, text, name="topic/case.toml"):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def environment(self, bug=""):
        return {**os.environ, "TMPDIR": str(self.scratch), "PLANTED_BUG": bug}

    def processes(self):
        """The run's, known by the scratch folder in their environment."""
        found = []
        for folder in Path("/proc").glob("[0-9]*"):
            try:
                if f"TMPDIR={self.scratch}\0".encode() in (folder / "environ").read_bytes():
                    found.append(int(folder.name))
            except OSError:
                continue
        return found

    def command(self, *arguments, bug=""):
        return subprocess.run(
            [*self.prefix, BINARY, *map(str, arguments)],
            env=self.environment(bug),
            capture_output=True,
            encoding="utf-8",
            timeout=240,
        )

    def run_cases(self, *arguments, bug=None, command="run"):
        """Runs the reference, or else the subject with that bug."""
        results = self.folder / "results.json"
        subject = [] if bug is None else ["--subject", PLANTED]
        done = self.command(command, *arguments, *subject, "--json", results, bug=bug or "")
        self.assertTrue(results.exists(), done.stdout + done.stderr)
        document = json.loads(results.read_text(encoding="utf-8"))
        results.unlink()
        return SimpleNamespace(
            status=done.returncode,
            output=done.stdout + done.stderr,
            document=document,
            cases=document["cases"],
            verdicts=[case["verdict"] for case in document["cases"]],
        )

"""Runs the shardproof binary on Python subjects, with the interpreter that runs the tests."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
SCENARIOS = ROOT / "scenarios"


class RunTest(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def run_subject(self, subject, *arguments, python=sys.executable, **environment):
        results = self.folder / "results.json"
        command = [os.environ["SHARDPROOF_BINARY"], "run", *arguments, "--json", results]
        done = subprocess.run(
            [*map(str, command), "--subject", str(subject), "--python", str(python)],
            env={**os.environ, "TMPDIR": str(self.folder), **environment},
            capture_output=True,
            encoding="utf-8",
            timeout=1200,
        )
        document = {"cases": []}
        if results.exists():
            document = json.loads(results.read_text(encoding="utf-8"))
            results.unlink()
        return SimpleNamespace(
            status=done.returncode,
            output=done.stdout + done.stderr,
            environment=document.get("environment"),
            cases=document["cases"],
            verdicts=[case["verdict"] for case in document["cases"]],
        )

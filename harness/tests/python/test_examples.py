"""The subjects in examples/python work as their docstrings say."""

import subprocess
import sys

from runs import ROOT, SCENARIOS, RunTest

EXAMPLES = ROOT / "examples/python"


class Examples(RunTest):
    def test_own_code(self):
        filters = ["--filter", "learning_rate", "--filter", "gather_waits[ranks=2,*"]
        run = self.run_subject(EXAMPLES / "own_code.py", SCENARIOS / "core", *filters)
        self.assertEqual((run.status, run.verdicts), (0, ["pass"] * 3), run.output)

    def test_torchsnapshot(self):
        site = self.folder / "site"
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
        subprocess.run([*install, "-r", EXAMPLES / "requirements.txt"], check=True)
        scenarios = [EXAMPLES / "resume_flat.toml", SCENARIOS / "catalogue/integer_key.toml"]
        run = self.run_subject(EXAMPLES / "snapshot.py", *scenarios, PYTHONPATH=str(site))
        self.assertEqual((run.status, run.verdicts), (0, ["pass"] * 2), run.output)

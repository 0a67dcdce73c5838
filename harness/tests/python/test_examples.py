"""The subjects in examples/python work as their docstrings say."""

import subprocess
import sys

from driver import ROOT, SCENARIOS

EXAMPLES = ROOT / "examples/python"


def test_own_code(cli):
    filters = ["--filter", "learning_rate", "--filter", "gather_waits[ranks=2,*"]
    run = cli.run_python(EXAMPLES / "own_code.py", SCENARIOS / "core", *filters)
    assert (run.status, run.verdicts) == (0, ["pass"] * 3), run.output


def test_torchsnapshot(cli):
    site = cli.folder / "site"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", site]
    subprocess.run([*install, "-r", EXAMPLES / "requirements.txt"], check=True)
    scenarios = [EXAMPLES / "resume_flat.toml", SCENARIOS / "catalogue/integer_key.toml"]
    run = cli.run_python(EXAMPLES / "snapshot.py", *scenarios, PYTHONPATH=str(site))
    assert (run.status, run.verdicts) == (0, ["pass"] * 2), run.output


def test_gather_and_broadcast_is_right_but_holds_whole_tensors(cli):
    scenario = SCENARIOS / "reshard/no_whole_tensor.toml"
    run = cli.run_python(EXAMPLES / "gather_and_broadcast.py", scenario)
    assert run.verdicts == ["wrong"] and "weight" not in run.cases[0]["message"], run.output
    assert run.cases[0]["message"].count("of extra memory") == 4

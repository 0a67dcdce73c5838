"""The same file finds a real bug in PyTorch 2.3, and sees it gone in the present release."""

import platform
import re

from driver import SCENARIOS

SCENARIO = SCENARIOS / "core/learning_rate.toml"


def test_the_old_release_loses_the_learning_rate(cli):
    run = cli.run_python("pytorch", SCENARIO, "--no-known-failures")
    assert (run.status, run.verdicts) == (1, ["wrong"]), run.output
    assert re.search(r"^2\.3\.", run.document["environment"]["torch"])
    assert re.search(r"optim/param_groups/0/lr +expected 0\.003, found", run.output), run.output


def test_the_old_releases_failure_is_known(cli):
    run = cli.run_python("pytorch", SCENARIO)
    assert (run.status, run.verdicts) == (0, ["known"]), run.output


def test_the_present_release_restores_the_learning_rate(cli):
    run = cli.run_python("pytorch", SCENARIO, "--no-known-failures")
    assert (run.status, run.verdicts) == (0, ["pass"]), run.output
    assert run.document["environment"]["python"] == platform.python_version()
    assert re.search(r"^2\.\d+", run.document["environment"]["torch"])
    assert "gloo" in run.document["environment"]["backend_version"]

"""The checks on training fail when they should."""

import re
from pathlib import Path

import pytest

from driver import SCENARIOS

HERE = Path(__file__).resolve().parent

RESUME = """
    description = "A second job resumes what the first has saved."
    job.first = {}
    job.second = {}
    step = [
        { op = "train", job = "first", steps = 3 },
        { op = "save", from = "first", checkpoint = "ckpt" },
        { op = "train", job = "first", steps = STEPS },
        { op = "get_state", job = "second", into = "resumed" },
        { op = "load", checkpoint = "ckpt", into = "resumed" },
        { op = "set_state", job = "second", from = "resumed" },
        { op = "train", job = "second", steps = 1 },
    ]
"""


def run_with(cli, bug, steps=1):
    scenario = cli.write(RESUME.replace("STEPS", str(steps)), "resume.toml")
    return cli.run_python(HERE / "forgetful.py", scenario, PLANTED_BUG=bug)


def expect(run, pattern):
    assert (run.status, run.verdicts) == (1, ["wrong"]), run.output
    assert re.search(pattern, run.cases[0]["message"]), run.cases[0]["message"]


def test_no_loss(cli):
    run = run_with(cli, "nothing in_training")
    assert (run.status, run.verdicts) == (0, ["pass"]), run.output


@pytest.mark.parametrize("what, path", [("lr", "0/lr"), ("moments", "exp_avg"), ("step", "step")])
def test_a_loss_in_the_state_is_found_at_the_load(cli, what, path):
    expect(run_with(cli, f"{what} in_state"), rf"(?s)step 5: load.*/{path} ")


@pytest.mark.parametrize("what", ["lr", "moments", "step"])
def test_each_loss_makes_the_weights_diverge(cli, what):
    run = run_with(cli, f"{what} in_training")
    expect(run, r"(?s)step 7: train.*model/embed.weight [^\n]*diverged")


def test_a_parameter_that_stands_still_is_found_with_nothing_to_compare_with(cli):
    run = run_with(cli, "update in_training", steps=2)
    expect(run, "model/embed.weight +expected training to change it")


def test_the_old_release_resumes_adamw_with_the_wrong_learning_rate(cli):
    scenario = SCENARIOS / "training/learning_rate.toml"
    run = cli.run_python("pytorch", scenario, "--no-known-failures")
    assert (run.status, run.verdicts) == (1, ["wrong"]), run.output
    assert re.search(r"^2\.3\.", run.document["environment"]["torch"])
    assert re.search(r"optim/param_groups/0/lr +expected 0\.0025, found 0\.005", run.output), (
        run.output
    )

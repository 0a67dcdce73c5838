"""--restart-python moves the ranks after a restart to another interpreter, and names both."""

import os
import shlex
import sys
from xml.etree import ElementTree

import pytest
import torch

from driver import SCENARIOS

NEW = torch.__version__
RESUME = """
description = "A checkpoint is loaded after a restart."
ranks = 1
state.model.weight = { tensor = [4] }
step = [
  { op = "save", from = "model", checkpoint = "ckpt" },
  { op = "restart" },
  { op = "load", checkpoint = "ckpt", into = "model" },
]
"""
# It loads only what its own release saved.
PICKY = """
import torch

def save(state, path, **options):
    torch.save({"release": str(torch.__version__), **state}, path)

def load(state, path, **options):
    saved = torch.load(path)
    if saved["release"] == torch.__version__:
        state["weight"].copy_(saved["weight"])
"""
# Under OTHER it stands for another release, whose optimizer gives slightly other results. With
# WHEN=loaded it does so only after a load, which is a fault of the load.
ROUNDS_DIFFERENTLY = """
import os, platform, torch
import torch.distributed.checkpoint as dcp
from torch.optim.optimizer import register_optimizer_step_post_hook

loaded = False

def _nudge(optimizer, *_):
    if (loaded or os.environ["WHEN"] == "always") and optimizer.param_groups[0]["lr"]:
        optimizer.param_groups[0]["params"][0].data.mul_(1.000001)

if "OTHER" in os.environ:
    platform.python_version = lambda: "3.99.0"
    register_optimizer_step_post_hook(_nudge)

def save(state, path, **options):
    dcp.save(state, checkpoint_id=path)

def load(state, path, **options):
    global loaded
    dcp.load(state, checkpoint_id=path)
    loaded = True
"""


@pytest.fixture
def old_python():
    return os.environ.get("SHARDPROOF_TEST_OLD_PYTHON") or pytest.skip("no second interpreter")


def known(releases):
    entry = f'subject = "picky", torch = "{releases}", step = 3, verdict = "wrong", reason = "r"'
    return f"known_failure = [{{ {entry} }}]"


def test_a_failed_upgrade_names_both_releases(cli, old_python):
    subject, junit = cli.write(PICKY, "picky.py"), cli.folder / "junit.xml"
    cli.write(RESUME, "all/a_unlisted.toml")
    cli.write(RESUME + known("==2.3"), "all/b_listed.toml")
    cli.write(RESUME.replace('{ op = "restart" },', ""), "all/c_unbroken.toml")
    options = ["--restart-python", sys.executable, "--junit", junit]
    run = cli.run_python(subject, cli.folder / "all", *options, python=old_python)
    assert run.verdicts == ["wrong", "known", "pass"], run.output
    environment, failed = run.document["environment"], run.cases[0]
    old = environment["torch"]
    assert old.startswith("2.3.") and NEW.startswith(environment["restart_torch"])
    new = environment["restart_torch"]
    assert [each["versions"]["torch"] for each in failed["software"]] == [old, new]
    assert "software" not in run.cases[2]
    both = f"picky on torch {old}, then picky on torch {new}"
    assert both in run.output
    assert f"2 cases went on with torch {new} and Python" in run.output
    assert f"--restart-python {sys.executable}" in " ".join(shlex.split(failed["rerun"]))
    suite = ElementTree.parse(junit).find("testsuite")
    properties = {each.get("name"): each.get("value") for each in suite.iter("property")}
    assert (properties["torch"], properties["restart_torch"]) == (old, new)
    assert both in suite.find("testcase/failure").text


def test_only_a_failure_known_of_both_releases_must_come(cli, old_python):
    subject = cli.write(PICKY.replace("== torch.__version__", ""), "picky.py")
    cli.write(RESUME + known("==2.3"), "all/a_one.toml")
    cli.write(RESUME + known(">=2.3"), "all/b_both.toml")
    run = cli.run_python(subject, cli.folder / "all", "--restart-python", old_python)
    assert run.verdicts == ["pass", "fixed"], run.output


def test_a_subject_that_a_restart_names_gets_the_interpreter(cli):
    text = RESUME.replace('"restart"', '"restart", subject = "pytorch"')
    missing = cli.folder / "python9"
    done = cli.command("run", cli.write(text), "--restart-python", missing)
    assert done.returncode == 3 and str(missing) in done.stderr, done.stderr


def test_an_unused_interpreter_is_not_reported_as_tested(cli):
    run = cli.run(cli.write(RESUME), "--restart-python", sys.executable)
    assert "--restart-python was not tested" in run.output
    assert "restart_torch" not in run.document["environment"]


@pytest.mark.parametrize("on_both, verdict", [(False, "skip"), (True, "wrong")])
def test_a_release_that_rounds_differently_is_not_blamed_on_the_checkpoint(cli, on_both, verdict):
    """The second interpreter is the first, with another Python version and a changed optimizer."""
    python = cli.write(f'#!/bin/sh\nOTHER=1 exec "{sys.executable}" "$@"\n', "python")
    python.chmod(0o755)
    subject = cli.write(ROUNDS_DIFFERENTLY, "mine.py")
    scenario = [SCENARIOS / "training/stateful.toml", "--filter", "*ddp*"]
    when = "loaded" if on_both else "always"
    run = cli.run_python(subject, *scenario, "--restart-python", python, WHEN=when)
    assert run.verdicts == [verdict], run.output
    assert ("the two releases train to different bits" in run.output) != on_both

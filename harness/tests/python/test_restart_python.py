"""--restart-python moves the ranks after a restart to another interpreter, and names both."""

import os
import shlex
import sys
from xml.etree import ElementTree

import pytest
import torch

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

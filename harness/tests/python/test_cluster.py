"""Simulated hosts and live jobs, and the bugs of cluster.py that the bundled scenarios catch."""

import json

import pytest
import tomllib

from driver import MUTANTS

CLUSTER = MUTANTS / "cluster.py"
BUGS = tomllib.loads((MUTANTS / "mutants.toml").read_text(encoding="utf-8"))["bugs"]["cluster"]
NOTES_ITS_PLACE = """
import json, os

NAMES = "WORLD_SIZE RANK GROUP_RANK GROUP_WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE"

def local(state, case, **options):
    assert os.environ["ROLE_RANK"] == os.environ["RANK"]
    assert os.environ["ROLE_WORLD_SIZE"] == os.environ["WORLD_SIZE"]
    with open(os.environ["NOTES"], "a") as notes:
        notes.write(json.dumps([case, *(int(os.environ[name]) for name in NAMES.split())]) + "\\n")
    return state
"""
LIVE_JOBS = """
description = "A live job goes to states and to jobs, and a state goes to a job."
job.run = {}
job.joiner = {}
step = [
  { op = "train", job = "run", steps = 2 },
  { op = "get_state", job = "run", into = "copy" },
  { op = "send", from = "run", into = "sent", src = 0, dst = 1, expect.equal_to = "copy" },
  { op = "broadcast", from = "run", into = "spread", src = 1, expect.equal_to = "copy" },
  { op = "blank", from = "copy", into = "template" },
  { op = "broadcast", from = "run", into = "template", src = 1, expect.equal_to = "copy" },
  { op = "send", from = "copy", into = "joiner", src = 0, dst = 1, expect.equal_to = "copy" },
  { op = "get_state", job = "joiner", into = "mixed" },
  { op = "send", from = "joiner", into = "joiner", src = 1, dst = 0 },
  { op = "broadcast", from = "run", into = "run", src = 0 },
  { op = "train", job = "run" },
  { op = "train", job = "joiner" },
  { op = "send", from = "run", into = "joiner", src = 0, dst = 1,
    fault = { rank = 0, action = "kill" } },
]
"""


def test_with_no_bug_planted(cli):
    cases = {*BUGS.values(), "per_rank_leaves", "per_rank_optimizer"}
    run = cli.run_python(CLUSTER, *(f"--filter={case}" for case in cases))
    assert run.verdicts == ["pass"] * len(cases), run.output


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug(cli, bug):
    run = cli.run_python(CLUSTER, "--filter", BUGS[bug], BUG=bug)
    assert run.verdicts in (["wrong"], ["error"]), run.output


def test_each_rank_gets_torchruns_variables_for_its_host(cli):
    def note(case):
        return f'{{ op = "local", from = "s", into = "t", options.mine.case = "{case}" }}'

    def write(name, top, *steps):
        text = f'description = "d"\nstate.s.x = 1\n{top}\nstep = [{", ".join(steps)}]'
        cli.write(text, f"all/{name}.toml")

    restarts = ['{ op = "restart", ranks = 1 }', note("one")]
    restarts += ['{ op = "restart", ranks = 2 }', note("two")]
    write("a", "ranks = 3\nhosts = 2", note("uneven"), *restarts)
    write("b", "", note("after"))  # It must not get the idle ranks of two hosts.
    notes, subject = cli.folder / "notes", cli.write(NOTES_ITS_PLACE, "mine.py")
    run = cli.run_python(subject, cli.folder / "all", NOTES=str(notes))
    assert run.verdicts == ["pass"] * 2, run.output
    assert sorted(map(json.loads, notes.read_text().splitlines())) == [
        ["after", 2, 0, 0, 1, 0, 2],
        ["after", 2, 1, 0, 1, 1, 2],
        ["one", 1, 0, 0, 1, 0, 1],
        ["two", 2, 0, 0, 2, 0, 1],
        ["two", 2, 1, 1, 2, 0, 1],
        ["uneven", 3, 0, 0, 2, 0, 2],
        ["uneven", 3, 1, 0, 2, 1, 2],
        ["uneven", 3, 2, 1, 2, 0, 1],
    ]


def test_every_way_to_send_a_live_job(cli):
    scenario = cli.write(LIVE_JOBS)
    for run in cli.run(scenario), cli.run_python(CLUSTER, scenario):
        assert run.verdicts == ["pass"], run.output


def test_a_live_job_can_be_timed(cli):
    text = LIVE_JOBS.replace("src = 1,", 'src = 1, measure = "m",', 1)
    text = text.replace("dst = 0", 'dst = 0, measure = "n"').replace("fault = {", "options.x = {")
    run = cli.run(cli.write(text), "--repetitions", 1, command="bench")
    assert run.verdicts == ["pass"], run.output
    assert [each["bytes"] > 0 for each in run.cases[0]["measurements"]] == [True, True]

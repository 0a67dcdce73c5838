"""keep_per_rank: each rank's own leaves come back to it, on the reference and on Python code."""

import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp

from driver import MUTANTS, SCENARIOS

STATE = """
description = "Some leaves differ by rank."
[state.s]
weight = { tensor = [4], values = [1, 2, 3, 4], layout = "shard(0)" }
rng = { per_rank = [{ tensor = [2], values = [5, 6] }, { tensor = [2], values = [7, 8] }] }
loader.position = { per_rank = [100, 200] }
"""
SAVE = '{ op = "save", from = "s", checkpoint = "c", keep_per_rank = ["rng", "loader/*"] }'
BLANK = '{ op = "blank", from = "s", into = "t" }'
LOAD = '{ op = "load", checkpoint = "c", into = "t" }'
# It has no such option, and needs none.
OWN_FILES = """
import torch

def save(state, path, group):
    torch.save({key: state[key] for key in ("rng", "loader")}, f"{path}.{group.rank()}")

def load(state, path, group, strict, cast):
    saved = torch.load(f"{path}.{WHOSE}")
    state["rng"].copy_(saved["rng"])
    state["loader"] = saved["loader"]
"""


def scenario(*steps, state=STATE):
    return f"step = [{', '.join(steps)}]\n{state}"


def with_keys(step, keys):
    return f"{step[:-1]}, {keys} }}"


def test_the_reference(cli):
    one_lacks = STATE + "[state.t]\nweight.tensor = [4]\nrng.tensor = [2]\n"
    one_lacks += "loader = { per_rank = [{ position = 0 }, {}] }"
    tied = STATE + 'alias = { tied = "rng" }\nlist = [{ tied = "weight" }, { tied = "rng" }, 1]'
    restarted = (SAVE, '{ op = "restart" }', with_keys(LOAD, 'expect.equal_to = "s"'))
    sweep = with_keys(SAVE, 'fault = { rank = 1, action = "eio", at = "any", nth = "each" }')
    damage = '{ op = "corrupt", checkpoint = "c", how = "flip_bit", file = "each" }'
    unlisted = SAVE.replace('"rng", ', "")
    cases = {
        "a_template_lacks_its_own_leaf": scenario(
            SAVE,
            with_keys(LOAD, 'expect.error = "unexpected_key"'),
            with_keys(LOAD, "strict = false"),
            state=one_lacks,
        ),
        "an_unlisted_leaf_is_still_compared": scenario(
            with_keys(unlisted, 'expect.error = "replica_mismatch"'),
            with_keys(unlisted, "replicas_from = 1"),
        ),
        "tied_under_another_name": scenario(SAVE, LOAD, BLANK, LOAD, state=tied),
        "equal_rank_by_rank": scenario(*restarted),
        "old_key_rule": scenario(
            with_keys(SAVE, 'options.reference.key_rule = "2.3"'), BLANK, LOAD
        ),
        "a_failing_disk": scenario(SAVE, '{ op = "mutate", state = "s" }', sweep, BLANK, LOAD),
        "damage": scenario(SAVE, damage, BLANK, with_keys(LOAD, "expect.may_refuse = true")),
    }
    for name, text in cases.items():
        cli.write(text, f"all/{name}.toml")
    run = cli.run(cli.folder / "all")
    assert run.verdicts == ["pass"] * len(cases), run.output


def test_states_that_differ_on_one_rank_are_not_equal(cli):
    other = STATE.partition("[state.s]")[2].replace("200", "201")
    text = scenario(SAVE, with_keys(LOAD, 'expect.equal_to = "u"')) + "[state.u]" + other
    done = cli.command("list", cli.write(text))
    assert "loader/position: expected 201, found 200 on rank 1" in done.stderr


def test_a_job_on_other_ranks_keeps_its_own_generator(cli):
    text = """
        description = "An elastic job resumes without its per-rank leaves."
        job.run.parallel = "fsdp2"
        step = [
          { op = "train", job = "run" },
          { op = "save", from = "run", checkpoint = "c", keep_per_rank = ["rng"] },
          { op = "restart", ranks = 3 },
          { op = "load", checkpoint = "c", into = "run", strict = false },
          { op = "train", job = "run", expect.values = { "data/position" = 2 } },
        ]
    """
    for run in cli.run(cli.write(text)), cli.run_python(MUTANTS / "cluster.py", cli.write(text)):
        assert run.verdicts == ["pass"], run.output


@pytest.mark.parametrize("whose, verdict", [("group.rank()", "pass"), ("0", "wrong")])
def test_a_subject_without_the_option_is_judged_the_same(cli, whose, verdict):
    subject = cli.write(OWN_FILES.replace("WHOSE", whose), "mine.py")
    text = scenario(SAVE, BLANK, LOAD).replace("weight =", "# ")
    run = cli.run_python(subject, cli.write(text))
    assert run.verdicts == [verdict], run.output


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_pytorch_reads_what_the_reference_writes(cli):
    cli.run(cli.write(scenario(SAVE, BLANK, LOAD)), "--keep")
    (index,) = cli.scratch.glob("*/case-*/disk/c/.metadata")
    state = {
        "weight": torch.zeros(4),
        "__rank_1__": {"rng": torch.zeros(2), "loader": {"position": 0}},
    }
    dcp.load(state, checkpoint_id=index.parent, no_dist=True)
    assert state["weight"].tolist() == [1, 2, 3, 4]
    assert state["__rank_1__"]["rng"].tolist() == [7, 8]
    assert state["__rank_1__"]["loader"] == {"position": 200}
    assert cli.command("verify", index.parent).returncode == 0


def test_another_subject_need_not_find_the_references_leaves(cli):
    restart = '{ op = "restart", subject = "pytorch" }'
    run = cli.run(cli.write(scenario(SAVE, restart, BLANK, LOAD)), "--python", sys.executable)
    assert run.verdicts == ["skip"], run.output
    assert "pytorch cannot load those of reference" in run.output


def test_a_c_plus_plus_subject_that_ignores_the_option(cli):
    run = cli.run(SCENARIOS / "checkpoint/local_experts.toml", bug="save_takes_rank_0")
    assert run.verdicts == ["wrong"], run.output
    assert "another rank's value: rank 0's" in run.output

"""On real PyTorch jobs, `resume` names the state that is lost, and raises no false alarm."""

import shlex
import subprocess

import pytest

from resuming import command, message, resume, verdicts

BOTH_PASS = {"clean": "pass", "kill": "pass"}


@pytest.mark.parametrize(
    "traits",
    [
        "average flat_average scaler two_optimizers draws_in_python evaluates creates_state",
        "unseeded accumulates tries_a_step",
        "unseeded no_dropout plain_sgd loses_rng",
    ],
)
def test_sound_job(cli, traits):
    run = resume(cli, command("loop", *traits.split()))
    assert verdicts(run) == BOTH_PASS, run.output
    assert "in later checkpoints" in message(run, "clean")


def test_sound_job_that_is_not_deterministic(cli):
    run = resume(cli, command("loop", "noisy", "average"))
    assert verdicts(run) == BOTH_PASS, run.output
    assert "not deterministic" in message(run, "clean")


@pytest.mark.parametrize(
    ("traits", "words"),
    [
        ("loses_optimizer", "optimizer/state/0.bias/exp_avg  missing, with 17 more like it"),
        ("loses_scheduler", "scheduler was not restored, or was saved before its step"),
        ("loses_position", "inputs at step 4 differ (they are those of step 1)"),
        ("loses_buffers", "the buffers were not restored"),
        ("loses_a_bias", "model/3.bias  differs (the value that a new run begins with)"),
        ("loses_annealing", "something else that it uses was not restored"),
        ("flat_average loses_flat_average", "latest.pt  flat_average  differs"),
        ("scaler loses_scaler", "scaler."),
        ("two_optimizers loses_optimizer noisy", "exp_avg  missing"),
    ],
)
def test_lost_state(cli, traits, words):
    run = resume(cli, command("loop", *traits.split()))
    assert verdicts(run)["clean"] == "wrong", run.output
    assert words in message(run, "clean"), run.output


@pytest.mark.parametrize(
    ("traits", "words"),
    [
        ("unseeded loses_rng", "torch's random generator differs"),
        ("unseeded draws_in_python loses_python", "Python's random generator differs"),
        ("unseeded loses_model", "not with all of its weights"),
        ("noisy loses_position", "position in the data"),
        ("noisy loses_scheduler", "scheduler was not restored"),
        ("noisy average loses_average", "moving average"),
    ],
)
def test_randomness_hides_no_loss(cli, traits, words):
    run = resume(cli, command("loop", *traits.split()))
    assert verdicts(run)["clean"] == "wrong", run.output
    assert words in message(run, "clean"), run.output


def test_the_watcher_changes_no_value_and_runs_the_users_sitecustomize(cli):
    cli.write("print('customized')", "site/sitecustomize.py")
    words = command("loop", "draws_in_python", "average")
    (cli.folder / "plain").mkdir()
    plain = subprocess.check_output(
        [each.replace("{out}", "plain") for each in words], cwd=cli.folder, text=True
    )
    run = resume(
        cli, ["sh", "-c", '"$@"; exit 1', "sh", *words], PYTHONPATH=str(cli.folder / "site")
    )
    assert f"| customized\n  | {plain}" in run.output


@pytest.mark.parametrize(
    ("recorded", "again", "verdict", "words"),
    [
        ("2 fsdp", "3 fsdp", "pass", "from 2 ranks to 3"),
        ("1 ddp", "2 fsdp", "pass", "from 1 rank to 2"),
        ("2 fsdp", "3 fsdp loses_optimizer", "wrong", "all ranks  optimizer/state/0.bias/exp_avg"),
        ("3 ddp", "3 ddp", "pass", "compared: the restored state"),
    ],
)
def test_ranks(cli, recorded, again, verdict, words):
    run = resume(
        cli,
        command("sharded", *recorded.split()),
        "--again",
        shlex.join(command("sharded", *again.split())),
    )
    assert verdicts(run)["clean"] == verdict, run.output
    assert words in message(run, "clean"), run.output

"""expect.equal_to on values that only the ranks can know, and the example of a training loop."""

import os
import re
import shutil
import subprocess

from driver import ROOT

TWO_JOBS = """
description = "Two jobs that the model cannot tell apart."
job.one = { seed = 1 }
job.other = OTHER
step = [
    { op = "train", job = "one", steps = 2 },
    { op = "get_state", job = "one", into = "first" },
    { op = "train", job = "other", steps = 2 },
    { op = "get_state", job = "other", into = "second", expect.equal_to = "first" },
]
"""


def test_holds_across_layouts(cli):
    run = cli.run(cli.write(TWO_JOBS.replace("OTHER", '{ seed = 1, parallel = "zero" }')))
    assert run.verdicts == ["pass"], run.output


def test_fails_where_trained_values_differ(cli):
    # Both start alike and count alike, but their first steps have other learning rates.
    text = TWO_JOBS.replace("OTHER", "{ seed = 1, scheduler = false }").replace(
        '"other", steps = 2 },',
        '"other", steps = 2 }, { op = "attach_scheduler", job = "other" },',
    )
    run = cli.run(cli.write(text))
    assert run.verdicts == ["wrong"], run.output
    assert re.search(r'model/embed.weight +at \[0, 0\] .*not equal to "first"', run.output), (
        run.output
    )
    assert "the scenario trains the two differently" in run.output


def test_weights_may_stand_still_once_the_schedule_has_run_out(cli):
    text = """
            description = "A job trains until its updates are lost in rounding."
            job.run = {}
            step = [
                { op = "train", job = "run", steps = 300 },
                { op = "train", job = "run", steps = 7 },
            ]
        """
    run = cli.run(cli.write(text))
    assert run.verdicts == ["pass"], run.output


def train(cli, checkpoint, last_step):
    command = [os.environ["SHARDPROOF_TRAINING_LOOP"], cli.folder / checkpoint, str(last_step)]
    return subprocess.check_output(command, env=cli.environment(), encoding="utf-8")


def test_resumes_exactly(cli):
    unbroken = train(cli, "unbroken", 6)
    first_half = train(cli, "resumed", 3)
    folders = (cli.folder / "unbroken", cli.folder / "resumed")
    assert cli.command("diff", *folders).returncode == 1
    assert first_half + train(cli, "resumed", 6) == unbroken
    assert cli.command("diff", *folders).returncode == 0


def test_resumes_a_job_of_pytorchs(cli):
    sample = ROOT / "impl/tests/data/torch-2.14.1/train_fsdp2/checkpoint"
    shutil.copytree(sample, cli.folder / "fsdp2")
    assert re.search(r"^step 4: lr 0\.005,", train(cli, "fsdp2", 4))

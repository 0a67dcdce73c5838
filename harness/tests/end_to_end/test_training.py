"""expect.equal_to on values that only the ranks can know, and the example of a training loop."""

import os
import shutil
import subprocess

from driver import ROOT, CommandTest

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


class EqualTo(CommandTest):
    def test_holds_across_layouts(self):
        run = self.run_cases(
            self.write(TWO_JOBS.replace("OTHER", '{ seed = 1, parallel = "zero" }'))
        )
        self.assertEqual(run.verdicts, ["pass"], run.output)

    def test_fails_where_trained_values_differ(self):
        # Both start alike and count alike, but their first steps have other learning rates.
        text = TWO_JOBS.replace("OTHER", "{ seed = 1, scheduler = false }").replace(
            '"other", steps = 2 },',
            '"other", steps = 2 }, { op = "attach_scheduler", job = "other" },',
        )
        run = self.run_cases(self.write(text))
        self.assertEqual(run.verdicts, ["wrong"], run.output)
        self.assertRegex(run.output, r'model/embed.weight +at \[0, 0\] .*not equal to "first"')
        self.assertIn("the scenario trains the two differently", run.output)


class LongTraining(CommandTest):
    def test_weights_may_stand_still_once_the_schedule_has_run_out(self):
        text = """
            description = "A job trains until its updates are lost in rounding."
            job.run = {}
            step = [
                { op = "train", job = "run", steps = 300 },
                { op = "train", job = "run", steps = 7 },
            ]
        """
        run = self.run_cases(self.write(text))
        self.assertEqual(run.verdicts, ["pass"], run.output)


class Example(CommandTest):
    def train(self, checkpoint, last_step):
        command = [os.environ["SHARDPROOF_TRAINING_LOOP"], self.folder / checkpoint, str(last_step)]
        return subprocess.check_output(command, env=self.environment(), encoding="utf-8")

    def test_resumes_exactly(self):
        unbroken = self.train("unbroken", 6)
        first_half = self.train("resumed", 3)
        folders = (self.folder / "unbroken", self.folder / "resumed")
        self.assertEqual(self.command("diff", *folders).returncode, 1)
        self.assertEqual(first_half + self.train("resumed", 6), unbroken)
        self.assertEqual(self.command("diff", *folders).returncode, 0)

    def test_resumes_a_job_of_pytorchs(self):
        sample = ROOT / "impl/tests/data/torch-2.14.1/train_fsdp2/checkpoint"
        shutil.copytree(sample, self.folder / "fsdp2")
        self.assertRegex(self.train("fsdp2", 4), r"^step 4: lr 0\.005,")

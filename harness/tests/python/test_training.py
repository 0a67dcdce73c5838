"""The checks on training fail when they should."""

from runs import HERE, SCENARIOS, RunTest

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


class PlantedLosses(RunTest):
    def run_with(self, bug, steps=1):
        scenario = self.write("resume.toml", RESUME.replace("STEPS", str(steps)))
        return self.run_subject(HERE / "forgetful.py", scenario, PLANTED_BUG=bug)

    def expect(self, run, pattern):
        self.assertEqual((run.status, run.verdicts), (1, ["wrong"]), run.output)
        self.assertRegex(run.cases[0]["message"], pattern)

    def test_no_loss(self):
        run = self.run_with("nothing in_training")
        self.assertEqual((run.status, run.verdicts), (0, ["pass"]), run.output)

    def test_a_loss_in_the_state_is_found_at_the_load(self):
        for what, path in (("lr", "0/lr"), ("moments", "exp_avg"), ("step", "step")):
            with self.subTest(what):
                self.expect(self.run_with(f"{what} in_state"), rf"(?s)step 5: load.*/{path} ")

    def test_each_loss_makes_the_weights_diverge(self):
        for what in ("lr", "moments", "step"):
            with self.subTest(what):
                run = self.run_with(f"{what} in_training")
                self.expect(run, r"(?s)step 7: train.*model/embed.weight [^\n]*diverged")

    def test_a_parameter_that_stands_still_is_found_with_nothing_to_compare_with(self):
        run = self.run_with("update in_training", steps=2)
        self.expect(run, "model/embed.weight +expected training to change it")


class OldRelease(RunTest):
    def test_resumes_adamw_with_the_wrong_learning_rate(self):
        scenario = SCENARIOS / "training/learning_rate.toml"
        run = self.run_subject("pytorch", scenario, "--no-known-failures")
        self.assertEqual((run.status, run.verdicts), (1, ["wrong"]), run.output)
        self.assertRegex(run.environment["torch"], r"^2\.3\.")
        self.assertRegex(run.output, r"optim/param_groups/0/lr +expected 0\.0025, found 0\.005")

"""The same file finds a real bug in PyTorch 2.3, and sees it gone in the present release."""

import platform

from runs import SCENARIOS, RunTest

SCENARIO = SCENARIOS / "core/learning_rate.toml"


class OldRelease(RunTest):
    def test_loses_the_learning_rate(self):
        run = self.run_subject("pytorch", SCENARIO, "--no-known-failures")
        self.assertEqual((run.status, run.verdicts), (1, ["wrong"]), run.output)
        self.assertRegex(run.environment["torch"], r"^2\.3\.")
        self.assertRegex(run.output, r"optim/param_groups/0/lr +expected 0\.003, found")

    def test_the_failure_is_known(self):
        run = self.run_subject("pytorch", SCENARIO)
        self.assertEqual((run.status, run.verdicts), (0, ["known"]), run.output)


class PresentRelease(RunTest):
    def test_restores_the_learning_rate(self):
        run = self.run_subject("pytorch", SCENARIO, "--no-known-failures")
        self.assertEqual((run.status, run.verdicts), (0, ["pass"]), run.output)
        self.assertEqual(run.environment["python"], platform.python_version())
        self.assertRegex(run.environment["torch"], r"^2\.\d+")
        self.assertIn("gloo", run.environment["backend_version"])

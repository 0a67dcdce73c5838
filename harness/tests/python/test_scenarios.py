"""Runs the folder of bundled scenarios that SHARDPROOF_TOPIC names on PyTorch."""

import os

from runs import ROOT, SCENARIOS, RunTest


class BundledScenarios(RunTest):
    def test_every_failure_is_known_and_every_skip_explained(self):
        run = self.run_subject("pytorch", SCENARIOS / os.environ["SHARDPROOF_TOPIC"])
        self.assertEqual(run.status, 0, run.output)
        manual = (ROOT / "docs/pytorch.md").read_text(encoding="utf-8")
        for case in run.cases:
            if case["verdict"] == "skip":
                reason = case["message"].split(": ")[0]
                self.assertTrue(f"`{reason}`" in manual, f"docs/pytorch.md lacks `{reason}`")

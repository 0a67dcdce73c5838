"""ci/bench on real runs, and ci/pages on a local remote."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

from sample_runs import ROOT, ReportTest, bench

SCENARIO = """
description = "A small gather."
state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
step = [{ op = "gather", from = "model", into = "whole", measure = "gather" }]
"""


class Bench(ReportTest):
    def test_it_records_each_run_and_stops_one_that_takes_more_memory(self):
        (self.folder / "small.toml").write_text(SCENARIO)
        step_summary = self.folder / "step.md"

        def run(status, pattern, bug):
            words = ["--out", ".", "--", "small.toml", "--repetitions", "1"]
            words += ["--subject", os.environ["SHARDPROOF_PLANTED"]]
            settings = {"PLANTED_BUG": bug, "SHARDPROOF_COMMIT": bug or "good"}
            settings["GITHUB_STEP_SUMMARY"] = str(step_summary)
            self.expect(status, pattern, *words, program=ROOT / "ci/bench", **settings)

        run(0, "no earlier run", "")
        run(1, "MORE MEMORY", "gather_hoards")
        commits = [each["environment"]["commit"] for each in self.recorded()]
        self.assertEqual(commits, ["good", "gather_hoards"])
        self.assertIn("FAILED: 1 regression", step_summary.read_text())
        self.assertIn("host peak rose", (self.site / "history.html").read_text(encoding="utf-8"))
        self.assertEqual(len(json.loads((self.folder / "action-benchmark.json").read_bytes())), 2)


class Pages(ReportTest):
    def test_jobs_that_publish_at_once_lose_nothing(self):
        def git(*words):
            return self.expect(0, "", *words, program="git")

        def pages(clone, pattern, *words):
            self.expect(0, pattern, *words, program=ROOT / "ci/pages", cwd=self.folder / clone)

        git("init", "--bare", "remote")
        clones = ["a", "b", "c"]
        for clone in clones:
            git("clone", "remote", clone)
        pages("a", "no history", "fetch", ".", self.site)
        with ThreadPoolExecutor(len(clones)) as pool:
            list(pool.map(lambda c: pages(c, "published", "publish", ".", bench(commit=c)), clones))
        pages("b", "published", "publish", "other", bench(commit="elsewhere"))

        pages("a", "", "fetch", ".", self.site)
        self.assertEqual(sorted(each["environment"]["commit"] for each in self.recorded()), clones)
        self.assertIn("other/index.html", git("-C", "remote", "ls-tree", "-r", "gh-pages"))
        self.assertEqual(git("-C", "a", "status", "--porcelain"), "")

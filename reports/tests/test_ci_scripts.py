"""ci/bench on real runs, and ci/pages on a local remote."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

from sample_runs import ROOT, bench

SCENARIO = """
description = "A small gather."
state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
step = [{ op = "gather", from = "model", into = "whole", measure = "gather" }]
"""


def test_ci_bench_records_each_run_and_stops_one_that_takes_more_memory(cli):
    (cli.folder / "small.toml").write_text(SCENARIO)
    step_summary = cli.folder / "step.md"

    def run(status, pattern, bug):
        words = ["--out", ".", "--", "small.toml", "--repetitions", "1"]
        words += ["--subject", os.environ["SHARDPROOF_PLANTED"]]
        settings = {"PLANTED_BUG": bug, "SHARDPROOF_COMMIT": bug or "good"}
        settings["GITHUB_STEP_SUMMARY"] = str(step_summary)
        cli.expect(status, pattern, *words, program=ROOT / "ci/bench", **settings)

    run(0, "no earlier run", "")
    run(1, "MORE MEMORY", "gather_hoards")
    commits = [each["environment"]["commit"] for each in cli.recorded()]
    assert commits == ["good", "gather_hoards"]
    assert "FAILED: 1 regression" in step_summary.read_text()
    assert "host peak rose" in (cli.site / "history.html").read_text(encoding="utf-8")
    assert len(json.loads((cli.folder / "action-benchmark.json").read_bytes())) == 2


def test_jobs_that_publish_at_once_lose_nothing(cli):
    def git(*words):
        return cli.expect(0, "", *words, program="git")

    def pages(clone, pattern, *words):
        cli.expect(0, pattern, *words, program=ROOT / "ci/pages", cwd=cli.folder / clone)

    git("init", "--bare", "remote")
    clones = ["a", "b", "c"]
    for clone in clones:
        git("clone", "remote", clone)
    pages("a", "no history", "fetch", ".", cli.site)
    with ThreadPoolExecutor(len(clones)) as pool:
        list(pool.map(lambda c: pages(c, "published", "publish", ".", bench(commit=c)), clones))
    pages("b", "published", "publish", "other", bench(commit="elsewhere"))

    pages("a", "", "fetch", ".", cli.site)
    assert sorted(each["environment"]["commit"] for each in cli.recorded()) == clones
    assert "other/index.html" in git("-C", "remote", "ls-tree", "-r", "gh-pages")
    assert git("-C", "a", "status", "--porcelain") == ""

"""ci/gpu on the stand-in device, with the build that the tests have."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
ON_DOUBLES = Path(os.environ["SHARDPROOF_ON_DOUBLES"])
PYTORCH = os.environ.get("SHARDPROOF_TEST_PYTHON")

SCENARIO = """
description = "A small gather."
matrix.rows = [2, 3, 4]
state.model.weight = { tensor = ["${rows}", 2], layout = "shard(0)" }
step = [{ op = "gather", from = "model", into = "whole" }]
"""

# Stands for the binary. It notes each command, and lets the test change it.
WRAPPER = """#!/bin/bash
[[ $1 == list || $1 == report ]] || echo "$*" >>"$(dirname "$0")/commands"
eval "$MEDDLING"
exec '{binary}' "$@"
"""


@unittest.skipUnless(PYTORCH, "ci/test names the interpreter")
class Rehearsal(unittest.TestCase):
    def setUp(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        self.out = self.folder / "my results"
        self.scenario = self.folder / "topic/small.toml"
        self.scenario.parent.mkdir()
        self.scenario.write_text(SCENARIO)
        self.wrapper = self.folder / "shardproof"
        self.wrapper.write_text(WRAPPER.format(binary=ON_DOUBLES))
        self.wrapper.chmod(0o755)
        (self.folder / "shardproof-reference").symlink_to(f"{ON_DOUBLES}-reference")

    def call(self, status, *words, meddling="", stand_in=True):
        """Returns the output, and the commands that this call gave the binary."""
        notes = self.folder / "commands"
        notes.write_text("")
        command = [ROOT / "ci/gpu", self.scenario, "--python", PYTORCH, "--out", self.out]
        done = subprocess.run(
            [*command, *(["--stand-in"] if stand_in else []), *words],
            env={
                **os.environ,
                "SHARDPROOF_BINARY": str(self.wrapper),
                "MEDDLING": meddling,
                "CUDA_VISIBLE_DEVICES": "",
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return done.stdout, notes.read_text().splitlines()

    def results(self, stem):
        return json.loads((self.out / f"{stem}.json").read_bytes())

    def verdicts(self, stem):
        return [case["verdict"] for case in self.results(stem)["cases"]]

    def test_a_call_that_runs_out_of_time_is_continued_and_ends_with_table_and_dashboard(self):
        words = ["--bench", "decoder_fresh*", "--repetitions", "1"]
        # The first stage gets through one case, and then the time is up.
        one_case = (
            '[[ $1 != run ]] || { "' + str(ON_DOUBLES) + '" "${@:1:8}" "${@:11}"; '
            "kill -TERM $PPID; exec sleep 60; }"
        )
        output, commands = self.call(75, *words, meddling=one_case)
        self.assertEqual((len(commands), self.verdicts("nccl")), (1, ["pass"]), output)
        self.assertIn("not finished 2 of", self.results("nccl")["aborted"])
        self.assertEqual(ElementTree.parse(self.out / "nccl.xml").getroot().get("errors"), "1")

        output, commands = self.call(0, *words)
        self.assertNotIn("rows=2", commands[0])
        self.assertEqual(self.verdicts("nccl") + self.verdicts("gloo"), ["pass"] * 6)
        self.assertNotIn("aborted", self.results("nccl"))
        junit = ElementTree.parse(self.out / "nccl.xml").getroot()
        self.assertEqual((junit.get("tests"), junit.get("errors")), ("3", "0"))
        self.assertIn("pass", self.verdicts("pytorch"))
        sizes = [case["measurements"][0]["bytes"] for case in self.results("bench")["cases"]]
        self.assertEqual((len(sizes), sizes), (3, sorted(sizes)))
        self.assertRegex(output, r"layers=32\] +\| send_fresh .* \d\.\d\dx ")
        self.assertIn("says nothing about GPUs", (self.out / "summary.md").read_text())
        self.assertIn("send_fresh", (self.out / "site/performance.html").read_text("utf-8"))

        self.assertEqual(self.call(0, *words)[1], [])

        self.scenario.write_text(SCENARIO.replace("A small", "Another"))
        output, commands = self.call(75, *words, meddling=one_case)
        self.assertIn("starting again", output)
        self.assertIn("rows=2", commands[0])
        self.assertTrue((self.out / "earlier-1/bench.json").exists())

    def test_it_carries_on_past_failures_and_past_a_case_that_ends_the_harness(self):
        meddling = """
            [[ $1 != run || $* != *"backend nccl"* ]] || export PLANTED_BUG=uses_gpu_zero
            [[ $* != *"backend gloo"*rows=2* && $* != *"subject pytorch"* ]] || exit 3
        """
        words = ["--bench", "decoder_fresh[layers=1]", "--repetitions", "1"]
        output, _ = self.call(1, *words, meddling=meddling)
        self.assertEqual(self.verdicts("nccl"), ["error"] * 3)
        self.assertEqual(self.verdicts("gloo"), ["pass"] * 2)
        self.assertEqual(self.verdicts("bench"), ["pass"])
        self.assertIn("error in nccl.json: topic/small[rows=4]", output)
        self.assertIn("gave up at topic/small[rows=2]", output)

    def test_a_stage_that_hangs_ends_with_the_budget_and_does_not_use_up_the_next(self):
        hangs = '[[ $1 != run || $* != *"backend nccl"* ]] || exec sleep 600'
        output, commands = self.call(75, "--bench", "none", "--minutes", "0.4", meddling=hangs)
        self.assertEqual(len(commands), 1, output)
        self.assertRegex(output, r"under NCCL .* needs more than \d+ s")
        _, commands = self.call(75, "--bench", "none", "--minutes", "0.25", meddling=hangs)
        self.assertIn("backend gloo", commands[0])

    def test_a_skip_on_the_reference_is_a_failure(self):
        meddling = '[[ $* != *"subject pytorch"* ]] || exit 2; export STAND_IN_GPUS=0'
        output, _ = self.call(1, "--bench", "none", meddling=meddling)
        self.assertRegex(output, r"under NCCL +\| +0 \| +3 \|")

    def test_without_a_gpu_it_says_so_and_records_nothing(self):
        output, _ = self.call(77, stand_in=False)
        self.assertIn("no GPU is visible", output)
        self.assertEqual([file.name for file in self.out.iterdir()], ["log.txt"])

    def test_bad_usage_is_explained(self):
        self.assertIn("no case matches", self.call(2, "--bench", "absent")[0])
        self.assertIn("--minutes", self.call(2, "--minutes", "nan")[0])
        self.assertIn("no program", self.call(2, "--python", "absent")[0])

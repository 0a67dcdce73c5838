"""ci/gpu on the stand-in device, with the build that the tests have."""

import json
import os
import re
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

ROOT = Path(__file__).resolve().parents[2]
ON_DOUBLES = Path(os.environ["SHARDPROOF_ON_DOUBLES"])
PYTORCH = os.environ.get("SHARDPROOF_TEST_PYTHON")

SCENARIO = """
description = "A small gather."
matrix.rows = [2, 3, 4]
state.model.weight = { tensor = ["${rows}", 2], layout = "shard(0)" }
step = [{ op = "gather", from = "model", into = "whole" }]
"""

# Stands for the binary. It notes each command, and first runs the test's shell code in PRELUDE.
WRAPPER = """#!/bin/bash
[[ $1 == list || $1 == report ]] || echo "$*" >>"$(dirname "$0")/commands"
eval "$PRELUDE"
exec '{binary}' "$@"
"""


pytestmark = pytest.mark.skipif(not PYTORCH, reason="ci/test names the interpreter")


class Rehearsal:
    """Calls ci/gpu on one small scenario, through a wrapper around the binary."""

    def __init__(self, folder):
        self.folder = folder
        self.out = self.folder / "my results"
        self.scenario = self.folder / "topic/small.toml"
        self.scenario.parent.mkdir()
        self.scenario.write_text(SCENARIO)
        self.wrapper = self.folder / "shardproof"
        self.wrapper.write_text(WRAPPER.format(binary=ON_DOUBLES))
        self.wrapper.chmod(0o755)
        (self.folder / "shardproof-reference").symlink_to(f"{ON_DOUBLES}-reference")

    def call(self, status, *words, prelude="", stand_in=True):
        """Returns the output, and the commands that this call gave the binary."""
        notes = self.folder / "commands"
        notes.write_text("")
        command = [ROOT / "ci/gpu", self.scenario, "--python", PYTORCH, "--out", self.out]
        done = subprocess.run(
            [*command, *(["--stand-in"] if stand_in else []), *words],
            env={
                **os.environ,
                "SHARDPROOF_BINARY": str(self.wrapper),
                "PRELUDE": prelude,
                "CUDA_VISIBLE_DEVICES": "",
            },
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        assert done.returncode == status, done.stdout
        return done.stdout, notes.read_text().splitlines()

    def results(self, stem):
        return json.loads((self.out / f"{stem}.json").read_bytes())

    def verdicts(self, stem):
        return [case["verdict"] for case in self.results(stem)["cases"]]


@pytest.fixture
def rehearsal(tmp_path_factory):
    # Unlike `tmp_path`, this folder is not named after the test, whose name could match a pattern.
    return Rehearsal(tmp_path_factory.mktemp("work"))


def test_a_call_that_runs_out_of_time_is_continued_and_ends_with_table_and_dashboard(rehearsal):
    words = ["--bench", "decoder_fresh*", "--repetitions", "1"]
    # The first stage gets through one case, and then the time is up.
    one_case = (
        '[[ $1 != run ]] || { "' + str(ON_DOUBLES) + '" "${@:1:8}" "${@:11}"; '
        "kill -TERM $PPID; exec sleep 60; }"
    )
    output, commands = rehearsal.call(75, *words, prelude=one_case)
    assert (len(commands), rehearsal.verdicts("nccl")) == (1, ["pass"]), output
    assert "not finished 2 of" in rehearsal.results("nccl")["aborted"]
    assert ElementTree.parse(rehearsal.out / "nccl.xml").getroot().get("errors") == "1"

    output, commands = rehearsal.call(0, *words)
    assert "rows=2" not in commands[0]
    assert rehearsal.verdicts("nccl") + rehearsal.verdicts("gloo") == ["pass"] * 6
    assert "aborted" not in rehearsal.results("nccl")
    junit = ElementTree.parse(rehearsal.out / "nccl.xml").getroot()
    assert (junit.get("tests"), junit.get("errors")) == ("3", "0")
    assert "pass" in rehearsal.verdicts("pytorch")
    sizes = [case["measurements"][0]["bytes"] for case in rehearsal.results("bench")["cases"]]
    assert (len(sizes), sizes) == (3, sorted(sizes))
    assert re.search(r"layers=32\] +\| send_fresh .* \d\.\d\dx ", output), output
    assert "says nothing about GPUs" in (rehearsal.out / "summary.md").read_text()
    assert "send_fresh" in (rehearsal.out / "site/performance.html").read_text("utf-8")

    assert rehearsal.call(0, *words)[1] == []

    rehearsal.scenario.write_text(SCENARIO.replace("A small", "Another"))
    output, commands = rehearsal.call(75, *words, prelude=one_case)
    assert "starting again" in output
    assert "rows=2" in commands[0]
    assert (rehearsal.out / "earlier-1/bench.json").exists()


def test_it_carries_on_past_failures_and_past_a_case_that_ends_the_harness(rehearsal):
    prelude = """
            [[ $1 != run || $* != *"backend nccl"* ]] || export PLANTED_BUG=uses_gpu_zero
            [[ $* != *"backend gloo"*rows=2* && $* != *"subject pytorch"* ]] || exit 3
        """
    words = ["--bench", "decoder_fresh[layers=1]", "--repetitions", "1"]
    output, _ = rehearsal.call(1, *words, prelude=prelude)
    assert rehearsal.verdicts("nccl") == ["error"] * 3
    assert rehearsal.verdicts("gloo") == ["pass"] * 2
    assert rehearsal.verdicts("bench") == ["pass"]
    assert "error in nccl.json: topic/small[rows=4]" in output
    assert "gave up at topic/small[rows=2]" in output


def test_a_stage_that_hangs_ends_with_the_budget_and_does_not_use_up_the_next(rehearsal):
    hangs = '[[ $1 != run || $* != *"backend nccl"* ]] || exec sleep 600'
    output, commands = rehearsal.call(75, "--bench", "none", "--minutes", "0.4", prelude=hangs)
    assert len(commands) == 1, output
    assert re.search(r"under NCCL .* needs more than \d+ s", output), output
    _, commands = rehearsal.call(75, "--bench", "none", "--minutes", "0.25", prelude=hangs)
    assert "backend gloo" in commands[0]


def test_a_skip_on_the_reference_is_a_failure(rehearsal):
    prelude = '[[ $* != *"subject pytorch"* ]] || exit 2; export STAND_IN_GPUS=0'
    output, _ = rehearsal.call(1, "--bench", "none", prelude=prelude)
    assert re.search(r"under NCCL +\| +0 \| +3 \|", output), output


def test_without_a_gpu_it_says_so_and_records_nothing(rehearsal):
    output, _ = rehearsal.call(77, stand_in=False)
    assert "no GPU is visible" in output
    assert [file.name for file in rehearsal.out.iterdir()] == ["log.txt"]


def test_bad_usage_is_explained(rehearsal):
    assert "no case matches" in rehearsal.call(2, "--bench", "absent")[0]
    assert "--minutes" in rehearsal.call(2, "--minutes", "nan")[0]
    assert "no program" in rehearsal.call(2, "--python", "absent")[0]

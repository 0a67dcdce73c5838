"""The harness's own verdict on the bindings."""

import sys

import pytest

from driver import ROOT, SCENARIOS, Cli

# Neither skip is the subject's doing.
SKIPS = ("a ShardedTensor cannot hold these shards", "the case calls none of the subject's")


@pytest.fixture
def cli(tmp_path_factory):
    return Cli(tmp_path_factory)


def test_the_bundled_scenarios_pass(cli):
    folders = [path for path in SCENARIOS.iterdir() if path.name not in ("bench", "gpu")]
    run = cli.run_python(ROOT / "examples/python/bindings.py", *sorted(folders), "--jobs", 2)
    assert run.status == 0, run.output
    assert run.verdicts.count("pass") > 400
    for case in run.cases:
        assert case["verdict"] != "skip" or case["message"].startswith(SKIPS), case["message"]


def test_an_fsdp2_program_survives_every_power_cut(cli):
    program = [sys.executable, ROOT / "examples/resume/fsdp2_bindings.py", "--mode", "async"]
    run = cli.resume("--power-cut", "--", *program, "--out", "{out}", GLOO_SOCKET_IFNAME="lo")
    assert (run.status, run.verdicts) == (0, ["pass"] * 3), run.output

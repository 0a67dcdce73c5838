"""Faults, damage and held-back writes catch the bugs that they are for, in a format of any kind."""

import re
from pathlib import Path

import pytest

from driver import SCENARIOS, Cli

HERE = Path(__file__).resolve().parent

KILL_AT_COMMIT = (
    (SCENARIOS / "faults/kill_at_every_call.toml")
    .read_text()
    .replace('at = "any", nth = "each"', 'at = "rename"')
)


def run_store(cli, bug, *arguments):
    return cli.run_python(HERE / "careless_store.py", *arguments, PLANTED_BUG=bug)


def check(cli, bug, scenario, verdict, *patterns, only="*"):
    path = cli.write(scenario, "a/b.toml") if "\n" in scenario else SCENARIOS / scenario
    run = run_store(cli, bug, path, "--filter", only)
    assert run.verdicts == [verdict], run.output
    for pattern in patterns:
        assert re.search(pattern, run.cases[0]["message"]), run.cases[0]["message"]


@pytest.fixture(scope="module")
def run_without_a_bug(tmp_path_factory):
    """One run serves two tests, because starting Python ranks is slow."""
    cli = Cli(tmp_path_factory)
    names = ["faults/full_disk", "faults/interrupted_overwrite", "catalogue/flipped_bit"]
    names += ["catalogue/async_save_then_mutate"]
    paths = [SCENARIOS / f"{name}.toml" for name in names]
    paths.append(cli.write(KILL_AT_COMMIT, "a/kill_at_commit.toml"))
    filters = [f"--filter={name}" for name in (*names, "kill_at_commit*=1*")]
    return run_store(cli, "", *paths, *filters)


def test_it_passes_with_no_bug_planted(run_without_a_bug):
    run = run_without_a_bug
    others = [case for case in run.cases if case not in run.cases_of("kill_at_commit")]
    assert [case["verdict"] for case in others] == ["pass"] * 5, run.output


def test_a_full_disk_is_swallowed(cli):
    fault = r"rank 1 found the disk full at write 1 \(latest/2-1\)"
    returned = "ranks 0-1  expected save to be refused with io"
    check(
        cli,
        "swallows_disk_errors",
        "faults/full_disk.toml",
        "wrong",
        fault,
        returned,
        only="*false*",
    )


def test_an_overwrite_in_place_leaves_a_mix(cli):
    check(
        cli,
        "overwrites_in_place",
        "catalogue/death_while_overwriting.toml",
        "wrong",
        "rank 0  found the checkpoint that step 3 saved, unlike another rank",
        "rank 1  found the checkpoint that step 1 saved",
    )


def test_a_sweep_finds_the_one_call_that_matters(cli):
    fault = r"rank 1 was killed at file call 3 \(create latest/draft-1\)"
    check(cli, "commits_by_rank", "faults/kill_at_every_call.toml", "wrong", fault, only="*=1*")


def test_a_save_that_returned_must_be_found(cli):
    lost = "step 1 saved, although rank 1 returned from step 3"
    check(cli, "returns_before_the_commit", KILL_AT_COMMIT, "wrong", lost, only="*=0*")


def test_a_fault_that_never_fires_is_a_skip(run_without_a_bug):
    (case,) = run_without_a_bug.cases_of("kill_at_commit")
    assert case["verdict"] == "skip", run_without_a_bug.output
    assert re.search("never fired.* rank 1 .* rename number 1", case["message"]), case["message"]


def test_an_async_save_without_a_copy(cli):
    scenario = "catalogue/async_save_then_mutate.toml"
    check(cli, "async_keeps_no_copy", scenario, "wrong", "step 5: load", "weight  at")


def test_holding_writes_back_hangs_no_subject_that_waits_for_them(cli):
    check(cli, "async_waits_for_its_thread", "catalogue/async_save_then_mutate.toml", "pass")


def test_a_flipped_bit_is_loaded(cli):
    check(cli, "no_checksum", "catalogue/flipped_bit.toml", "wrong", "weight  at")


def test_a_hang_shows_who_returned_and_where_the_other_is(cli):
    scenario = "timeout = 3\n" + (SCENARIOS / "faults/slow_disk.toml").read_text()
    check(
        cli,
        "load_hangs",
        scenario.replace('"fsync"', '"write"'),
        "hang",
        "rank 0  returned",
        r'(?s)stacks of rank 1:.*careless_store.py", line \d+ in load',
    )

"""The verdicts for CUDA errors and a lack of GPU memory, on the stand-in device."""

import re

import pytest

from driver import GATHER, ON_GPUS

LOCAL = GATHER.replace('"gather"', '"local"')


@pytest.mark.parametrize(
    "bug", ["faults_and_raises", "faults_and_returns", "faults_on_a_side_stream"]
)
def test_a_cuda_error_is_the_subjects_crash_wherever_it_shows_and_the_run_goes_on(cli, bug):
    failing = cli.write(LOCAL + "expect.may_refuse = true\n", "topic/a.toml")
    run = cli.run(failing, cli.write(GATHER), *ON_GPUS, bug=bug)
    assert (run.status, run.verdicts) == (1, ["crash", "pass"]), run.output
    assert re.search(r"left cuda:\d unusable: .*illegal memory access", run.output), run.output


def test_running_out_of_memory_is_no_refusal(cli):
    scenario = cli.write(GATHER + "expect.may_refuse = true\n")
    run = cli.run(scenario, *ON_GPUS, bug="needs_a_terabyte")
    assert run.verdicts == ["error"], run.output


def test_nor_is_it_where_the_library_passes_it_on_to_every_rank(cli):
    scenario = GATHER.replace("4, 2", "4096, 4096") + "expect.may_refuse = true\n"
    run = cli.run(cli.write(scenario), *ON_GPUS, STAND_IN_MEMORY=str(80 << 20))
    assert run.verdicts == ["error"], run.output
    assert "out of memory" in run.output


def test_a_state_that_does_not_fit_the_gpu_is_a_skip_and_the_run_goes_on(cli):
    large = cli.write(GATHER.replace("4, 2", "4096, 4096"), "topic/a.toml")
    run = cli.run(large, cli.write(GATHER), *ON_GPUS, STAND_IN_MEMORY=str(40 << 20))
    assert run.verdicts == ["skip", "pass"], run.output
    assert "the GPU has no room" in run.output


def test_ranks_keep_no_cached_memory_between_cases(cli):
    large = GATHER.replace("4, 2", '"${rows}", 1024') + "[matrix]\nrows = [2048, 4]\n"
    scenario = cli.write(large)
    run = cli.run(scenario, *ON_GPUS, bug="none_but_reports_its_cache")
    assert run.verdicts == ["pass", "pass"], run.output


def test_the_asynchronous_allocator_is_refused_by_name(cli, monkeypatch):
    monkeypatch.setenv("STAND_IN_ALLOCATOR", "cudaMallocAsync")
    run = cli.run(cli.write(GATHER), *ON_GPUS)
    assert run.verdicts == ["skip"], run.output
    assert "cudaMallocAsync" in run.output
    over_gloo = (cli.write(GATHER), "--device", "cuda")
    assert cli.run(*over_gloo).verdicts == ["pass"]
    run = cli.run(*over_gloo, bug="connects_alone")
    assert re.search(r"\(unsupported\).* remove backend:cudaMallocAsync", run.output), run.output


def test_a_new_groups_first_operation_can_time_out(cli):
    meeting = str(cli.folder / "meeting")
    run = cli.run(cli.write(GATHER), *ON_GPUS, bug="none_on_a_new_group", MEETING_FILE=meeting)
    assert run.verdicts == ["error"], run.output
    assert re.search(r"rank 0  gather raised .*\(timeout\)", run.output), run.output

"""Each rule of the doubles catches the bug that breaks it."""

import re

import pytest

from driver import GATHER, ON_GPUS, SCENARIOS

SEND = """
description = "Two tensors of one size."
timeout = 4

[state.source]
a = { tensor = [4, 2] }
b = { tensor = [4, 2] }

[[step]]
op = "blank"
from = "source"
into = "template"

[[step]]
op = "send"
from = "source"
src = 0
dst = 1
into = "template"
"""


def run_planted(cli, bug, scenario):
    path = cli.write(scenario) if "\n" in scenario else SCENARIOS / f"gpu/{scenario}.toml"
    return cli.run(path, *ON_GPUS, bug=bug)


def check(cli, bug, verdict, pattern, scenario=SEND):
    run = run_planted(cli, bug, scenario)
    assert (run.status, set(run.verdicts)) == (1, {verdict}), run.output
    assert re.search(pattern, run.output), run.output


@pytest.mark.parametrize("scenario", [SEND, "busy_side_stream", "zero_consolidate"])
def test_the_subject_passes_with_no_bug_planted(cli, scenario):
    run = run_planted(cli, "none", scenario)
    assert set(run.verdicts) == {"pass"}, run.output


@pytest.mark.parametrize(
    "bug, verdict, pattern",
    [
        ("sends_host_tensor", "crash", "only tensors on the group's GPU, not on cpu"),
        ("sends_strided_tensor", "crash", "only contiguous tensors"),
        ("sends_int16", "crash", "no dtype Short"),
        ("sends_less", "crash", "a send of 8 bytes met a receive of 32"),
        ("relies_on_tags", "wrong", "another key's value"),
        ("both_send_first", "error", "the transfer timed out"),
        ("does_not_wait", "wrong", "never written"),
        ("frees_while_sending", "crash", "freed while another stream uses it"),
    ],
)
def test_rules_of_the_backend(cli, bug, verdict, pattern):
    check(cli, bug, verdict, pattern)


@pytest.mark.parametrize(
    "bug, verdict, pattern",
    [
        ("reads_device_memory", "crash", "the host touched device memory"),
        ("stages_in_pageable_memory", "crash", "unless its host memory is pinned"),
        ("reads_download_early", "wrong", "poison"),
        ("reuses_upload_buffer", "wrong", "found 0"),
        ("frees_upload_buffer", "crash", "pinned memory was freed"),
        ("leaves_result_on_side_stream", "wrong", "never written"),
    ],
)
def test_rules_of_the_device(cli, bug, verdict, pattern):
    check(cli, bug, verdict, pattern)


@pytest.mark.parametrize(
    "bug, pattern",
    [
        ("connects_to_a_missing_gpu", ":99, which is not one of the 4"),
        ("connects_on_a_missing_interface", "'absent0' has no address"),
        ("connects_alone", r"\(timeout\).* connecting rank 0 over NCCL"),
    ],
)
def test_connecting_says_what_is_wrong(cli, bug, pattern):
    check(cli, bug, "error", pattern, GATHER)


@pytest.mark.parametrize(
    "bug, verdict, pattern, scenario",
    [
        ("uses_gpu_zero", "error", "rank 1 .*a context on cuda:0", "busy_side_stream"),
        ("waits_for_the_whole_gpu", "wrong", "busy", "busy_side_stream"),
        ("consolidates_on_the_gpu", "wrong", "rank 1 .*MiB", "zero_consolidate"),
    ],
)
def test_what_the_rank_watches(cli, bug, verdict, pattern, scenario):
    check(cli, bug, verdict, pattern, scenario)

"""What `bench` reports, and that only right results get figures. No test here judges speed."""

import json
import re
import statistics
import struct
import subprocess
import tempfile

import pytest

from driver import BINARY, GATHER, PLANTED, wait_until

HAS_MOUNTS = subprocess.call(["unshare", "--mount", "true"], stderr=subprocess.DEVNULL) == 0
MEASURED = GATHER + 'measure = "all"\n'
SAVE = """
description = "A save that no step loads."
[state.model]
weight = { tensor = [512, 512], layout = "shard(0)" }
[[step]]
op = "save"
from = "model"
checkpoint = "ckpt"
measure = "save"
"""
LOAD = '[[step]]\nop = "load"\ncheckpoint = "ckpt"\ninto = "whole"\nmeasure = "load"\n'
EVERY_STEP = """
description = "Each step needs the result of one before it."
state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
step = [
  { op = "gather", from = "model", into = "whole", measure = "gather" },
  { op = "local", from = "model", into = "own", measure = "local" },
  { op = "blank", from = "whole", into = "copy" },
  { op = "send", from = "whole", into = "copy", src = 0, dst = 1, measure = "send" },
  { op = "broadcast", from = "copy", into = "all", src = 1, measure = "broadcast" },
  { op = "save", from = "all", checkpoint = "ckpt", measure = "save" },
  { op = "load", checkpoint = "ckpt", into = "loaded", measure = "load" },
]
"""


def bench(cli, text, *arguments, bug=None):
    arguments = [cli.write(text), "--repetitions", 3, *arguments]
    run = cli.run(*arguments, bug=bug, command="bench")
    run.figures = run.cases[0]["measurements"]
    return run


def test_a_measurement_has_its_samples_floor_and_bandwidths(cli):
    run = bench(cli, "ranks = 4" + MEASURED)
    (figure,) = run.figures
    assert (figure["name"], figure["subject"], figure["bytes"]) == ("all", "reference", 32)
    assert (len(figure["seconds"]), len(figure["floor_samples"])) == (3, 3)
    assert figure["floor_seconds"] == statistics.median(figure["floor_samples"])
    bandwidth = 32 / statistics.median(figure["seconds"])
    assert figure["algorithm_bandwidth"] == pytest.approx(bandwidth, abs=5e-8)
    assert figure["bus_bandwidth"] == pytest.approx(bandwidth * 3 / 4, abs=5e-8)
    assert re.search(r"all +reference +32 bytes", run.output), run.output


@pytest.mark.parametrize("cache", ["warm", "cold"])
def test_loads_say_which_cache_they_had(cli, cache):
    path = cli.folder / "benchmark.json"
    save, load = bench(cli, SAVE + LOAD, "--cache", cache, "--benchmark-json", path).figures
    rows = json.loads(path.read_text())["benchmarks"]
    assert {row.get("label") for row in rows} == {None, f"{cache} cache"}
    assert (save["floor"], load["floor"], load["cache"]) == ("write", "read", cache)
    assert (save["bytes"], load["bytes"]) == (1 << 20, 1 << 20)


def test_a_cold_load_from_memory_gets_a_warning(cli):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        arguments = ["bench", cli.write(SAVE + LOAD), "--scratch", memory, "--cache"]
        assert "no load is really cold" in cli.command(*arguments, "cold").stderr
        assert "warning" not in cli.command(*arguments, "warm").stderr


def test_a_sample_is_the_slowest_ranks_time(cli):
    run = bench(cli, MEASURED.replace('"gather"', '"local"'), bug="local_is_slow_on_rank_1")
    assert min(run.figures[0]["seconds"]) >= 0.3


def test_memory_is_measured_beyond_the_result(cli):
    (figure,) = bench(cli, MEASURED.replace("4, 2", "4096, 4096"), bug="gather_hoards").figures
    assert min(figure["extra_host_bytes_by_rank"]) > 190 << 20
    assert figure["extra_host_bytes"] - figure["host_bytes_beyond_result"] == 64 << 20


def test_new_memory_is_new_although_an_earlier_step_freed_as_much(cli):
    many = 'repeat = 2000, item = { tensor = [64, 64], layout = "shard(0)" }'
    first = GATHER.replace('tensor = [4, 2], layout = "shard(0)"', many)
    again = '[[step]]\nop = "drop"\nstate = "whole"\n' + MEASURED[MEASURED.index("[[step]]") :]
    (figure,) = bench(cli, first + again).figures
    assert min(figure["extra_host_bytes_by_rank"]) > 0.7 * figure["bytes"]


def test_timed_ranks_have_the_allocator_of_a_plain_script(cli):
    seen = cli.folder / "environment"
    subject = cli.write(f"#!/bin/sh\nenv >>'{seen}'\nexec '{PLANTED}'\n", "noting")
    subject.chmod(0o755)
    assert bench(cli, MEASURED, "--subject", subject).verdicts == ["pass"]
    assert "MALLOC_" not in seen.read_text()


def test_each_save_has_an_empty_target(cli):
    assert bench(cli, SAVE, bug="save_needs_a_new_folder").verdicts == ["pass"]


@pytest.mark.parametrize(
    "text, bug", [(MEASURED, "gather_reverses_ranks"), (SAVE, "save_does_nothing")]
)
def test_a_wrong_result_gives_no_figure(cli, text, bug):
    run = bench(cli, text, bug=bug)
    assert (run.status, run.figures) == (1, []), run.output


def test_a_second_subject_is_compared(cli):
    run = bench(cli, MEASURED, "--against", PLANTED)
    own, peer = run.figures
    assert (own["subject"], peer["subject"]) == ("reference", "planted")
    assert f"{peer['median_seconds'] / own['median_seconds']:.1f}"[:-2] in run.output
    assert re.search(r"speed-up\n.*\dx\n", run.output), run.output


def test_a_second_subject_that_is_wrong_gets_no_figure_and_is_named(cli):
    results = cli.folder / "results.json"
    arguments = [cli.write(MEASURED), "--against", PLANTED, "--json", results]
    done = cli.command("bench", *arguments, bug="gather_reverses_ranks")
    (case,) = json.loads(results.read_text())["cases"]
    assert [figure["subject"] for figure in case["measurements"]] == ["reference"]
    assert "figures for planted are missing (wrong)" in done.stdout


def other_subjects_figures(cli, text, bug):
    results = cli.folder / "results.json"
    arguments = [cli.write(text), "--against", PLANTED, "--repetitions", 2, "--json", results]
    done = cli.command("bench", *arguments, bug=bug)
    assert done.returncode == 0, done.stdout + done.stderr
    (case,) = json.loads(results.read_text())["cases"]
    figures = [each for each in case["measurements"] if each["subject"] == "planted"]
    assert {len(each["seconds"]) for each in figures} == {2}
    return [each["name"] for each in figures], case["against"]


@pytest.mark.parametrize(
    "bug, verdict, lost",
    [
        ("", "pass", []),
        ("gather_reverses_ranks", "wrong", ["gather"]),
        ("crashes", "crash", ["gather"]),
        ("local_is_missing", "skip", ["local"]),
        ("recv_replaces_tensors", "wrong", ["send"]),
        # A save is right only if it loads.
        ("save_does_nothing", "error", ["save", "load"]),
    ],
)
def test_a_second_subject_loses_only_the_steps_that_it_fails_or_skips(cli, bug, verdict, lost):
    steps = ["gather", "local", "send", "broadcast", "save", "load"]
    names, against = other_subjects_figures(cli, EVERY_STEP, bug)
    assert names == [step for step in steps if step not in lost]
    assert against["verdict"] == verdict


def test_a_run_that_is_killed_leaves_the_repetitions_that_it_had_finished(cli):
    results = cli.folder / "results.json"
    words = ["bench", cli.write(MEASURED), "--repetitions", "10000", "--json", results]
    with subprocess.Popen([BINARY, *words], env=cli.environment()) as run:
        wait_until(results.exists)
        run.kill()
    document = json.loads(results.read_text())
    assert "still going" in document["aborted"]
    assert document["cases"][0]["measurements"][0]["seconds"]


@pytest.mark.skipif(not HAS_MOUNTS, reason="needs the privilege to make a mount namespace")
def test_where_the_peak_memory_cannot_be_reset_only_that_is_left_out(cli):
    read_only_proc = 'mount -o remount,bind,ro /proc && exec "$@"'
    cli.prefix = ["unshare", "--mount", "sh", "-c", read_only_proc, "sh"]
    run = bench(cli, MEASURED)
    assert (run.status, run.figures[0]["extra_host_bytes"]) == (0, None), run.output
    assert "host peak" not in run.output
    limited = cli.write(GATHER + 'expect.max_extra_memory = "1 GiB"\n')
    run = cli.run(limited)
    assert run.verdicts == ["skip"], run.output
    assert "max_extra_memory was not checked" in run.output
    assert cli.run(limited, bug="gather_reverses_ranks").verdicts == ["wrong"]


def test_google_benchmarks_json_has_the_same_samples(cli):
    path = cli.folder / "benchmark.json"
    (figure,) = bench(cli, MEASURED, "--benchmark-json", path).figures
    rows = json.loads(path.read_text())["benchmarks"]
    times = [row["real_time"] / 1000 for row in rows if row["run_type"] == "iteration"]
    assert [round(t, 9) for t in times] == [round(t, 9) for t in figure["seconds"]]
    assert "median" in [row.get("aggregate_name") for row in rows]


def test_shapes_come_from_a_safetensors_file(cli):
    tensors = {
        'a "b"': {"dtype": "BF16", "shape": [6, 2], "data_offsets": [0, 24]},
        "scalar": {"dtype": "I64", "shape": [], "data_offsets": [24, 32]},
    }
    header = json.dumps(tensors).encode()
    cli.write(struct.pack("<Q", len(header)) + header + bytes(32), "topic/m.safetensors")
    text = MEASURED.replace("tensor = [4, 2]", 'shapes_from = "m.safetensors"')
    text += """expect.local_shapes = { 'weight/a "b"' = [[6, 2], [6, 2]] }\n"""
    assert bench(cli, text).figures[0]["bytes"] == 24  # The scalar is not sharded.


@pytest.mark.parametrize(
    "text, cause",
    {
        GATHER: "no selected case has a step to time",
        GATHER + '[[step]]\nop = "drop"\nstate = "whole"\nmeasure = "x"': "makes no call to time",
        MEASURED.replace("tensor = [4, 2]", 'shapes_from = "absent"'): "case.toml:5",
    }.items(),
)
def test_what_cannot_be_timed_is_bad_usage(cli, text, cause):
    done = cli.command("bench", cli.write(text))
    assert done.returncode == 2
    assert cause in done.stderr

"""No process outlives the supervisor, however that ends."""

import glob
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from driver import BINARY, GATHER, PLANTED, wait_until


@pytest.fixture
def hanging_run(cli):
    path = cli.write("timeout = 200" + GATHER)
    run = subprocess.Popen(
        [BINARY, "run", path, "--subject", PLANTED, "--json", cli.folder / "results.json"],
        env=cli.environment("hangs"),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        # The supervisor, two wardens, two ranks and a child of one of them.
        assert wait_until(lambda: len(cli.processes()) == 6), cli.processes()
        yield run
    finally:
        run.kill()
        run.wait()


def test_ctrl_c(cli, hanging_run):
    os.killpg(hanging_run.pid, signal.SIGINT)
    assert hanging_run.wait(30) == 130
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()
    assert list(cli.scratch.iterdir()) == []
    results = json.loads((cli.folder / "results.json").read_text())
    assert results["aborted"] == "interrupted"


def test_sigkill(cli, hanging_run):
    ours = cli.processes()
    os.killpg(hanging_run.pid, signal.SIGKILL)
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()
    assert wait_until(lambda: not any(cli.scratch.iterdir()), 10)
    shared = {name.split("_")[-2] for name in glob.glob("/dev/shm/__KMP_REGISTERED_LIB_*_*")}
    assert shared & set(map(str, ours)) == set()


def test_a_hang_leaves_nothing_running(cli):
    run = cli.run(cli.write("timeout = 1" + GATHER), bug="hangs")
    assert run.verdicts == ["hang"]
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()


def test_ranks_are_reused_between_cases_and_replaced_by_a_restart(cli):
    starts = cli.folder / "starts"
    subject = cli.write(f"#!/bin/sh\necho >>'{starts}'\nexec '{PLANTED}'\n", "counted")
    subject.chmod(0o755)
    cli.run(
        cli.write(GATHER.replace("small", "${i}") + "[matrix]\ni = [1, 2, 3]\n"),
        "--subject",
        subject,
    )
    assert len(starts.read_text()) == 2
    again = '[[step]]\nop = "restart"\n' + GATHER[GATHER.index("[[step]]") :]
    cli.run(cli.write(GATHER + again), "--subject", subject)
    assert len(starts.read_text()) == 2 + 4


def test_a_fork_server_of_the_reference_ends_with_the_supervisor(cli):
    scenario = cli.write(
        "timeout = 200" + GATHER + 'fault = { rank = 1, action = "delay", ms = 99000 }'
    )

    def programs():
        return sorted(
            Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[1] for pid in cli.processes()
        )

    # The server and its two ranks, which look alike; two wardens; and the supervisor.
    expected = [b"--fork-server"] * 3 + [b"forked-warden"] * 2 + [b"run"]
    # A shell often leaves a descriptor like this one open.
    command = ["sh", "-c", 'exec "$@" 7</dev/null', "sh", BINARY, "run", scenario]
    with subprocess.Popen(command, env=cli.environment()) as run:
        try:
            assert wait_until(lambda: len(cli.processes()) == 6 and programs() == expected), (
                programs()
            )
        finally:
            run.kill()
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()

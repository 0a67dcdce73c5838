"""Forked ranks behave like ranks that were started afresh, and are used only where that holds."""

import glob
import json
import os
import signal
import subprocess
import sys

import pytest

from driver import BINARY, wait_until

LOCAL = """
description = "Each rank takes its own part."
state.model.weight = { tensor = [4] }

[[step]]
op = "local"
from = "model"
into = "own"
"""
RESTART = '[[step]]\nop = "restart"\n' + LOCAL[LOCAL.index("[[step]]") :]

# It records what each rank finds as the subject is imported.
RECORDER = """
import json, os, random, time
from pathlib import Path
import numpy, torch

def _target(descriptor):
    try:
        return os.readlink(f"/proc/self/fd/{descriptor}")
    except FileNotFoundError:
        return ""

with open(Path(__file__).with_name("seen"), "a") as file:
    print(json.dumps({
        "forked": b"--fork-server" in Path("/proc/self/cmdline").read_bytes(),
        "pids": [os.getpid(), os.getppid()],
        "parent": os.readlink(f"/proc/{os.getppid()}/exe"),
        "leads_session": os.getsid(0) == os.getpid(),
        "rank": os.environ["RANK"],
        "perturb": os.environ["MALLOC_PERTURB_"],
        "logs": sum(_target(n).endswith(".log") for n in os.listdir("/proc/self/fd")),
        "hash": hash("key"),
        "draws": [random.random(), numpy.random.rand(), torch.rand(1, dtype=torch.float64).item()],
    }), file=file)

def local(state, **_):
    if "HANG" in os.environ:
        Path(__file__).with_name("hanging").touch()
        time.sleep(300)
    return state
"""


def ranks_seen(cli, scenario, *arguments, **variables):
    subject = cli.write(RECORDER, "recorder.py")
    run = cli.run_python(subject, cli.write(scenario), *arguments, **variables)
    assert run.verdicts == ["pass"], run.output
    return [json.loads(line) for line in (cli.folder / "seen").read_text().splitlines()]


def test_forked_ranks_are_like_new_processes(cli, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    seen = ranks_seen(cli, LOCAL + RESTART)
    assert len(seen) == 4
    for rank in seen:
        assert rank["forked"] and rank["leads_session"]
        assert (rank["parent"], rank["logs"]) == (os.path.realpath(BINARY), 2)
        assert rank["perturb"]
        assert not [file for pid in rank["pids"] for file in glob.glob(f"/dev/shm/__KMP*_{pid}_*")]
    before, after = ({rank["rank"]: rank["hash"] for rank in half} for half in (seen[:2], seen[2:]))
    assert before["0"] != before["1"]
    assert before["0"] != after["0"] and before["1"] != after["1"]
    assert len({draw for rank in seen for draw in rank["draws"]}) == 4 * 3
    assert not (cli.folder / "__pycache__").exists()
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()


@pytest.mark.parametrize(
    "more, arguments",
    [("", ["--no-fork-server"]), ('expect.max_extra_memory = "1 GiB"\n', [])],
    ids=["on request", "where memory is measured"],
)
def test_ranks_are_started_afresh(cli, more, arguments):
    assert not ranks_seen(cli, "ranks = 1" + LOCAL + more, *arguments)[0]["forked"]


@pytest.mark.parametrize(
    "code",
    [
        "import _thread, time; _thread.start_new_thread(time.sleep, (99,))",
        "device = open('/dev/zero')",
    ],
    ids=["thread", "device"],
)
def test_no_rank_is_forked_after_an_import_has_made_that_unsafe(cli, code):
    site = cli.write(code, "site/sitecustomize.py").parent
    assert not ranks_seen(cli, "ranks = 1" + LOCAL, PYTHONPATH=str(site))[0]["forked"]


def test_no_process_outlives_a_killed_supervisor(cli):
    subject = cli.write(RECORDER, "recorder.py")
    path = cli.write("ranks = 1\ntimeout = 200" + LOCAL)
    command = [BINARY, "run", path, "--subject", subject, "--python", sys.executable]
    with subprocess.Popen(command, env=cli.environment(HANG="1")) as run:
        try:
            assert wait_until((cli.folder / "hanging").exists, 120)
        finally:
            run.send_signal(signal.SIGKILL)
    assert wait_until(lambda: not cli.processes(), 30), cli.processes()

"""Ranks that a launcher starts, on this host and on two in network namespaces."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from driver import BINARY, GATHER, PLANTED, SCENARIOS, wait_until

TOOLS = os.environ.get("SHARDPROOF_TEST_LAUNCHERS", "")
# Several sizes of pool, a restart, a kill, an async save and damage.
SAMPLE = [
    SCENARIOS / f"{name}.toml"
    for name in (
        "core/received_in_place",
        "core/zero_consolidate",
        "catalogue/death_while_overwriting",
        "catalogue/async_save_then_mutate",
        "catalogue/flipped_bit",
    )
]

# Starts tasks as srun does. HOST_<rank> is a command that leads to that rank's host.
SRUN = """#!/bin/bash
count=$1
shift
for ((rank = 0; rank < count; rank++)); do
  host=HOST_$rank
  SLURM_PROCID=$rank SLURM_STEP_NUM_TASKS=$count ${!host} "$@" &
done
wait
"""


def tool(name):
    return shutil.which(name, path=f"{TOOLS}/bin:{os.environ['PATH']}")


HAS_NAMESPACES = tool("ip") and subprocess.call(["unshare", "--net", "true"]) == 0


def script(cli, text, name):
    """Writes an executable, and returns its path quoted for a shell."""
    path = cli.write(text, name)
    path.chmod(0o755)
    return shlex.quote(str(path))


@pytest.fixture
def srun(cli):
    return script(cli, SRUN, "my srun")


def ip(host, command):
    subprocess.run([*host, tool("ip"), *command.split()], check=True)


@contextmanager
def new_host():
    """Yields the id of a process in a network of its own, and the command that enters that."""
    command = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        entry = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        ip(entry, "link set lo up")
        yield holder.pid, entry


def assert_nothing_left(cli):
    assert wait_until(lambda: not cli.processes(), 20), cli.processes()


def check(cli, launcher):
    with ExitStack() as stack:
        if HAS_NAMESPACES:  # Launchers open ports of their own.
            cli.prefix = stack.enter_context(new_host())[1]
        run = cli.run(*SAMPLE, "--launcher", launcher)
        assert set(run.verdicts) == {"pass"}, run.output
        assert_nothing_left(cli)


def test_torchrun(cli):
    torchrun = Path(sys.executable).with_name("torchrun")
    if not torchrun.exists():
        pytest.skip("this interpreter has no PyTorch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    meeting = f"--master-addr 127.0.0.1 --master-port {port}"
    check(cli, f"{shlex.quote(str(torchrun))} {meeting} --no-python --nproc-per-node {{ranks}}")


@pytest.mark.skipif(not tool("mpirun"), reason="there is no mpirun")
def test_mpirun(cli):
    options = "--allow-run-as-root --oversubscribe --bind-to none"
    check(cli, f"{shlex.quote(tool('mpirun'))} {options} -n {{ranks}}")


def failure(cli, launcher, *arguments):
    done = cli.command("run", cli.write(GATHER), "--launcher", launcher, *arguments)
    assert_nothing_left(cli)
    return done.returncode, done.stderr


def test_a_warden_with_another_token_is_refused(cli):
    other = shlex.quote(str(cli.write("0" * 64, "token")))
    wrapper = script(cli, f'#!/bin/sh\nRANK=0 exec "$1" "$2" "$3" {other}\n', "wrapper")
    status, message = failure(cli, wrapper)
    assert status == 3
    assert "refused the connection: it lacks this run's token" in message


def test_strangers_are_turned_away_and_hold_nobody_up(cli, srun):
    seen = cli.folder / "seen.json"
    stranger = f"""#!{sys.executable}
import json, os, socket, subprocess, sys
host, port = sys.argv[-2].split(":")
silent = socket.create_connection((host, port))
with socket.create_connection((host, port)) as stranger:
    stranger.sendall(b"let me in 0 2 0\\n")
    answer = stranger.makefile().read()
token, mode = open(sys.argv[-1]).read(), os.stat(sys.argv[-1]).st_mode & 0o777
json.dump([host, answer, token in " ".join(sys.argv), mode], open({str(seen)!r}, "w"))
subprocess.run(sys.argv[1:])
"""
    launcher = f"{script(cli, stranger, 'stranger')} {srun} {{ranks}}"
    run = cli.run(cli.write(GATHER), "--launcher", launcher)
    assert run.verdicts == ["pass"], run.output
    refusal = "refused the connection: it lacks this run's token\n"
    assert json.loads(seen.read_text()) == ["127.0.0.1", refusal, False, 0o600]


@pytest.mark.parametrize(
    "launcher, cause",
    {
        "no-such-launcher -n {ranks}": "(?s)status 127 before ranks 0-1 .*not found",
        "SRUN 3": r"started 3 tasks, and the case has 2 ranks; write \{ranks\}",
        "env": "the launcher has set none of RANK, ",
        "env RANK=0": "had not started rank 1 after 1 s",
    }.items(),
)
def test_a_launcher_that_cannot_work_is_explained(cli, srun, launcher, cause):
    status, message = failure(cli, launcher.replace("SRUN", srun), "--launch-timeout", 1)
    assert status == 3
    assert re.search(cause, message), message


def test_the_supervisors_own_rank_variables_do_not_reach_the_wardens(cli, srun):
    run = cli.run(cli.write(GATHER), "--launcher", f"{srun} {{ranks}}", RANK="5")
    assert run.verdicts == ["pass"], run.output


class TwoHosts:
    """Two network namespaces joined by a link. The supervisor is on `near`, and rank 1 on `far`."""

    def __init__(self, cli, srun, stack):
        self._cli, self._srun, self._stack = cli, srun, stack
        self._results = cli.folder / "results.json"
        _, self.near = stack.enter_context(new_host())
        far_pid, self.far = stack.enter_context(new_host())
        ip(self.near, f"link add wire type veth peer name wire netns {far_pid}")
        for number, host in enumerate((self.near, self.far), 1):
            ip(host, f"address add 192.0.2.{number}/24 dev wire")
            ip(host, "link set wire up")

    def start(self, *arguments, bug="", listen="192.0.2.1"):
        options = ["--launcher", f"{self._srun} {{ranks}}", "--listen", listen]
        options += ["--json", self._results]
        run = subprocess.Popen(
            [*self.near, *self._cli.prefix, BINARY, "run", *arguments, *options],
            env=self._cli.environment(bug, HOST_1=" ".join(self.far)),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self._stack.callback(run.wait)
        self._stack.callback(run.kill)
        return run

    def cases(self):
        return json.loads(self._results.read_text())["cases"]

    def name_the_host_as_debian_does(self):
        hosts = self._cli.write("127.0.0.1 localhost\n127.0.1.1 node0\n", "hosts")
        setup = 'hostname node0 && mount --bind "$0" /etc/hosts && exec "$@"'
        self._cli.prefix = ["unshare", "--uts", "--mount", "sh", "-c", setup, hosts]


@pytest.fixture
def hosts(cli, srun):
    if not HAS_NAMESPACES:
        pytest.skip("needs iproute2, and the privilege to make namespaces")
    with ExitStack() as stack:
        yield TwoHosts(cli, srun, stack)


def test_the_core_scenarios(cli, hosts):
    run = hosts.start(SCENARIOS / "core", "--scratch", cli.scratch)
    output = run.communicate(timeout=240)[0]
    assert {case["verdict"] for case in hosts.cases()} == {"pass"}, output
    assert_nothing_left(cli)


def test_a_scenarios_hosts_may_divide_a_real_host_but_not_span_two(cli, hosts):
    scenario = cli.write('hosts = "${hosts}"' + GATHER + "[matrix]\nhosts = [1, 2]")
    output = hosts.start(scenario, "--scratch", cli.scratch).communicate(timeout=240)[0]
    assert [case["verdict"] for case in hosts.cases()] == ["skip", "pass"], output
    assert "puts ranks 0 and 1 on one host, and the launcher does not" in output
    assert_nothing_left(cli)


def test_a_python_subject(cli, hosts):
    subject = ["--subject", "pytorch", "--python", sys.executable]
    run = hosts.start(cli.write(GATHER), *subject, "--scratch", cli.scratch)
    output = run.communicate(timeout=240)[0]
    assert [case["verdict"] for case in hosts.cases()] == ["pass"], output


def test_a_host_whose_name_stands_for_loopback(cli, hosts):
    hosts.name_the_host_as_debian_does()
    for listen in ("node0", "0.0.0.0"):
        run = hosts.start(cli.write(GATHER), "--scratch", cli.scratch, listen=listen)
        output = run.communicate(timeout=240)[0]
        assert [case["verdict"] for case in hosts.cases()] == ["pass"], output


def test_among_several_networks_it_takes_the_default_route_or_asks(cli, hosts):
    hosts.name_the_host_as_debian_does()
    ip(hosts.near, "link add other type veth peer name end")
    ip(hosts.near, "address add 198.51.100.1/24 dev other")
    ip(hosts.near, "link set other up")
    arguments = (cli.write(GATHER), "--scratch", cli.scratch)
    run = hosts.start(*arguments, listen="node0")
    assert re.search("which of its addresses.*198.51.100.1", run.communicate(timeout=60)[0])
    assert run.returncode == 2
    ip(hosts.near, "route add default dev wire")
    run = hosts.start(*arguments, listen="node0")
    output = run.communicate(timeout=240)[0]
    assert run.returncode == 0, output


def test_a_shared_folder_must_be_named(cli, hosts):
    run = hosts.start(cli.write(GATHER))
    assert "need --scratch DIR" in run.communicate(timeout=60)[0]
    assert run.returncode == 2


def test_the_link_is_cut(cli, hosts):
    scenario = cli.write("timeout = 8" + GATHER)
    run = hosts.start(scenario, "--subject", PLANTED, "--scratch", cli.scratch, bug="hangs")

    def is_in_the_step():
        return any(b"last words" in log.read_bytes() for log in cli.scratch.rglob("*.log"))

    assert wait_until(is_in_the_step)
    ip(hosts.far, "link set wire down")
    # Without a verdict of its own, the harness would give up only after minutes.
    output = run.communicate(timeout=60)[0]
    assert (run.returncode, hosts.cases()[0]["verdict"]) == (1, "hang"), output
    assert "rank 1  its host, 192.0.2.2, has stopped answering" in output
    assert_nothing_left(cli)

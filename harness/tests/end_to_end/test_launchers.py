"""Ranks that a launcher starts, on this host and on two in network namespaces."""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from driver import BINARY, GATHER, PLANTED, SCENARIOS, CommandTest, wait_until

TOOLS = os.environ.get("SHARDPROOF_TEST_LAUNCHERS", "")
# Several sizes of pool, a restart, a kill, an async save and damage.
SAMPLE = [SCENARIOS / "catalogue", SCENARIOS / "core"]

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


class LauncherTest(CommandTest):
    def script(self, text, name):
        path = self.write(text, name)
        path.chmod(0o755)
        return shlex.quote(str(path))

    def setUp(self):
        super().setUp()
        self.srun = self.script(SRUN, "my srun")

    def host(self):
        """Returns a process in a network of its own, and the command that enters that."""
        holder = subprocess.Popen(
            ["unshare", "--net", "sh", "-c", "echo; exec cat"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.addCleanup(holder.communicate)
        holder.stdout.readline()
        entry = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.ip(entry, "link set lo up")
        return holder.pid, entry

    def ip(self, host, command):
        subprocess.run([*host, tool("ip"), *command.split()], check=True)

    def assert_nothing_left(self):
        self.assertTrue(wait_until(lambda: not self.processes(), 20), self.processes())


class RealLaunchers(LauncherTest):
    def check(self, launcher):
        if HAS_NAMESPACES:  # Launchers open ports of their own.
            self.prefix = self.host()[1]
        run = self.run_cases(*SAMPLE, "--launcher", launcher)
        self.assertEqual(set(run.verdicts), {"pass"}, run.output)
        self.assert_nothing_left()

    def test_torchrun(self):
        torchrun = Path(sys.executable).with_name("torchrun")
        if not torchrun.exists():
            self.skipTest("this interpreter has no PyTorch")
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        meeting = f"--master-addr 127.0.0.1 --master-port {port}"
        self.check(f"{shlex.quote(str(torchrun))} {meeting} --no-python --nproc-per-node {{ranks}}")

    @unittest.skipUnless(tool("mpirun"), "there is no mpirun")
    def test_mpirun(self):
        options = "--allow-run-as-root --oversubscribe --bind-to none"
        self.check(f"{shlex.quote(tool('mpirun'))} {options} -n {{ranks}}")


class Admission(LauncherTest):
    def failure(self, launcher, *arguments):
        done = self.command("run", self.write(GATHER), "--launcher", launcher, *arguments)
        self.assert_nothing_left()
        return done.returncode, done.stderr

    def test_a_warden_with_another_token_is_refused(self):
        other = shlex.quote(str(self.write("0" * 64, "token")))
        wrapper = self.script(f'#!/bin/sh\nRANK=0 exec "$1" "$2" "$3" {other}\n', "wrapper")
        status, message = self.failure(wrapper)
        self.assertEqual(status, 3)
        self.assertIn("refused the connection: it lacks this run's token", message)

    def test_strangers_are_turned_away_and_hold_nobody_up(self):
        seen = self.folder / "seen.json"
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
        launcher = f"{self.script(stranger, 'stranger')} {self.srun} {{ranks}}"
        run = self.run_cases(self.write(GATHER), "--launcher", launcher)
        self.assertEqual(run.verdicts, ["pass"], run.output)
        refusal = "refused the connection: it lacks this run's token\n"
        self.assertEqual(json.loads(seen.read_text()), ["127.0.0.1", refusal, False, 0o600])

    def test_a_launcher_that_cannot_work_is_explained(self):
        for launcher, cause in {
            "no-such-launcher -n {ranks}": "(?s)status 127 before ranks 0-1 .*not found",
            f"{self.srun} 3": r"started 3 tasks, and the case has 2 ranks; write \{ranks\}",
            "env": "the launcher has set none of RANK, ",
            "env RANK=0": "had not started rank 1 after 1 s",
        }.items():
            with self.subTest(launcher):
                status, message = self.failure(launcher, "--launch-timeout", 1)
                self.assertEqual(status, 3)
                self.assertRegex(message, cause)

    def test_the_supervisors_own_rank_variables_do_not_reach_the_wardens(self):
        os.environ["RANK"] = "5"
        self.addCleanup(os.environ.pop, "RANK")
        run = self.run_cases(self.write(GATHER), "--launcher", f"{self.srun} {{ranks}}")
        self.assertEqual(run.verdicts, ["pass"], run.output)


@unittest.skipUnless(HAS_NAMESPACES, "needs iproute2, and the privilege to make namespaces")
class TwoHosts(LauncherTest):
    def setUp(self):
        super().setUp()
        (_, self.near), (far_pid, self.far) = self.host(), self.host()
        self.ip(self.near, f"link add wire type veth peer name wire netns {far_pid}")
        for number, host in enumerate((self.near, self.far), 1):
            self.ip(host, f"address add 192.0.2.{number}/24 dev wire")
            self.ip(host, "link set wire up")

    def start(self, *arguments, bug="", listen="192.0.2.1"):
        self.results = self.folder / "results.json"
        launcher = ["--launcher", f"{self.srun} {{ranks}}", "--listen", listen]
        run = subprocess.Popen(
            [
                *self.near,
                *self.prefix,
                BINARY,
                "run",
                *arguments,
                *launcher,
                "--json",
                self.results,
            ],
            env={**self.environment(bug), "HOST_1": " ".join(self.far)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        self.addCleanup(run.wait)
        self.addCleanup(run.kill)
        return run

    def cases(self):
        return json.loads(self.results.read_text())["cases"]

    def test_the_core_scenarios(self):
        run = self.start(SCENARIOS / "core", "--scratch", self.scratch)
        output = run.communicate(timeout=240)[0]
        self.assertEqual({case["verdict"] for case in self.cases()}, {"pass"}, output)
        self.assert_nothing_left()

    def test_a_python_subject(self):
        subject = ["--subject", "pytorch", "--python", sys.executable]
        run = self.start(self.write(GATHER), *subject, "--scratch", self.scratch)
        output = run.communicate(timeout=240)[0]
        self.assertEqual([case["verdict"] for case in self.cases()], ["pass"], output)

    def name_the_host_as_debian_does(self):
        hosts = self.write("127.0.0.1 localhost\n127.0.1.1 node0\n", "hosts")
        setup = 'hostname node0 && mount --bind "$0" /etc/hosts && exec "$@"'
        self.prefix = ["unshare", "--uts", "--mount", "sh", "-c", setup, hosts]

    def test_a_host_whose_name_stands_for_loopback(self):
        self.name_the_host_as_debian_does()
        for listen in ("node0", "0.0.0.0"):
            run = self.start(self.write(GATHER), "--scratch", self.scratch, listen=listen)
            output = run.communicate(timeout=240)[0]
            self.assertEqual([case["verdict"] for case in self.cases()], ["pass"], output)

    def test_among_several_networks_it_takes_the_default_route_or_asks(self):
        self.name_the_host_as_debian_does()
        self.ip(self.near, "link add other type veth peer name end")
        self.ip(self.near, "address add 198.51.100.1/24 dev other")
        self.ip(self.near, "link set other up")
        arguments = (self.write(GATHER), "--scratch", self.scratch)
        run = self.start(*arguments, listen="node0")
        self.assertRegex(run.communicate(timeout=60)[0], "which of its addresses.*198.51.100.1")
        self.assertEqual(run.returncode, 2)
        self.ip(self.near, "route add default dev wire")
        run = self.start(*arguments, listen="node0")
        output = run.communicate(timeout=240)[0]
        self.assertEqual(run.returncode, 0, output)

    def test_a_shared_folder_must_be_named(self):
        run = self.start(self.write(GATHER))
        self.assertIn("need --scratch DIR", run.communicate(timeout=60)[0])
        self.assertEqual(run.returncode, 2)

    def test_the_link_is_cut(self):
        scenario = self.write("timeout = 8" + GATHER)
        run = self.start(scenario, "--subject", PLANTED, "--scratch", self.scratch, bug="hangs")

        def is_in_the_step():
            return any(b"last words" in log.read_bytes() for log in self.scratch.rglob("*.log"))

        self.assertTrue(wait_until(is_in_the_step))
        self.ip(self.far, "link set wire down")
        # Without a verdict of its own, the harness would give up only after minutes.
        output = run.communicate(timeout=60)[0]
        self.assertEqual((run.returncode, self.cases()[0]["verdict"]), (1, "hang"), output)
        self.assertIn("rank 1  its host, 192.0.2.2, has stopped answering", output)
        self.assert_nothing_left()

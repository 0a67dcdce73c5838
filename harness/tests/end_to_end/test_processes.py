"""No process outlives the supervisor, however that ends."""

import glob
import json
import os
import signal
import subprocess

from driver import BINARY, GATHER, PLANTED, CommandTest, wait_until


class Processes(CommandTest):
    def start_hanging_run(self):
        path = self.write("timeout = 200" + GATHER)
        run = subprocess.Popen(
            [BINARY, "run", path, "--subject", PLANTED, "--json", self.folder / "results.json"],
            env=self.environment("hangs"),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self.addCleanup(run.wait)
        self.addCleanup(run.kill)
        # The supervisor, two wardens, two ranks and a child of one of them.
        self.assertTrue(wait_until(lambda: len(self.processes()) == 6), self.processes())
        return run

    def test_ctrl_c(self):
        run = self.start_hanging_run()
        os.killpg(run.pid, signal.SIGINT)
        self.assertEqual(run.wait(30), 130)
        self.assertTrue(wait_until(lambda: not self.processes(), 10), self.processes())
        self.assertEqual(list(self.scratch.iterdir()), [])
        results = json.loads((self.folder / "results.json").read_text())
        self.assertEqual(results["aborted"], "interrupted")

    def test_sigkill(self):
        run = self.start_hanging_run()
        ours = self.processes()
        os.killpg(run.pid, signal.SIGKILL)
        self.assertTrue(wait_until(lambda: not self.processes(), 10), self.processes())
        self.assertTrue(wait_until(lambda: not any(self.scratch.iterdir()), 10))
        shared = {name.split("_")[-2] for name in glob.glob("/dev/shm/__KMP_REGISTERED_LIB_*_*")}
        self.assertEqual(shared & set(map(str, ours)), set())

    def test_a_hang_leaves_nothing_running(self):
        run = self.run_cases(self.write("timeout = 1" + GATHER), bug="hangs")
        self.assertEqual(run.verdicts, ["hang"])
        self.assertTrue(wait_until(lambda: not self.processes(), 10), self.processes())

    def test_ranks_are_reused_between_cases_and_replaced_by_a_restart(self):
        starts = self.folder / "starts"
        subject = self.write(f"#!/bin/sh\necho >>'{starts}'\nexec '{PLANTED}'\n", "counted")
        subject.chmod(0o755)
        self.run_cases(
            self.write(GATHER.replace("small", "${i}") + "[matrix]\ni = [1, 2, 3]\n"),
            "--subject",
            subject,
        )
        self.assertEqual(len(starts.read_text()), 2)
        again = '[[step]]\nop = "restart"\n' + GATHER[GATHER.index("[[step]]") :]
        self.run_cases(self.write(GATHER + again), "--subject", subject)
        self.assertEqual(len(starts.read_text()), 2 + 4)

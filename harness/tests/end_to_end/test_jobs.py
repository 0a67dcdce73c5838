"""`run --jobs` runs cases side by side, and reports them as a run without it does."""

import os
import signal
import subprocess

from driver import BINARY, GATHER, PLANTED, SCENARIOS, wait_until

FOUR_CASES = GATHER.replace("small", "${i}") + "[matrix]\ni = [1, 2, 3, 4]\n"


def summary(run):
    return [(case["name"], case["verdict"], case.get("message")) for case in run.cases]


def test_the_results_and_their_order_do_not_depend_on_the_jobs(cli):
    scenarios = (SCENARIOS / "gather", SCENARIOS / "core")
    alone = cli.run(*scenarios, bug="")
    together = cli.run(*scenarios, "--jobs", 3, bug="")
    assert len(alone.cases) > 10
    assert (together.status, summary(together)) == (alone.status, summary(alone))


def test_cases_run_at_once_and_ctrl_c_ends_them_all(cli):
    path = cli.write("timeout = 200" + FOUR_CASES)
    with subprocess.Popen(
        [BINARY, "run", path, "--subject", PLANTED, "-j", "3"],
        env=cli.environment("hangs"),
        start_new_session=True,
    ) as run:
        try:
            # The supervisor, and for each case two wardens, two ranks and a child of one of them.
            assert wait_until(lambda: len(cli.processes()) == 1 + 3 * 5), cli.processes()
        finally:
            os.killpg(run.pid, signal.SIGINT)
        assert run.wait(30) == 130
    assert wait_until(lambda: not cli.processes(), 10), cli.processes()


def test_a_failure_of_the_harness_ends_the_run(cli):
    subject = cli.write("#!/bin/sh\nexit 5\n", "broken")
    subject.chmod(0o755)
    run = cli.run(cli.write(FOUR_CASES), "--subject", subject, "--jobs", 2)
    assert (run.status, run.cases) == (3, [])
    assert run.output.count("exited with status 5") == 1


def test_bad_usage(cli):
    for arguments in (["--jobs", "0"], ["--jobs", "2", "--launcher", "mpirun"]):
        done = cli.command("run", cli.write(GATHER), *arguments)
        assert done.returncode == 2
        assert "--jobs" in done.stderr

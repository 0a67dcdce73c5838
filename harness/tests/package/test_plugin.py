"""Scenario files behave in pytest as any other tests do."""

import os
import signal

import pytest

from driver import GATHER, PLANTED, wait_until
from projects import BUG, KNOWN, MATRIX, Project, program, store_command

ON_PLANTED = f"--shardproof-subject={PLANTED}"
NEEDS_A_GPU = GATHER.replace('layout = "shard(0)"', 'device = "cuda"')


@pytest.fixture
def project(cli):
    return Project(cli)


def test_each_case_is_a_test_and_a_failure_explains_itself(project):
    project.write("a b/it's.toml", MATRIX)
    status, output, outcomes = project.pytest(ON_PLANTED, bug=BUG)
    assert (status, set(outcomes)) == (1, {"it's[ranks=1]", "it's[ranks=2]"}), output
    assert outcomes["it's[ranks=2]"] == "failure"
    for words in ("a b/it's.toml:9  step 1: gather", "another rank's value", "rerun: "):
        assert words in output
    assert "shardproof: 2 cases on planted" in output
    assert "Traceback" not in output and "items.py" not in output


def test_the_usual_ways_of_selecting(project):
    project.write("first.toml", MATRIX)
    project.write("second.toml", GATHER)
    project.write("test_own.py", "def test_own(): pass")
    for arguments, names in [
        (["-k", "second or ranks:1"], ["first[ranks=1]", "second"]),
        (["first.toml::first[ranks=2]"], ["first[ranks=2]"]),
        (["-m", "not shardproof", "--strict-markers"], ["test_own"]),
    ]:
        status, output, outcomes = project.pytest(*arguments)
        assert (status, outcomes) == (0, dict.fromkeys(names, "passed")), output


def test_x_stops_at_a_failure_and_lf_repeats_only_that(project):
    project.write("first.toml", MATRIX.replace("[1, 2]", "[2, 1]"))
    project.write("second.toml", GATHER)
    assert project.pytest(ON_PLANTED, "-x", bug=BUG)[2] == {"first[ranks=2]": "failure"}
    assert project.pytest(ON_PLANTED, "--lf")[2] == {"first[ranks=2]": "passed"}


def test_a_known_failure_is_a_strict_xfail(project):
    project.write("case.toml", GATHER + KNOWN)
    status, output, outcomes = project.pytest(ON_PLANTED, bug=BUG)
    assert (status, outcomes) == (0, {"case": "xfailed"}), output
    assert "It swaps <two> ranks." in output
    status, output, _ = project.pytest(ON_PLANTED)
    assert (status, "[XPASS(strict)]" in output) == (1, True), output
    assert project.pytest(ON_PLANTED, "--runxfail", bug=BUG)[2] == {"case": "failure"}


def test_a_skip_is_a_skip_unless_those_are_forbidden(project):
    project.write("case.toml", NEEDS_A_GPU)
    status, output, outcomes = project.pytest(CUDA_VISIBLE_DEVICES="")
    assert (status, outcomes) == (0, {"case": "skipped"}), output
    assert "SKIPPED [1] case.toml:1: " in output
    forbidden = project.pytest("--shardproof-args=--no-skips", CUDA_VISIBLE_DEVICES="")
    assert forbidden[2] == {"case": "failure"}


def test_tests_and_the_fixture_share_ranks_and_leave_nothing(cli, project):
    project.counting_subject()
    project.write("pytest.ini", "[pytest]\nshardproof_subject = counted\n")
    project.write("first.toml", GATHER)
    project.write("second.toml", GATHER)
    project.write(
        "test_own.py",
        "def test_own(shardproof_runner, monkeypatch):\n"
        "    monkeypatch.chdir('..')\n"
        "    assert shardproof_runner.run('project/first.toml')\n",
    )
    status, output, outcomes = project.pytest()
    assert (status, len(outcomes)) == (0, 3), output
    assert (project.folder / "starts").read_text() == "\n\n"
    assert (cli.processes(), list(cli.scratch.glob("shardproof-*"))) == ([], [])


def test_the_nearest_subject_py_is_the_subject(project):
    project.write("one/subject.py", "raise ValueError('from one')")
    project.write("one/deeper/first.toml", GATHER)
    project.write("two/second.toml", GATHER)
    _, output, outcomes = project.pytest()
    assert outcomes == {"first": "failure", "second": "passed"}, output
    assert "from one" in output or "has no PyTorch" in output


def test_a_programs_cases_are_tests_that_share_one_recording(project):
    # Each recording has a folder {out} of its own.
    note = 'echo "$1" >>folders; shift; exec "$@"'
    project.write("job.toml", program(["sh", "-c", note, "sh", "{out}", *store_command("InPlace")]))
    _, output, outcomes = project.pytest()
    assert outcomes == {"job/clean": "passed", "job/kill": "failure"}, output
    assert len(set((project.folder / "folders").read_text().splitlines())) == 1
    assert "shardproof: " not in output
    assert project.pytest("--lf")[2] == {"job/kill": "failure"}


def test_a_scenario_with_a_mistake_is_a_collection_error(project):
    project.write("case.toml", GATHER.replace('"gather"', '"gahter"'))
    status, output, _ = project.pytest()
    assert (status, "case.toml:8" in output, '"gather"' in output) == (2, True, True), output


@pytest.mark.parametrize("how", [["case.toml"], ["-o", "shardproof_scenarios=*.toml"]])
def test_a_file_that_is_named_is_a_scenario_whatever_it_holds(project, how):
    project.write("case.toml", "name = 1")
    assert project.pytest()[0] == pytest.ExitCode.NO_TESTS_COLLECTED
    status, output, _ = project.pytest(*how)
    assert (status, "case.toml:1" in output) == (2, True), output


def test_a_suite_without_scenarios_never_needs_the_binary(project):
    project.write("ruff.toml", "line-length = 100")
    project.write("pyproject.toml", '[project]\ndescription = "Mine."')
    project.write("test_own.py", "import sys\ndef test_own(): assert 'torch' not in sys.modules")
    status, output, outcomes = project.pytest("-W", "error", SHARDPROOF_BINARY="/absent")
    assert (status, outcomes) == (0, {"test_own": "passed"}), output


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("--shardproof-subject=absent.py", 'there is no subject "absent.py"'),
        ("--shardproof-args=--sed 3", 'did you mean "--seed"'),
        ("--shardproof-args=--junit a.xml", "pytest has --junitxml"),
        ("--shardproof-args='", "No closing quotation"),
        ("-oshardproof_scenarios=absent", "nothing matches 'absent'"),
    ],
)
def test_a_bad_setting_is_named(project, argument, words):
    project.write("case.toml", GATHER)
    status, output, _ = project.pytest(argument)
    assert (status in (2, 4), words in output) == (True, True), output


def test_a_test_that_is_cut_short_does_not_disturb_the_next(project):
    project.write("a_hangs.toml", "timeout = 200" + GATHER)
    project.write("b_passes.toml", "ranks = 1" + GATHER)
    project.write(
        "conftest.py",
        "import signal, pytest\n"
        "signal.signal(signal.SIGALRM, lambda *_: pytest.fail('Out of time.'))\n"
        "def pytest_runtest_setup(item): signal.alarm(2 if item.name == 'a_hangs' else 0)\n",
    )
    _, output, outcomes = project.pytest(ON_PLANTED, bug="hangs")
    assert outcomes == {"a_hangs": "failure", "b_passes": "passed"}, output


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("kind", ["scenario", "program", "resume"])
def test_no_process_outlives_pytest(cli, project, kind, number):
    waits = ["sh", "-c", "echo >>starts; sleep 200", "sh", "{out}"]
    if kind == "resume":
        call = f"from shardproof.testing import resume\ndef test_it(): resume({waits!r})"
        project.write("test_own.py", call)
    else:
        project.write(
            "case.toml", program(waits) if kind == "program" else "timeout = 200" + GATHER
        )
    run = project.start(f"--shardproof-subject={project.counting_subject()}", bug="hangs")
    try:
        assert wait_until((project.folder / "starts").exists)
        os.killpg(run.pid, number)
        run.communicate(timeout=60)
    finally:
        run.kill()
    assert run.returncode == (pytest.ExitCode.INTERRUPTED if number == signal.SIGINT else -number)
    assert wait_until(lambda: not cli.processes(), 30), cli.processes()

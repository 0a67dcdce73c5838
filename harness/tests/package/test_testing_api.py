"""`shardproof.testing` returns what the commands find, and raises where they give no verdict."""

import os
import signal

import pytest

from driver import GATHER, PLANTED
from projects import BUG, KNOWN, MATRIX, store_command
from shardproof.testing import HarnessError, Runner, UsageError, resume, run


def test_a_failure_is_returned_and_is_false(cli, monkeypatch):
    monkeypatch.setenv("PLANTED_BUG", BUG)
    result = run(cli.write(MATRIX), subject=PLANTED, filters=["*=2]"], options=["--seed", "7"])
    assert result.verdicts == {"topic/case[ranks=2]": "wrong"}
    assert not result and not result.cases[0] and result.failures == result.cases
    with pytest.raises(AssertionError, match=r"(?s)another rank's value.*rerun: .*--seed 7"):
        result.assert_passed()


def test_a_known_failure_passes_and_a_fixed_one_does_not(cli, monkeypatch):
    path = cli.write(GATHER + KNOWN)
    assert not run(path, subject=PLANTED).passed
    monkeypatch.setenv("PLANTED_BUG", BUG)
    run(path, subject=PLANTED).assert_passed()


def test_a_run_that_only_skips_has_not_passed(cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run(cli.write(GATHER), options=["--device", "cuda"])
    assert (result.verdicts, result.failures, result.passed) == ({"topic/case": "skip"}, (), False)


def test_without_a_path_the_bundled_scenarios_are_meant():
    assert run(filters=["core/learning_rate"]).verdicts == {"core/learning_rate": "pass"}


def test_a_runner_reads_a_file_afresh_and_goes_on_after_an_error(cli):
    name = os.fsdecode(b"-odd \xff/case.toml")
    with Runner(cwd=cli.folder) as runner:
        with pytest.raises(UsageError, match="the scenario has no step"):
            runner.run(cli.write('description = "Empty."', name))
        assert len(runner.run(cli.write(GATHER, name)).cases) == 1
        assert len(runner.run(cli.write(MATRIX, name)).cases) == 2


def test_a_runner_whose_binary_is_killed_says_so_and_starts_another(cli):
    path = cli.write(GATHER)
    with Runner(env=cli.environment()) as runner:
        runner.list_cases(path)
        (server,) = cli.processes()
        os.kill(server, signal.SIGKILL)
        with pytest.raises(HarnessError, match="ended with status -9"):
            runner.run(path)
        assert runner.run(path).passed


def test_an_interpreter_without_pytorch_is_named(cli):
    cli.write("raise ModuleNotFoundError('No torch.', name='torch')", "hiding/torch.py")
    hiding = {"PYTHONPATH": str(cli.folder / "hiding"), "TMPDIR": str(cli.scratch)}
    with Runner("pytorch", env=hiding) as runner, pytest.raises(HarnessError, match="no PyTorch"):
        runner.run(cli.write(GATHER))


def test_resume_returns_each_case(cli):
    again = ["sh", "-c", 'touch "it\'s {again}"; exec "$@"', "sh", *store_command("InPlace")]
    result = resume(store_command("InPlace"), again=again, timeout=100, cwd=cli.folder)
    assert result.verdicts == {"resume/clean": "pass", "resume/kill": "error"}
    assert "the program's output" in str(result)
    assert (cli.folder / "it's {again}").exists()
    assert "resume/power_cut" in resume(store_command("Atomic"), power_cut=True).verdicts


def test_resume_raises_if_there_is_nothing_to_judge():
    with pytest.raises(UsageError, match="the cause"):
        resume(["sh", "-c", "echo the cause; exit 1", "{out}"])
    with pytest.raises(TypeError, match="list of words"):
        resume("python train.py {out}")

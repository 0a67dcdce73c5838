"""The default subject and interpreter, and the notes that name them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from driver import BINARY, GATHER
from projects import program, store_command


@pytest.fixture
def without_reference(cli):
    """Returns a function that runs a copy of the binary, on an interpreter that only fails."""
    (cli.folder / "bin").mkdir()
    binary = shutil.copy(BINARY, cli.folder / "bin")
    (cli.folder / "share").symlink_to(Path(BINARY).parents[1] / "share")
    python = cli.write('#!/bin/sh\necho "started with $*"; exit 1', "own/python")
    python.chmod(0o755)
    variables = cli.environment(SHARDPROOF_PYTHON=str(python), SHARDPROOF_REPORTS_PYTHON="")

    def run(*arguments):
        command = [binary, *map(str, arguments)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=240)
        return done.stdout + done.stderr

    return run


def test_the_default_is_the_pytorch_of_the_environment(cli, without_reference):
    output = without_reference("run", cli.write(GATHER))
    assert f"the subject is the PyTorch of {cli.folder}/own/python" in output
    assert "1 case on pytorch" in output and "started with" in output


def test_a_subject_that_is_given_needs_no_note(cli, without_reference):
    assert "note:" not in without_reference("run", cli.write(GATHER), "--subject", "pytorch")
    assert "no C++ reference" in without_reference("run", "--subject", "reference")


def test_reports_use_the_environments_interpreter(without_reference):
    assert "run_reports.py report" in without_reference("report")


def test_programs_alone_get_no_note(cli, without_reference):
    path = cli.write(program(store_command("Atomic")))
    for output in without_reference("run", path), cli.run(path, "--python", "/bin/python").output:
        assert "2 passed" in output and "note:" not in output
    assert "note:" in cli.run(path, cli.write(GATHER, "b.toml"), "--python", "/bin/python").output

"""`shardproof init` writes files that pass, and never replaces one."""

import shlex
import sys

import pytest

from driver import BINARY


def test_the_next_command_passes_and_catches_a_bug(cli):
    done = cli.command("init", "--", "-my tests/it's", cwd=cli.folder, SHARDPROOF_COMMAND=BINARY)
    binary, *arguments = shlex.split(done.stdout.splitlines()[-1])
    assert (done.returncode, binary) == (0, BINARY)
    arguments += ["--python", sys.executable]
    done = cli.command(*arguments, cwd=cli.folder)
    assert "2 passed, 0 failed in" in done.stdout, done.stdout + done.stderr

    subject = cli.folder / "-my tests/it's/subject.py"
    subject.write_text(subject.read_text().replace("dcp.load(", "dict(state="))
    assert "never written" in cli.command(*arguments, cwd=cli.folder).stdout


@pytest.mark.parametrize("name", ["subject.py", "save_and_load.toml"])
def test_a_file_in_the_way_stays_and_nothing_is_written(cli, name):
    own = cli.write("mine", f"project/{name}")
    done = cli.command("init", cwd=own.parent)
    assert (done.returncode, f'"{name}" exists already' in done.stderr) == (2, True)
    assert (list(own.parent.iterdir()), own.read_text()) == ([own], "mine")


def test_a_link_to_nowhere_is_not_written_through(cli):
    (cli.folder / "subject.py").symlink_to("elsewhere.py")
    assert cli.command("init", cli.folder).returncode == 2
    assert not (cli.folder / "elsewhere.py").exists()


def test_a_folder_that_is_a_file_is_named(cli):
    done = cli.command("init", cli.write("", "plain"))
    assert (done.returncode, 'plain": Not a directory' in done.stderr) == (2, True), done.stderr

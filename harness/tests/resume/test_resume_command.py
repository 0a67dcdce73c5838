"""Bad commands get a clear error, and `resume` leaves nothing behind."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from driver import BINARY, wait_until
from resuming import command, message, resume, verdicts


def python(code):
    return [sys.executable, "-S", "-c", code, "{out}"]


@pytest.mark.parametrize(
    ("words", "options", "expected"),
    [
        ([], [], ["no command"]),
        (["no-such-program"], [], ['cannot run "no-such-program"', "No such file"]),
        (python("print('last words'); {}['key']"), [], ["fails: KeyError: 'key'", "| last words"]),
        (python("import os; os.abort()"), [], ["signal 6"]),
        (
            python("print('waiting'); input = __import__('time').sleep(99)"),
            ["--timeout", 1],
            ["hangs", "| waiting"],
        ),
        (["true"], [], ["wrote nothing under {out}", "put {out} where"]),
        (python("open('model.pt', 'w').write('1')"), [], ["1 file outside {out}", "model.pt"]),
        (
            command("stores", "Atomic", "every=99"),
            [],
            ["wrote nothing under {out} in its 11 steps"],
        ),
        (command("stores", "Outside"), [], ["keeps state outside {out}", "elsewhere.pkl"]),
        (command("stores", "Atomic", "every=11"), [], ["nothing to compare", "save earlier"]),
        (["sh", "-c", "echo hello > $SHARDPROOF_OUT/note"], [], ["nothing to compare"]),
        (command("stores", "Atomic"), ["--again", "no-such-program"], ["cannot run"]),
        (command("stores", "Atomic"), ["--again", "python 'train.py"], ["not closed"]),
        (
            command("stores", "Atomic"),
            ["--again", "cd a && python train.py"],
            ["not given to a shell"],
        ),
        (command("stores", "Atomic"), ["--keep", "/proc/nowhere"], ["cannot keep folders"]),
    ],
)
def test_a_bad_command_is_named_and_nothing_passes(cli, words, options, expected):
    run = resume(cli, words, *options)
    assert (run.status, run.cases) == (2, []), run.output
    for text in expected:
        assert text in run.output
    assert list(cli.scratch.iterdir()) == []


def test_a_command_without_the_separator_gets_a_hint(cli):
    assert "put -- before" in cli.resume("python", "train.py", "--out", "{out}").output


def test_arguments_reach_the_program_as_they_are(cli):
    words = ["[a,b]", "", "two words", "--json", "--", "$HOME;*"]
    code = "import sys; open('seen', 'w').write(repr(sys.argv[2:]))"
    resume(cli, [*python(code), *words])
    assert (cli.folder / "seen").read_text() == repr(words)


def test_again_is_not_needed_before_the_first_checkpoint(cli):
    needs_checkpoint = 'test -e "$SHARDPROOF_OUT/latest.pkl" && exec "$@"'
    again = shlex.join(["sh", "-c", needs_checkpoint, "sh", *command("stores", "Atomic")])
    run = resume(cli, command("stores", "Never"), "--again", again)
    assert verdicts(run) == {"clean": "pass", "kill": "pass"}, run.output


def test_a_kept_folder_fails_in_the_same_way(cli):
    precious = cli.write("mine", "kept here/kill-1/note")
    run = resume(cli, command("stores", "InPlace"), "--keep", "kept here", "--junit", "junit.xml")
    script = Path(message(run, "kill").split("resumes: ")[1].splitlines()[0])
    again = subprocess.run([script], env=cli.environment(), capture_output=True, text=True)
    assert (again.returncode, "EOFError" in again.stderr) == (1, True)
    assert precious.read_text() == "mine"
    failure = ElementTree.parse(cli.folder / "junit.xml").find(
        ".//testcase[@name='resume/kill']/failure"
    )
    assert "EOFError" in failure.get("message")


def test_links_out_of_the_folder_are_not_followed_in_cleaning_it(cli):
    precious = cli.write("mine", "data/file")
    script = f'ln -sfn {precious.parent} "$SHARDPROOF_OUT/data"; exec "$@"'
    run = resume(cli, ["sh", "-c", script, "sh", *command("stores", "Atomic")])
    assert run.status == 0, run.output
    assert precious.read_text() == "mine"


def test_starts_that_collide_are_run_alone(cli):
    run = resume(cli, ["flock", "--nonblock", "port", *command("stores", "Files")], "--jobs", 3)
    assert verdicts(run) == {"clean": "pass", "kill": "pass"}, run.output


def marked_processes(mark):
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            found += [folder.name] if mark.encode() in (folder / "environ").read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_the_run(cli, ending):
    rest = "sleep 300" if ending else "exit 1"
    script = f"setsid sleep 300 & (setsid sleep 300 &); touch started; {rest}"
    mark = f"mark of {cli.folder}"
    run = subprocess.Popen(
        [BINARY, "resume", "--", "sh", "-c", script], cwd=cli.folder, env=cli.environment(MARK=mark)
    )
    assert wait_until((cli.folder / "started").exists)
    if ending:
        assert len(marked_processes(mark)) >= 5
        run.send_signal(ending)
    assert run.wait(60) == {None: 2, signal.SIGINT: 130, signal.SIGKILL: -9}[ending]
    assert wait_until(lambda: not marked_processes(mark), 10 if ending == signal.SIGKILL else 0)
    assert wait_until(lambda: not list(cli.scratch.iterdir()), 10)


def test_a_start_that_gets_little_processor_time_is_no_hang(cli):
    # The first resume looks at files for longer than a start may be idle, as in a starved import.
    crawl = "import os, time\nfor _ in range(1300): os.path.exists('module'); time.sleep(0.01)"
    script = 'mkdir first || ! mkdir second || "$1" -S -c "$0"; exec "$@"'
    run = resume(cli, ["sh", "-c", script, crawl, *command("stores", "Atomic")])
    assert verdicts(run) == {"clean": "pass", "kill": "pass"}, run.output
    assert (cli.folder / "second").exists()

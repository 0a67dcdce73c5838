"""Scenarios with a [program] work as any other: matrices, filters, known failures and errors."""

import json
import shutil
import sys

import pytest

from driver import GATHER
from resuming import PROGRAMS

MATRIX = f"""
description = "Stores."

[matrix]
store = ["Atomic", "InPlace"]

[program]
command = [{json.dumps(sys.executable)}, "-S", "stores.py", "{{out}}", "${{store}}"]
"""
KNOWN = """
[[known_failure]]
case = "kill"
matrix = {{ store = "{store}" }}
verdict = "error"
exception = "{exception}"
reason = "It overwrites its only checkpoint."
"""
ENTRY = '[program]\ncommand = ["a"]\n[[known_failure]]\nreason = "a"\n'


def scenario(cli, text):
    path = cli.write(text, "topic/stores.toml")
    for file in PROGRAMS.glob("store*.py"):
        shutil.copy(file, path.parent)
    return path


def test_a_program_runs_in_its_folder_beside_other_scenarios(cli):
    cli.write(GATHER, "topic/words.toml")
    run = cli.run(scenario(cli, MATRIX).parent)
    assert [(case["name"], case["subject"], case["verdict"]) for case in run.cases] == [
        ("topic/words", "reference", "pass"),
        ("topic/stores[store=Atomic]/clean", "program", "pass"),
        ("topic/stores[store=Atomic]/kill", "program", "pass"),
        ("topic/stores[store=InPlace]/clean", "program", "pass"),
        ("topic/stores[store=InPlace]/kill", "program", "error"),
    ], run.output
    assert "--filter 'topic/stores[store=InPlace]/kill'" in run.cases[-1]["rerun"]


def test_a_filter_selects_one_case(cli):
    run = cli.run(scenario(cli, MATRIX + "power_cut = true"), "--filter", "*Atomic]/power_cut")
    assert [case["name"] for case in run.cases] == ["topic/stores[store=Atomic]/power_cut"]
    assert run.output.startswith("1 case on training programs\n")


@pytest.mark.parametrize(
    ("store", "exception", "verdicts"),
    [
        ("InPlace", "EOFError|UnpicklingError", ["pass", "known"]),
        ("InPlace", "EOFError", ["pass", "error"]),
        ("Atomic", "EOFError", ["fixed", "error"]),
    ],
)
def test_a_known_failure_covers_only_what_it_names(cli, store, exception, verdicts):
    path = scenario(cli, MATRIX + KNOWN.format(store=store, exception=exception))
    assert cli.run(path, "--filter", "*/kill").verdicts == verdicts


def test_a_command_that_fails_is_an_error_that_no_entry_covers(cli):
    known = KNOWN.format(store="InPlace", exception="No such file")
    run = cli.run(scenario(cli, MATRIX.replace("stores.py", "absent.py") + known))
    assert (run.status, run.verdicts) == (1, ["error"] * 4)
    assert "absent.py" in run.cases[0]["message"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[program]\ncommand = "python train.py"', "list of the command's words"),
        ("[program]\ncommand = []", "list of the command's words"),
        ('[program]\ncomand = ["a"]', 'did you mean "command"'),
        ('[program]\ncommand = ["a"]\n[[step]]\nop = "gather"', "with a [program]"),
        (ENTRY + 'case = "power_cut"\nverdict = "wrong"', "power_cut"),
        (ENTRY + 'case = "kill"\nverdict = "error"', "exception"),
    ],
)
def test_a_bad_table_is_named(cli, text, words):
    done = cli.command("list", cli.write('description = "Bad."\n' + text))
    assert (done.returncode, words in done.stderr) == (2, True), done.stderr

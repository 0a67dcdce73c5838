"""Verdicts, exit statuses and results files."""

import json
import re
import shlex
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from driver import GATHER, PLANTED, ROOT, SCENARIOS

LOCAL = GATHER.replace('op = "gather"', 'op = "local"')
LEARNING_RATE = (SCENARIOS / "core/learning_rate.toml").read_text()


def known(step=3, verdict="wrong", path="optim/*", more=""):
    return (
        f'{LEARNING_RATE}\n[[known_failure]]\nsubject = "{Path(PLANTED).stem}"\nstep = {step}\n'
        f'verdict = "{verdict}"\npath = "{path}"\nreason = "It is planted."\n{more}\n'
    )


def shape_of(value):
    return {key: shape_of(item) for key, item in value.items()} if type(value) is dict else None


def outcome(cli, scenario, *flags, bug="values_not_loaded"):
    run = cli.run(cli.write(scenario), *flags, bug=bug)
    return run.status, run.verdicts[0]


def test_a_described_failure_is_known(cli):
    assert outcome(cli, known()) == (0, "known")
    assert outcome(cli, known(), "--no-known-failures") == (1, "wrong")


@pytest.mark.parametrize(
    "scenario",
    [
        known(step=1),
        known(verdict="error", more='exception = "Error"'),
        known(path="optim/param_groups/0/lr"),
        known(more='torch = "<2.4"'),
        known(more='backend = "nccl"'),
    ],
)
def test_any_other_failure_counts(cli, scenario):
    assert outcome(cli, scenario) == (1, "wrong"), scenario


def test_a_users_file_cannot_pass_for_a_built_in_subject(cli):
    impostor = cli.folder / "reference"
    impostor.symlink_to(PLANTED)
    scenario = cli.write(known().replace(f'"{Path(PLANTED).stem}"', '"reference"'))
    done = cli.command("run", scenario, "--subject", impostor, bug="values_not_loaded")
    assert done.returncode == 1, done.stdout


def test_a_pass_is_fixed(cli):
    assert outcome(cli, known(), bug="") == (1, "fixed")


def test_skips(cli):
    lacking = cli.write(LOCAL, "a/lacking.toml")
    run = cli.run(lacking, bug="local_is_missing")
    assert (run.status, run.verdicts) == (77, ["skip"])
    assert "no local" in run.cases[0]["message"]
    assert cli.run(lacking, "--no-skips", bug="local_is_missing").status == 1
    run = cli.run(lacking, cli.write(GATHER), bug="local_is_missing")
    assert (run.status, run.verdicts) == (0, ["skip", "pass"])


def test_a_gpu_case_is_skipped_with_the_reason(cli):
    run = cli.run(cli.write(GATHER.replace("layout", 'device = "cuda", layout')))
    assert run.status == 77
    assert "cuda" in run.cases[0]["message"]


def test_a_refusal_on_every_rank_may_end_a_case(cli):
    scenario = GATHER.replace("[[step]]", "plain = { tensor = [] }\n[[step]]")
    path = cli.write(scenario + "expect.may_refuse = true\n")
    assert cli.run(path, bug="gather_refuses_scalars").verdicts == ["pass"]
    # This one refuses every plain tensor, so its refusal says nothing about the case.
    assert cli.run(path, bug="gather_waits_on_plain").verdicts == ["error"]


def test_a_refusal_with_the_wrong_message_fails(cli):
    text = (SCENARIOS / "refusals/no_checkpoint.toml").read_text().split("[[known_f")[0]
    run = cli.run(cli.write(text + 'expect.message = "^no such words$"\n'))
    assert run.verdicts == ["error"]


def test_ranks_are_replaced_after_a_failure(cli):
    run = cli.run(cli.write(GATHER), cli.write(LOCAL, "b.toml"), bug="crashes")
    assert run.verdicts == ["crash", "pass"]


def test_a_last_restart_starts_ranks(cli):
    path = cli.write('description = "d"\n[[step]]\nop = "restart"\n')
    assert cli.run(path).verdicts == ["pass"]
    assert cli.run(path, "--subject", "/bin/false").status == 3


def test_a_program_that_is_no_subject_is_status_3(cli):
    program = cli.write("#!/bin/sh\necho not a rank\nexit 4\n", "program")
    program.chmod(0o755)
    junit = cli.folder / "junit.xml"
    run = cli.run(cli.write(GATHER), "--subject", program, "--junit", junit)
    assert (run.status, run.verdicts) == (3, [])
    assert re.search("(?s)exited with status 4.*not a rank", run.output), run.output
    assert "status 4" in run.document["aborted"]
    assert ElementTree.parse(junit).getroot().get("errors") == "1"


def test_users_text_stays_text(cli):
    text = GATHER.replace("small", "${name}") + '[matrix]\nname = ["a\'b <&\\"]]> $(c) é", 2]\n'
    path = cli.write(text, "my <topic>/it's.toml")
    junit = cli.folder / "new folder/junit.xml"
    run = cli.run(path, "--junit", junit, bug="crashes")
    name = "my <topic>/it's[name=a'b <&\"]]> $(c) é]"
    assert run.cases[0]["name"] == name
    suite = ElementTree.parse(junit).getroot()[0]
    assert (suite.get("tests"), suite.get("failures")) == ("2", "2")
    assert suite[0].get("name") == name
    assert suite[0].find("failure").get("type") == "crash"
    assert "<&>\\x01" in suite[0].find("system-out").text
    assert "last words" in Path(run.cases[0]["logs"][0]["file"]).read_text()

    again = cli.run(*shlex.split(run.cases[0]["rerun"])[2:])
    assert [case["name"] for case in again.cases] == [name]


def test_the_seed_decides_the_values(cli):
    path = cli.write(GATHER)
    messages = [
        cli.run(path, "--seed", seed, bug="gather_reverses_ranks").cases[0]["message"]
        for seed in (1, 1, 2)
    ]
    assert messages[0] == messages[1]
    assert messages[0] != messages[2]


def test_results_keep_every_field_of_format_1(cli):
    sample = json.loads((ROOT / "harness/tests/samples/results-1.json").read_text())
    run = cli.run(SCENARIOS / "core/learning_rate.toml", bug="values_not_loaded")
    assert run.document["format"] == sample["format"]
    assert set(sample["environment"]) <= set(run.document["environment"])
    now = shape_of(run.cases[0])
    for key, shape in shape_of(sample["cases"][0]).items():
        assert now[key] == shape


def test_a_passing_run_leaves_nothing(cli):
    assert cli.run(SCENARIOS / "core/learning_rate.toml").status == 0
    assert list(cli.scratch.iterdir()) == []


def test_a_known_error_counts_only_if_it_names_its_exception(cli):
    scenario = GATHER.replace("[[step]]", "plain = { tensor = [] }\n[[step]]")
    scenario += (
        '[[known_failure]]\nsubject = "planted"\nstep = 1\nverdict = "error"\nreason = "r"\n'
    )
    unnamed = cli.run(cli.write(scenario), bug="gather_refuses_scalars")
    assert (unnamed.status, unnamed.verdicts) == (1, ["error"])
    assert "must name its exception" in unnamed.output
    assert cli.run(cli.write(scenario)).verdicts == ["pass"]  # The entry is not the reference's.
    named = cli.run(cli.write(scenario + 'exception = "scalars"\n'), bug="gather_refuses_scalars")
    assert named.verdicts == ["known"]

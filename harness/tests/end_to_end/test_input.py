"""Bad input is refused before any rank starts, and everyday input works."""

import shlex

import pytest

from driver import GATHER

KNOWN = GATHER + '[[known_failure]]\nstep = 1\nverdict = "wrong"\nreason = "r"\nsubject = '


def node(text):
    return GATHER.replace('{ tensor = [4, 2], layout = "shard(0)" }', text)


def refused(cli, *arguments):
    done = cli.command(*arguments)
    assert done.returncode == 2, done.stdout + done.stderr
    return done.stderr


def test_a_bad_scenario_starts_no_rank(cli):
    marker = cli.folder / "started"
    subject = cli.write(f"#!/bin/sh\ntouch '{marker}'\n", "subject")
    subject.chmod(0o755)
    cli.write(GATHER, "all/a_good.toml")
    bad = cli.write(GATHER.replace("layout", "layuot"), "all/b_bad.toml")
    results = cli.write("earlier results", "results.json")
    message = refused(cli, "run", bad.parent, "--subject", subject, "--json", results)
    assert f'{bad}:5:29: error: unknown key "layuot" in a tensor' in message
    assert 'did you mean "layout"?' in message
    assert not marker.exists()
    assert results.read_text() == "earlier results"


def test_bad_usage(cli):
    path = cli.write(GATHER)
    assert '"case.toml"' in refused(cli, "run", path.with_name("cas.toml"))
    assert "no .toml file" in refused(cli, "list", cli.scratch)
    assert "no case matches" in refused(cli, "run", path, "--filter", "nothing")
    assert '"--junit"' in refused(cli, "run", path, "--junti")
    assert '"run"' in refused(cli, "rnu")
    assert "no subject" in refused(cli, "run", path, "--subject", "refrence")
    assert "whole number" in refused(cli, "run", path, "--seed", "-1")
    assert "it is a folder" in refused(cli, "run", path, "--json", cli.folder)
    assert "replace a scenario" in refused(cli, "run", "--json", path)
    assert "same file" in refused(cli, "run", path, "--json", "a", "--junit", "./a")


def test_no_output_replaces_a_file_that_is_not_an_earlier_one_of_its_kind(cli):
    scenario = cli.write(GATHER + 'measure = "all"')
    bench = ["bench", scenario, "--repetitions", 1]
    outputs = {option: cli.folder / option[2:] for option in ("--json", "--junit")}
    outputs["--benchmark-json"] = cli.write("", "empty")
    for _ in range(2):
        done = cli.command(*bench, *(word for pair in outputs.items() for word in pair))
        assert done.returncode == 0, done.stderr
    others = [
        cli.write(b"\x08\0\0\0\0\0\0\0{}      ", "model.safetensors"),
        cli.write('{"format": 1, "kind": "shardproof history", "runs": []}', "history.json"),
        cli.write('{"hidden_size": 768}', "config.json"),
        cli.write("def save(): ...", "mine.py"),
        cli.write('<testsuites><testsuite name="pytest"/></testsuites>', "pytest.xml"),
    ]
    for option, own in outputs.items():
        for file in [*others, *(each for each in outputs.values() if each != own)]:
            before = file.read_bytes()
            assert "would be lost" in refused(cli, *bench, option, file)
            assert file.read_bytes() == before
    (cli.folder / "link").symlink_to(cli.folder)
    twice = ["--json", cli.folder / "new", "--junit", cli.folder / "link/new"]
    assert "same file" in refused(cli, *bench, *twice)


def test_one_output_that_cannot_be_written_does_not_cost_the_other(cli):
    junit = cli.folder / "junit.xml"
    done = cli.command("run", cli.write(GATHER), "--json", "/dev/full", "--junit", junit)
    assert done.returncode == 3
    assert 'errors="0"' in junit.read_text()


@pytest.mark.parametrize(
    "text, hint",
    {
        GATHER + "[matrix]\nranks = [2, 3]": 'add ranks = "${ranks}" at the top',
        GATHER + "[matrix]\nrows = [2, 3]": "nothing uses",
        node('{ tensor = ["${n}"] }') + "[matrix]\nn = [2, 3, 2]": "twice",
        node('{ Tensor = [5, 3], Layout = "shard(0)" }'): 'did you mean "tensor"',
        node('{ tensors = [5, 3], layout = "shard(0)" }'): 'did you mean "tensor"',
        node('{ shape = [5, 3], dtype = "bf16" }'): 'did you mean "tensor"',
        node('{ shape_from = "a.safetensors" }'): 'did you mean "shapes_from"',
        node("{ per_ranks = [1, 2] }"): 'did you mean "per_rank"',
        node("{ repeats = 2, item = 1 }"): 'did you mean "repeat"',
        KNOWN + '"pytroch"': 'did you mean "pytorch"',
        KNOWN + '"mine.py"': 'did you mean "mine"',
        GATHER + "options.PyTorch = {}": 'did you mean "pytorch"',
    }.items(),
)
def test_a_mistake_that_would_test_something_else_gets_a_hint(cli, text, hint):
    assert hint in refused(cli, "list", cli.write(text))


@pytest.mark.parametrize(
    "text",
    [
        node('{ dtype = "bf16", layers = 2 }'),
        node("{ shape = [5] }"),
        KNOWN + '"mine"',
    ],
)
def test_what_only_resembles_a_mistake_is_accepted(cli, text):
    assert cli.command("list", cli.write(text)).returncode == 0, text


def test_every_filter_must_match(cli):
    message = refused(cli, "list", cli.write(GATHER), "--filter", "case", "--filter", "csae")
    assert 'no case matches --filter "csae"' in message


def test_linked_folders_are_entered_once(cli):
    top, elsewhere = cli.write(GATHER, "top/a.toml").parent, cli.write(GATHER, "other/b.toml")
    (top / "linked").symlink_to(elsewhere.parent)
    (top / "loop").symlink_to(top)
    assert cli.command("list", top).stdout.split() == ["top/a", "linked/b"]


def test_a_pyproject_in_a_folder_is_passed_over(cli):
    project = cli.write('[project]\nname = "mine"', "top/pyproject.toml")
    assert "but pyproject.toml" in refused(cli, "list", project.parent)
    cli.write(GATHER, "top/a.toml")
    cli.write(project.read_text(), "top/nested/pyproject.toml")
    assert cli.command("list", project.parent).stdout.split() == ["top/a"]
    assert 'unknown key "project"' in refused(cli, "list", project)


def test_an_inline_table_may_span_lines(cli):
    text = node('{\n  tensor = [4, 2],  # Rows and columns.\n  layout = "shard(0)",\n}')
    assert cli.run(cli.write(text)).verdicts == ["pass"]
    assert "case.toml:7:3" in refused(cli, "list", cli.write(text.replace("layout", "layuot")))


def test_names_are_unique_and_one_line_each(cli):
    for top in ("fsdp", "tp"):
        cli.write(GATHER, f"all/{top}/cases/save.toml")
    forged = GATHER.replace("small", "${x}") + '[matrix]\nx = ["a\\nPASS b"]'
    cli.write(forged, "all/other/c.toml")
    run = cli.run(cli.folder / "all")
    names = ["fsdp/cases/save", r"other/c[x=a\nPASS b]", "tp/cases/save"]
    assert [case["name"] for case in run.cases] == names
    assert "PASS   fsdp/cases/save" in run.output
    for case in run.cases:
        assert cli.run(*shlex.split(case["rerun"])[2:]).verdicts == ["pass"]


def test_a_case_larger_than_the_machine_is_refused(cli):
    path = cli.write(GATHER.replace("[4, 2]", "[100000, 1000000]"))
    assert "between them" in refused(cli, "run", path)


def test_a_large_state_times_a_large_matrix_is_refused(cli):
    text = GATHER + "[state.many]\nx = { repeat = 50000, item = 1 }\n"
    text = text.replace("small", "${i}") + f"[matrix]\ni = {[*range(999)]}"
    assert "for 999 cases" in refused(cli, "list", cli.write(text))


def test_list_finds_an_unknown_subject(cli):
    text = GATHER + '[[step]]\nop = "restart"\nsubject = "pytroch"\n'
    assert "case.toml:13:11" in refused(cli, "list", cli.write(text))


def test_everyday_spellings_work(cli):
    text = GATHER.replace('layout = "shard(0)"', 'dtype = "${d}", layout = "Shard(0)"')
    text += '[state.model."重み é"]\nw = { tensor = [2] }\n'
    text += '[matrix]\nd = ["torch.float32", "fp32", "bf16"]\n'
    path = cli.write(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "a b/c d.toml")
    run = cli.run(path)
    assert run.verdicts == ["pass"] * 3, run.output


def test_list_names_the_bundled_cases_but_no_benchmark(cli):
    names = cli.command("list").stdout.splitlines()
    assert "core/gather_waits[ranks=3,dtype=bfloat16]" in names
    assert [name for name in names if name.startswith("bench/")] == []
    assert list(cli.scratch.iterdir()) == []

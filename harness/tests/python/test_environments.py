"""A bad interpreter or subject gets a plain message, and an untidy one just works."""

import re
import subprocess
import sys
import textwrap

import pytest

from driver import ROOT

LOCAL = """
    description = "One rank takes its local part."
    ranks = 1
    state.model.weight = { tensor = [4] }
    step = [{ op = "local", from = "model", into = "part" }]
"""


@pytest.fixture
def scenario(cli):
    return cli.write(LOCAL, "local.toml")


def expect_harness_error(run, pattern):
    assert run.status == 3, run.output
    assert re.search(pattern, run.output), run.output
    assert "python/shardproof/" not in run.output


def run_with_module(cli, scenario, name, text):
    module = cli.write(text, f"site/{name}.py")
    return cli.run_python("pytorch", scenario, PYTHONPATH=str(module.parent))


def test_no_interpreter(cli, scenario):
    run = cli.run_python("pytorch", scenario, python=cli.folder / "python9")
    assert run.status in (2, 3), run.output
    assert "python9" in run.output


def test_no_torch(cli, scenario):
    bare = cli.folder / "bare"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
    run = cli.run_python("pytorch", scenario, python=bare / "bin/python", PYTHONPATH="")
    expect_harness_error(run, "has no PyTorch")


def test_no_numpy(cli, scenario):
    run = run_with_module(cli, scenario, "sitecustomize", "import sys; sys.modules['numpy'] = None")
    expect_harness_error(run, "has no NumPy")


def test_broken_torch(cli, scenario):
    run = run_with_module(cli, scenario, "torch", "raise OSError('libgomp.so.1:\\nno such file')")
    expect_harness_error(run, "cannot import PyTorch: libgomp.so.1: no such file")


def test_old_torch(cli, scenario):
    run = run_with_module(cli, scenario, "torch", "__version__ = '2.1.2+cpu'")
    expect_harness_error(run, r"has PyTorch 2\.1\.2\+cpu; shardproof needs 2\.3 or later")


def test_subject_fails_to_import(cli, scenario):
    run = cli.run_python(cli.write("\nimport no_such_thing", "mine.py"), scenario)
    expect_harness_error(run, "cannot import the subject .*mine.py: .*no_such_thing")
    assert 'mine.py", line 2' in run.output


def test_subject_exits(cli, scenario):
    run = cli.run_python(cli.write("import sys; sys.exit(0)", "mine.py"), scenario)
    expect_harness_error(run, "cannot import the subject .*SystemExit")


def test_subject_has_no_functions(cli, scenario):
    run = cli.run_python(cli.write("def restore(): ...", "mine.py"), scenario)
    expect_harness_error(run, "defines none of gather")


@pytest.mark.parametrize("name", ["program.py", "shardproof.py"])
def test_subject_prints_and_has_files_named_like_our_modules(cli, scenario, name):
    cli.write("from rank import same", "run_rank.py")
    cli.write("from trees import same", "rank.py")
    cli.write("def same(state): return state", "trees.py")
    text = """
            import os
            from run_rank import same
            print("loading" * 100000)
            def local(state, **options):
                os.write(1, b"\\xff\\0 not text")
                return same(state)
        """
    run = cli.run_python(cli.write(textwrap.dedent(text), name), scenario)
    assert (run.status, run.verdicts) == (0, ["pass"]), run.output
    assert f"1 case on {name[:-3]} (gloo" in run.output


def test_a_bug_in_the_adapter_is_not_reported_as_pytorchs(cli):
    scenario = cli.write(
        LOCAL.replace('"part"', '"part", options.pytorch = { no_such = 1 }'), "option.toml"
    )
    run = cli.run_python("pytorch", scenario)
    assert run.status == 3, run.output
    assert "shardproof's own PyTorch adapter failed in local" in run.output


def test_the_package_and_its_server_import_nothing_heavy():
    code = "import sys, shardproof.rank.server; print(*{'torch', 'numpy'} & set(sys.modules))"
    command = [sys.executable, "-B", "-c", code]
    assert subprocess.check_output(command, cwd=ROOT / "harness/python", text=True) == "\n"

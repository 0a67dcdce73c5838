"""`shardproof repro` writes a script that fails as the case does, and passes after the fix."""

import ast
import shutil
import subprocess
import sys

import pytest

from driver import PLANTED, ROOT, SCENARIOS

HEAD = "import os, torch\n"
SAVE = "def save(state, path, **options):\n    torch.save(state, path)\n"
LOAD = "def load(state, path, **options):\n    state.update(torch.load(path))\n"
ROUND_TRIP = """
description = "A value comes back."
ranks = 1
state.saved.lr = 0.5
state.resumed.lr = 0.1
step = [
  { op = "save", from = "saved", checkpoint = "ckpt" },
  { op = "load", checkpoint = "ckpt", into = "resumed" },
]
"""
OVERWRITE = """
description = "An interrupted save leaves a checkpoint."
ranks = 1
state.model.lr = 0.5
state.model.weight = { tensor = [40], dtype = "bfloat16" }
step = [
  { op = "save", from = "model", checkpoint = "ckpt" },
  { op = "mutate", state = "model" },
  { op = "save", from = "model", checkpoint = "ckpt", fault = { rank = 0, FAULT } },
  { op = "restart" },
  { op = "load", checkpoint = "ckpt", into = "model" },
]
"""
ATOMIC_SAVE = """
def save(state, path, **options):
    torch.save(state, path + ".new")
    os.replace(path + ".new", path)
"""
FORGETFUL_LOAD = "def load(state, path, **options):\n    pass\n"


def repro(cli, scenario, subject, *options):
    choice = ["--subject", subject, "--python", sys.executable]
    done = cli.command("repro", scenario, *choice, *options, cwd=cli.folder)
    return done.returncode, done.stdout + done.stderr


def unshrunk(cli, scenario, subject, *options):
    file = cli.write(HEAD + subject, "mine.py")
    return repro(cli, cli.write(scenario), file, "--shrink-seconds", 0, *options)


def run_script(cli, name="repro_case.py"):
    command = [sys.executable, cli.folder / name]
    return subprocess.run(command, env=cli.environment(), capture_output=True, text=True)


def test_a_planted_bug_is_shrunk_and_its_script_passes_after_the_fix(cli):
    for name in ("checkpointing.py", "subject.py", "resume.toml"):
        shutil.copy(ROOT / "examples/tutorial" / name, cli.folder)
    status, output = repro(cli, "resume.toml", "subject.py", "--shrink-seconds", 86400)
    assert status == 0, output
    script = (cli.folder / "repro_resume.py").read_text()
    assert "shardproof" not in script
    assert '"step"' not in script  # It has no part in the failure.
    report = (cli.folder / "repro_resume.md").read_text()
    assert all(words in report for words in ("PyTorch 2.", "## Expected", "resumed['weight']"))

    code = cli.folder / "checkpointing.py"
    fixed = code.read_text().replace("if dist.get_rank() == 0:", "if True:")
    code.write_text(fixed.replace("state.pt", "{dist.get_rank()}.pt"))
    done = run_script(cli, "repro_resume.py")
    assert (done.returncode, done.stdout) == (0, "OK\n"), done.stderr


def test_a_reshard_between_submeshes(cli):
    scenario = """
        description = "Rows on two ranks become columns on two others."
        ranks = 3
        submesh = { rows = { members = [0, 1] }, columns = { members = [1, 2] } }
        state.rows.w = { tensor = [4, 4], layout = "shard(0)" }
        state.columns.w = { tensor = [4, 4], layout = "shard(1)" }
        step = [{ op = "reshard", from = "rows", into = "columns" }]
    """
    status, output = unshrunk(cli, scenario, "def reshard(state, into, **options): pass")
    assert status == 0, output
    shutil.copy(ROOT / "examples/python/gather_and_broadcast.py", cli.folder / "mine.py")
    assert run_script(cli).stdout == "OK\n"


def test_a_kill_during_a_save(cli):
    scenario = OVERWRITE.replace("FAULT", 'action = "kill", at = "write"')
    status, output = unshrunk(cli, scenario, SAVE + LOAD)
    assert status == 0, output
    cli.write(HEAD + ATOMIC_SAVE + LOAD, "mine.py")
    assert run_script(cli).stdout == "OK\n"


def test_a_users_text_stays_text_and_files_are_kept(cli):
    key = '"""\'\\n{x}${y}\n``` <b>|é'
    scenario = ROUND_TRIP.replace("A value comes back.", 'a \\"\\"\\" \\\\ \\n# <b>')
    scenario = scenario.replace(".lr", '."\\"\\"\\"\'\\\\n{x}${y}\\n``` <b>|é"')
    scenario = scenario.replace("saved", "torch").replace("state.resumed", 'state."for x"')
    scenario = scenario.replace("resumed", "for x").replace("ckpt", "c{k}'pt")
    own = cli.write("mine", "repro_case.md")
    status, output = unshrunk(cli, scenario, SAVE + FORGETFUL_LOAD)
    assert status == 0, output
    assert own.read_text() == "mine"
    tree = ast.parse((cli.folder / "repro_case_2.py").read_text(encoding="utf-8"))
    assert key in [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    title = (cli.folder / "repro_case_2.md").read_text(encoding="utf-8").splitlines()[0]
    assert title.endswith(r'a """ \\ \# \<b\>')


@pytest.mark.parametrize(
    "otherwise, outcome",
    [("state.update(torch.load(path))", "it passes"), ("1 / 0", "ZeroDivisionError")],
)
def test_a_script_that_does_not_fail_for_the_same_reason_is_not_confirmed(cli, otherwise, outcome):
    load = f"""
def load(state, path, **options):
    if "SHARDPROOF_DEVICE" in os.environ:
        raise KeyError("only under the harness")
    {otherwise}
"""
    status, output = unshrunk(cli, ROUND_TRIP, SAVE + load)
    assert status == 1 and "NOT CONFIRMED" in output and outcome in output, output
    for ending in ("py", "md"):
        assert "NOT CONFIRMED" in (cli.folder / f"repro_case.{ending}").read_text()


def test_a_power_cut_gets_a_report_but_no_script(cli):
    scenario = OVERWRITE.replace("FAULT", 'action = "power_cut", at = "write"')
    status, output = unshrunk(cli, scenario, SAVE + LOAD)
    assert status == 1 and "a power cut loses" in output, output
    assert "power_cut" in (cli.folder / "repro_case.md").read_text()
    assert not (cli.folder / "repro_case.py").exists()


def test_run_mentions_repro_once_and_a_cpp_subject_gets_no_script(cli):
    scenario = SCENARIOS / "gather/memory_forms.toml"
    run = cli.run(scenario, bug="gather_ignores_strides")
    assert run.verdicts.count("wrong") > 1 and run.output.count("shardproof repro ") == 1
    options = ["--subject", PLANTED, "--python", sys.executable, "--shrink-seconds", 0]
    done = cli.command("repro", scenario, *options, bug="gather_ignores_strides", cwd=cli.folder)
    assert done.returncode == 1 and "is a C++ program" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize(
    "scenario, options, message",
    [
        (ROUND_TRIP, [], "no selected case fails"),
        (ROUND_TRIP, ["--out", "taken.py"], '"taken.md" exists'),
        (ROUND_TRIP, ["--out", "script"], "must end in .py"),
        ('description = "x"\nprogram.command = ["true", "{out}"]\n', [], "resume --keep"),
    ],
)
def test_bad_usage(cli, scenario, options, message):
    cli.write("mine", "taken.md")
    done = cli.command("repro", cli.write(scenario), *options, cwd=cli.folder)
    assert done.returncode == 2 and message in done.stderr, done.stdout + done.stderr
    assert not list(cli.folder.glob("*.py"))

"""Random scenarios pass on the reference, and find and shrink a planted bug."""

import json

from driver import PLANTED


def test_the_reference_passes_a_seeded_batch(cli):
    out, results = cli.folder / "found", cli.folder / "results.json"
    done = cli.command("explore", "--cases", 400, "--out", out, "--json", results)
    assert done.returncode == 0, done.stdout + done.stderr
    verdicts = [case["verdict"] for case in json.loads(results.read_text())["cases"]]
    assert verdicts.count("pass") > 350  # An older LibTorch lacks a dtype.
    assert not out.exists()


def test_the_reference_passes_random_faults(cli):
    run = cli.run("--faults", "--cases", 30, "--out", cli.folder / "found", command="explore")
    assert run.status == 0, run.output
    assert run.verdicts.count("pass") > 20  # Some faults are aimed at a call that never comes.


def test_a_layout_bug_is_found_and_shrunk(cli):
    out, bug = cli.folder / "found", "gather_ignores_strides"
    done = cli.command("explore", "--subject", PLANTED, "--out", out, bug=bug)
    assert done.returncode == 1, done.stdout + done.stderr
    (path,) = out.iterdir()
    text = path.read_text(encoding="utf-8")
    assert (text.count("[[step]]"), text.count("tensor =")) == (1, 1), text
    assert "memory =" in text
    assert cli.run(path, bug=bug).verdicts == ["wrong"]
    assert cli.run(path).verdicts == ["pass"]

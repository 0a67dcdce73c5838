"""Checkpoint code as users write it: sound code never fails."""

import pytest

from driver import MUTANTS, SCENARIOS, Cli


@pytest.fixture(scope="module")
def store_run(tmp_path_factory):
    """One run serves all the tests of store.py, because starting Python ranks is slow."""
    names = ["state_of_a_fresh_optimizer", "saved_for_the_reference"]
    names += ["fsdp2_tp_seven_rows", "colliding_keys"]
    filters = [f"--filter={name}" for name in names]
    return Cli(tmp_path_factory).run_python(MUTANTS / "store.py", *filters)


def expect(run, scenario, verdict, words=""):
    (case,) = run.cases_of(scenario)
    assert case["verdict"] == verdict, run.output
    assert words in case["message"]


def test_a_case_that_never_calls_the_subject(store_run):
    verdicts = {case["verdict"] for case in store_run.cases_of("state_of_a_fresh_optimizer")}
    assert verdicts == {"skip"}, store_run.output


def test_a_format_of_its_own(store_run):
    expect(store_run, "saved_for_the_reference", "skip", "a format of its own")


def test_a_failure_that_is_pytorchs_too_says_so(store_run):
    expect(store_run, "fsdp2_tp_seven_rows", "error", "PyTorch itself fails this step")


def test_it_keeps_both_colliding_keys(store_run):
    expect(store_run, "colliding_keys", "pass")


@pytest.mark.parametrize(
    "style, case",
    [
        pytest.param("retry", "failing_disk[rank=0,action=eio]", id="it tries again"),
        pytest.param("file", "dead_peer_in_checkpoints", id="it loads without a dead peer"),
        pytest.param("mirror", "flipped_bit", id="it recovers from a copy"),
        pytest.param("incremental", "checkpoint/overwrite", id="it trusts version counters"),
        pytest.param("env", "checkpoint/overwrite", id="it trusts torchrun's variables"),
        pytest.param("type_error", "load_dtype_mismatch", id="it refuses with a TypeError"),
        pytest.param("fresh", "first_save_killed[at=write]", id="it starts fresh after a kill"),
    ],
)
def test_a_sound_style_passes(cli, style, case):
    run = cli.run_python(MUTANTS / "plain.py", "--filter", case, STYLE=style)
    assert run.verdicts == ["pass"], run.output


def test_it_tells_its_caller_that_there_is_no_checkpoint(cli):
    source = (
        (MUTANTS / "plain.py")
        .read_text()
        .replace("(path):\n        return None", "(path):\n        return False")
    )
    run = cli.run_python(
        cli.write(source, "tells.py"), SCENARIOS / "refusals/no_checkpoint.toml", STYLE="fresh"
    )
    assert run.verdicts == ["pass"], run.output

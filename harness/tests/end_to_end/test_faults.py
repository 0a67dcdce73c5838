"""What the harness itself promises about faults, shown on the reference."""

import re

import pytest

from driver import SCENARIOS

SWEEP = (SCENARIOS / "faults/kill_at_every_call.toml").read_text().split("[[known_failure]]")[0]


def test_a_sweep_covers_each_call_once(cli):
    def points(at):
        run = cli.run(cli.write(SWEEP.replace('"any"', f'"{at}"')), "--filter", "*=0*")
        assert run.verdicts == ["pass"], run.output
        return run.cases[0]["sweep_points"]

    by_kind = {at: points(at) for at in ("create", "write", "fsync", "rename", "remove")}
    assert by_kind["rename"] == 1
    assert sum(by_kind.values()) == points("any")


def test_a_fault_that_never_fires_is_an_error(cli):
    run = cli.run(cli.write(SWEEP.replace('nth = "each"', "nth = 999")))
    assert run.verdicts == ["error", "error"], run.output
    assert "the fault never fired" in run.cases[0]["message"]


def test_an_expectation_narrows_what_an_interrupted_save_may_leave(cli):
    run = cli.run(cli.write(SWEEP + "expect.values = { step = 1 }\n"))
    # Only rank 0 makes calls after the commit.
    assert run.verdicts[0] == "wrong", run.output
    assert re.search(r"(?s)killed at .*step  expected 1, found", run.cases[0]["message"]), (
        run.cases[0]["message"]
    )


def test_a_pass_that_ends_early_says_so(cli):
    run = cli.run(SCENARIOS / "faults/first_save_killed.toml")
    assert run.verdicts == ["pass", "pass"], run.output
    assert "ended at step 4" in run.cases[0]["message"]


def test_a_flipped_bit_in_the_index_is_noticed(cli):
    text = (SCENARIOS / "catalogue/flipped_bit.toml").read_text()
    text = text.replace("may_refuse = true", 'error = "corrupt"')
    run = cli.run(cli.write(text.replace('"data"', '"index"')))
    assert run.verdicts == ["pass"], run.output


@pytest.mark.parametrize(
    "name, kind",
    [
        ("faults/damaged_data", "corrupt"),
        ("refusals/colliding_keys", "unsupported"),
    ],
)
def test_the_reference_refuses_what_the_bundled_scenarios_let_others_survive(cli, name, kind):
    text = (SCENARIOS / f"{name}.toml").read_text()
    text = text.replace("may_refuse = true", f'error = "{kind}"')
    if kind == "unsupported":
        text = text[: text.index('[[step]]\nop = "blank"')]
    run = cli.run(cli.write(text))
    assert set(run.verdicts) == {"pass"}, run.output


def test_the_reference_tells_every_rank_of_any_failed_call(cli):
    text = (SCENARIOS / "faults/failing_disk.toml").read_text()
    run = cli.run(cli.write(text.replace('"each" }', '"each" }\nexpect.error = "io"')))
    assert set(run.verdicts) == {"pass"}, run.output

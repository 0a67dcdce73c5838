"""Checkpoint code as users write it: broken code never passes."""

import re

from driver import MUTANTS

SAVE_ONLY = """
    description = "A state is saved."
    state.model.weight = { tensor = [4, 2] }
    step = [{ op = "save", from = "model", checkpoint = "ckpt" }]
"""
MANY_KEYS = """
    description = "A state with many tensors of one shape is sent."
    step = [{ op = "send", from = "model", into = "copy", src = 0, dst = 1 }]
""" + "".join(f"state.model.w{n} = {{ tensor = [4] }}\n" for n in range(20))


def expect(cli, subject, case, verdict, pattern="", **environment):
    run = cli.run_python(MUTANTS / f"{subject}.py", "--filter", case, **environment)
    assert run.verdicts == [verdict], run.output
    assert re.search(pattern, run.cases[0]["message"]), run.cases[0]["message"]


def test_a_slow_step_does_not_let_an_async_save_win_its_race(cli):
    case = "async_after_another_step"
    expect(cli, "rank_files", case, "wrong", "weight  at", BUG="async_no_copy", STEP_S="3")


def test_a_save_that_the_scenario_never_loads_is_read_back(cli):
    scenario = cli.write(SAVE_ONLY, "a/save.toml")
    idle = "def save(state, path, **options): pass\n"
    run = cli.run_python(cli.write(idle + idle.replace("save", "load"), "idle.py"), scenario)
    assert run.verdicts == ["wrong"], run.output
    assert "read back" in run.output
    run = cli.run_python(cli.write(idle, "no_load.py"), scenario)
    assert (run.status, run.verdicts) == (77, ["skip"]), run.output


def test_a_refusal_that_has_filled_a_part(cli):
    pattern = "did not leave its states"
    expect(cli, "store", "load_shape_mismatch", "wrong", pattern, BUG="fills_before_checking")


def test_a_load_that_always_raises_refuses_nothing(cli):
    filters = ["--filter=flipped_bit", "--filter=no_checkpoint"]
    run = cli.run_python(MUTANTS / "store.py", *filters, BUG="load_always_raises")
    assert run.verdicts == ["error"] * 2, run.output
    for case in run.cases:
        assert "unknown format version" in case["message"]


def test_a_skip_hides_no_other_ranks_wrong_result(cli):
    expect(cli, "wire", "after_mutation", "wrong", "rank 0 ", BUG="skip_hides_wrong")


def test_an_order_that_depends_on_the_hash_seed(cli):
    run = cli.run_python(
        MUTANTS / "wire.py", cli.write(MANY_KEYS), BUG="set_order", PYTHONHASHSEED="random"
    )
    assert run.verdicts == ["wrong"], run.output


def test_a_kill_in_a_mapped_write(cli):
    expect(cli, "mmap_in_place", "kill_at_every_call[rank=0]", "wrong", "mapped write")


def test_a_move_from_the_temporary_folder_is_a_copy(cli):
    expect(cli, "plain", "kill_at_every_call[rank=0]", "error", "was killed", STYLE="staged")


def test_a_generator_that_is_never_restored(cli):
    expect(cli, "store", "stateful[parallel=ddp]", "wrong", "rng/seed", BUG="forgets_generator")


def test_a_draw_from_a_global_generator(cli):
    expect(cli, "store", "checkpoint/overwrite", "wrong", "generator of torch", BUG="consumes_rng")


def test_a_power_cut_after_a_save_that_synced_nothing(cli):
    expect(
        cli,
        "store",
        "power_cut_after_a_save",
        "error",
        r"(?s)lost power.*, so \S+ is (gone|empty)",
        BUG="no_fsync",
    )


def test_a_write_that_is_cut_short(cli):
    pattern = "(?s)was cut short.*as if its save had succeeded; load raised .* is damaged"
    expect(cli, "store", "short_writes[rank=0]", "wrong", pattern, BUG="short_write")


def test_a_parameter_that_comes_back_as_a_tensor(cli):
    expect(cli, "store", "parameters[device=meta]", "wrong", "Parameter", BUG="drops_parameter")

"""Checkpoint code as users write it: broken code never passes, and sound code never fails."""

from runs import HERE, SCENARIOS, RunTest

MUTANTS = HERE.parent / "mutants"
SAVE_ONLY = """
    description = "A state is saved."
    state.model.weight = { tensor = [4, 2] }
    step = [{ op = "save", from = "model", checkpoint = "ckpt" }]
"""


class VerdictTest(RunTest):
    def expect(self, subject, case, verdict, pattern="", **environment):
        run = self.run_subject(MUTANTS / f"{subject}.py", "--filter", case, **environment)
        self.assertEqual(run.verdicts, [verdict], run.output)
        self.assertRegex(run.cases[0]["message"], pattern)


class BrokenCode(VerdictTest):
    def test_a_slow_step_does_not_let_an_async_save_win_its_race(self):
        case = "async_after_another_step"
        self.expect("rank_files", case, "wrong", "weight  at", BUG="async_no_copy", STEP_S="3")

    def test_a_save_that_the_scenario_never_loads_is_read_back(self):
        scenario = self.write("a/save.toml", SAVE_ONLY)
        idle = "def save(state, path, **options): pass\n"
        run = self.run_subject(self.write("idle.py", idle + idle.replace("save", "load")), scenario)
        self.assertEqual(run.verdicts, ["wrong"], run.output)
        self.assertIn("read back", run.output)
        run = self.run_subject(self.write("no_load.py", idle), scenario)
        self.assertEqual((run.status, run.verdicts), (77, ["skip"]), run.output)

    def test_a_refusal_that_has_filled_a_part(self):
        pattern = "did not leave its states"
        self.expect("store", "load_shape_mismatch", "wrong", pattern, BUG="fills_before_checking")

    def test_a_load_that_always_raises_refuses_nothing(self):
        for case in ("flipped_bit", "no_checkpoint"):
            self.expect("store", case, "error", "unknown format version", BUG="load_always_raises")

    def test_a_skip_hides_no_other_ranks_wrong_result(self):
        self.expect("wire", "after_mutation", "wrong", "rank 0 ", BUG="skip_hides_wrong")

    def test_a_kill_in_a_mapped_write(self):
        self.expect("mmap_in_place", "kill_at_every_call[rank=0]", "wrong", "mapped write")

    def test_a_move_from_the_temporary_folder_is_a_copy(self):
        self.expect("plain", "kill_at_every_call[rank=0]", "error", "was killed", STYLE="staged")

    def test_a_generator_that_is_never_restored(self):
        self.expect("store", "stateful[parallel=ddp]", "wrong", "rng/seed", BUG="forgets_generator")

    def test_a_draw_from_a_global_generator(self):
        self.expect(
            "store", "checkpoint/overwrite", "wrong", "generator of torch", BUG="consumes_rng"
        )

    def test_a_power_cut_after_a_save_that_synced_nothing(self):
        self.expect("store", "power_cut_after_a_save", "error", "lost power", BUG="no_fsync")

    def test_a_write_that_is_cut_short(self):
        self.expect("store", "short_writes[rank=0]", "error", "was cut short", BUG="short_write")

    def test_a_parameter_that_comes_back_as_a_tensor(self):
        self.expect("store", "parameters[device=meta]", "wrong", "Parameter", BUG="drops_parameter")


class SoundCode(VerdictTest):
    def test_a_case_that_never_calls_the_subject(self):
        run = self.run_subject(MUTANTS / "store.py", "--filter", "state_of_a_fresh_optimizer")
        self.assertEqual(set(run.verdicts), {"skip"}, run.output)

    def test_a_format_of_its_own(self):
        self.expect("store", "saved_for_the_reference", "skip", "a format of its own")

    def test_a_failure_that_is_pytorchs_too_says_so(self):
        self.expect("store", "fsdp2_tp_seven_rows", "error", "PyTorch itself fails this step")

    def test_it_keeps_both_colliding_keys(self):
        self.expect("store", "colliding_keys", "pass")

    def test_it_tries_again(self):
        self.expect("plain", "failing_disk[rank=0,action=eio]", "pass", STYLE="retry")

    def test_it_loads_without_a_dead_peer(self):
        self.expect("plain", "dead_peer_in_checkpoints", "pass")

    def test_it_recovers_from_a_copy(self):
        self.expect("plain", "flipped_bit", "pass", STYLE="mirror")

    def test_it_trusts_version_counters_or_torchruns_variables(self):
        for style in ("incremental", "env"):
            self.expect("plain", "checkpoint/overwrite", "pass", STYLE=style)

    def test_it_refuses_with_a_type_error(self):
        self.expect("plain", "load_dtype_mismatch", "pass", STYLE="type_error")

    def test_it_starts_fresh_after_an_unfinished_first_save(self):
        self.expect("plain", "first_save_killed[at=write]", "pass", STYLE="fresh")

    def test_it_tells_its_caller_that_there_is_no_checkpoint(self):
        source = (
            (MUTANTS / "plain.py")
            .read_text()
            .replace("(path):\n        return None", "(path):\n        return False")
        )
        run = self.run_subject(
            self.write("tells.py", source), SCENARIOS / "refusals/no_checkpoint.toml", STYLE="fresh"
        )
        self.assertEqual(run.verdicts, ["pass"], run.output)

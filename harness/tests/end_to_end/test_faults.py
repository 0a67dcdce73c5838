"""What the harness itself promises about faults, shown on the reference."""

from driver import SCENARIOS, CommandTest

SWEEP = (SCENARIOS / "faults/kill_at_every_call.toml").read_text().split("[[known_failure]]")[0]


class Faults(CommandTest):
    def test_a_sweep_covers_each_call_once(self):
        def points(at):
            run = self.run_cases(self.write(SWEEP.replace('"any"', f'"{at}"')), "--filter", "*=0*")
            self.assertEqual(run.verdicts, ["pass"], run.output)
            return run.cases[0]["sweep_points"]

        by_kind = {at: points(at) for at in ("create", "write", "fsync", "rename", "remove")}
        self.assertEqual(by_kind["rename"], 1)
        self.assertEqual(sum(by_kind.values()), points("any"))

    def test_a_fault_that_never_fires_is_an_error(self):
        run = self.run_cases(self.write(SWEEP.replace('nth = "each"', "nth = 999")))
        self.assertEqual(run.verdicts, ["error", "error"], run.output)
        self.assertIn("the fault never fired", run.cases[0]["message"])

    def test_an_expectation_narrows_what_an_interrupted_save_may_leave(self):
        run = self.run_cases(self.write(SWEEP + "expect.values = { step = 1 }\n"))
        # Only rank 0 makes calls after the commit.
        self.assertEqual(run.verdicts[0], "wrong", run.output)
        self.assertRegex(run.cases[0]["message"], r"(?s)killed at .*step  expected 1, found")

    def test_a_pass_that_ends_early_says_so(self):
        run = self.run_cases(SCENARIOS / "faults/first_save_killed.toml")
        self.assertEqual(run.verdicts, ["pass", "pass"], run.output)
        self.assertIn("ended at step 4", run.cases[0]["message"])

    def test_a_flipped_bit_in_the_index_is_noticed(self):
        text = (SCENARIOS / "catalogue/flipped_bit.toml").read_text()
        text = text.replace("may_refuse = true", 'error = "corrupt"')
        run = self.run_cases(self.write(text.replace('"data"', '"index"')))
        self.assertEqual(run.verdicts, ["pass"], run.output)

    def test_the_reference_refuses_what_the_bundled_scenarios_let_others_survive(self):
        for name, kind in (
            ("faults/damaged_data", "corrupt"),
            ("refusals/colliding_keys", "unsupported"),
        ):
            text = (SCENARIOS / f"{name}.toml").read_text()
            text = text.replace("may_refuse = true", f'error = "{kind}"')
            if kind == "unsupported":
                text = text[: text.index('[[step]]\nop = "blank"')]
            run = self.run_cases(self.write(text))
            self.assertEqual(set(run.verdicts), {"pass"}, run.output)

    def test_the_reference_tells_every_rank_of_any_failed_call(self):
        text = (SCENARIOS / "faults/failing_disk.toml").read_text()
        run = self.run_cases(self.write(text.replace('"each" }', '"each" }\nexpect.error = "io"')))
        self.assertEqual(set(run.verdicts), {"pass"}, run.output)

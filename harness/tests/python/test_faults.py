"""Faults, damage and held-back writes catch the bugs that they are for, in a format of any kind."""

from runs import HERE, SCENARIOS, RunTest

KILL_AT_COMMIT = (
    (SCENARIOS / "faults/kill_at_every_call.toml")
    .read_text()
    .replace('at = "any", nth = "each"', 'at = "rename"')
)


class CarelessStore(RunTest):
    def run_store(self, bug, *arguments):
        return self.run_subject(HERE / "careless_store.py", *arguments, PLANTED_BUG=bug)

    def check(self, bug, scenario, verdict, *patterns, only="*"):
        path = self.write("a/b.toml", scenario) if "\n" in scenario else SCENARIOS / scenario
        run = self.run_store(bug, path, "--filter", only)
        self.assertEqual(run.verdicts, [verdict], run.output)
        for pattern in patterns:
            self.assertRegex(run.cases[0]["message"], pattern)

    def test_it_passes_with_no_bug_planted(self):
        names = ["faults/full_disk", "faults/interrupted_overwrite", "catalogue/flipped_bit"]
        names += ["catalogue/async_save_then_mutate"]
        run = self.run_store("", *(SCENARIOS / f"{name}.toml" for name in names))
        self.assertEqual(run.verdicts, ["pass"] * 5, run.output)

    def test_a_full_disk_is_swallowed(self):
        fault = r"rank 1 found the disk full at write 1 \(latest/2-1\)"
        returned = "ranks 0-1  expected save to be refused with io"
        self.check(
            "swallows_disk_errors",
            "faults/full_disk.toml",
            "wrong",
            fault,
            returned,
            only="*false*",
        )

    def test_an_overwrite_in_place_leaves_a_mix(self):
        self.check(
            "overwrites_in_place",
            "catalogue/death_while_overwriting.toml",
            "wrong",
            "rank 0  found the checkpoint that step 3 saved, unlike another rank",
            "rank 1  found the checkpoint that step 1 saved",
        )

    def test_a_sweep_finds_the_one_call_that_matters(self):
        fault = r"rank 1 was killed at file call 3 \(create latest/draft-1\)"
        self.check("commits_by_rank", "faults/kill_at_every_call.toml", "wrong", fault, only="*=1*")

    def test_a_save_that_returned_must_be_found(self):
        lost = "step 1 saved, although rank 1 returned from step 3"
        self.check("returns_before_the_commit", KILL_AT_COMMIT, "wrong", lost, only="*=0*")

    def test_a_fault_that_never_fires_is_a_skip(self):
        self.check("", KILL_AT_COMMIT, "skip", "never fired.* rank 1 .* rename 1", only="*=1*")

    def test_an_async_save_without_a_copy(self):
        scenario = "catalogue/async_save_then_mutate.toml"
        self.check("async_keeps_no_copy", scenario, "wrong", "step 5: load", "weight  at")

    def test_holding_writes_back_hangs_no_subject_that_waits_for_them(self):
        self.check("async_waits_for_its_thread", "catalogue/async_save_then_mutate.toml", "pass")

    def test_a_flipped_bit_is_loaded(self):
        self.check("no_checksum", "catalogue/flipped_bit.toml", "wrong", "weight  at")

    def test_a_hang_shows_who_returned_and_where_the_other_is(self):
        scenario = "timeout = 3\n" + (SCENARIOS / "faults/slow_disk.toml").read_text()
        self.check(
            "load_hangs",
            scenario.replace('"fsync"', '"write"'),
            "hang",
            "rank 0  returned",
            r'(?s)stacks of rank 1:.*careless_store.py", line \d+ in load',
        )

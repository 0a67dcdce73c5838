"""Each planted bug is caught by its scenario, with the right verdict and explanation."""

from driver import GATHER, SCENARIOS, CommandTest


class PlantedBugs(CommandTest):
    def check(self, bug, scenario, verdict, *patterns, only="*"):
        path = self.write(scenario) if "\n" in scenario else SCENARIOS / f"{scenario}.toml"
        run = self.run_cases(path, "--filter", only, bug=bug)
        self.assertEqual((run.status, run.verdicts), (1, [verdict]), run.output)
        for pattern in patterns:
            self.assertRegex(run.cases[0]["message"], pattern)
        return run

    def test_the_subject_passes_with_no_bug_planted(self):
        run = self.run_cases(SCENARIOS / "core", bug="")
        self.assertEqual(set(run.verdicts), {"pass"}, run.output)

    def test_receive_reuses_the_template(self):
        self.check(
            "recv_reuses_template",
            "core/received_identity",
            "wrong",
            r"received_identity.toml:16  step 2: send",
            r'ranks 2-3  scale  .*shares memory with scale of "template"',
        )

    def test_receive_replaces_the_templates_tensors(self):
        self.check(
            "recv_replaces_tensors", "core/received_in_place", "wrong", "not filled in place"
        )

    def test_receive_swaps_two_keys(self):
        self.check("recv_swaps_keys", "transfer/key_order", "wrong", "a  .*another key's value.* b")

    def test_receive_writes_beside_a_view(self):
        only = "*source=contiguous,template=sliced*"
        self.check("recv_scribbles", "transfer/memory_forms", "wrong", "kernel  byte 0 ", only=only)

    def test_gather_does_not_wait_for_its_input(self):
        only = "*ranks=2,dtype=float32*"
        pattern = r"ranks 0-1  in_flight  at \[0, 0\] expected .*\(poison"
        self.check("gather_does_not_wait", "core/gather_waits", "wrong", pattern, only=only)

    def test_gather_returns_before_its_data_arrives(self):
        only = "*ranks=2,dtype=float32*"
        self.check("gather_returns_early", "core/gather_waits", "wrong", "in_flight", only=only)

    def test_gather_waits_on_a_plain_tensor(self):
        only = "*ranks=3,dtype=float32*"
        self.check("gather_waits_on_plain", "core/gather_waits", "error", "no wait", only=only)

    def test_gather_returns_an_older_value(self):
        self.check("gather_is_cached", "gather/after_mutation", "wrong", "step 4", "an older value")

    def test_gather_puts_shards_in_the_wrong_order(self):
        pattern = r"rank 0  weight  at \[0, 0\] .*element \[2, 0\], from rank 1's shard"
        self.check("gather_reverses_ranks", GATHER, "wrong", pattern)

    def test_one_wrong_element_among_millions(self):
        self.check("gather_flips_last_element", "gather/large", "wrong", r"rows  at \[3000, 1499\]")

    def test_gather_breaks_a_tie(self):
        self.check(
            "gather_unties", "gather/tied", "wrong", "head/weight  expected it tied to embed"
        )

    def test_gather_damages_its_source(self):
        self.check("gather_clears_source", GATHER, "wrong", r'weight of "model"  .*\(zero')

    def test_gather_takes_too_much_memory(self):
        scenario = GATHER + 'expect.max_extra_memory = "64 MiB"\n'
        self.check("gather_hoards", scenario, "wrong", r"at most 64 MiB .* rise of 1\d\d")
        self.assertEqual(self.run_cases(self.write(scenario), bug="").verdicts, ["pass"])

    def test_each_member_may_have_a_memory_limit_of_its_own(self):
        scenario = GATHER + 'expect.max_extra_memory = ["1 GiB", "64 MiB"]\n'
        self.check("gather_hoards", scenario, "wrong", r"gather\nrank 1  expected at most 64 MiB")

    def test_map_location_is_ignored(self):
        pattern = "ranks 0-1  bare  expected device meta, found cpu"
        self.check(
            "map_location_ignored", "core/broadcast_map_location", "wrong", pattern, only="*meta*"
        )

    def test_a_rank_with_no_data_exposes_padding(self):
        pattern = r"rank 3  flat_param  expected shape \[0\], found \[2\].*padding exposed"
        self.check("padding_exposed", "core/zero_data_ranks", "wrong", pattern)

    def test_values_are_not_loaded(self):
        pattern = r"optim/param_groups/0/lr  expected 0.003, found \S+ \(the template's value"
        self.check("values_not_loaded", "core/learning_rate", "wrong", "step 3: load", pattern)

    def test_meta_tensors_stay_meta(self):
        self.check("meta_left", "core/meta_device_load", "wrong", "weight  .*never materialised")

    def test_another_ranks_replica_is_saved(self):
        pattern = "running_mean  .*another rank's value: rank 0's"
        self.check("save_takes_rank_0", "checkpoint/one_ranks_buffers", "wrong", pattern)

    def test_a_refusal_is_swallowed(self):
        pattern = "rank 1  expected recv to be refused with shape_mismatch"
        self.check("refusal_swallowed", "refusals/transfer_shape_mismatch", "wrong", pattern)

    def test_a_programming_error_is_no_refusal(self):
        self.check("refusal_is_a_slip", "refusals/transfer_shape_mismatch", "error", "out_of_range")

    def test_an_exception_after_the_timeout_is_no_refusal(self):
        self.check("refusal_is_a_timeout", "refusals/other_shards", "error", "timeout had passed")

    def test_a_skip_on_one_rank_hides_no_error_on_another(self):
        self.check("skip_beside_error", GATHER.replace('"gather"', '"local"'), "error", "slip")

    def test_a_refusal_spoils_its_template(self):
        scenario = "refusals/transfer_shape_mismatch"
        self.check("refusal_spoils_template", scenario, "wrong", "did not leave its states")

    def test_a_rank_hangs(self):
        pattern = "rank 1  did not finish gather within 1 s"
        run = self.check("hangs", "timeout = 1" + GATHER, "hang", pattern, r"rank 0 .*\(timeout\)")
        self.assertRegex(
            run.cases[0]["message"], r"(?s)stacks of rank 1:.*Main thread:.* pause in "
        )
        self.assertRegex(run.cases[0]["message"], r"harness::make_call in planted\+0x")
        self.assertIn("last words", run.output)

    def test_a_rank_crashes(self):
        run = self.check("crashes", GATHER, "crash", r"rank 1  was killed by signal 11")
        self.assertIn("last words", run.output)

    def test_a_rank_exits_quietly(self):
        self.check("exits", GATHER, "crash", "rank 1  exited with status 0")

    def test_a_crash_is_no_refusal(self):
        self.check("crashes", GATHER + "expect.may_refuse = true\n", "crash")

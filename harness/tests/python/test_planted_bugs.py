"""Each bug planted in a Python subject gets the right verdict; with none, the subject passes."""

from runs import HERE, SCENARIOS, RunTest

GATHER = "gather_waits[ranks=2,dtype=float32]"
SHORT_GATHER = """
    description = "A gather with a short deadline."
    timeout = 4
    state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
    step = [{ op = "gather", from = "model", into = "whole" }]
"""


class PlantedBugs(RunTest):
    def expect(self, bug, case, verdict, pattern, scenarios=SCENARIOS / "core"):
        run = self.run_subject(HERE / "planted.py", scenarios, "--filter", case, PLANTED_BUG=bug)
        self.assertEqual((run.status, run.verdicts), (1, [verdict]), run.output)
        self.assertRegex(run.cases[0]["message"], pattern)

    def test_no_bug(self):
        run = self.run_subject(HERE / "planted.py", SCENARIOS / "core")
        self.assertEqual(run.status, 0, run.output)
        others = {case["name"]: case["message"] for case in run.cases if case["verdict"] != "pass"}
        self.assertEqual(others, {"core/zero_consolidate": "the subject has no consolidate"})

    def test_receive_reuses_the_templates_memory(self):
        self.expect("recv_reuses_template", "received_identity", "wrong", "shares memory with")

    def test_gather_returns_before_its_data(self):
        self.expect("gather_returns_early", GATHER, "wrong", "in_flight.*awaiting a collective")

    def test_gather_reads_its_input_before_it_has_arrived(self):
        self.expect("gather_reads_early", GATHER, "wrong", "in_flight.*poison")

    def test_gather_waits_on_a_plain_tensor(self):
        self.expect("gather_waits_on_plain", GATHER, "error", "AttributeError.*wait")

    def test_map_location_is_ignored(self):
        case = "broadcast_map_location[target=meta]"
        self.expect("map_location_ignored", case, "wrong", "expected device meta, found cpu")

    def test_padding_is_exposed(self):
        self.expect("padding_exposed", "zero_data_ranks", "wrong", r"rank 2 +flat_param.*\[2\]")

    def test_plain_values_are_not_loaded(self):
        self.expect("values_not_loaded", "learning_rate", "wrong", r"/lr +expected 0\.003")

    def test_meta_is_left_unmaterialised(self):
        self.expect("meta_left", "meta_device_load", "wrong", "weight.*never materialised")

    def test_the_right_shard_on_another_mesh(self):
        self.expect("other_mesh", "learning_rate", "wrong", r"weight .*on the mesh \[1, 0\]")

    def test_a_wrong_list_of_the_other_ranks_shards(self):
        text = (SCENARIOS / "core/learning_rate.toml").read_text()
        scenario = self.write(
            "flat.toml", text.replace('[5, 3], layout = "shard(0)"', '[5], layout = "flat"')
        )
        self.expect("wrong_shard_table", "flat", "wrong", "wrong list of shards", scenario)

    def test_hang(self):
        scenario = self.write("gather.toml", SHORT_GATHER)
        self.expect("hang", "gather", "hang", "(?s)rank 1 +did not finish.*Timed out", scenario)

    def test_crash(self):
        scenario = self.write("gather.toml", SHORT_GATHER)
        self.expect("crash", "gather", "crash", "rank 1 +was killed", scenario)

"""Each bug planted in a Python subject gets the right verdict; with none, the subject passes."""

import re
from pathlib import Path

from driver import SCENARIOS

HERE = Path(__file__).resolve().parent

GATHER = "gather_waits[ranks=2,dtype=float32]"
SHORT_GATHER = """
    description = "A gather with a short deadline."
    timeout = 4
    state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
    step = [{ op = "gather", from = "model", into = "whole" }]
"""


def expect(cli, bug, case, verdict, pattern, scenarios=SCENARIOS / "core"):
    run = cli.run_python(HERE / "planted.py", scenarios, "--filter", case, PLANTED_BUG=bug)
    assert (run.status, run.verdicts) == (1, [verdict]), run.output
    assert re.search(pattern, run.cases[0]["message"]), run.cases[0]["message"]


def test_no_bug(cli):
    run = cli.run_python(HERE / "planted.py", SCENARIOS / "core")
    assert run.status == 0, run.output
    others = {case["name"]: case["message"] for case in run.cases if case["verdict"] != "pass"}
    assert others == {"core/zero_consolidate": "the subject has no consolidate"}


def test_receive_reuses_the_templates_memory(cli):
    expect(cli, "recv_reuses_template", "received_identity", "wrong", "shares memory with")


def test_gather_returns_before_its_data(cli):
    expect(cli, "gather_returns_early", GATHER, "wrong", "in_flight.*awaiting a collective")


def test_gather_reads_its_input_before_it_has_arrived(cli):
    expect(cli, "gather_reads_early", GATHER, "wrong", "in_flight.*poison")


def test_gather_waits_on_a_plain_tensor(cli):
    expect(cli, "gather_waits_on_plain", GATHER, "error", "AttributeError.*wait")


def test_map_location_is_ignored(cli):
    case = "broadcast_map_location[target=meta]"
    expect(cli, "map_location_ignored", case, "wrong", "expected device meta, found cpu")


def test_padding_is_exposed(cli):
    expect(cli, "padding_exposed", "zero_data_ranks", "wrong", r"rank 2 +flat_param.*\[2\]")


def test_plain_values_are_not_loaded(cli):
    expect(cli, "values_not_loaded", "learning_rate", "wrong", r"/lr +expected 0\.003")


def test_meta_is_left_unmaterialised(cli):
    expect(cli, "meta_left", "meta_device_load", "wrong", "weight.*never materialised")


def test_the_right_shard_on_another_mesh(cli):
    expect(cli, "other_mesh", "learning_rate", "wrong", r"weight .*on the mesh \[1, 0\]")


def test_a_wrong_list_of_the_other_ranks_shards(cli):
    text = (SCENARIOS / "core/learning_rate.toml").read_text()
    scenario = cli.write(
        text.replace('[5, 3], layout = "shard(0)"', '[5], layout = "flat"'), "flat.toml"
    )
    expect(cli, "wrong_shard_table", "flat", "wrong", "wrong list of shards", scenario)


def test_hang(cli):
    scenario = cli.write(SHORT_GATHER, "gather.toml")
    expect(cli, "hang", "gather", "hang", "(?s)rank 1 +did not finish.*Timed out", scenario)


def test_crash(cli):
    scenario = cli.write(SHORT_GATHER, "gather.toml")
    expect(cli, "crash", "gather", "crash", "rank 1 +was killed", scenario)

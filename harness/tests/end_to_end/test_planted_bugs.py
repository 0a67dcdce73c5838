"""Each planted bug is caught by its scenario, with the right verdict and explanation."""

import re

from driver import GATHER, SCENARIOS


def check(cli, bug, scenario, verdict, *patterns, only="*"):
    path = cli.write(scenario) if "\n" in scenario else SCENARIOS / f"{scenario}.toml"
    run = cli.run(path, "--filter", only, bug=bug)
    assert (run.status, run.verdicts) == (1, [verdict]), run.output
    for pattern in patterns:
        assert re.search(pattern, run.cases[0]["message"]), run.cases[0]["message"]
    return run


def test_the_subject_passes_with_no_bug_planted(cli):
    run = cli.run(SCENARIOS / "core", bug="")
    assert set(run.verdicts) == {"pass"}, run.output


def test_receive_reuses_the_template(cli):
    check(
        cli,
        "recv_reuses_template",
        "core/received_identity",
        "wrong",
        r"received_identity.toml:16  step 2: send",
        r'ranks 2-3  scale  .*shares memory with scale of "template"',
    )


def test_receive_replaces_the_templates_tensors(cli):
    check(cli, "recv_replaces_tensors", "core/received_in_place", "wrong", "not filled in place")


def test_receive_swaps_two_keys(cli):
    check(cli, "recv_swaps_keys", "transfer/key_order", "wrong", "a  .*another key's value.* b")


def test_receive_writes_beside_a_view(cli):
    only = "*source=contiguous,template=sliced*"
    check(cli, "recv_scribbles", "transfer/memory_forms", "wrong", "kernel  byte 0 ", only=only)


def test_reshard_forgets_a_receiver(cli):
    only = "*trained=shard(0), shard(1),served=replicate*"
    scenario = "reshard/trainers_to_workers"
    check(cli, "reshard_forgets_a_receiver", scenario, "wrong", "rank 5  weight ", only=only)


def test_reshard_takes_the_wrong_replica(cli):
    check(cli, "reshard_takes_first_replica", "reshard/options", "wrong", "rank 2  running_mean ")


def test_reshard_does_not_compare_replicas(cli):
    check(cli, "reshard_takes_first_replica", "reshard/refusals", "wrong", "step 6")


def test_gather_does_not_wait_for_its_input(cli):
    only = "*ranks=2,dtype=float32*"
    pattern = r"ranks 0-1  in_flight  at \[0, 0\] expected .*\(poison"
    check(cli, "gather_does_not_wait", "core/gather_waits", "wrong", pattern, only=only)


def test_gather_returns_before_its_data_arrives(cli):
    only = "*ranks=2,dtype=float32*"
    check(cli, "gather_returns_early", "core/gather_waits", "wrong", "in_flight", only=only)


def test_gather_waits_on_a_plain_tensor(cli):
    only = "*ranks=3,dtype=float32*"
    check(cli, "gather_waits_on_plain", "core/gather_waits", "error", "no wait", only=only)


def test_gather_returns_an_older_value(cli):
    check(cli, "gather_is_cached", "gather/after_mutation", "wrong", "step 4", "an older value")


def test_gather_puts_shards_in_the_wrong_order(cli):
    pattern = r"rank 0  weight  at \[0, 0\] .*element \[2, 0\], from rank 1's shard"
    check(cli, "gather_reverses_ranks", GATHER, "wrong", pattern)


def test_one_wrong_element_among_millions(cli):
    check(cli, "gather_flips_last_element", "gather/large", "wrong", r"rows  at \[3000, 1499\]")


def test_gather_breaks_a_tie(cli):
    check(cli, "gather_unties", "gather/tied", "wrong", "head/weight  expected it tied to embed")


def test_gather_damages_its_source(cli):
    check(cli, "gather_clears_source", GATHER, "wrong", r'weight of "model"  .*\(zero')


def test_gather_takes_too_much_memory(cli):
    scenario = GATHER + 'expect.max_extra_memory = "64 MiB"\n'
    check(cli, "gather_hoards", scenario, "wrong", r"at most 64 MiB .* rise of 1\d\d")
    assert cli.run(cli.write(scenario), bug="").verdicts == ["pass"]


def test_each_member_may_have_a_memory_limit_of_its_own(cli):
    scenario = GATHER + 'expect.max_extra_memory = ["1 GiB", "64 MiB"]\n'
    check(cli, "gather_hoards", scenario, "wrong", r"gather\nrank 1  expected at most 64 MiB")


def test_map_location_is_ignored(cli):
    pattern = "ranks 0-1  bare  expected device meta, found cpu"
    check(
        cli, "map_location_ignored", "core/broadcast_map_location", "wrong", pattern, only="*meta*"
    )


def test_a_rank_with_no_data_exposes_padding(cli):
    pattern = r"rank 3  flat_param  expected shape \[0\], found \[2\].*padding exposed"
    check(cli, "padding_exposed", "core/zero_data_ranks", "wrong", pattern)


def test_values_are_not_loaded(cli):
    pattern = r"optim/param_groups/0/lr  expected 0.003, found \S+ \(the template's value"
    check(cli, "values_not_loaded", "core/learning_rate", "wrong", "step 3: load", pattern)


def test_meta_tensors_stay_meta(cli):
    check(cli, "meta_left", "core/meta_device_load", "wrong", "weight  .*never materialised")


def test_another_ranks_replica_is_saved(cli):
    pattern = "running_mean  .*another rank's value: rank 0's"
    check(cli, "save_takes_rank_0", "checkpoint/one_ranks_buffers", "wrong", pattern)


def test_a_refusal_is_swallowed(cli):
    pattern = "rank 1  expected recv to be refused with shape_mismatch"
    check(cli, "refusal_swallowed", "refusals/transfer_shape_mismatch", "wrong", pattern)


def test_a_programming_error_is_no_refusal(cli):
    check(cli, "refusal_is_a_slip", "refusals/transfer_shape_mismatch", "error", "out_of_range")


def test_an_exception_after_the_timeout_is_no_refusal(cli):
    check(cli, "refusal_is_a_timeout", "refusals/other_shards", "error", "timeout had passed")


def test_a_skip_on_one_rank_hides_no_error_on_another(cli):
    check(cli, "skip_beside_error", GATHER.replace('"gather"', '"local"'), "error", "slip")


def test_a_refusal_spoils_its_template(cli):
    scenario = "refusals/transfer_shape_mismatch"
    check(cli, "refusal_spoils_template", scenario, "wrong", "did not leave its states")


def test_a_rank_hangs(cli):
    pattern = "rank 1  did not finish gather within 1 s"
    run = check(cli, "hangs", "timeout = 1" + GATHER, "hang", pattern, r"rank 0 .*\(timeout\)")
    assert re.search(r"(?s)stacks of rank 1:.*Main thread:.* pause in ", run.cases[0]["message"]), (
        run.cases[0]["message"]
    )
    assert re.search(r"harness::make_call\(\) in planted\+0x", run.cases[0]["message"]), run.cases[
        0
    ]["message"]
    assert "last words" in run.output


def test_a_rank_crashes(cli):
    run = check(cli, "crashes", GATHER, "crash", r"rank 1  was killed by signal 11")
    assert "last words" in run.output


def test_a_rank_exits_quietly(cli):
    check(cli, "exits", GATHER, "crash", "rank 1  exited with status 0")


def test_a_crash_is_no_refusal(cli):
    check(cli, "crashes", GATHER + "expect.may_refuse = true\n", "crash")

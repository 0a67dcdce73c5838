"""How C++ ranks choose their GPUs and set up NCCL, on the stand-in device."""

import pytest

from driver import GATHER, ON_GPUS, SCENARIOS


def run_with_gpus(cli, count, *arguments):
    return cli.run(SCENARIOS / "gpu/mixed_devices.toml", *arguments, STAND_IN_GPUS=str(count))


@pytest.mark.parametrize("count, shared", [(3, False), (2, True)])
def test_results_say_that_the_gpu_is_a_stand_in_and_whether_it_is_shared(cli, count, shared):
    run = run_with_gpus(cli, count, *ON_GPUS)
    assert run.verdicts == ["pass"], run.output
    assert "stand-in" in run.output
    gpu = run.cases[0]["gpu"]
    assert (gpu["stand_in"], gpu["shared"]) == (True, shared)


def test_each_simulated_host_numbers_its_gpus_from_zero(cli):
    run = cli.run(cli.write("hosts = 2" + GATHER), *ON_GPUS, STAND_IN_GPUS="2")
    assert run.verdicts == ["pass"], run.output
    assert run.cases[0]["gpu"]["shared"]


def test_ranks_learn_each_others_gpus_without_a_shared_folder(cli):
    run_with_gpus(cli, 2, *ON_GPUS, "--keep")
    assert [file.name for file in cli.scratch.glob("*/pool-*/gpu*")] == []


def test_nccl_keeps_the_users_interface_and_uses_sockets_on_a_shared_gpu(cli):
    def settings(gpus, **environment):
        environment["STAND_IN_GPUS"] = str(gpus)
        run = cli.run(cli.write(GATHER), *ON_GPUS, bug="shows_nccls_settings", **environment)
        return run.cases[0]["message"].rpartition("settings: ")[2]

    assert settings(2) == "=lo unset"
    assert settings(2, NCCL_SOCKET_IFNAME="ib", NCCL_NET="OFI") == "ib OFI"
    assert settings(1, NCCL_NET="OFI") == "=lo Socket"


def test_a_run_on_the_cpu_uses_a_gpu_where_a_scenario_asks(cli):
    assert run_with_gpus(cli, 3).verdicts == ["pass"]


@pytest.mark.parametrize("arguments, reason", [(ON_GPUS, "no GPU is visible"), ((), "no cuda")])
def test_without_a_gpu_a_case_is_skipped_with_the_reason(cli, arguments, reason):
    run = run_with_gpus(cli, 0, *arguments)
    assert (run.status, run.verdicts) == (77, ["skip"]), run.output
    assert reason in run.output


@pytest.mark.parametrize("setting", [{}, {"STAND_IN_BLOCKS_AT_LAUNCH": "1"}], ids=str)
@pytest.mark.parametrize("action, error", [("kill", "peer_lost"), ("stop", "timeout")])
def test_a_lost_peer_ends_the_call_in_time_even_if_the_launch_blocks(cli, setting, action, error):
    fault = f'fault = {{ rank = 1, action = "{action}" }}\nexpect.error = "{error}"'
    scenario = cli.write(f"ranks = 2\ntimeout = 4\n{GATHER}{fault}")
    run = cli.run(scenario, *ON_GPUS, **setting)
    assert run.verdicts == ["pass"], run.output


@pytest.mark.parametrize("backend", ["nccl", "gloo"])
def test_a_call_from_a_thread_on_another_gpu_makes_no_context_there(cli, backend):
    scenario = SCENARIOS / "gpu/busy_side_stream.toml"
    arguments = (scenario, "--device", "cuda", "--backend", backend)
    run = cli.run(*arguments, bug="none_on_another_thread")
    assert set(run.verdicts) == {"pass"}, run.output

"""How a Python rank chooses and monitors its GPU, with torch.cuda's functions mocked."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from shardproof.pytorch import transfer
from shardproof.rank import request_handler
from shardproof.rank.call_request import Call
from shardproof.rank.errors import Crash, Skip
from shardproof.rank.exception_categories import describe_raised
from shardproof.rank.gpu_monitor import GpuMonitor
from shardproof.rank.gpus import Gpus
from shardproof.rank.operations import Local
from shardproof.rank.process_groups import ProcessGroups
from shardproof.rank.state_report import StateReport


@pytest.fixture(autouse=True)
def cuda(monkeypatch):
    """Replaces torch.cuda by a mock that has the real functions' signatures."""
    cuda = mock.create_autospec(torch.cuda)
    cuda.OutOfMemoryError = torch.cuda.OutOfMemoryError
    cuda.get_device_properties.side_effect = lambda gpu: SimpleNamespace(
        name="mock", uuid=f"uuid-{gpu}"
    )
    monkeypatch.setattr(torch, "cuda", cuda)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(dist, "is_nccl_available", lambda: True)
    with mock.patch.dict(os.environ):  # The code under test sets variables of its own.
        for name in ("NCCL_HOSTID", "NCCL_NET", "NCCL_SOCKET_IFNAME"):
            os.environ.pop(name, None)
        yield cuda


def hello(number, ranks, device):
    place = {"rank": number, "local_rank": number, "ranks": ranks, "local_ranks": ranks}
    return {**place, "device": device, "backend": "nccl", "interface": "eth1"}


def start(ranks, gpus, device="cuda"):
    """Returns each rank's Gpus, made by threads that stand for the ranks."""
    torch.cuda.device_count.return_value = gpus
    lines, barrier = [""] * ranks, threading.Barrier(ranks)

    def start_one(number):
        def exchange(line):
            lines[number] = line
            barrier.wait(30)
            return lines

        return Gpus(hello(number, ranks, device), exchange)

    with ThreadPoolExecutor(ranks) as threads:
        return list(threads.map(start_one, range(ranks)))


@pytest.fixture
def start_rank(cuda, monkeypatch):
    """Starts a rank whose subject has the given `local`, with mocks for its groups and warden."""

    def start_with(local):
        cuda.device_count.return_value = 1
        monkeypatch.setattr(request_handler, "ProcessGroups", mock.MagicMock())
        monkeypatch.setattr(request_handler, "set_timeout", mock.Mock())
        monkeypatch.setattr(request_handler, "load_subject", lambda _: SimpleNamespace(local=local))
        warden = mock.Mock(**{"receive.return_value": {"shared": ["0 uuid-0"]}})
        rank = request_handler.RequestHandler("mine.py", hello(0, 1, "cuda"), warden)
        rank.handle({"verb": "group", "members": [0], "mesh": [1], "timeout": 9})
        rank.handle({"verb": "build", "state": "in", "tree": None, "buffers": [], "tensors": []})
        return rank

    return start_with


def call(rank, **fields):
    request = {"verb": "call", "function": "local", "from": "in", "into": "out", "timeout": 9}
    return rank.handle({**request, **fields})[0]


def break_the_gpu(*arguments, **options):
    error = RuntimeError("CUDA error: an illegal memory access was encountered\nmore")
    torch.cuda.current_stream.return_value.query.side_effect = error
    raise error


def test_a_cuda_error_that_the_call_raises_is_a_crash_and_no_refusal(start_rank):
    with pytest.raises(Crash, match=r"left cuda:0 unusable: .*encountered$"):
        call(start_rank(break_the_gpu))


def test_so_is_one_that_shows_in_the_ranks_own_code(start_rank, monkeypatch):
    rank = start_rank(lambda state, group: {})
    call(rank)
    monkeypatch.setattr(StateReport, "add", break_the_gpu)
    with pytest.raises(Crash):
        rank.handle({"verb": "report", "states": ["out"], "result": "out"})


def test_running_out_of_memory_is_no_refusal_even_under_another_name():
    def category(error, cause=None):
        try:
            raise error from cause
        except Exception as raised:
            return describe_raised(raised, "load", False)["category"]

    full = torch.cuda.OutOfMemoryError("no room")
    assert category(ValueError("bad key")) == "refusal"
    assert category(full) == "programming"
    assert category(ValueError("cannot load"), full) == "programming"
    assert category(RuntimeError("rank 1: CUDA out of memory")) == "programming"
    with pytest.raises(RuntimeError) as on_the_host:
        torch.empty(1 << 60, dtype=torch.uint8)
    assert category(on_the_host.value) == "programming"


def test_the_cache_is_emptied_before_a_timed_call_and_after_a_case(cuda, start_rank, monkeypatch):
    rank = start_rank(lambda state, group: {"emptied": cuda.empty_cache.call_count})
    monkeypatch.setattr(torch._C, "_host_emptyCache", mock.Mock(), raising=False)
    call(rank)
    cuda.empty_cache.assert_not_called()
    call(rank, gated=True, into="timed")
    assert rank._store["timed"].state == {"emptied": 1}
    rank.handle({"verb": "drop"})
    assert cuda.empty_cache.call_count == 2


def test_under_nccl_the_group_has_the_cpu_backend_that_async_save_needs(monkeypatch):
    gpus = start(ranks=1, gpus=1)[0]
    for name in ("FileStore", "PrefixStore", "init_process_group"):
        monkeypatch.setattr(dist, name, mock.Mock())
    ProcessGroups({**hello(0, 1, "cuda"), "meeting_folder": "unused"}, gpus)
    backend = dist.init_process_group.call_args.args[0]
    by_device = dist.BackendConfig(dist.Backend(backend)).get_device_backend_map()
    assert by_device == {"cpu": "gloo", "cuda": "nccl"}
    monkeypatch.setattr(dist, "get_backend", lambda group: backend)
    assert transfer._uses_nccl(None)


def test_the_users_own_interface_stays():
    os.environ["NCCL_SOCKET_IFNAME"] = "ib"
    start(ranks=2, gpus=2)
    assert os.environ["NCCL_SOCKET_IFNAME"] == "ib"
    assert "NCCL_NET" not in os.environ


def test_each_rank_takes_its_local_gpu(cuda):
    replies = [each.describe() for each in start(ranks=2, gpus=4)]
    assert [each["own_gpu"] for each in replies] == ["cuda:0", "cuda:1"]
    assert not replies[0]["gpu"]["shared"]
    assert sorted(each.args for each in cuda.set_device.call_args_list) == [(0,), (1,)]
    assert os.environ["NCCL_SOCKET_IFNAME"] == "=eth1"
    assert "NCCL_HOSTID" not in os.environ


def test_ranks_share_gpus_when_there_are_too_few():
    ranks = start(ranks=3, gpus=2)
    assert [ranks[1].name_on(rank) for rank in (1, 2)] == ["cuda:1", "cuda:0"]
    assert ranks[1].describe()["gpu"]["shared"]
    assert "NCCL_HOSTID" in os.environ
    assert os.environ["NCCL_NET"] == "Socket"


def test_a_run_on_the_cpu_leaves_the_gpu_alone_until_it_is_named(cuda):
    gpus = start(ranks=2, gpus=2, device="cpu")[1]
    cuda.set_device.assert_not_called()
    assert str(gpus.use_device("cuda")) == "cuda:1"
    cuda.set_device.assert_called_once_with(1)


def test_no_gpu_is_a_skip():
    with pytest.raises(Skip, match="no GPU is visible"):
        start(ranks=2, gpus=0)


def test_a_gpu_that_admits_no_more_processes_is_a_skip(cuda):
    cuda.set_device.side_effect = RuntimeError("busy or unavailable\nmore")
    with pytest.raises(Skip, match=r"cannot use cuda:0: busy or unavailable$"):
        start(ranks=1, gpus=1)


def test_the_monitor_reports_growth_and_a_finished_side_stream(cuda):
    monitor = GpuMonitor(start(ranks=1, gpus=1)[0])
    cuda.max_memory_allocated.side_effect = [100, 130]
    cuda.max_memory_reserved.side_effect = [200, 207]
    cuda.Stream.return_value.query.return_value = True
    monitor.start(Call(Local("in", "out"), timeout=30, measure_device=True, busy_stream=True))
    cuda.reset_peak_memory_stats.assert_called_once_with(0)
    cuda._sleep.assert_called_once()
    assert monitor.finish() == {
        "waited_for_busy_stream": True,
        "extra_device_bytes": 30,
        "extra_reserved_device_bytes": 7,
    }

"""How a Python rank chooses and watches its GPU, with torch.cuda's functions mocked."""

import os
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import torch
import torch.distributed as dist
from shardproof.pytorch import transfer
from shardproof.rank import groups, rank
from shardproof.rank.answers import Crash, Skip
from shardproof.rank.blame import describe_raised
from shardproof.rank.gpu_watch import GpuWatch
from shardproof.rank.gpus import Gpus


def hello(number, ranks, device):
    place = {"rank": number, "local_rank": number, "ranks": ranks, "local_ranks": ranks}
    return {**place, "device": device, "backend": "nccl", "interface": "eth1"}


class PythonGpus(unittest.TestCase):
    def setUp(self):
        self.enter(mock.patch.dict(os.environ))
        for name in ("NCCL_HOSTID", "NCCL_NET", "NCCL_SOCKET_IFNAME"):
            os.environ.pop(name, None)
        self.enter(mock.patch.object(torch.version, "cuda", "13.0"))
        self.enter(mock.patch.object(torch.distributed, "is_nccl_available", return_value=True))
        # With the real functions' signatures.
        self.cuda = mock.create_autospec(torch.cuda)
        self.cuda.OutOfMemoryError = torch.cuda.OutOfMemoryError
        self.enter(mock.patch.object(torch, "cuda", self.cuda))
        self.cuda.get_device_properties.side_effect = lambda gpu: SimpleNamespace(
            name="mock", uuid=f"uuid-{gpu}"
        )

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def start(self, ranks, gpus, device="cuda"):
        self.cuda.device_count.return_value = gpus
        lines, gate = [""] * ranks, threading.Barrier(ranks)

        def start_one(number):
            def share(line):
                lines[number] = line
                gate.wait(30)
                return lines

            return Gpus(hello(number, ranks, device), share)

        with ThreadPoolExecutor(ranks) as threads:
            return list(threads.map(start_one, range(ranks)))

    def start_rank(self, local):
        """One whose subject has that function, with mocks for its groups and its warden."""
        self.cuda.device_count.return_value = 1
        self.enter(mock.patch.multiple(rank, Groups=mock.MagicMock(), set_timeout=mock.Mock()))
        self.enter(mock.patch.object(rank, "load_subject", lambda _: SimpleNamespace(local=local)))
        warden = mock.Mock(**{"receive.return_value": {"shared": ["0 uuid-0"]}})
        started = rank.Rank("mine.py", hello(0, 1, "cuda"), warden)
        started.answer({"verb": "group", "members": [0], "mesh": [1], "timeout": 9})
        return started

    def call(self, started, **fields):
        call = {"verb": "call", "function": "local", "into": "out", "timeout": 9, **fields}
        return started.answer({**call, "map_location": {}, "options": {"dict": []}})[0]

    def break_the_gpu(self, *arguments, **options):
        error = RuntimeError("CUDA error: an illegal memory access was encountered\nmore")
        self.cuda.current_stream.return_value.query.side_effect = error
        raise error

    def test_a_fault_that_the_call_raises_is_a_crash_and_no_refusal(self):
        with self.assertRaisesRegex(Crash, "left cuda:0 unusable: .*encountered$"):
            self.call(self.start_rank(self.break_the_gpu))

    def test_so_is_one_that_shows_in_the_ranks_own_code(self):
        started = self.start_rank(lambda state, group: {})
        self.call(started)
        report = {"verb": "report", "states": ["out"], "result": "out"}
        with mock.patch.object(rank.Report, "add", self.break_the_gpu), self.assertRaises(Crash):
            started.answer(report)

    def test_running_out_of_memory_is_no_refusal_even_under_another_name(self):
        def category(error, cause=None):
            try:
                raise error from cause
            except Exception as raised:
                return describe_raised(raised, "load", False)["category"]

        full = torch.cuda.OutOfMemoryError("no room")
        self.assertEqual(category(ValueError("bad key")), "refusal")
        self.assertEqual(category(full), "programming")
        self.assertEqual(category(ValueError("cannot load"), full), "programming")
        self.assertEqual(category(RuntimeError("rank 1: CUDA out of memory")), "programming")
        with self.assertRaises(RuntimeError) as on_the_host:
            torch.empty(1 << 60, dtype=torch.uint8)
        self.assertEqual(category(on_the_host.exception), "programming")

    def test_the_cache_is_emptied_before_a_timed_call_and_after_a_case(self):
        started = self.start_rank(
            lambda state, group: {"emptied": self.cuda.empty_cache.call_count}
        )
        self.enter(mock.patch.object(torch._C, "_host_emptyCache", create=True))
        self.call(started)
        self.cuda.empty_cache.assert_not_called()
        self.call(started, gated=True, into="timed")
        self.assertEqual(started._holdings["timed"].state, {"emptied": 1})
        started.answer({"verb": "drop"})
        self.assertEqual(self.cuda.empty_cache.call_count, 2)

    def test_under_nccl_the_group_has_the_cpu_backend_that_async_save_needs(self):
        gpus = self.start(ranks=1, gpus=1)[0]
        self.enter(mock.patch.multiple(dist, FileStore=mock.Mock(), PrefixStore=mock.Mock()))
        connect = self.enter(mock.patch.object(dist, "init_process_group"))
        groups.Groups({**hello(0, 1, "cuda"), "meeting_folder": "unused"}, gpus)
        backend = connect.call_args.args[0]
        by_device = dist.BackendConfig(dist.Backend(backend)).get_device_backend_map()
        self.assertEqual(by_device, {"cpu": "gloo", "cuda": "nccl"})
        with mock.patch.object(dist, "get_backend", return_value=backend):
            self.assertTrue(transfer._uses_nccl(None))

    def test_the_users_own_interface_stays(self):
        os.environ["NCCL_SOCKET_IFNAME"] = "ib"
        self.start(ranks=2, gpus=2)
        self.assertEqual(os.environ["NCCL_SOCKET_IFNAME"], "ib")
        self.assertNotIn("NCCL_NET", os.environ)

    def test_each_rank_takes_its_local_gpu(self):
        answers = [each.describe() for each in self.start(ranks=2, gpus=4)]
        self.assertEqual([each["own_gpu"] for each in answers], ["cuda:0", "cuda:1"])
        self.assertFalse(answers[0]["gpu"]["shared"])
        self.assertCountEqual(self.cuda.set_device.call_args_list, [mock.call(0), mock.call(1)])
        self.assertEqual(os.environ["NCCL_SOCKET_IFNAME"], "=eth1")
        self.assertNotIn("NCCL_HOSTID", os.environ)

    def test_ranks_share_gpus_when_there_are_too_few(self):
        ranks = self.start(ranks=3, gpus=2)
        self.assertEqual([ranks[1].name_on(rank) for rank in (1, 2)], ["cuda:1", "cuda:0"])
        self.assertTrue(ranks[1].describe()["gpu"]["shared"])
        self.assertIn("NCCL_HOSTID", os.environ)
        self.assertEqual(os.environ["NCCL_NET"], "Socket")

    def test_a_run_on_the_cpu_leaves_the_gpu_alone_until_it_is_named(self):
        gpus = self.start(ranks=2, gpus=2, device="cpu")[1]
        self.cuda.set_device.assert_not_called()
        self.assertEqual(str(gpus.device("cuda")), "cuda:1")
        self.cuda.set_device.assert_called_once_with(1)

    def test_no_gpu_is_a_skip(self):
        with self.assertRaisesRegex(Skip, "no GPU is visible"):
            self.start(ranks=2, gpus=0)

    def test_a_gpu_that_admits_no_more_processes_is_a_skip(self):
        self.cuda.set_device.side_effect = RuntimeError("busy or unavailable\nmore")
        with self.assertRaisesRegex(Skip, "cannot use cuda:0: busy or unavailable$"):
            self.start(ranks=1, gpus=1)

    def test_the_watch_reports_growth_and_a_finished_side_stream(self):
        watch = GpuWatch(self.start(ranks=1, gpus=1)[0])
        self.cuda.max_memory_allocated.side_effect = [100, 130]
        self.cuda.max_memory_reserved.side_effect = [200, 207]
        self.cuda.Stream.return_value.query.return_value = True
        watch.start({"measure_device": True, "busy_stream": True, "timeout": 30})
        self.cuda.reset_peak_memory_stats.assert_called_once_with(0)
        self.cuda._sleep.assert_called_once()
        self.assertEqual(
            watch.finish(),
            {
                "waited_for_busy_stream": True,
                "extra_device_bytes": 30,
                "extra_reserved_device_bytes": 7,
            },
        )

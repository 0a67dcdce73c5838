"""How a Python rank chooses and watches its GPU, with torch.cuda's functions mocked."""

import os
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import torch
from shardproof_rank.answers import Skip
from shardproof_rank.gpu_watch import GpuWatch
from shardproof_rank.gpus import Gpus


class PythonGpus(unittest.TestCase):
    def setUp(self):
        self.folder = self.enter(tempfile.TemporaryDirectory())
        self.enter(mock.patch.dict(os.environ))
        os.environ.pop("NCCL_HOSTID", None)
        self.enter(mock.patch.object(torch.version, "cuda", "13.0"))
        self.enter(mock.patch.object(torch.distributed, "is_nccl_available", return_value=True))
        # With the real functions' signatures.
        self.cuda = mock.create_autospec(torch.cuda)
        self.enter(mock.patch.object(torch, "cuda", self.cuda))
        self.cuda.get_device_properties.side_effect = lambda gpu: SimpleNamespace(
            name="mock", uuid=f"uuid-{gpu}"
        )

    def enter(self, context):
        self.addCleanup(context.__exit__, None, None, None)
        return context.__enter__()

    def start(self, ranks, gpus, device="cuda"):
        self.cuda.device_count.return_value = gpus
        hello = {"ranks": ranks, "local_ranks": ranks, "meeting_folder": self.folder}
        hello |= {"device": device, "backend": "nccl", "interface": "eth1"}
        hellos = [{**hello, "rank": rank, "local_rank": rank} for rank in range(ranks)]
        with ThreadPoolExecutor(ranks) as threads:
            return list(threads.map(Gpus, hellos))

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

"""Each rule of the doubles catches the bug that breaks it, and ranks choose their GPUs well."""

import os
from unittest import mock

from driver import GATHER, SCENARIOS, CommandTest

ON_GPUS = ("--device", "cuda", "--backend", "nccl")
LOCAL = GATHER.replace('"gather"', '"local"')

SEND = """
description = "Two tensors of one size."
timeout = 4

[state.source]
a = { tensor = [4, 2] }
b = { tensor = [4, 2] }

[[step]]
op = "blank"
from = "source"
into = "template"

[[step]]
op = "send"
from = "source"
src = 0
dst = 1
into = "template"
"""


class PlantedBugs(CommandTest):
    def run_planted(self, bug, scenario):
        path = self.write(scenario) if "\n" in scenario else SCENARIOS / f"gpu/{scenario}.toml"
        return self.run_cases(path, *ON_GPUS, bug=bug)

    def check(self, bug, verdict, pattern, scenario=SEND):
        with self.subTest(bug):
            run = self.run_planted(bug, scenario)
            self.assertEqual((run.status, set(run.verdicts)), (1, {verdict}), run.output)
            self.assertRegex(run.output, pattern)

    def test_the_subject_passes_with_no_bug_planted(self):
        for scenario in (SEND, "busy_side_stream", "zero_consolidate"):
            run = self.run_planted("none", scenario)
            self.assertEqual(set(run.verdicts), {"pass"}, run.output)

    def test_rules_of_the_backend(self):
        self.check("sends_host_tensor", "crash", "only tensors on the group's GPU, not on cpu")
        self.check("sends_strided_tensor", "crash", "only contiguous tensors")
        self.check("sends_int16", "crash", "no dtype Short")
        self.check("sends_less", "crash", "a send of 8 bytes met a receive of 32")
        self.check("relies_on_tags", "wrong", "another key's value")
        self.check("both_send_first", "error", "the transfer timed out")
        self.check("does_not_wait", "wrong", "never written")
        self.check("frees_while_sending", "crash", "freed while another stream uses it")

    def test_rules_of_the_device(self):
        self.check("reads_device_memory", "crash", "the host touched device memory")
        self.check("stages_in_pageable_memory", "crash", "unless its host memory is pinned")
        self.check("reads_download_early", "wrong", "poison")
        self.check("reuses_upload_buffer", "wrong", "found 0")
        self.check("frees_upload_buffer", "crash", "pinned memory was freed")
        self.check("leaves_result_on_side_stream", "wrong", "never written")

    def test_connecting_says_what_is_wrong(self):
        self.check("connects_to_a_missing_gpu", "error", ":99, which is not one of the 4", GATHER)
        self.check("connects_on_a_missing_interface", "error", "'absent0' has no address", GATHER)
        self.check("connects_alone", "error", r"\(timeout\).* connecting rank 0 over NCCL", GATHER)

    def test_what_the_rank_watches(self):
        self.check("uses_gpu_zero", "error", "rank 1 .*a context on cuda:0", "busy_side_stream")
        self.check("waits_for_the_whole_gpu", "wrong", "busy", "busy_side_stream")
        self.check("consolidates_on_the_gpu", "wrong", "rank 1 .*MiB", "zero_consolidate")


class GpuFailures(CommandTest):
    def test_a_fault_is_the_subjects_crash_wherever_it_shows_and_the_run_goes_on(self):
        for bug in ("faults_and_raises", "faults_and_returns", "faults_on_a_side_stream"):
            with self.subTest(bug):
                faulty = self.write(LOCAL + "expect.may_refuse = true\n", "topic/a.toml")
                run = self.run_cases(faulty, self.write(GATHER), *ON_GPUS, bug=bug)
                self.assertEqual((run.status, run.verdicts), (1, ["crash", "pass"]), run.output)
                self.assertRegex(run.output, r"left cuda:\d unusable: .*illegal memory access")

    def test_running_out_of_memory_is_no_refusal(self):
        scenario = self.write(GATHER + "expect.may_refuse = true\n")
        run = self.run_cases(scenario, *ON_GPUS, bug="needs_a_terabyte")
        self.assertEqual(run.verdicts, ["error"], run.output)

    def test_nor_is_it_where_the_library_passes_it_on_to_every_rank(self):
        scenario = GATHER.replace("4, 2", "4096, 4096") + "expect.may_refuse = true\n"
        with mock.patch.dict(os.environ, STAND_IN_MEMORY=str(80 << 20)):
            run = self.run_cases(self.write(scenario), *ON_GPUS)
        self.assertEqual(run.verdicts, ["error"], run.output)
        self.assertIn("out of memory", run.output)

    def test_a_state_that_does_not_fit_the_gpu_is_a_skip_and_the_run_goes_on(self):
        large = self.write(GATHER.replace("4, 2", "4096, 4096"), "topic/a.toml")
        with mock.patch.dict(os.environ, STAND_IN_MEMORY=str(40 << 20)):
            run = self.run_cases(large, self.write(GATHER), *ON_GPUS)
        self.assertEqual(run.verdicts, ["skip", "pass"], run.output)
        self.assertIn("the GPU has no room", run.output)

    def test_ranks_keep_no_cached_memory_between_cases(self):
        large = GATHER.replace("4, 2", '"${rows}", 1024') + "[matrix]\nrows = [2048, 4]\n"
        scenario = self.write(large)
        run = self.run_cases(scenario, *ON_GPUS, bug="none_but_reports_its_cache")
        self.assertEqual(run.verdicts, ["pass", "pass"], run.output)

    def test_the_asynchronous_allocator_is_refused_by_name(self):
        with mock.patch.dict(os.environ, STAND_IN_ALLOCATOR="cudaMallocAsync"):
            run = self.run_cases(self.write(GATHER), *ON_GPUS)
            self.assertEqual(run.verdicts, ["skip"], run.output)
            self.assertIn("cudaMallocAsync", run.output)
            over_gloo = (self.write(GATHER), "--device", "cuda")
            self.assertEqual(self.run_cases(*over_gloo).verdicts, ["pass"])
            run = self.run_cases(*over_gloo, bug="connects_alone")
            self.assertRegex(run.output, r"\(unsupported\).* remove backend:cudaMallocAsync")

    def test_a_new_groups_first_operation_can_time_out(self):
        with mock.patch.dict(os.environ, MEETING_FILE=str(self.folder / "meeting")):
            run = self.run_cases(self.write(GATHER), *ON_GPUS, bug="none_on_a_new_group")
        self.assertEqual(run.verdicts, ["error"], run.output)
        self.assertRegex(run.output, r"rank 0  gather raised .*\(timeout\)")


class Bench(CommandTest):
    def bench(self, text):
        arguments = [self.write(text), *ON_GPUS, "--repetitions", 1]
        run = self.run_cases(*arguments, command="bench")
        self.assertEqual(run.verdicts, ["pass"], run.output)
        run.figures = {figure["name"]: figure for figure in run.cases[0]["measurements"]}
        return run

    def test_the_gpu_benchmark_runs_in_miniature_and_is_marked(self):
        text = (SCENARIOS / "bench/gpu/decoder.toml").read_text()
        for size, small in {"4096": "64", "32000": "128", "11008": "96", "1, 8, 32": "1"}.items():
            text = text.replace(size, small)
        run = self.bench(text)
        self.assertEqual(len(run.figures), 7, run.output)
        self.assertTrue(
            all(each["stand_in"] and each["floor_seconds"] for each in run.figures.values())
        )
        gathered = run.figures["gather_all"]
        self.assertGreaterEqual(gathered["extra_device_bytes"], gathered["bytes"])
        self.assertLess(run.figures["gather_one"]["extra_device_bytes"], gathered["bytes"])
        copies = run.document["environment"]["device_copy_floors"]
        self.assertEqual(set(copies), {"device_to_host", "host_to_device", "device_to_device"})
        self.assertIn("timings of a stand-in device", run.output)

    def test_new_device_memory_is_new_although_an_earlier_step_freed_as_much(self):
        first = GATHER.replace("4, 2", "1024, 1024")
        again = '[[step]]\nop = "drop"\nstate = "whole"\n' + GATHER[GATHER.index("[[step]]") :]
        figure = self.bench(first + again + 'measure = "again"').figures["again"]
        self.assertGreaterEqual(figure["extra_reserved_device_bytes"], figure["bytes"])

    def test_neither_the_floor_nor_the_library_sleeps_in_nccls_wait(self):
        with mock.patch.dict(os.environ, STAND_IN_FORBIDS_SLEEPING="1"):
            figure = self.bench(GATHER + 'measure = "gather"').figures["gather"]
        self.assertTrue(figure["floor_seconds"])


class Ranks(CommandTest):
    def run_with_gpus(self, count, *arguments):
        with mock.patch.dict(os.environ, STAND_IN_GPUS=str(count)):
            return self.run_cases(SCENARIOS / "gpu/mixed_devices.toml", *arguments)

    def test_results_say_that_the_gpu_is_a_stand_in_and_whether_it_is_shared(self):
        for count, shared in ((3, False), (2, True)):
            run = self.run_with_gpus(count, *ON_GPUS)
            self.assertEqual(run.verdicts, ["pass"], run.output)
            self.assertIn("stand-in", run.output)
            gpu = run.cases[0]["gpu"]
            self.assertEqual((gpu["stand_in"], gpu["shared"]), (True, shared))

    def test_ranks_learn_each_others_gpus_without_a_shared_folder(self):
        self.run_with_gpus(2, *ON_GPUS, "--keep")
        self.assertEqual([file.name for file in self.scratch.glob("*/pool-*/gpu*")], [])

    def test_nccl_keeps_the_users_interface_and_uses_sockets_on_a_shared_gpu(self):
        def settings(gpus, **environment):
            with mock.patch.dict(os.environ, STAND_IN_GPUS=str(gpus), **environment):
                run = self.run_cases(self.write(GATHER), *ON_GPUS, bug="shows_nccls_settings")
            return run.cases[0]["message"].rpartition("settings: ")[2]

        self.assertEqual(settings(2), "=lo unset")
        self.assertEqual(settings(2, NCCL_SOCKET_IFNAME="ib", NCCL_NET="OFI"), "ib OFI")
        self.assertEqual(settings(1, NCCL_NET="OFI"), "=lo Socket")

    def test_a_run_on_the_cpu_uses_a_gpu_where_a_scenario_asks(self):
        self.assertEqual(self.run_with_gpus(3).verdicts, ["pass"])

    def test_without_a_gpu_a_case_is_skipped_with_the_reason(self):
        for arguments, reason in ((ON_GPUS, "no GPU is visible"), ((), "no cuda")):
            run = self.run_with_gpus(0, *arguments)
            self.assertEqual((run.status, run.verdicts), (77, ["skip"]), run.output)
            self.assertIn(reason, run.output)

    def test_a_lost_peer_ends_the_call_in_time_even_if_the_launch_blocks(self):
        faults = (
            'fault = { rank = 1, action = "kill" }\nexpect.error = "peer_lost"',
            'fault = { rank = 1, action = "stop" }\nexpect.error = "timeout"',
        )
        for setting in ({}, {"STAND_IN_BLOCKS_AT_LAUNCH": "1"}):
            for fault in faults:
                scenario = self.write(f"ranks = 2\ntimeout = 4\n{GATHER}{fault}")
                with mock.patch.dict(os.environ, setting):
                    run = self.run_cases(scenario, *ON_GPUS)
                self.assertEqual(run.verdicts, ["pass"], run.output)

    def test_a_call_from_a_thread_on_another_gpu_makes_no_context_there(self):
        scenario = SCENARIOS / "gpu/busy_side_stream.toml"
        for backend in ("nccl", "gloo"):
            arguments = (scenario, "--device", "cuda", "--backend", backend)
            run = self.run_cases(*arguments, bug="none_on_another_thread")
            self.assertEqual(set(run.verdicts), {"pass"}, run.output)

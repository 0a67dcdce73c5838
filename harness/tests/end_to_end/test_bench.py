"""What `bench` reports, and that only right results get figures. No test here judges speed."""

import json
import statistics
import struct
import subprocess
import tempfile
import unittest

from driver import BINARY, GATHER, HAS_MOUNTS, PLANTED, CommandTest, wait_until

MEASURED = GATHER + 'measure = "all"\n'
SAVE = """
description = "A save that no step loads."
[state.model]
weight = { tensor = [512, 512], layout = "shard(0)" }
[[step]]
op = "save"
from = "model"
checkpoint = "ckpt"
measure = "save"
"""
LOAD = '[[step]]\nop = "load"\ncheckpoint = "ckpt"\ninto = "whole"\nmeasure = "load"\n'
EVERY_STEP = """
description = "Each step needs the result of one before it."
state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
step = [
  { op = "gather", from = "model", into = "whole", measure = "gather" },
  { op = "local", from = "model", into = "own", measure = "local" },
  { op = "blank", from = "whole", into = "copy" },
  { op = "send", from = "whole", into = "copy", src = 0, dst = 1, measure = "send" },
  { op = "broadcast", from = "copy", into = "all", src = 1, measure = "broadcast" },
  { op = "save", from = "all", checkpoint = "ckpt", measure = "save" },
  { op = "load", checkpoint = "ckpt", into = "loaded", measure = "load" },
]
"""


class Bench(CommandTest):
    def bench(self, text, *arguments, bug=None):
        arguments = [self.write(text), "--repetitions", 3, *arguments]
        run = self.run_cases(*arguments, bug=bug, command="bench")
        run.figures = run.cases[0]["measurements"]
        return run

    def test_a_measurement_has_its_samples_floor_and_bandwidths(self):
        run = self.bench("ranks = 4" + MEASURED)
        (figure,) = run.figures
        self.assertEqual(
            (figure["name"], figure["subject"], figure["bytes"]), ("all", "reference", 32)
        )
        self.assertEqual((len(figure["seconds"]), len(figure["floor_samples"])), (3, 3))
        self.assertEqual(figure["floor_seconds"], statistics.median(figure["floor_samples"]))
        bandwidth = 32 / statistics.median(figure["seconds"])
        self.assertAlmostEqual(figure["algorithm_bandwidth"], bandwidth)
        self.assertAlmostEqual(figure["bus_bandwidth"], bandwidth * 3 / 4)
        self.assertRegex(run.output, r"all +reference +32 bytes")

    def test_loads_say_which_cache_they_had(self):
        for cache in ("warm", "cold"):
            path = self.folder / "benchmark.json"
            save, load = self.bench(SAVE + LOAD, "--cache", cache, "--benchmark-json", path).figures
            rows = json.loads(path.read_text())["benchmarks"]
            self.assertEqual({row.get("label") for row in rows}, {None, f"{cache} cache"})
            self.assertEqual(
                (save["floor"], load["floor"], load["cache"]), ("write", "read", cache)
            )
            self.assertEqual((save["bytes"], load["bytes"]), (1 << 20, 1 << 20))

    def test_a_cold_load_from_memory_gets_a_warning(self):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            arguments = ["bench", self.write(SAVE + LOAD), "--scratch", memory, "--cache"]
            self.assertIn("no load is really cold", self.command(*arguments, "cold").stderr)
            self.assertNotIn("warning", self.command(*arguments, "warm").stderr)

    def test_a_sample_is_the_slowest_ranks_time(self):
        run = self.bench(MEASURED.replace('"gather"', '"local"'), bug="local_is_slow_on_rank_1")
        self.assertGreaterEqual(min(run.figures[0]["seconds"]), 0.3)

    def test_memory_is_measured_beyond_the_result(self):
        (figure,) = self.bench(MEASURED.replace("4, 2", "4096, 4096"), bug="gather_hoards").figures
        self.assertGreater(min(figure["extra_host_bytes_by_rank"]), 190 << 20)
        self.assertEqual(figure["extra_host_bytes"] - figure["host_bytes_beyond_result"], 64 << 20)

    def test_new_memory_is_new_although_an_earlier_step_freed_as_much(self):
        many = 'repeat = 2000, item = { tensor = [64, 64], layout = "shard(0)" }'
        first = GATHER.replace('tensor = [4, 2], layout = "shard(0)"', many)
        again = '[[step]]\nop = "drop"\nstate = "whole"\n' + MEASURED[MEASURED.index("[[step]]") :]
        (figure,) = self.bench(first + again).figures
        self.assertGreater(min(figure["extra_host_bytes_by_rank"]), 0.7 * figure["bytes"])

    def test_timed_ranks_have_the_allocator_of_a_plain_script(self):
        seen = self.folder / "environment"
        subject = self.write(f"#!/bin/sh\nenv >>'{seen}'\nexec '{PLANTED}'\n", "noting")
        subject.chmod(0o755)
        self.assertEqual(self.bench(MEASURED, "--subject", subject).verdicts, ["pass"])
        self.assertNotIn("MALLOC_", seen.read_text())

    def test_each_save_has_an_empty_target(self):
        self.assertEqual(self.bench(SAVE, bug="save_needs_a_new_folder").verdicts, ["pass"])

    def test_a_wrong_result_gives_no_figure(self):
        for text, bug in ((MEASURED, "gather_reverses_ranks"), (SAVE, "save_does_nothing")):
            run = self.bench(text, bug=bug)
            self.assertEqual((run.status, run.figures), (1, []), run.output)

    def test_a_second_subject_is_compared(self):
        run = self.bench(MEASURED, "--against", PLANTED)
        own, peer = run.figures
        self.assertEqual((own["subject"], peer["subject"]), ("reference", "planted"))
        self.assertIn(f"{peer['median_seconds'] / own['median_seconds']:.1f}"[:-2], run.output)
        self.assertRegex(run.output, r"speed-up\n.*\dx\n")

    def test_a_second_subject_that_is_wrong_gets_no_figure_and_is_named(self):
        results = self.folder / "results.json"
        arguments = [self.write(MEASURED), "--against", PLANTED, "--json", results]
        done = self.command("bench", *arguments, bug="gather_reverses_ranks")
        (case,) = json.loads(results.read_text())["cases"]
        self.assertEqual([figure["subject"] for figure in case["measurements"]], ["reference"])
        self.assertIn("figures for planted are missing (wrong)", done.stdout)

    def peers_figures(self, text, bug):
        results = self.folder / "results.json"
        arguments = [self.write(text), "--against", PLANTED, "--repetitions", 2, "--json", results]
        done = self.command("bench", *arguments, bug=bug)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        (case,) = json.loads(results.read_text())["cases"]
        figures = [each for each in case["measurements"] if each["subject"] == "planted"]
        self.assertEqual({len(each["seconds"]) for each in figures}, {2})
        return [each["name"] for each in figures], case["against"]

    def test_a_second_subject_loses_only_the_steps_that_it_fails_or_skips(self):
        steps = ["gather", "local", "send", "broadcast", "save", "load"]
        for bug, verdict, lost in (
            ("", "pass", []),
            ("gather_reverses_ranks", "wrong", ["gather"]),
            ("crashes", "crash", ["gather"]),
            ("local_is_missing", "skip", ["local"]),
            ("recv_replaces_tensors", "wrong", ["send"]),
            # A save is right only if it loads.
            ("save_does_nothing", "error", ["save", "load"]),
        ):
            with self.subTest(bug):
                names, against = self.peers_figures(EVERY_STEP, bug)
                self.assertEqual(names, [step for step in steps if step not in lost])
                self.assertEqual(against["verdict"], verdict)

    def test_a_run_that_is_killed_leaves_the_repetitions_that_it_had_finished(self):
        results = self.folder / "results.json"
        words = ["bench", self.write(MEASURED), "--repetitions", "10000", "--json", results]
        with subprocess.Popen([BINARY, *words], env=self.environment()) as run:
            wait_until(results.exists)
            run.kill()
        document = json.loads(results.read_text())
        self.assertIn("still going", document["aborted"])
        self.assertTrue(document["cases"][0]["measurements"][0]["seconds"])

    @unittest.skipUnless(HAS_MOUNTS, "needs the privilege to make a mount namespace")
    def test_where_the_peak_memory_cannot_be_reset_only_that_is_left_out(self):
        read_only_proc = 'mount -o remount,bind,ro /proc && exec "$@"'
        self.prefix = ["unshare", "--mount", "sh", "-c", read_only_proc, "sh"]
        run = self.bench(MEASURED)
        self.assertEqual((run.status, run.figures[0]["extra_host_bytes"]), (0, None), run.output)
        self.assertNotIn("host peak", run.output)
        limited = self.write(GATHER + 'expect.max_extra_memory = "1 GiB"\n')
        run = self.run_cases(limited)
        self.assertEqual(run.verdicts, ["skip"], run.output)
        self.assertIn("max_extra_memory was not checked", run.output)
        self.assertEqual(self.run_cases(limited, bug="gather_reverses_ranks").verdicts, ["wrong"])

    def test_google_benchmarks_json_has_the_same_samples(self):
        path = self.folder / "benchmark.json"
        (figure,) = self.bench(MEASURED, "--benchmark-json", path).figures
        rows = json.loads(path.read_text())["benchmarks"]
        times = [row["real_time"] / 1000 for row in rows if row["run_type"] == "iteration"]
        self.assertEqual([round(t, 9) for t in times], [round(t, 9) for t in figure["seconds"]])
        self.assertIn("median", [row.get("aggregate_name") for row in rows])

    def test_shapes_come_from_a_safetensors_file(self):
        tensors = {
            'a "b"': {"dtype": "BF16", "shape": [6, 2], "data_offsets": [0, 24]},
            "scalar": {"dtype": "I64", "shape": [], "data_offsets": [24, 32]},
        }
        header = json.dumps(tensors).encode()
        self.write(struct.pack("<Q", len(header)) + header + bytes(32), "topic/m.safetensors")
        text = MEASURED.replace("tensor = [4, 2]", 'shapes_from = "m.safetensors"')
        text += """expect.local_shapes = { 'weight/a "b"' = [[6, 2], [6, 2]] }\n"""
        self.assertEqual(self.bench(text).figures[0]["bytes"], 24)  # The scalar is not sharded.

    def test_what_cannot_be_timed_is_bad_usage(self):
        for text, cause in {
            GATHER: "no selected case has a step to time",
            GATHER
            + '[[step]]\nop = "drop"\nstate = "whole"\nmeasure = "x"': "makes no call to time",
            MEASURED.replace("tensor = [4, 2]", 'shapes_from = "absent"'): "case.toml:5",
        }.items():
            done = self.command("bench", self.write(text))
            self.assertEqual(done.returncode, 2)
            self.assertIn(cause, done.stderr)

"""What `shardproof report` keeps, and what it refuses."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from sample_runs import HERE, ROOT, ReportTest, bench, case, measurement, run


class History(ReportTest):
    def test_each_benchmark_run_is_kept_once(self):
        first, second = bench(commit="a"), bench(commit="b")
        self.report(first, run(case("core/no_timings")))
        self.report(first, second)
        self.assertEqual([each["environment"]["commit"] for each in self.recorded()], ["a", "b"])

    def test_concurrent_appends_lose_nothing(self):
        files = [self.save(bench(commit=f"commit{n}")) for n in range(6)]
        with ThreadPoolExecutor(len(files)) as pool:
            list(pool.map(self.report, files))
        self.assertEqual(len(self.recorded()), len(files))
        self.assertIn("in 6 runs", (self.site / "history.html").read_text(encoding="utf-8"))

    def test_format_1_is_still_read_and_extended(self):
        kept = shutil.copy(HERE / "samples/history-1.json", self.folder / "kept.json")
        before = self.recorded(kept)
        results = ROOT / "harness/tests/samples/results-1.json"
        self.expect(0, "wrote", "report", results, bench(), "--out", self.site, "--history", kept)
        self.assertEqual(self.recorded(kept)[:-1], before)
        self.assertIn("gather_all", (self.site / "history.html").read_text(encoding="utf-8"))

    def test_a_bad_results_file_changes_nothing(self):
        self.report(bench())
        before = {file: file.read_bytes() for file in self.site.iterdir()}
        for bad, cause in (
            (json.dumps(bench()).encode()[:-9], "is damaged"),
            (b"", "is damaged"),
            (b"\xff\x00\x80", "is damaged"),
            (b"[" * 100_000, "is damaged"),
            (b"[]", "should be an object"),
            ({"items": {}}, "not a results file"),
            ({"format": 2}, "format 2.*newer shardproof"),
            ({**bench(), "cases": 3}, "cases should be a list"),
            (run(case(verdict="maybe")), r"cases\[0\].verdict"),
            (bench(measurement(seconds=[])), "at least one sample"),
            (bench(measurement(seconds=[1, float("nan")])), r"measurements\[0\].seconds\[1\]"),
            (bench(measurement(bytes="many")), "bytes should be a number"),
            (self.folder / "absent.json", "cannot read"),
        ):
            self.expect(2, cause, "report", bench(), bad, "--out", self.site)
            self.expect(2, cause, "compare", bench(), bad)
        self.assertEqual({file: file.read_bytes() for file in self.site.iterdir()}, before)

    def test_a_bad_history_is_left_as_it_is(self):
        self.report(bench())
        good = self.history.read_text()
        for bad, cause in (
            (good[:-20], "is damaged"),
            (good.replace('"format": 1', '"format": 2'), "newer shardproof"),
            (good.replace('"seconds"', '"secs"'), r"runs\[0\].*seconds"),
            (json.dumps(bench()), "not a shardproof history"),
        ):
            self.history.write_text(bad)
            self.expect(2, cause, "report", bench(), "--out", self.site)
            self.assertEqual(self.history.read_text(), bad)

    def test_anothers_page_is_not_replaced(self):
        page = self.folder / "index.html"
        page.write_text("mine")
        self.expect(2, "not shardproof's", "report", bench(), "--out", self.folder)
        self.expect(2, "not a folder", "report", bench(), "--out", page)
        self.assertEqual(page.read_text(), "mine")

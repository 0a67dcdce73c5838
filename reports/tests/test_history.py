"""What `shardproof report` keeps, and what it refuses."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

from sample_runs import HERE, ROOT, bench, case, measurement, run


def test_each_benchmark_run_is_kept_once(cli):
    first, second = bench(commit="a"), bench(commit="b")
    cli.report(first, run(case("core/no_timings")))
    cli.report(first, second)
    assert [each["environment"]["commit"] for each in cli.recorded()] == ["a", "b"]


def test_concurrent_appends_lose_nothing(cli):
    files = [cli.save(bench(commit=f"commit{n}")) for n in range(6)]
    with ThreadPoolExecutor(len(files)) as pool:
        list(pool.map(cli.report, files))
    assert len(cli.recorded()) == len(files)
    assert "in 6 runs" in (cli.site / "history.html").read_text(encoding="utf-8")


def test_format_1_is_still_read_and_extended(cli):
    kept = shutil.copy(HERE / "samples/history-1.json", cli.folder / "kept.json")
    before = cli.recorded(kept)
    results = ROOT / "harness/tests/samples/results-1.json"
    cli.expect(0, "wrote", "report", results, bench(), "--out", cli.site, "--history", kept)
    assert cli.recorded(kept)[:-1] == before
    assert "gather_all" in (cli.site / "history.html").read_text(encoding="utf-8")


def test_a_bad_results_file_changes_nothing(cli):
    cli.report(bench())
    before = {file: file.read_bytes() for file in cli.site.iterdir()}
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
        (cli.folder / "absent.json", "cannot read"),
    ):
        cli.expect(2, cause, "report", bench(), bad, "--out", cli.site)
        cli.expect(2, cause, "compare", bench(), bad)
    assert {file: file.read_bytes() for file in cli.site.iterdir()} == before


def test_a_bad_history_is_left_as_it_is(cli):
    cli.report(bench())
    good = cli.history.read_text()
    for bad, cause in (
        (good[:-20], "is damaged"),
        (good.replace('"format": 1', '"format": 2'), "newer shardproof"),
        (good.replace('"seconds"', '"secs"'), r"runs\[0\].*seconds"),
        (json.dumps(bench()), "not a shardproof history"),
    ):
        cli.history.write_text(bad)
        cli.expect(2, cause, "report", bench(), "--out", cli.site)
        assert cli.history.read_text() == bad


def test_anothers_page_is_not_replaced(cli):
    page = cli.folder / "index.html"
    page.write_text("mine")
    cli.expect(2, "not shardproof's", "report", bench(), "--out", cli.folder)
    cli.expect(2, "not a folder", "report", bench(), "--out", page)
    assert page.read_text() == "mine"

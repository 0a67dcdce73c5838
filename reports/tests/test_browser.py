"""The overview, and the pages of conformance, performance and history, in a browser."""

import re

import pytest

from sample_runs import HOSTILE, bench, case, measurement, run

PAGES = ("index", "conformance", "performance", "history")


def known(name, by_design):
    reason = {"reason": f"the reason for {name}", "by_design": by_design}
    return case(name, "known", known_failure=reason, source="https://example.org/report/1")


def test_a_cell_leads_to_its_failure(cli, browser):
    old = [
        known("a/bug", False),
        known("a/meant", True),
        case("b/x[n=1]"),
        case("b/x[n=2]", "hang"),
    ]
    new = [case("a/bug"), known("a/meant", True)]
    cli.report(
        run(*new, subject="pytorch", torch="2.14.1"),
        run(*old, subject="pytorch", torch="2.3.1"),
    )
    browser.open("conformance")
    assert re.search(r"(?s)2\.3\.1.*2\.14\.1", "".join(browser.texts("thead th")))
    cells = ["known bug", "pass", "documented", "documented", "hang 1/2"]
    assert browser.texts("a.badge") == cells
    assert browser.texts("aside") == []

    browser.find("a.bug")[0].click()
    for part in ("the reason for a/bug", "what went wrong in a/bug", "shardproof run a/bug"):
        assert part in browser.texts("aside")[0]
    source = browser.find("aside:target .source")[0]
    assert source.get_attribute("href") == "https://example.org/report/1"
    browser.find("aside:target .close")[0].click()
    assert browser.texts("aside") == []

    browser.find("#search")[0].send_keys("b/x")
    assert browser.texts("a.badge") == ["hang 1/2"]


def test_the_overview_leads_with_each_failure_by_name(cli, browser):
    failing = [case(f"b/x[n={n}]", "wrong") for n in range(10)]
    cli.report(run(case("a/good"), known("a/bug", False), case("a/left", "skip"), *failing))
    browser.open("index")
    assert browser.texts("h2")[0] == "10 failures in 13 cases"
    assert "what went wrong in b/x[n=0]" in browser.texts("#failures li")[0]
    for summary in browser.find("#failures summary"):
        summary.click()
    assert browser.texts("#failures li a") == [each["name"] for each in failing] + ["a/bug"]
    browser.find("#failures li a")[0].click()
    assert "shardproof run b/x[n=0]" in browser.texts("aside")[0]


def test_the_overview_claims_no_more_than_was_checked(cli, browser):
    for results, heading in (
        (run(case(), case("a/b", "skip")), "No failure in 1 case"),
        (run(case(), known("a/bug", False)), "No failure in 2 cases, apart from 1 known bug"),
        (run(case(verdict="skip")), "Nothing was checked"),
        (run(case(verdict="skip"), no_skips=True), "1 failure in 1 case"),
        ({**run(case()), "aborted": "no disk"}, "No failure so far, but a run ended early"),
    ):
        cli.report(results)
        browser.open("index")
        assert browser.texts("h2")[0] == heading


def against_pytorch(*measurements):
    peer = {"subject": "pytorch", "versions": {"torch": "2.14.1"}, "verdict": "pass"}
    return run(case(measurements=measurements, against=peer))


def test_each_speed_up_is_a_number_and_each_bar_is_visible_and_labelled(cli, browser):
    times = {"save": ([0.08, 0.1, 0.2], [100]), "load": ([0.4], [0.1]), "send": ([1, 3], [2.4])}
    steps = [
        measurement(name, seconds=seconds, subject=subject, floor_samples=[0.05])
        for name, pair in times.items()
        for subject, seconds in zip(("reference", "pytorch"), pair)
    ]
    cli.report(against_pytorch(*steps))
    for page, width in (("index", 1280), ("performance", 360), ("performance", 1280)):
        browser.open(page, width)
        assert [text[:-1] for text in browser.texts(".factor")] == ["1,000", "0.25", "1.2"]
        assert browser.texts(".factor + small") == ["slower", "samples overlap"]
    assert browser.texts(".time .subject")[:3] == ["reference", "pytorch 2.14.1", "floor"]
    assert browser.texts(".time .value")[:3] == ["100 ms", "100 s", "50.0 ms"]
    widths = browser.widths(".time .fill")
    assert min(widths) >= 3
    assert widths[1] == widths[3] > 200
    assert widths[4] == pytest.approx(widths[3] / 4, abs=1)
    assert browser.widths(".whisker")[6] == pytest.approx(widths[3] * 2 / 3, abs=1)
    assert browser.texts(".memory .value")[0] == "100 MiB"
    assert browser.find(".memory .rank")[1].get_attribute("title") == "rank 1: 4.00 MiB"


def test_bars_keep_their_room_beside_two_kinds_of_memory(cli, browser):
    cli.report(bench(measurement(extra_device_bytes=1 << 30)))
    for width in (360, 800, 1130):
        browser.open("performance", width)
        assert browser.texts(".memory .value") == ["100 MiB", "1.00 GiB"]
        assert min(browser.widths(".track")) > 30
        assert browser.script("return document.documentElement.scrollWidth") <= width


def test_a_speed_up_is_that_of_the_subject_under_test_on_the_same_work(cli, browser):
    steps = [measurement(subject="mine", seconds=[1]), measurement(seconds=[2])]
    peer = {"subject": "reference", "verdict": "pass"}
    cli.report(run(case(subject="mine", measurements=steps, against=peer), subject="mine"))
    browser.open("index")
    assert re.search(r"of mine over reference\. .*\n2\.0", browser.texts("#speed-ups")[0])

    theirs = [measurement(subject="pytorch"), measurement("load", subject="pytorch", bytes=5)]
    ours = bench(measurement(), measurement("load"))
    cli.report(ours, run(case(subject="pytorch", measurements=theirs), subject="pytorch"))
    browser.open("index")
    assert "over pytorch, from separate runs" in browser.texts("#speed-ups")[0]
    assert browser.texts(".tiles div") == ["save"]


def test_a_step_that_beats_its_floor_is_explained(cli, browser):
    def step(name, seconds, kind, **fields):
        timed = measurement(name, seconds=seconds, floor_samples=[0.9, 1, 1.1], **fields)
        return {**timed, "floor": kind}

    half = {"algorithm_bandwidth": 2e9, "bus_bandwidth": 1e9}
    steps = [step("above", [1.2], "write"), step("gather", [0.6], "message", **half)]
    steps += [step("save", [0.5], "write"), step("load", [0.95], "read")]
    cli.report(bench(*steps))
    browser.open("performance")
    gather, save, load = browser.texts(".under-floor")
    assert gather.startswith("reference beats its floor of 1.00 s.")
    assert gather.endswith("only 50% of them from other ranks.")
    assert "only then syncs" in save
    assert "noise" in load


def test_warm_and_cold_loads_stay_apart(cli, browser):
    cold = [measurement("load", cache="cold", subject=s) for s in ("reference", "pytorch")]
    cli.report(against_pytorch(*cold), bench(measurement("load", cache="warm")))
    browser.open("performance")
    assert browser.texts(".step-name") == ["load (cold)", "load (warm)"]
    assert browser.texts(".time .subject") == ["pytorch 2.14.1", "floor", "reference", "floor"]
    assert browser.find(".factor") == []
    browser.open("history")
    assert browser.texts("figcaption") == ["load (cold)", "load (warm)"]


def test_sweeps_become_curves(cli, browser):
    sizes = [case(f"s/size[n={n}]", measurements=[measurement(bytes=n << 20)]) for n in (1, 64)]
    ranks = [case(f"s/ranks[n={n}]", measurements=[measurement(ranks=n)]) for n in (2, 8)]
    cli.report(run(*sizes, *ranks))
    browser.open("performance")
    assert {"size", "ranks"} <= set(browser.texts(".xtitle"))
    assert "64.0 MiB" in browser.texts(".xtick")


def test_the_history_marks_a_regression_on_its_own_machine(cli, browser):
    runs = [bench(measurement(time=t), commit=f"commit{i}") for i, t in enumerate((1, 1, 2, 2))]
    cli.report(*runs, bench(measurement(time=9), cpu="Other"))
    browser.open("history")
    assert [browser.traces(n)["regressions"].get("x") for n in (0, 1)] == [[2], []]
    assert re.search(
        r"^commit2, 2026\S+ quick/mixed save: \d+% slower$", "".join(browser.texts(".regressions"))
    )


def test_users_text_stays_text_and_fits_a_phone(cli, browser):
    link = '<a href="https://example.org">'
    steps = [measurement(name, subject=HOSTILE) for name in (HOSTILE, "<b>x</b>")]
    texts = dict.fromkeys(("subject", "message", "description", "rerun"), HOSTILE)
    hostile = case(f"{HOSTILE}/\ud800", "wrong", steps, source="javascript:alert(1)", **texts)
    cli.report({**run(hostile, subject=HOSTILE, cpu=HOSTILE, commit=link), "aborted": HOSTILE})
    for page in PAGES:
        browser.open(page, width=360)
        assert HOSTILE in browser.texts("main section")[0]
        assert browser.driver.title != "ran"
        assert browser.find("img, main script, svg a, [href^=javascript]") == []
        assert browser.script("return document.documentElement.scrollWidth") <= 360
        if page == "performance":
            assert "<b>x</b>" in browser.texts(".step-name")

"""The site in headless Chromium, opened from files, with no network."""

import re
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

from sample_runs import HOSTILE, bench, case, measurement, run

PAGES = ("index", "conformance", "performance", "history")


def known(name, by_design):
    reason = {"reason": f"the reason for {name}", "by_design": by_design}
    return case(name, "known", known_failure=reason, source="https://example.org/report/1")


class Browser:
    def __init__(self, driver, site):
        self.driver, self.site = driver, site

    def open(self, page, width=1280):
        """Opens a page in a window so tall that every chart is in sight, and so gets drawn."""
        screen = {"width": width, "height": 3000, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.driver.get((self.site / f"{page}.html").as_uri())
        self.script("document.querySelectorAll('.case').forEach(each => each.open = true)")
        WebDriverWait(self.driver, 120).until(lambda _: not self.find(".chart:not(:has(svg))"))
        assert self.driver.get_log("browser") == []

    def script(self, text):
        return self.driver.execute_script(text)

    def find(self, selector):
        return self.driver.find_elements("css selector", selector)

    def texts(self, selector):
        return [each.text for each in self.find(selector) if each.is_displayed()]

    def traces(self, chart):
        found = self.script(f"return document.querySelectorAll('.chart')[{chart}].data")
        return {trace.get("name"): trace for trace in found}


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    driver = webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))
    yield driver
    driver.quit()


@pytest.fixture
def browser(chromium, cli):
    return Browser(chromium, cli.site)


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


def test_throughput_stands_beside_the_floor_and_pytorch(cli, browser):
    floor = {"floor_samples": [0.05]}
    both = [
        measurement(seconds=[0.08, 0.1, 0.2], **floor),
        measurement(seconds=[0.4], subject="pytorch", **floor),
    ]
    peer = {"subject": "pytorch", "versions": {"torch": "2.14.1"}, "verdict": "pass"}
    cli.report(run(case(measurements=both, against=peer)))
    browser.open("performance")
    traces = browser.traces(0)
    rates = {name: trace["x"] for name, trace in traces.items()}
    assert rates == {"floor": [2], "reference": [1], "pytorch 2.14.1": [0.25]}
    spread = traces["reference"]["error_x"]
    assert (spread["arrayminus"], spread["array"]) == ([0.5], [0.25])
    assert browser.traces(1)[None]["x"] == [100, 4]
    assert "GB/s" in browser.texts(".xtitle")[0]


def test_warm_and_cold_loads_stay_apart(cli, browser):
    cold = [measurement("load", cache="cold", subject=s) for s in ("reference", "pytorch")]
    peer = {"subject": "pytorch", "verdict": "pass"}
    cli.report(run(case(measurements=cold, against=peer)), bench(measurement("load", cache="warm")))
    browser.open("performance")
    assert browser.texts(".ytick")[:2] == ["load (cold)", "load (warm)"]
    rows = {name: round(browser.traces(0)[name]["y"][0]) for name in ("pytorch", "reference")}
    assert rows == {"pytorch": 0, "reference": 1}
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
            assert "<b>x</b>" in browser.texts(".ytick")

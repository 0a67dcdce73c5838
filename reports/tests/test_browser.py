"""The site in headless Chromium, opened from files, with no network."""

import shutil

from sample_runs import HOSTILE, ReportTest, bench, case, measurement, run
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

PAGES = ("index", "conformance", "performance", "history")


def known(name, by_design):
    reason = {"reason": f"the reason for {name}", "by_design": by_design}
    return case(name, "known", known_failure=reason, source="https://example.org/report/1")


class Browser(ReportTest):
    @classmethod
    def setUpClass(cls):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium") or ""
        for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage"):
            options.add_argument(flag)
        options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")
        options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
        cls.browser = webdriver.Chrome(
            options, webdriver.ChromeService(shutil.which("chromedriver"))
        )
        cls.addClassCleanup(cls.browser.quit)

    def open(self, page, width=1280):
        """So tall that every chart is in sight, and drawn."""
        screen = {"width": width, "height": 3000, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get((self.site / f"{page}.html").as_uri())
        self.script("document.querySelectorAll('.case').forEach(each => each.open = true)")
        WebDriverWait(self.browser, 120).until(lambda _: not self.find(".chart:not(:has(svg))"))
        self.assertEqual(self.browser.get_log("browser"), [])

    def script(self, text):
        return self.browser.execute_script(text)

    def find(self, selector):
        return self.browser.find_elements("css selector", selector)

    def texts(self, selector):
        return [each.text for each in self.find(selector) if each.is_displayed()]

    def traces(self, chart):
        found = self.script(f"return document.querySelectorAll('.chart')[{chart}].data")
        return {trace.get("name"): trace for trace in found}

    def test_a_cell_leads_to_its_failure(self):
        old = [
            known("a/bug", False),
            known("a/meant", True),
            case("b/x[n=1]"),
            case("b/x[n=2]", "hang"),
        ]
        new = [case("a/bug"), known("a/meant", True)]
        self.report(
            run(*new, subject="pytorch", torch="2.14.1"),
            run(*old, subject="pytorch", torch="2.3.1"),
        )
        self.open("conformance")
        self.assertRegex("".join(self.texts("thead th")), r"(?s)2\.3\.1.*2\.14\.1")
        cells = ["known bug", "pass", "documented", "documented", "hang 1/2"]
        self.assertEqual(self.texts("a.badge"), cells)
        self.assertEqual(self.texts("aside"), [])

        self.find("a.bug")[0].click()
        for part in ("the reason for a/bug", "what went wrong in a/bug", "shardproof run a/bug"):
            self.assertIn(part, self.texts("aside")[0])
        source = self.find("aside:target .source")[0]
        self.assertEqual(source.get_attribute("href"), "https://example.org/report/1")
        self.find("aside:target .close")[0].click()
        self.assertEqual(self.texts("aside"), [])

        self.find("#search")[0].send_keys("b/x")
        self.assertEqual(self.texts("a.badge"), ["hang 1/2"])

    def test_throughput_stands_beside_the_floor_and_pytorch(self):
        floor = {"floor_samples": [0.05]}
        both = [
            measurement(seconds=[0.08, 0.1, 0.2], **floor),
            measurement(seconds=[0.4], subject="pytorch", **floor),
        ]
        peer = {"subject": "pytorch", "versions": {"torch": "2.14.1"}, "verdict": "pass"}
        self.report(run(case(measurements=both, against=peer)))
        self.open("performance")
        traces = self.traces(0)
        rates = {name: trace["x"] for name, trace in traces.items()}
        self.assertEqual(rates, {"floor": [2], "reference": [1], "pytorch 2.14.1": [0.25]})
        spread = traces["reference"]["error_x"]
        self.assertEqual((spread["arrayminus"], spread["array"]), ([0.5], [0.25]))
        self.assertEqual(self.traces(1)[None]["x"], [100, 4])
        self.assertIn("GB/s", self.texts(".xtitle")[0])

    def test_warm_and_cold_loads_stay_apart(self):
        cold = [measurement("load", cache="cold", subject=s) for s in ("reference", "pytorch")]
        peer = {"subject": "pytorch", "verdict": "pass"}
        self.report(
            run(case(measurements=cold, against=peer)), bench(measurement("load", cache="warm"))
        )
        self.open("performance")
        self.assertEqual(self.texts(".ytick")[:2], ["load (cold)", "load (warm)"])
        rows = {name: round(self.traces(0)[name]["y"][0]) for name in ("pytorch", "reference")}
        self.assertEqual(rows, {"pytorch": 0, "reference": 1})
        self.open("history")
        self.assertEqual(self.texts("figcaption"), ["load (cold)", "load (warm)"])

    def test_sweeps_become_curves(self):
        sizes = [case(f"s/size[n={n}]", measurements=[measurement(bytes=n << 20)]) for n in (1, 64)]
        ranks = [case(f"s/ranks[n={n}]", measurements=[measurement(ranks=n)]) for n in (2, 8)]
        self.report(run(*sizes, *ranks))
        self.open("performance")
        self.assertLessEqual({"size", "ranks"}, set(self.texts(".xtitle")))
        self.assertIn("64.0 MiB", self.texts(".xtick"))

    def test_the_history_marks_a_regression_on_its_own_machine(self):
        runs = [bench(measurement(time=t), commit=f"commit{i}") for i, t in enumerate((1, 1, 2, 2))]
        self.report(*runs, bench(measurement(time=9), cpu="Other"))
        self.open("history")
        self.assertEqual([self.traces(n)["regressions"].get("x") for n in (0, 1)], [[2], []])
        self.assertRegex(
            "".join(self.texts(".regressions")), r"^commit2, 2026\S+ quick/mixed save: \d+% slower$"
        )

    def test_users_text_stays_text_and_fits_a_phone(self):
        link = '<a href="https://example.org">'
        steps = [measurement(name, subject=HOSTILE) for name in (HOSTILE, "<b>x</b>")]
        texts = dict.fromkeys(("subject", "message", "description", "rerun"), HOSTILE)
        hostile = case(f"{HOSTILE}/\ud800", "wrong", steps, source="javascript:alert(1)", **texts)
        self.report({**run(hostile, subject=HOSTILE, cpu=HOSTILE, commit=link), "aborted": HOSTILE})
        for page in PAGES:
            self.open(page, width=360)
            self.assertIn(HOSTILE, self.texts("main section")[0])
            self.assertNotEqual(self.browser.title, "ran")
            self.assertEqual(self.find("img, main script, svg a, [href^=javascript]"), [])
            self.assertLessEqual(self.script("return document.documentElement.scrollWidth"), 360)
            if page == "performance":
                self.assertIn("<b>x</b>", self.texts(".ytick"))

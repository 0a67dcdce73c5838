"""The fixtures: `cli` runs `report`, `compare` and the scripts around them, and `browser` opens
the site in headless Chromium, from files and with no network.
"""

import itertools
import json
import os
import re
import shutil
import subprocess

import pytest

BINARY = os.environ["SHARDPROOF_BINARY"]


class Cli:
    """A folder for a test's files, in which it runs the binary as a user would."""

    def __init__(self, folder):
        self.folder = folder
        self._serial = itertools.count()
        self.site = self.folder / "site"
        self.history = self.site / "history.json"

    def save(self, document):
        path = self.folder / f"results-{next(self._serial)}.json"
        path.write_bytes(document if type(document) is bytes else json.dumps(document).encode())
        return path

    def command(self, *arguments, program=BINARY, cwd=None, **environment):
        """A dict or bytes among the arguments stands for a file that holds it."""
        words = [self.save(word) if type(word) in (dict, bytes) else word for word in arguments]
        done = subprocess.run(
            [program, *words],
            cwd=cwd or self.folder,
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        return done.returncode, done.stdout

    def expect(self, status, pattern, *arguments, **options):
        found, output = self.command(*arguments, **options)
        assert found == status, output
        assert re.search(pattern, output), output
        return output

    def report(self, *results):
        self.expect(0, "wrote", "report", *results, "--out", self.site)

    def recorded(self, file=None):
        return json.loads((file or self.history).read_bytes())["runs"]


@pytest.fixture
def cli(tmp_path_factory):
    # Unlike `tmp_path`, this folder is not named after the test, whose name could match a pattern.
    return Cli(tmp_path_factory.mktemp("work"))


class Browser:
    def __init__(self, driver, site):
        self.driver, self.site = driver, site

    def open(self, page, width=1280):
        """Opens a page in a window so tall that every chart is in sight, and so gets drawn."""
        from selenium.webdriver.support.wait import WebDriverWait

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

    def widths(self, selector):
        return [each.rect["width"] for each in self.find(selector)]

    def traces(self, chart):
        found = self.script(f"return document.querySelectorAll('.chart')[{chart}].data")
        return {trace.get("name"): trace for trace in found}


@pytest.fixture(scope="module")
def chromium():
    from selenium import webdriver  # It is slow to import, and most tests do without it.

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

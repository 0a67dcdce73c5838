"""ci/release_table.py turns results into docs/releases.md."""

import json
import subprocess
import sys

from driver import ROOT


def case(name, verdict, by_design=False):
    return {"name": name, "verdict": verdict, "known_failure": {"by_design": by_design}}


def results(cli, release, *cases):
    document = {"environment": {"torch": release, "python": "3.12.1"}, "cases": cases}
    return cli.write(json.dumps(document), f"{release}.json")


def test_cells_count_cases_and_show_unrecorded_failures(cli):
    old = results(cli, "2.3.1", case("a/x[n=1]", "known"), case("a/x[n=2]", "pass"))
    new = results(cli, "2.6.0", case("a/x[n=1]", "known", True), case("b/y", "hang"))
    script = ROOT / "ci/release_table.py"
    page = subprocess.check_output([sys.executable, script, old, new], text=True)
    assert "| Scenario | 2.3.1 | 2.6.0 |\n|---|---|---|\n" in page
    assert "| [x](../scenarios/a/x.toml) | 1 pass, 1 known | by design |\n" in page
    assert "| [y](../scenarios/b/y.toml) |  | **hang** |\n" in page
    assert "| Cases: known | 1 | 0 |\n" in page


def test_each_pair_of_releases_has_a_cell(cli):
    def pair(saver, loader, *cases):
        document = {"environment": {"torch": saver, "restart_torch": loader}, "cases": cases}
        return cli.write(json.dumps(document), f"{saver}-{loader}.json")

    message = "job.toml:9  step 5: load\nranks 0-1  load raised KeyError: 'data' from '/a/b.py'"
    files = [
        results(cli, "2.3.1", case("a/x", "pass")),
        pair("2.3.1", "2.6.0", case("upgrade/job", "pass")),
        pair("2.6.0", "2.3.1", {**case("upgrade/job", "error"), "message": message}),
    ]
    page = subprocess.check_output(
        [sys.executable, ROOT / "ci/release_table.py", *files], text=True
    )
    assert "| Saved by | Loaded by 2.6.0 | Loaded by 2.3.1 |\n" in page
    assert "| 2.3.1 | all pass |  |\n| 2.6.0 |  | job: **error** |\n" in page
    assert "| 2.6.0 to 2.3.1 | `load raised KeyError: 'data'` |\n" in page
    assert "| Scenario | 2.3.1 |\n" in page

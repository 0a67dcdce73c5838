"""ci/release_table.py turns results into docs/releases.md."""

import json
import subprocess
import sys

from runs import ROOT, RunTest


def case(name, verdict, by_design=False):
    return {"name": name, "verdict": verdict, "known_failure": {"by_design": by_design}}


class ReleaseTable(RunTest):
    def results(self, release, *cases):
        document = {"environment": {"torch": release, "python": "3.12.1"}, "cases": cases}
        return self.write(f"{release}.json", json.dumps(document))

    def test_cells_count_cases_and_show_unrecorded_failures(self):
        old = self.results("2.3.1", case("a/x[n=1]", "known"), case("a/x[n=2]", "pass"))
        new = self.results("2.6.0", case("a/x[n=1]", "known", True), case("b/y", "hang"))
        script = ROOT / "ci/release_table.py"
        page = subprocess.check_output([sys.executable, script, old, new], text=True)
        self.assertIn("| Scenario | 2.3.1 | 2.6.0 |\n|---|---|---|\n", page)
        self.assertIn("| [x](../scenarios/a/x.toml) | 1 pass, 1 known | by design |\n", page)
        self.assertIn("| [y](../scenarios/b/y.toml) |  | **hang** |\n", page)
        self.assertIn("| Cases: known | 1 | 0 |\n", page)

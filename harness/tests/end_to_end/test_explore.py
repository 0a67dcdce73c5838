"""Random scenarios pass on the reference, and find and shrink a planted bug."""

import json

from driver import PLANTED, CommandTest


class Explore(CommandTest):
    def test_the_reference_passes_a_seeded_batch(self):
        out, results = self.folder / "found", self.folder / "results.json"
        done = self.command("explore", "--cases", 400, "--out", out, "--json", results)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        verdicts = [case["verdict"] for case in json.loads(results.read_text())["cases"]]
        self.assertGreater(verdicts.count("pass"), 350)  # An older LibTorch lacks a dtype.
        self.assertFalse(out.exists())

    def test_a_layout_bug_is_found_and_shrunk(self):
        out, bug = self.folder / "found", "gather_ignores_strides"
        done = self.command("explore", "--subject", PLANTED, "--out", out, bug=bug)
        self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
        (path,) = out.iterdir()
        text = path.read_text(encoding="utf-8")
        self.assertEqual((text.count("[[step]]"), text.count("tensor =")), (1, 1), text)
        self.assertIn("memory =", text)
        self.assertEqual(self.run_cases(path, bug=bug).verdicts, ["wrong"])
        self.assertEqual(self.run_cases(path).verdicts, ["pass"])

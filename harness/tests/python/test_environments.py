"""A bad interpreter or subject gets a plain message, and an untidy one just works."""

import subprocess
import sys

from runs import RunTest

LOCAL = """
    description = "One rank takes its local part."
    ranks = 1
    state.model.weight = { tensor = [4] }
    step = [{ op = "local", from = "model", into = "part" }]
"""


class Environments(RunTest):
    def setUp(self):
        super().setUp()
        self.scenario = self.write("local.toml", LOCAL)

    def expect_fault(self, run, pattern):
        self.assertEqual(run.status, 3, run.output)
        self.assertRegex(run.output, pattern)
        self.assertNotIn("shardproof/rank/", run.output)

    def run_with_module(self, name, text):
        module = self.write(f"site/{name}.py", text)
        return self.run_subject("pytorch", self.scenario, PYTHONPATH=str(module.parent))

    def test_no_interpreter(self):
        run = self.run_subject("pytorch", self.scenario, python=self.folder / "python9")
        self.assertIn(run.status, (2, 3), run.output)
        self.assertIn("python9", run.output)

    def test_no_torch(self):
        bare = self.folder / "bare"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", bare], check=True)
        run = self.run_subject("pytorch", self.scenario, python=bare / "bin/python", PYTHONPATH="")
        self.expect_fault(run, "has no PyTorch")

    def test_no_numpy(self):
        run = self.run_with_module("sitecustomize", "import sys; sys.modules['numpy'] = None")
        self.expect_fault(run, "has no NumPy")

    def test_broken_torch(self):
        run = self.run_with_module("torch", "raise OSError('libgomp.so.1:\\nno such file')")
        self.expect_fault(run, "cannot import PyTorch: libgomp.so.1: no such file")

    def test_old_torch(self):
        run = self.run_with_module("torch", "__version__ = '2.1.2+cpu'")
        self.expect_fault(run, r"has PyTorch 2\.1\.2\+cpu; shardproof needs 2\.3 or later")

    def test_subject_fails_to_import(self):
        run = self.run_subject(self.write("mine.py", "\nimport no_such_thing"), self.scenario)
        self.expect_fault(run, "cannot import the subject .*mine.py: .*no_such_thing")
        self.assertIn('mine.py", line 2', run.output)

    def test_subject_exits(self):
        run = self.run_subject(self.write("mine.py", "import sys; sys.exit(0)"), self.scenario)
        self.expect_fault(run, "cannot import the subject .*SystemExit")

    def test_subject_has_no_functions(self):
        run = self.run_subject(self.write("mine.py", "def restore(): ..."), self.scenario)
        self.expect_fault(run, "defines none of gather")

    def test_subject_prints_and_has_siblings_named_like_our_modules(self):
        self.write("run_rank.py", "from trees import same")
        self.write("trees.py", "def same(state): return state")
        text = """
            import os
            from run_rank import same
            print("loading" * 100000)
            def local(state, **options):
                os.write(1, b"\\xff\\0 not text")
                return same(state)
        """
        run = self.run_subject(self.write("subject.py", text), self.scenario)
        self.assertEqual((run.status, run.verdicts), (0, ["pass"]), run.output)

    def test_a_slip_in_the_adapter_is_not_blamed_on_pytorch(self):
        scenario = self.write(
            "option.toml", LOCAL.replace('"part"', '"part", options.pytorch = { no_such = 1 }')
        )
        run = self.run_subject("pytorch", scenario)
        self.assertEqual(run.status, 3, run.output)
        self.assertIn("shardproof's own PyTorch adapter failed in local", run.output)

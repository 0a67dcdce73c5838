"""Bad input is refused before any rank starts, and everyday input works."""

import shlex

from driver import GATHER, CommandTest


class Input(CommandTest):
    def refused(self, *arguments):
        done = self.command(*arguments)
        self.assertEqual(done.returncode, 2, done.stdout + done.stderr)
        return done.stderr

    def test_a_bad_scenario_starts_no_rank(self):
        marker = self.folder / "started"
        subject = self.write(f"#!/bin/sh\ntouch '{marker}'\n", "subject")
        subject.chmod(0o755)
        self.write(GATHER, "all/a_good.toml")
        bad = self.write(GATHER.replace("layout", "layuot"), "all/b_bad.toml")
        results = self.write("earlier results", "results.json")
        message = self.refused("run", bad.parent, "--subject", subject, "--json", results)
        self.assertIn(f'{bad}:5:29: error: unknown key "layuot" in a tensor', message)
        self.assertIn('did you mean "layout"?', message)
        self.assertFalse(marker.exists())
        self.assertEqual(results.read_text(), "earlier results")

    def test_bad_usage(self):
        path = self.write(GATHER)
        self.assertIn('"case.toml"', self.refused("run", path.with_name("cas.toml")))
        self.assertIn("no .toml file", self.refused("list", self.scratch))
        self.assertIn("no case matches", self.refused("run", path, "--filter", "nothing"))
        self.assertIn('"--junit"', self.refused("run", path, "--junti"))
        self.assertIn('"run"', self.refused("rnu"))
        self.assertIn("no subject", self.refused("run", path, "--subject", "refrence"))
        self.assertIn("whole number", self.refused("run", path, "--seed", "-1"))
        self.assertIn("it is a folder", self.refused("run", path, "--json", self.folder))
        self.assertIn("replace a scenario", self.refused("run", "--json", path))
        self.assertIn("same file", self.refused("run", path, "--json", "a", "--junit", "./a"))

    def test_no_output_replaces_a_file_that_is_not_an_earlier_one_of_its_kind(self):
        scenario = self.write(GATHER + 'measure = "all"')
        bench = ["bench", scenario, "--repetitions", 1]
        outputs = {option: self.folder / option[2:] for option in ("--json", "--junit")}
        outputs["--benchmark-json"] = self.write("", "empty")
        for _ in range(2):
            done = self.command(*bench, *(word for pair in outputs.items() for word in pair))
            self.assertEqual(done.returncode, 0, done.stderr)
        others = [
            self.write(b"\x08\0\0\0\0\0\0\0{}      ", "model.safetensors"),
            self.write('{"format": 1, "kind": "shardproof history", "runs": []}', "history.json"),
            self.write('{"hidden_size": 768}', "config.json"),
            self.write("def save(): ...", "mine.py"),
            self.write('<testsuites><testsuite name="pytest"/></testsuites>', "pytest.xml"),
        ]
        for option, own in outputs.items():
            for file in [*others, *(each for each in outputs.values() if each != own)]:
                before = file.read_bytes()
                self.assertIn("would be lost", self.refused(*bench, option, file))
                self.assertEqual(file.read_bytes(), before)
        (self.folder / "link").symlink_to(self.folder)
        twice = ["--json", self.folder / "new", "--junit", self.folder / "link/new"]
        self.assertIn("same file", self.refused(*bench, *twice))

    def test_one_output_that_cannot_be_written_does_not_cost_the_other(self):
        junit = self.folder / "junit.xml"
        done = self.command("run", self.write(GATHER), "--json", "/dev/full", "--junit", junit)
        self.assertEqual(done.returncode, 3)
        self.assertIn('errors="0"', junit.read_text())

    def test_slips_that_would_test_something_else(self):
        def node(text):
            return GATHER.replace('{ tensor = [4, 2], layout = "shard(0)" }', text)

        known = GATHER + '[[known_failure]]\nstep = 1\nverdict = "wrong"\nreason = "r"\nsubject = '
        for text, hint in {
            GATHER + "[matrix]\nranks = [2, 3]": 'add ranks = "${ranks}" at the top',
            GATHER + "[matrix]\nrows = [2, 3]": "nothing uses",
            node('{ tensor = ["${n}"] }') + "[matrix]\nn = [2, 3, 2]": "twice",
            node('{ Tensor = [5, 3], Layout = "shard(0)" }'): 'did you mean "tensor"',
            node('{ tensors = [5, 3], layout = "shard(0)" }'): 'did you mean "tensor"',
            node('{ shape = [5, 3], dtype = "bf16" }'): 'did you mean "tensor"',
            node('{ shape_from = "a.safetensors" }'): 'did you mean "shapes_from"',
            node("{ per_ranks = [1, 2] }"): 'did you mean "per_rank"',
            node("{ repeats = 2, item = 1 }"): 'did you mean "repeat"',
            known + '"pytroch"': 'did you mean "pytorch"',
            known + '"mine.py"': 'did you mean "mine"',
            GATHER + "options.PyTorch = {}": 'did you mean "pytorch"',
        }.items():
            self.assertIn(hint, self.refused("list", self.write(text)))
        for text in (
            node('{ dtype = "bf16", layers = 2 }'),
            node("{ shape = [5] }"),
            known + '"mine"',
        ):
            self.assertEqual(self.command("list", self.write(text)).returncode, 0, text)

    def test_every_filter_must_match(self):
        message = self.refused("list", self.write(GATHER), "--filter", "case", "--filter", "csae")
        self.assertIn('no case matches --filter "csae"', message)

    def test_linked_folders_are_entered_once(self):
        top, elsewhere = self.write(GATHER, "top/a.toml").parent, self.write(GATHER, "other/b.toml")
        (top / "linked").symlink_to(elsewhere.parent)
        (top / "loop").symlink_to(top)
        self.assertEqual(self.command("list", top).stdout.split(), ["top/a", "linked/b"])

    def test_names_are_unique_and_one_line_each(self):
        for top in ("fsdp", "tp"):
            self.write(GATHER, f"all/{top}/cases/save.toml")
        forged = GATHER.replace("small", "${x}") + '[matrix]\nx = ["a\\nPASS b"]'
        self.write(forged, "all/other/c.toml")
        run = self.run_cases(self.folder / "all")
        names = ["fsdp/cases/save", r"other/c[x=a\nPASS b]", "tp/cases/save"]
        self.assertEqual([case["name"] for case in run.cases], names)
        self.assertIn("PASS   fsdp/cases/save", run.output)
        for case in run.cases:
            self.assertEqual(self.run_cases(*shlex.split(case["rerun"])[2:]).verdicts, ["pass"])

    def test_a_case_larger_than_the_machine_is_refused(self):
        path = self.write(GATHER.replace("[4, 2]", "[100000, 1000000]"))
        self.assertIn("between them", self.refused("run", path))

    def test_a_large_state_times_a_large_matrix_is_refused(self):
        text = GATHER + "[state.many]\nx = { repeat = 50000, item = 1 }\n"
        text = text.replace("small", "${i}") + f"[matrix]\ni = {[*range(999)]}"
        self.assertIn("for 999 cases", self.refused("list", self.write(text)))

    def test_list_finds_an_unknown_subject(self):
        text = GATHER + '[[step]]\nop = "restart"\nsubject = "pytroch"\n'
        self.assertIn("case.toml:13:11", self.refused("list", self.write(text)))

    def test_everyday_spellings_work(self):
        text = GATHER.replace('layout = "shard(0)"', 'dtype = "${d}", layout = "Shard(0)"')
        text += '[state.model."重み é"]\nw = { tensor = [2] }\n'
        text += '[matrix]\nd = ["torch.float32", "fp32", "bf16"]\n'
        path = self.write(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(), "a b/c d.toml")
        run = self.run_cases(path)
        self.assertEqual(run.verdicts, ["pass"] * 3, run.output)

    def test_list_names_the_bundled_cases_but_no_benchmark(self):
        names = self.command("list").stdout.splitlines()
        self.assertIn("core/gather_waits[ranks=3,dtype=bfloat16]", names)
        self.assertEqual([name for name in names if name.startswith("bench/")], [])
        self.assertEqual(list(self.scratch.iterdir()), [])

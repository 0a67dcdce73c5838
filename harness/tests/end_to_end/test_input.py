"""Bad input is refused before any rank starts, and everyday input works."""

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

    def test_a_case_larger_than_the_machine_is_refused(self):
        path = self.write(GATHER.replace("[4, 2]", "[100000, 1000000]"))
        self.assertIn("between them", self.refused("run", path))

    def test_a_large_state_times_a_large_matrix_is_refused(self):
        text = GATHER + "[state.many]\nx = { repeat = 50000, item = 1 }\n"
        text += f"[matrix]\ni = {[*range(999)]}"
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

"""Verdicts, exit statuses and results files."""

import json
import shlex
import xml.etree.ElementTree as ElementTree
from pathlib import Path

from driver import GATHER, PLANTED, ROOT, SCENARIOS, CommandTest

LOCAL = GATHER.replace('op = "gather"', 'op = "local"')
LEARNING_RATE = (SCENARIOS / "core/learning_rate.toml").read_text()


def known(step=3, verdict="wrong", path="optim/*", more=""):
    return (
        f'{LEARNING_RATE}\n[[known_failure]]\nsubject = "{Path(PLANTED).stem}"\nstep = {step}\n'
        f'verdict = "{verdict}"\npath = "{path}"\nreason = "It is planted."\n{more}\n'
    )


def shape_of(value):
    return {key: shape_of(item) for key, item in value.items()} if type(value) is dict else None


class KnownFailures(CommandTest):
    def outcome(self, scenario, *flags, bug="values_not_loaded"):
        run = self.run_cases(self.write(scenario), *flags, bug=bug)
        return run.status, run.verdicts[0]

    def test_a_described_failure_is_known(self):
        self.assertEqual(self.outcome(known()), (0, "known"))
        self.assertEqual(self.outcome(known(), "--no-known-failures"), (1, "wrong"))

    def test_any_other_failure_counts(self):
        for scenario in (
            known(step=1),
            known(verdict="error", more='exception = "Error"'),
            known(path="optim/param_groups/0/lr"),
            known(more='torch = "<2.4"'),
            known(more='backend = "nccl"'),
        ):
            self.assertEqual(self.outcome(scenario), (1, "wrong"), scenario)

    def test_a_users_file_cannot_pass_for_a_built_in_subject(self):
        impostor = self.folder / "reference"
        impostor.symlink_to(PLANTED)
        scenario = self.write(known().replace(f'"{Path(PLANTED).stem}"', '"reference"'))
        done = self.command("run", scenario, "--subject", impostor, bug="values_not_loaded")
        self.assertEqual(done.returncode, 1, done.stdout)

    def test_a_pass_is_fixed(self):
        self.assertEqual(self.outcome(known(), bug=""), (1, "fixed"))


class Statuses(CommandTest):
    def test_skips(self):
        lacking = self.write(LOCAL, "a/lacking.toml")
        run = self.run_cases(lacking, bug="local_is_missing")
        self.assertEqual((run.status, run.verdicts), (77, ["skip"]))
        self.assertIn("no local", run.cases[0]["message"])
        self.assertEqual(self.run_cases(lacking, "--no-skips", bug="local_is_missing").status, 1)
        run = self.run_cases(lacking, self.write(GATHER), bug="local_is_missing")
        self.assertEqual((run.status, run.verdicts), (0, ["skip", "pass"]))

    def test_a_gpu_case_is_skipped_with_the_reason(self):
        run = self.run_cases(self.write(GATHER.replace("layout", 'device = "cuda", layout')))
        self.assertEqual(run.status, 77)
        self.assertIn("cuda", run.cases[0]["message"])

    def test_a_refusal_on_every_rank_may_end_a_case(self):
        scenario = GATHER.replace("[[step]]", "plain = { tensor = [] }\n[[step]]")
        path = self.write(scenario + "expect.may_refuse = true\n")
        self.assertEqual(self.run_cases(path, bug="gather_waits_on_plain").verdicts, ["pass"])

    def test_a_refusal_with_the_wrong_message_fails(self):
        text = (SCENARIOS / "refusals/no_checkpoint.toml").read_text().split("[[known_f")[0]
        run = self.run_cases(self.write(text + 'expect.message = "^no such words$"\n'))
        self.assertEqual(run.verdicts, ["error"])

    def test_ranks_are_replaced_after_a_failure(self):
        run = self.run_cases(self.write(GATHER), self.write(LOCAL, "b.toml"), bug="crashes")
        self.assertEqual(run.verdicts, ["crash", "pass"])

    def test_a_last_restart_starts_ranks(self):
        path = self.write('description = "d"\n[[step]]\nop = "restart"\n')
        self.assertEqual(self.run_cases(path).verdicts, ["pass"])
        self.assertEqual(self.run_cases(path, "--subject", "/bin/false").status, 3)

    def test_a_program_that_is_no_subject_is_status_3(self):
        program = self.write("#!/bin/sh\necho not a rank\nexit 4\n", "program")
        program.chmod(0o755)
        junit = self.folder / "junit.xml"
        run = self.run_cases(self.write(GATHER), "--subject", program, "--junit", junit)
        self.assertEqual((run.status, run.verdicts), (3, []))
        self.assertRegex(run.output, "(?s)exited with status 4.*not a rank")
        self.assertIn("status 4", run.document["aborted"])
        self.assertEqual(ElementTree.parse(junit).getroot().get("errors"), "1")


class Files(CommandTest):
    def test_users_text_stays_text(self):
        text = GATHER.replace("small", "${name}") + '[matrix]\nname = ["a\'b <&\\"]]> $(c) é", 2]\n'
        path = self.write(text, "my <topic>/it's.toml")
        junit = self.folder / "new folder/junit.xml"
        run = self.run_cases(path, "--junit", junit, bug="crashes")
        name = "my <topic>/it's[name=a'b <&\"]]> $(c) é]"
        self.assertEqual(run.cases[0]["name"], name)
        suite = ElementTree.parse(junit).getroot()[0]
        self.assertEqual((suite.get("tests"), suite.get("failures")), ("2", "2"))
        self.assertEqual(suite[0].get("name"), name)
        self.assertEqual(suite[0].find("failure").get("type"), "crash")
        self.assertIn("<&>\\x01", suite[0].find("system-out").text)
        self.assertIn("last words", Path(run.cases[0]["logs"][0]["file"]).read_text())

        again = self.run_cases(*shlex.split(run.cases[0]["rerun"])[2:])
        self.assertEqual([case["name"] for case in again.cases], [name])

    def test_the_seed_decides_the_values(self):
        path = self.write(GATHER)
        messages = [
            self.run_cases(path, "--seed", seed, bug="gather_reverses_ranks").cases[0]["message"]
            for seed in (1, 1, 2)
        ]
        self.assertEqual(messages[0], messages[1])
        self.assertNotEqual(messages[0], messages[2])

    def test_results_keep_every_field_of_format_1(self):
        sample = json.loads((ROOT / "harness/tests/samples/results-1.json").read_text())
        run = self.run_cases(SCENARIOS / "core/learning_rate.toml", bug="values_not_loaded")
        self.assertEqual(run.document["format"], sample["format"])
        self.assertLessEqual(set(sample["environment"]), set(run.document["environment"]))
        now = shape_of(run.cases[0])
        for key, shape in shape_of(sample["cases"][0]).items():
            self.assertEqual(now[key], shape)

    def test_a_passing_run_leaves_nothing(self):
        self.assertEqual(self.run_cases(SCENARIOS / "core/learning_rate.toml").status, 0)
        self.assertEqual(list(self.scratch.iterdir()), [])

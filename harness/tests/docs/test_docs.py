"""The commands, scenarios and links of the README, the docs and --help."""

import json
import re
import unittest

import jsonschema
import tomli
from markdown_it import MarkdownIt
from reader import BINARY, OLD_PYTORCH, PYTORCH, ROOT, ReaderTest

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
needs_pytorch = unittest.skipUnless(PYTORCH and OLD_PYTORCH, "ci/test names the interpreters")

# Of a command that is not run, only the script in ci/ that it names is looked for.
NOT_RUN = (
    r"^(ci/|cmake |ctest |cpack |git |cd |cp |tar |taplo |(python3? -m )?pip )",  # They set up.
    r"/bin/shardproof (run|--version)$",  # ci/adoption runs what those set up.
    r"--listen ",  # It needs other hosts.
    r"\bgpt2\b(?!_)",  # It needs a model.
    r"\b(CHECKPOINT|PATH\.\.\.|JSON\.\.\.)",  # A synopsis.
)


def blocks(page):
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(token.info.strip(), token.content) for token in tokens if token.type == "fence"]


def commands(language, text):
    """Each with the lines that it is shown to print."""
    text = text.replace("\\\n", "")
    if text.startswith("$ "):
        parts = [part.splitlines() for part in re.split(r"(?m)^\$ ", text)[1:]]
        return [(part[0], part[1:]) for part in parts]
    lines = [re.sub(r"(^|\s+)#.*", "", line) for line in text.splitlines()]
    return [(line, []) for line in lines if line and language == "sh"]


def steady(text):
    """Without what varies between machines: a build's number, and timings."""
    return re.sub(r"\.post\d+|\+(cpu|cu\d+)|[\d.]+ m?s\b", "", " ".join(text.split()))


def example_subject():
    return dict(blocks(ROOT / "docs/python-subjects.md"))["python"]


@needs_pytorch
class Commands(ReaderTest):
    def test_each_page_from_top_to_bottom(self):
        ran = 0
        for page in PAGES:
            self.begin()
            latest = {}
            for language, text in blocks(page):
                latest[language] = text
                for line, shown in commands(language, text):
                    with self.subTest(page=page.name, line=line):
                        ran += self.follow(line, shown, latest)
        self.assertGreater(ran, 15)

    def follow(self, line, shown, latest):
        for script in re.findall(r"(?<![\w/])ci/[\w.]+", line):
            self.assertTrue((ROOT / script).exists(), script)
        if any(re.search(pattern, line) for pattern in NOT_RUN):
            return 0
        # A file of the reader's own is the page's latest block in that language.
        for name, kind in re.findall(r"(?<!\S)(mine[\w/]*\.(toml|py))\b", line):
            text = latest.get({"py": "python"}.get(kind, kind))
            self.place(name).write_text(text or self.place("mine/given.toml").read_text())
        if not shown:
            self.succeed(line)
            return 1
        output = self.shell(line)[1]
        for wanted in shown:
            for part in wanted.split("..."):
                self.assertIn(steady(part), steady(output))
        return 1


@needs_pytorch
class Help(ReaderTest):
    def test_every_command_has_examples_that_work(self):
        self.begin()
        self.place("mine.py").write_text(example_subject())
        self.succeed("shardproof bench --json new.json && cp new.json base.json")
        overview = self.succeed("shardproof --help")
        names = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", overview)
        self.assertLessEqual({"run", "diff", "report", "compare"}, set(names))
        for name in ["", *names]:
            page = self.succeed(f"'{BINARY}' {name} --help")
            examples = re.findall(r"(?m)^  (shardproof .*)", page.partition("Examples:")[2])
            self.assertTrue(examples, f"{name} --help has no example")
            for line in examples:
                with self.subTest(line):
                    self.succeed(line)


class Scenarios(ReaderTest):
    def test_a_whole_one_passes_and_a_part_fits_the_schema(self):
        schema = json.loads((ROOT / "schema/scenario.schema.json").read_bytes())
        self.begin()
        texts = [(page, text) for page in PAGES for kind, text in blocks(page) if kind == "toml"]
        self.assertGreater(len(texts), 4)
        for page, text in texts:
            with self.subTest(page=page.name, text=text):
                scenario = tomli.loads(text)
                jsonschema.validate(
                    {"description": "", "step": [{"op": "wait"}], **scenario}, schema
                )
                if {"description", "step"} <= scenario.keys():
                    self.place("shown.toml").write_text(text)
                    status, output = self.shell("shardproof run shown.toml")
                    if status == 77 and PYTORCH:
                        status, output = self.shell("shardproof run shown.toml --subject pytorch")
                    self.assertEqual(status, 0, output)


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        for page in PAGES:
            for name, anchor in re.findall(
                r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()
            ):
                with self.subTest(page=page.name, link=f"{name}#{anchor}"):
                    target = page.parent / name if name else page
                    self.assertTrue(target.exists())
                    if anchor:
                        headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                        slugs = [
                            re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings
                        ]
                        self.assertIn(anchor, slugs)

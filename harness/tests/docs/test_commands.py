"""The commands of the README and the docs work, and print what the pages show."""

import re

import pytest

from driver import ROOT
from reader import PAGES, blocks, needs_pytorch

# Of a command that is not run, only the script in ci/ that it names is looked for.
NOT_RUN = (
    r"^(ci/|cmake |ctest |cpack |git |cd |cp |tar |taplo |(python3? -m )?pip )",  # They set up.
    r"/bin/shardproof (run|--version)$",  # ci/adoption runs what those set up.
    r"^chromium ",  # The dashboard's own tests use the browser, where there is one.
    r"--listen ",  # It needs other hosts.
    r"impl/bench/|/planning_benchmark ",  # They take minutes. ctest runs the simulation when small.
    r"\bgpt2\b(?!_)",  # It needs a model.
    r"\b(CHECKPOINT|PATH\.\.\.|JSON\.\.\.)",  # A synopsis.
)


def commands(language, text):
    """Returns each command of a block, with the lines that it is shown to print."""
    text = text.replace("\\\n", "")
    if text.startswith("$ "):
        parts = [part.splitlines() for part in re.split(r"(?m)^\$ ", text)[1:]]
        return [(part[0], part[1:]) for part in parts]
    lines = [re.sub(r"(^|\s+)#.*", "", line) for line in text.splitlines()]
    return [(line, []) for line in lines if line and language == "sh"]


def without_noise(text):
    """Removes what varies between machines: a build's number, and timings."""
    return re.sub(r"\.post\d+|\+(cpu|cu\d+)|[\d.]+ m?s\b", "", " ".join(text.split()))


def is_run(line):
    return not any(re.search(pattern, line) for pattern in NOT_RUN)


def follow(reader, line, shown, latest):
    """Runs one command as a reader would. `shown` is the output that the page shows for it."""
    for script in re.findall(r"(?<![\w/])ci/[\w.]+", line):
        assert (ROOT / script).exists(), script
    if not is_run(line):
        return
    # A file of the reader's own is the page's latest block in that language.
    for name, kind in re.findall(r"(?<!\S)(mine[\w/]*\.(toml|py))\b", line):
        text = latest.get({"py": "python"}.get(kind, kind))
        reader.place(name).write_text(text or reader.place("mine/given.toml").read_text())
    if not shown:
        reader.succeed(line)
        return
    output = reader.shell(line)[1]
    for wanted in shown:
        for part in wanted.split("..."):
            assert without_noise(part) in without_noise(output), line


def test_the_commands_are_found():
    found = [line for page in PAGES for block in blocks(page) for line, _ in commands(*block)]
    assert sum(map(is_run, found)) > 15


@needs_pytorch
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_from_top_to_bottom(reader, page):
    latest = {}
    for language, text in blocks(page):
        latest[language] = text
        for line, shown in commands(language, text):
            follow(reader, line, shown, latest)

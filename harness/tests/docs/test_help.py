"""The examples of --help work."""

import re

from driver import BINARY, ROOT
from reader import blocks, needs_pytorch


def example_subject():
    return dict(blocks(ROOT / "docs/python-subjects.md"))["python"]


@needs_pytorch
def test_every_command_has_examples_that_work(reader):
    reader.place("mine.py").write_text(example_subject())
    reader.succeed("shardproof bench --json new.json && cp new.json base.json")
    overview = reader.succeed("shardproof --help")
    names = re.findall(r"(?m)^  ([a-z]+)  +[A-Z]", overview)
    assert {"run", "diff", "report", "compare"} <= set(names)
    for name in ["", *names]:
        page = reader.succeed(f"'{BINARY}' {name} --help")
        examples = re.findall(r"(?m)^  (shardproof .*)", page.partition("Examples:")[2])
        assert examples, f"{name} --help has no example"
        for line in examples:
            reader.succeed(line)

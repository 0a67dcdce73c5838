"""The tutorial shows the files of examples/tutorial as they are.

test_commands.py runs the page's commands on those files, and so sees the bug caught and then fixed.
"""

from driver import ROOT
from reader import blocks

LANGUAGES = {".py": "python", ".toml": "toml", ".patch": "diff"}


def test_the_page_shows_each_file_and_no_other():
    files = [
        (LANGUAGES[file.suffix], file.read_text(encoding="utf-8"))
        for file in (ROOT / "examples/tutorial").glob("*.*")
    ]
    shown = [block for block in blocks(ROOT / "docs/tutorial.md") if block[0] in LANGUAGES.values()]
    assert sorted(shown) == sorted(files)


def test_the_pytest_page_shows_its_example_as_it_is():
    example = (ROOT / "examples/testing/test_checkpoints.py").read_text(encoding="utf-8")
    assert ("python", example) in blocks(ROOT / "docs/pytest.md")

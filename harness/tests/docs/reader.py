"""The pages of the docs, and a folder with the files that they suppose a reader to have."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from driver import BINARY, ROOT

HERE = Path(__file__).resolve().parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTORCH = os.environ.get("SHARDPROOF_TEST_PYTHON")
OLD_PYTORCH = os.environ.get("SHARDPROOF_TEST_OLD_PYTHON")
BINDINGS = os.environ.get("SHARDPROOF_TEST_BINDINGS_PYTHON")
needs_pytorch = pytest.mark.skipif(
    not (PYTORCH and OLD_PYTORCH and BINDINGS), reason="ci/test names the interpreters"
)

CHECKPOINTS = ROOT / "impl/tests/data/torch-2.14.1"
GIVEN = {
    "model.safetensors": CHECKPOINTS
    / "hf_consolidated/checkpoint/model-00001-of-00001.safetensors",
    "ckpt": CHECKPOINTS / "uneven/checkpoint",
    "resharded": CHECKPOINTS / "uneven/checkpoint",
    "build/conda": Path(BINARY).parents[1],
    "build/release": Path(BINARY).parents[1],
    **{name: ROOT / name for name in ("examples", "impl", "scenarios")},
}


def blocks(page):
    """Returns the language and the text of each fenced block of the page."""
    tokens = MarkdownIt().parse(page.read_text(encoding="utf-8"))
    return [(token.info.strip(), token.content) for token in tokens if token.type == "fence"]


class Reader:
    """A folder that looks like a checkout, in which `shardproof` does less work than asked."""

    def __init__(self, folder):
        self.folder = folder
        for name, source in GIVEN.items():
            self.place(name).symlink_to(source)
        self.script("shardproof", f'exec "{sys.executable}" -B "{HERE}/shortened.py" "$@"')
        package = f'PYTHONPATH="{ROOT}/harness/python" PYTEST_PLUGINS=shardproof.pytest_plugin'
        self.script("pytest", f'{package} exec "{PYTORCH}" -B -m pytest -p no:cacheprovider "$@"')
        named = f'2.3.1) echo "{OLD_PYTORCH}";; bindings) echo "{BINDINGS}";; *) echo "{PYTORCH}";;'
        self.script("ci/python", f'case "$1" in {named} esac')
        shutil.copy(ROOT / "scenarios/core/learning_rate.toml", self.place("mine/given.toml"))

    def place(self, name):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self.folder / name

    def script(self, name, line):
        self.place(name).write_text(f"#!/bin/sh\n{line}\n")
        self.place(name).chmod(0o755)

    def shell(self, line):
        folders = [self.folder, *([Path(PYTORCH).parent] if PYTORCH else []), os.environ["PATH"]]
        done = subprocess.run(
            ["bash", "-ec", line],
            cwd=self.folder,
            env={**os.environ, "PATH": ":".join(map(str, folders)), "TMPDIR": str(self.folder)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        return done.returncode, done.stdout

    def succeed(self, line):
        status, output = self.shell(line)
        assert status in ((0, 77) if "--device cuda" in line else (0,)), f"{line}\n{output}"
        return output

"""A folder like a reader's checkout, with the files that the docs suppose them to have."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
BINARY = Path(os.environ["SHARDPROOF_BINARY"])
PYTORCH = os.environ.get("SHARDPROOF_TEST_PYTHON")
OLD_PYTORCH = os.environ.get("SHARDPROOF_TEST_OLD_PYTHON")

CHECKPOINTS = ROOT / "impl/tests/data/torch-2.14.1"
GIVEN = {
    "model.safetensors": CHECKPOINTS
    / "hf_consolidated/checkpoint/model-00001-of-00001.safetensors",
    "ckpt": CHECKPOINTS / "uneven/checkpoint",
    "resharded": CHECKPOINTS / "uneven/checkpoint",
    "build/conda": BINARY.parents[1],
    "build/release": BINARY.parents[1],
    **{name: ROOT / name for name in ("examples", "impl", "scenarios")},
}


class ReaderTest(unittest.TestCase):
    def begin(self):
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name)
        for name, source in GIVEN.items():
            self.place(name).symlink_to(source)
        self.script("shardproof", f'exec "{sys.executable}" -B "{HERE}/shortened.py" "$@"')
        self.script("ci/python", f'[ "$1" = 2.3.1 ] && echo "{OLD_PYTORCH}" || echo "{PYTORCH}"')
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
        self.assertIn(status, (0, 77) if "--device cuda" in line else (0,), output)
        return output

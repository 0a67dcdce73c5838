"""The fixture `cli`, which runs `report`, `compare` and the scripts around them."""

import itertools
import json
import os
import re
import subprocess

import pytest

BINARY = os.environ["SHARDPROOF_BINARY"]


class Cli:
    """A folder for a test's files, in which it runs the binary as a user would."""

    def __init__(self, folder):
        self.folder = folder
        self._serial = itertools.count()
        self.site = self.folder / "site"
        self.history = self.site / "history.json"

    def save(self, document):
        path = self.folder / f"results-{next(self._serial)}.json"
        path.write_bytes(document if type(document) is bytes else json.dumps(document).encode())
        return path

    def command(self, *arguments, program=BINARY, cwd=None, **environment):
        """A dict or bytes among the arguments stands for a file that holds it."""
        words = [self.save(word) if type(word) in (dict, bytes) else word for word in arguments]
        done = subprocess.run(
            [program, *words],
            cwd=cwd or self.folder,
            env={**os.environ, **environment},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=600,
        )
        return done.returncode, done.stdout

    def expect(self, status, pattern, *arguments, **options):
        found, output = self.command(*arguments, **options)
        assert found == status, output
        assert re.search(pattern, output), output
        return output

    def report(self, *results):
        self.expect(0, "wrote", "report", *results, "--out", self.site)

    def recorded(self, file=None):
        return json.loads((file or self.history).read_bytes())["runs"]


@pytest.fixture
def cli(tmp_path_factory):
    # Unlike `tmp_path`, this folder is not named after the test, whose name could match a pattern.
    return Cli(tmp_path_factory.mktemp("work"))

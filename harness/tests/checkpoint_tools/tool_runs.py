"""What the checkpoint tools' tests share: running a tool, and damaging a file."""

import json
import os


def expect(cli, status, texts, *arguments):
    """Runs a command, checks its status and that it prints the texts, and returns its output."""
    done = cli.command(*arguments)
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    for text in [texts] if isinstance(texts, str) else texts:
        assert text in output
    return output


def listing(cli, path, *options):
    """Returns the JSON that `inspect` writes."""
    expect(cli, 0, "", "inspect", path, "--json", cli.folder / "listing.json", *options)
    return json.loads((cli.folder / "listing.json").read_text(encoding="utf-8"))


def halve(path):
    os.truncate(path, path.stat().st_size // 2)

"""Stands for `shardproof` in the docs' commands. It runs each with its options, on less work."""

import os
import subprocess
import sys
from pathlib import Path

BINARY = os.environ["SHARDPROOF_BINARY"]
SMALL_BENCHMARK = """
description = "A small gather."
state.model.weight = { tensor = [4, 2], layout = "shard(0)" }
step = [{ op = "gather", from = "model", into = "whole", measure = "gather" }]
"""


def listed(paths, options):
    """The cases that the command selects. It ends here if they are not there, or not valid."""
    filters = [word for pair in zip(options, options[1:]) if pair[0] == "--filter" for word in pair]
    done = subprocess.run([BINARY, "list", *paths, *filters], stdout=subprocess.PIPE, text=True)
    return done.stdout.splitlines() if done.returncode == 0 else sys.exit(done.returncode)


def without(option, words):
    return [word for before, word in zip(["", *words], words) if option not in (before, word)]


def shortened(command, words):
    count = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    paths, options = words[:count], words[count:]
    if command == "explore":
        return [*without("--cases", options), "--cases", "3"]
    if command == "bench":
        if paths:
            listed(paths, options)
        Path("small.toml").write_text(SMALL_BENCHMARK)
        options = without("--repetitions", without("--filter", options))
        return ["small.toml", *options, "--repetitions", "1"]
    if command == "run" and len(cases := listed(paths, options)) > 4:
        usual = [case for case in cases if case.startswith(("core/learning", "gather/subgroup"))]
        return [*paths, *without("--filter", options), "--filter", (usual or cases)[0]]
    return words


os.execv(BINARY, [BINARY, sys.argv[1], *shortened(sys.argv[1], sys.argv[2:])])

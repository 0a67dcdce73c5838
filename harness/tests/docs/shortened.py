"""Stands for `shardproof` in the docs' commands. It runs each with its options, on less work."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

BINARY = os.environ["SHARDPROOF_BINARY"]
QUICK_PROGRAM = Path(__file__).resolve().parents[1] / "resume/programs/stores.py"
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


def with_quick_program(words):
    """Puts a sound program without PyTorch in place of the reader's train.py."""
    program = [sys.executable, "-S", str(QUICK_PROGRAM), "{out}", "Atomic"]
    options = words[: words.index("--")]
    if "--again" in options:
        options[options.index("--again") + 1] = shlex.join(program)
    return [*options, "--", *program]


def shortened(command, words):
    if command == "resume" and "train.py" in words:
        return with_quick_program(words)
    count = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    paths, options = words[:count], words[count:]
    if command == "explore":
        return [*without("--cases", options), "--cases", "3"]
    if command == "bench":
        # Another test validates all bundled benchmarks, which is slow.
        is_bundled = all("scenarios/bench" in path and Path(path).exists() for path in paths)
        if paths and ("--filter" in options or not is_bundled):
            listed(paths, options)
        Path("small.toml").write_text(SMALL_BENCHMARK)
        options = without("--repetitions", without("--filter", options))
        return ["small.toml", *options, "--repetitions", "1"]
    if command == "run" and len(cases := listed(paths, options)) > 4:
        usual = [case for case in cases if case.startswith(("core/learning", "gather/subgroup"))]
        return [*paths, *without("--filter", options), "--filter", (usual or cases)[0]]
    return words


def remove_noise(file):
    """Gives every step the same time, so that a page's `compare` cannot fail by chance."""
    results = json.loads(file.read_bytes())
    for case in results["cases"]:
        for measurement in case["measurements"]:
            measurement.update(
                seconds=[1.0], median_seconds=1.0, floor_samples=[1.0], floor_seconds=1.0
            )
    file.write_text(json.dumps(results))


command, *words = sys.argv[1:]
status = subprocess.call([BINARY, command, *shortened(command, words)])
if status == 0 and command == "bench" and "--json" in words:
    remove_noise(Path(words[words.index("--json") + 1]))
sys.exit(status)

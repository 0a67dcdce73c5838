"""Makes results files for the tests of `report` and `compare`."""

import itertools
import random
import shlex
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
MIB = 1 << 20

# Would be markup, a script, a link or a mention in one format or another.
HOSTILE = (
    "<img src=x onerror=\"document.title='ran'\"></script>' `|` [a](b) @all %{x} {{ 7 * 7 }} é"
)

_serial = itertools.count()


def measurement(name="save", time=1.0, floor=1.0, samples=9, **fields):
    """`time` and `floor` scale the samples, which lie within 3% of their middle."""
    noise = random.Random(next(_serial))

    def around(seconds):
        return [seconds * noise.uniform(0.97, 1.03) for _ in range(samples)]

    return {
        "name": name,
        "subject": "reference",
        "bytes": 100_000_000,
        "ranks": 2,
        "seconds": around(0.1 * time),
        "floor_samples": around(0.05 * floor) if floor else [],
        "extra_host_bytes": 100 * MIB,
        "extra_host_bytes_by_rank": [100 * MIB, 4 * MIB],
        "extra_device_bytes": 0,
        **fields,
    }


def case(name="quick/mixed", verdict="pass", measurements=(), **fields):
    return {
        "name": name,
        "file": f"scenarios/{name.partition('[')[0]}.toml",
        "subject": "reference",
        "verdict": verdict,
        "message": "" if verdict == "pass" else f"what went wrong in {name}",
        "rerun": f"shardproof run {name}",
        "measurements": list(measurements),
        **fields,
    }


def run(*cases, **environment):
    minutes, seconds = divmod(next(_serial), 60)
    usual = {
        "started": f"2026-01-01T{minutes // 60:02}:{minutes % 60:02}:{seconds:02}Z",
        "subject": "reference",
        "cpu": "Test CPU",
        "cores": 2,
        "backend": "gloo",
        "device": "cpu",
    }
    return {"format": 1, "environment": {**usual, **environment}, "cases": list(cases)}


def moment(verdict="pass", call="write", path="step-3/rank0.pt", **fields):
    resumed_at = 0 if verdict == "pass" else None
    usual = {"rank": 0, "byte": 0, "step": 3, "moments": 1, "run": False, "resumed_at": resumed_at}
    return {**usual, "verdict": verdict, "call": call, "path": path, **fields}


def program_case(*timeline, name="resume/kill", output="", **fields):
    """A case of `resume`, or with `file` of a [program] scenario. Its moments give its verdict."""
    failing = [each for each in timeline if each["verdict"] not in ("pass", "skip")]
    program = {
        "moments": sum(each["moments"] for each in timeline),
        "run": sum(each["run"] for each in timeline),
        "failed": sum(each["moments"] for each in failing),
        "output": output,
        "timeline": list(timeline),
    }
    usual = {"verdict": failing[0]["verdict"] if failing else "pass", "file": ""}
    return case(name, **{**usual, "subject": "program", "program": program, **fields})


def resume(*cases, command="python train.py {out}", again=None):
    words = ["shardproof", "resume", *(["--again", again] if again else []), "--"]
    texts = {"description": command, "rerun": f"{shlex.join(words)} {command}"}
    return run(*({**each, **texts} for each in cases), subject="program", command=command)


def bench(*measurements, **environment):
    return run(case(measurements=measurements or [measurement()]), **environment)

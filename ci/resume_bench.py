"""Measures `shardproof resume` on the programs of examples/resume. ci/resume_bench starts it."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[1] / "examples/resume"
PROGRAMS = {  # With the number of ranks.
    "ddp": ("ddp_loop.py", 2),
    "trainer": ("hf_trainer.py", 1),
    "accelerate": ("accelerate_loop.py", 1),
    "lightning": ("lightning_fit.py", 1),
}
SIZES = {
    "tiny": ["hf_trainer.py"],
    "distilgpt2": ["hf_trainer.py", "--model", "distilbert/distilgpt2"],
}


def command(words: list[str], out: str = "{out}") -> list[str]:
    return [sys.executable, *words, "--out", out]


def timed(words: list[str]) -> tuple[float, float]:
    """Returns the seconds that passed, and the CPU seconds of the command and its descendants."""
    before = os.times()
    status = subprocess.call(words, cwd=EXAMPLES)
    after = os.times()
    if status not in (0, 1):
        sys.exit(f"{words[0]} ended with status {status}")
    return after.elapsed - before.elapsed, sum(after[2:4]) - sum(before[2:4])


def compare_with_peer(binary: str, peer: str, name: str) -> str:
    script, ranks = PROGRAMS[name]
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", str(ranks)]
    ours = timed([binary, "resume", "--", *command([*torchrun, script] if ranks > 1 else [script])])
    with tempfile.TemporaryDirectory() as work:
        # ckpt-chaos sees no file under torchrun, and starts the ranks itself.
        options = ["--ranks", str(ranks), "--result-file", "{out}/final.pt", "--work", work]
        theirs = timed([peer, "run", *options, "--junit", f"{work}/xml", "--", *command([script])])
        if not Path(work, "xml").exists():
            sys.exit("ckpt-chaos has given no verdict")
    return f"{name}: " + "; ".join(
        f"{kind} {one:.0f} s against ckpt-chaos's {other:.0f} s ({other / one:.1f}x)"
        for kind, one, other in zip(("elapsed", "CPU"), ours, theirs)
    )


def disk_used(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                total += os.lstat(Path(parent, name)).st_blocks * 512
    return total


def measure_space(binary: str, name: str) -> str:
    # The program deletes nothing, so a plain run's folder holds all that it has written.
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(command(SIZES[name], out), cwd=EXAMPLES, check=True)
        written, checkpoint = disk_used(out), disk_used(f"{out}/checkpoint-2")
    disk = memory = 0
    with tempfile.TemporaryDirectory() as scratch:
        words = [binary, "resume", "--scratch", scratch, "--", *command(SIZES[name])]
        with subprocess.Popen(words, cwd=EXAMPLES) as run:
            while run.poll() is None:
                peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text())
                memory = int(peak[1]) * 1024 if peak else memory
                disk = max(disk, disk_used(scratch))
                time.sleep(0.2)
    if run.returncode not in (0, 1):
        sys.exit(f"resume ended with status {run.returncode}")
    return (
        f"{name}: a checkpoint is {checkpoint / 1e6:.1f} MB, and the program writes "
        f"{written / 1e6:.1f} MB; resume's peaks are {disk / 1e6:.1f} MB of disk "
        f"({disk / written:.2f}x) and {memory / 1e6:.0f} MB of memory"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="ci/resume_bench")
    parser.add_argument("binary", help=argparse.SUPPRESS)
    parser.add_argument("peer", help=argparse.SUPPRESS)
    parser.add_argument("--peer-on", nargs="*", choices=PROGRAMS, default=[*PROGRAMS])
    parser.add_argument("--space-on", nargs="*", choices=SIZES, default=[*SIZES])
    args = parser.parse_args()
    binary = str(Path(args.binary).resolve())
    for name in args.peer_on:
        print("\nRESULT", compare_with_peer(binary, args.peer, name), flush=True)
    for name in args.space_on:
        print("\nRESULT", measure_space(binary, name), flush=True)


if __name__ == "__main__":
    main()

"""Times `shardproof verify` on a large torch.save file against only reading that file.

Usage: python verify_speed.py SHARDPROOF [MIB]

It needs PyTorch, and writes a temporary file of 1024 MiB unless told otherwise. The file stays in
the page cache, where reading is fastest and the ratio therefore worst. The two take turns.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

ROUNDS = 7
TENSOR_MIB = 8


def seconds_to_run(*command: str | Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return time.perf_counter() - start


def main(binary: str, mebibytes: str = "1024") -> None:
    values = torch.randn(TENSOR_MIB << 18)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.pt")
        torch.save({str(i): values.clone() for i in range(int(mebibytes) // TENSOR_MIB)}, path)
        rounds = [
            (seconds_to_run("cat", path), seconds_to_run(binary, "verify", path))
            for _ in range(ROUNDS)
        ]
    reading, verifying = map(statistics.median, zip(*rounds, strict=True))
    print(f"{mebibytes} MiB: cat {reading:.3f} s, verify {verifying:.3f} s")
    print(f"ratio of the medians of {ROUNDS} runs: {verifying / reading:.2f}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])

"""The program that the binary runs to write the script and the report of `shardproof repro`."""

import sys
from pathlib import Path

from shardproof.repro.reproducer import write_reproducer

if __name__ == "__main__":
    sys.exit(write_reproducer(Path(sys.argv[1]), Path(sys.argv[2])))

"""The program that the binary runs for `shardproof report` and `shardproof compare`."""

import sys

from shardproof.reports.cli import main

if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

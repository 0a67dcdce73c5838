"""The `shardproof` command of the wheel. It replaces itself with the binary."""

import os
import signal
import sys

from .binary import binary_environment, find_binary


def main() -> None:
    # Python ignores these, and the binary and its children would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        binary = find_binary()
        os.execve(binary, [binary, *sys.argv[1:]], binary_environment())
    except OSError as error:
        print(f"shardproof: cannot start the binary: {error}", file=sys.stderr)
        sys.exit(3)


if __name__ == "__main__":
    main()

"""One rank of a Python subject: `python run_rank.py pytorch|FILE.py`, started by a warden."""

import sys

if __name__ == "__main__":
    from shardproof.rank.server import serve

    serve(sys.argv[1])

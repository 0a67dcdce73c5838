"""The program that a warden starts as one rank: `python run_rank.py pytorch|FILE.py`."""

import sys

if __name__ == "__main__":
    # A child that the subject spawns with multiprocessing imports this file again, and by then
    # this folder has left the search path. So the import must not be at the top.
    from shardproof.rank.server import serve

    serve(sys.argv[1])

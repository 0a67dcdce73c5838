"""The program that runs Python ranks.

python run_rank.py pytorch|FILE.py             as one rank, which a warden has started
python run_rank.py --fork-server SHARDPROOF    as the server from which ranks are forked
"""

import sys

# A child that the subject spawns with multiprocessing imports this file again, and by then this
# folder has left the search path. So the imports must not be at the top.
if __name__ == "__main__":
    from shardproof.rank.server import inherited_connection, serve

    if sys.argv[1] == "--fork-server":
        from shardproof.rank.fork_server import serve_forks

        serve_forks(inherited_connection(), sys.argv[2])
    else:
        serve(sys.argv[1], inherited_connection())

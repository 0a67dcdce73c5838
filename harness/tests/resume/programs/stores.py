"""stores.py OUT STORE [OPTION=NUMBER...]: a job that keeps its checkpoints in one of many ways.

It does not import PyTorch, so that a test can afford dozens of starts. It writes the watcher's
reports itself, unless it is given steps_seen=0.
"""

import json
import multiprocessing
import os
import sys
import threading
import time
import zlib

import store_kinds
from store_kinds import BARRIER, OPTIONS, OUT, STORE


def report(rank, before, after, step):
    def item(number):
        return ["float32[2]", number, ""]

    fields = {
        "rank": rank,
        "ranks": OPTIONS["ranks"],
        "versions": {},
        "optimizer": "only",
        "before": {"model/w": item(before[0]), "optimizer/state/w/momentum": item(before[1])},
        "after": {"model/w": item(after)},
        "inputs": [step],
        **{key: {} for key in ("first_buffers", "last_buffers", "generators")},
        **{key: [] for key in ("copies", "gradient_norms")},
        **{"is_training": True, "is_half_precision": False},
    }
    descriptor = os.open(os.environ["SHARDPROOF_STEPS"], os.O_WRONLY)
    os.write(descriptor, json.dumps(fields).encode())
    os.close(descriptor)


def train(rank):
    store = getattr(store_kinds, STORE)(rank)
    state = store.load() or {"step": 0, "weights": [1], "momentum": 0}
    while state["step"] < OPTIONS["steps"]:
        before = state["weights"][0], state["momentum"]
        state["momentum"] = zlib.crc32(f"{before} {state['step']} {rank}".encode())
        state["weights"][0] = zlib.crc32(f"{before[0]} {state['momentum']}".encode())
        BARRIER.wait()
        if OPTIONS["steps_seen"]:
            report(rank, before, state["weights"][0], state["step"])
        state["step"] += 1
        if OPTIONS["log"]:
            with open(OUT / "train.log", "a") as log:
                print(time.time(), state["step"], file=log)
        if state["step"] % OPTIONS["every"] == 0:
            copies = not isinstance(store, store_kinds.BackgroundWithoutCopy)
            store.save({**state, "weights": list(state["weights"])} if copies else state)
    store.finish()


def train_or_abort(rank):
    try:
        train(rank)
    except BaseException:
        BARRIER.abort()
        raise


if __name__ == "__main__":
    context = multiprocessing.get_context("fork")
    others = [
        context.Process(target=train_or_abort, args=(each,), daemon=True)
        for each in range(1, OPTIONS["ranks"])
    ]
    for process in others:
        process.start()
    try:
        train_or_abort(0)
    except threading.BrokenBarrierError:
        others[0].join()
        sys.exit(1)
    for process in others:
        process.join()

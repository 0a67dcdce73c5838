"""Sound and faulty ways of keeping checkpoints, for stores.py."""

import ctypes
import json
import mmap
import multiprocessing
import os
import pickle
import shutil
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

OUT, STORE = Path(sys.argv[1]), sys.argv[2]
OPTIONS = {"steps": 11, "every": 3, "ranks": 1, "steps_seen": 1, "log": 0, "megabytes": 0}
OPTIONS.update({word.split("=")[0]: int(word.split("=")[1]) for word in sys.argv[3:]})
BARRIER = multiprocessing.Barrier(OPTIONS["ranks"])


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def encode(state):
    return pickle.dumps({**state, "padding": bytes(300)})


def write(path, state):
    with open(path, "wb", buffering=0) as file:
        file.write(encode(state))
        for _ in range(OPTIONS["megabytes"] * 16):
            file.write(bytes(1 << 16))
        os.fsync(file.fileno())


def read(path):
    with open(path, "rb") as file:
        return pickle.load(file)


def replace(path, data, syncs_file=True, syncs_folder=True):
    descriptor, temporary = tempfile.mkstemp(dir=path.parent)
    os.write(descriptor, data)
    if syncs_file:
        os.fsync(descriptor)
    os.close(descriptor)
    os.replace(temporary, path)
    if syncs_folder:
        sync(path.parent)


def numbered(pattern="step-*"):
    return sorted(OUT.glob(pattern), key=lambda path: int(path.name.split("-")[1]))


class Atomic:
    path = OUT / "latest.pkl"

    def __init__(self, rank):
        self.rank = rank

    def save(self, state):
        replace(self.path, encode(state))

    def load(self):
        return read(self.path) if self.path.exists() else None

    def finish(self):
        pass


class Unsynced(Atomic):
    def save(self, state):
        replace(self.path, encode(state), syncs_file=False)


class UnsyncedFolder(Atomic):
    def save(self, state):
        replace(self.path, encode(state), syncs_folder=False)


class SyncsEverything(Atomic):
    def save(self, state):
        (OUT / "new").write_bytes(encode(state))
        descriptor = os.open(OUT, os.O_RDONLY)
        ctypes.CDLL(None).syncfs(descriptor)
        os.replace(OUT / "new", self.path)
        ctypes.CDLL(None).syncfs(descriptor)


class OpensSynchronous(Atomic):
    def save(self, state):
        descriptor = os.open(OUT / "new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_SYNC)
        os.writev(descriptor, [encode(state)[:9], encode(state)[9:]])
        os.replace(OUT / "new", self.path)
        sync(OUT)


class InPlace(Atomic):
    def save(self, state):
        write(self.path, state)


class StartsOver(InPlace):
    """Takes a damaged checkpoint for none."""

    def load(self):
        try:
            return super().load()
        except (EOFError, pickle.UnpicklingError):
            return None


class Crashes(StartsOver):
    def load(self):
        if self.path.exists() and super().load() is None:
            os.kill(os.getpid(), signal.SIGSEGV)
        return super().load()


class DeletesFirst(Atomic):
    def save(self, state):
        self.path.unlink(missing_ok=True)
        super().save(state)


class Staged(Atomic):
    """Moves the file in from TMPDIR, which on a cluster is a copy."""

    def save(self, state):
        write(Path(tempfile.gettempdir()) / "staged", state)
        shutil.move(Path(tempfile.gettempdir()) / "staged", self.path)


class Mapped(Atomic):
    def save(self, state, path=OUT / "new"):
        data = encode(state)
        with open(path, "a+b") as file:
            file.truncate(len(data))
            mapping = mmap.mmap(file.fileno(), len(data))
        mapping[:] = data
        mapping.flush()
        mapping.close()
        os.replace(path, self.path)
        sync(OUT)


class MappedInPlace(Mapped):
    def save(self, state):
        super().save(state, self.path)


class Appends(Atomic):
    """Builds the new file by appending, and so keeps what an interrupted save has left in it."""

    def save(self, state):
        with open(OUT / "new", "ab") as file:
            file.write(encode(state))
        os.replace(OUT / "new", self.path)


class Locks(Atomic):
    """Waits for a lock file that an interrupted save never removes."""

    def save(self, state):
        while (OUT / "lock").exists():
            time.sleep(0.2)
        (OUT / "lock").touch()
        super().save(state)
        (OUT / "lock").unlink()


class Folders(Atomic):
    """Renames a finished folder, and keeps the last two."""

    clears = True

    def save(self, state):
        partial = OUT / f"partial-{state['step']}"
        if self.clears:
            shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        write(partial / "state.pkl", state)
        partial.rename(OUT / f"step-{state['step']}")
        sync(OUT)
        for old in numbered()[:-2]:
            shutil.rmtree(old)

    def choose(self):
        return numbered()[-1]

    def load(self):
        return read(self.choose() / "state.pkl") if numbered() else None


class TripsOverLeftover(Folders):
    clears = False


class Files(Atomic):
    def save(self, state):
        replace(OUT / f"step-{state['step']}", encode(state))

    def choose(self):
        return numbered()[-1]

    def load(self):
        return read(self.choose()) if numbered() else None


class ByTime(Files):
    def save(self, state):
        time.sleep(0.02)
        super().save(state)

    def choose(self):
        by_change = max(OUT.glob("step-*"), key=os.path.getctime)
        assert by_change == max(OUT.glob("step-*"), key=os.path.getmtime)
        return by_change


class Alphabetical(Files):
    def choose(self):
        return max(OUT.glob("step-*"))


class FallsBack(Atomic):
    """Writes in place, and passes over a damaged checkpoint."""

    errors = (EOFError, pickle.UnpicklingError)

    def save(self, state):
        write(OUT / f"step-{state['step']}", state)

    def load(self):
        for path in reversed(numbered()):
            try:
                return read(path)
            except self.errors:
                continue
        return None


class FallsBackIfEmpty(FallsBack):
    errors = (EOFError,)


class FallsBackTooFar(FallsBack):
    def load(self):
        state = super().load()
        is_newest = not state or numbered()[-1].name == f"step-{state['step']}"
        return state if is_newest else read(numbered()[0])


class Linked(Atomic):
    link = staticmethod(os.symlink)

    def save(self, state):
        write(OUT / f"step-{state['step']}", state)
        (OUT / "new").unlink(missing_ok=True)
        self.link(OUT / f"step-{state['step']}", OUT / "new")
        os.replace(OUT / "new", self.path)
        sync(OUT)


class HardLinked(Linked):
    link = staticmethod(os.link)


class LinkedFirst(Atomic):
    def save(self, state):
        (OUT / "new").unlink(missing_ok=True)
        os.symlink(f"step-{state['step']}", OUT / "new")
        os.replace(OUT / "new", self.path)
        write(OUT / f"step-{state['step']}", state)


class Marked(Atomic):
    """Each rank writes a file, and rank 0 then names the step."""

    def wait(self):
        BARRIER.wait()

    def publish(self, step):
        if self.rank == 0:
            replace(OUT / "latest", str(step).encode())

    def save(self, state):
        write(OUT / f"step-{state['step']}-{self.rank}", state)
        self.wait()
        self.publish(state["step"])

    def load(self):
        marker = OUT / "latest"
        return read(OUT / f"step-{marker.read_text()}-{self.rank}") if marker.exists() else None


class NoBarrier(Marked):
    def wait(self):
        time.sleep(0.1)


class StaleMarker(Marked):
    def publish(self, step):
        if not (OUT / "latest").exists():
            super().publish(step)


class PerRank(Atomic):
    """Each rank replaces its own file, so a kill can leave them at different steps."""

    @property
    def path(self):
        return OUT / f"rank{self.rank}.pkl"


class Background(Marked):
    """Writes in a thread, and publishes the checkpoint when the next save begins."""

    pending = None

    def save(self, state):
        self.finish()
        arguments = (OUT / f"step-{state['step']}-{self.rank}", dict(state))
        self.pending = state["step"], threading.Thread(target=write, args=arguments)
        self.pending[1].start()

    def finish(self):
        if self.pending:
            self.pending[1].join()
            self.wait()
            self.publish(self.pending[0])


class BackgroundWithoutCopy(Background):
    """Saves the weights as they are when the thread gets to them, beside the right step."""

    def save(self, state):
        super().save(state)
        time.sleep(0.05)


class Text(Atomic):
    path = OUT / "state.json"

    def save(self, state):
        replace(self.path, json.dumps({**state, "time": time.time()}).encode())

    def load(self):
        return json.loads(self.path.read_text()) if self.path.exists() else None


class TextWithoutMomentum(Text):
    def load(self):
        state = super().load()
        return state and {**state, "momentum": 0}


class Outside(Atomic):
    """Only the marker is under OUT."""

    path = Path("elsewhere.pkl")

    def save(self, state):
        write(self.path, state)
        write(OUT / "marker", {})


class Never(Atomic):
    def load(self):
        return None

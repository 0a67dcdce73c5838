"""Moves state dicts between ranks. docs/contract.md states each function's promise.

Rank numbers are global. `group` is a process group, by default that of all ranks. `into` is a
template: a state to fill in place, whose meta tensors get their memory on `device`.
"""

from __future__ import annotations

import pickle
from collections.abc import Mapping
from functools import partial
from typing import Any, Iterable

import torch

from . import _native
from .connections import connections_of
from .errors import Error
from .filling import Filling
from .leaves import Leaves
from .operands import Agreement, Operand, Template

# A receiver without a template says this, and gets the layouts of the sender's sharded tensors.
_WANTS_LAYOUTS = b"layouts"
_NO_DATA = _native.MapLocation([], torch.device("meta"))


def _map_location(given: Any, into: Any) -> _native.MapLocation:
    if given is not None and into is not None:
        raise Error("map_location is for new tensors, and cannot be used with into")
    devices = dict(given) if isinstance(given, Mapping) else {"*": given}
    otherwise = devices.pop("*", None)
    return _native.MapLocation(
        [(torch.device(sender), torch.device(own)) for sender, own in devices.items()],
        None if otherwise is None else torch.device(otherwise),
    )


def _listed(ranks: int | Iterable[int]) -> list[int]:
    return [ranks] if isinstance(ranks, int) else list(ranks)


def gather(
    state: Any,
    *,
    to: int | Iterable[int] | None = None,
    cpu_offload: bool = False,
    group: Any = None,
) -> Any:
    """Returns the state with whole tensors for its sharded ones, on all ranks or those in `to`. The
    others get an empty dict. Every rank of the group calls it.
    """
    connections = connections_of("gather", group)
    with connections.lock:
        own = connections.for_transfers()
        with Agreement(own, "gather"):
            source, ranks = Operand(state), None if to is None else _listed(to)
        return _native.gather(source.state, own, ranks, cpu_offload).to_python(source.leaves)


def local(state: Any) -> Any:
    """Returns the state with this rank's own part of each sharded tensor. It involves no other."""
    source = Operand(state)
    return _native.local(source.state).to_python(source.leaves)


def consolidate(state: Any, to: int, *, group: Any = None) -> Any:
    """Returns the union of all ranks' states on rank `to`, in new CPU memory. The others get an
    empty dict. Every rank of the group calls it.
    """
    connections = connections_of("consolidate", group)
    with connections.lock:
        own = connections.for_transfers()
        with Agreement(own, "consolidate"):
            source = Operand(state)
        return _native.consolidate(source.state, to, own).to_python(source.leaves)


def send(state: Any, dst: int, *, group: Any = None) -> None:
    """Sends what this rank holds, shards as shards. Rank `dst` calls `recv`."""
    connections = connections_of("send", group)
    with connections.lock:
        pair, name = connections.to_peer("send", dst), f"send from {connections.rank}"
        with Agreement(pair, "send", name) as first:
            source = Operand(state)
        if first.note == _WANTS_LAYOUTS:
            with Agreement(pair, "send", name) as second:
                second.note = pickle.dumps(source.layouts())
        operation = partial(_native.send, source.state, dst, pair)
        Filling("send", pair, None, operation, operation).run()


def recv(
    src: int,
    *,
    into: Any = None,
    like: Any = None,
    map_location: Any = None,
    device: Any = None,
    group: Any = None,
) -> Any:
    """Returns what rank `src` sends, in the template `into`, or else in new memory.

    Args:
        like: a template that the state must fit, and whose layout the new tensors take. Without a
            template, a sharded tensor describes the sender's shard on the sender's mesh.
        map_location: the device of the new tensors, or a dict from the sender's devices to this
            rank's, in which "*" stands for any.
    """
    connections = connections_of("recv", group)
    with connections.lock:
        pair, name = connections.to_peer("recv", src), f"send from {src}"
        leaves = Leaves(connections.group)
        with Agreement(pair, "recv", name) as first:
            devices = _map_location(map_location, into)
            if into is not None and like is not None:
                raise Error("it takes into or like, but not both")
            template = None if into is None else Template(into, device)
            model = None if like is None else Operand(like, is_template=True)
            if model:
                leaves.layouts = model.layouts()
            elif not template:
                first.note = _WANTS_LAYOUTS
        if not template and not model:
            with Agreement(pair, "recv", name) as second:
                pass
            leaves.layouts = pickle.loads(second.note)

        def operation() -> _native.Result | None:
            if not template:
                return _native.recv(src, pair, model.state if model else None, devices)
            _native.recv_into(template.state, src, pair, template.device)
            return None

        outline = partial(_native.recv, src, pair, None, _NO_DATA)
        return Filling("recv", pair, template, operation, outline).run(leaves)


def broadcast(
    state: Any,
    src: int,
    *,
    into: Any = None,
    map_location: Any = None,
    device: Any = None,
    group: Any = None,
) -> Any:
    """Gives every rank the unsharded `state` of rank `src`, and ignores the others'.

    A rank with a template gets only its own shards. One without gets new tensors, on
    `map_location` as in `recv`, and `src` then gets its own state back.
    """
    connections = connections_of("broadcast", group)
    with connections.lock:
        own, is_source = connections.for_transfers(), connections.rank == src
        with Agreement(own, "broadcast"):
            devices = _map_location(map_location, into)
            source = Operand(state if is_source else None)
            template = None if into is None else Template(into, device)

        def operation() -> _native.Result | None:
            if not template:
                result = _native.broadcast(source.state, src, own, devices)
                return None if is_source else result
            _native.broadcast_into(source.state, template.state, src, own, template.device)
            return None

        outline = partial(_native.broadcast, source.state, src, own, _NO_DATA)
        received = Filling("broadcast", own, template, operation, outline).run()
        return state if is_source and not template else received


def reshard(
    state: Any,
    into: Any,
    *,
    src: int | Iterable[int],
    dst: int | Iterable[int],
    replicas_from: int | None = None,
    strict: bool = True,
    cast: bool = False,
    device: Any = None,
    group: Any = None,
) -> Any:
    """Fills the template of each rank in `dst` from the states of the ranks in `src`, whatever the
    two layouts are. Returns the template on those ranks, and None on the others.

    Every rank of the group calls it. The other options are those of `save` and `load`.
    """
    connections = connections_of("reshard", group)
    with connections.lock:
        own = connections.for_transfers()
        with Agreement(own, "reshard"):
            senders, receivers = _listed(src), _listed(dst)
            sends, receives = connections.rank in senders, connections.rank in receivers
            if (sends and state is None) or (receives and into is None):
                raise Error("each rank in src needs a state, and each in dst a template")
            source = Operand(state if sends else None)
            template = Template(into if receives else None, device)
            options = _native.ReshardOptions(
                senders, receivers, replicas_from, strict, cast, template.device
            )
        operation = partial(_native.reshard, source.state, template.state, own, options)
        return Filling("reshard", own, template, operation).run()

"""Walks over trees, and converts them to and from the protocol's JSON (docs/protocol.md).

A tree is made of nested dicts, lists and tuples. Anything else in it is a leaf. A path is the
sequence of keys that leads to a node.
"""

from __future__ import annotations

import struct
from typing import Any, Callable, Iterator, Sequence

_MAX_DEPTH = 200


def leaves(tree: Any, _within: tuple[int, ...] = ()) -> Iterator[Any]:
    """Yields the leaves. It skips a container that contains itself or is nested too deeply."""
    if not isinstance(tree, (dict, list, tuple)):
        yield tree
    elif id(tree) not in _within and len(_within) < _MAX_DEPTH:
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item, (*_within, id(tree)))


def get_at(tree: Any, path: Sequence[Any]) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def set_at(tree: Any, path: Sequence[Any], value: Any) -> Any:
    """Returns `tree` with `value` at `path`. Dicts and lists are changed in place."""
    if not path:
        return value
    key = path[0]
    item = set_at(tree[key], path[1:], value)
    if not isinstance(tree, tuple):
        tree[key] = item
    elif item is not tree[key]:
        return (*tree[:key], item, *tree[key + 1 :])
    return tree


def decode(node: Any, tensors: Sequence[Any] = ()) -> Any:
    """Returns the tree that the JSON stands for. Its tensor nodes are positions in `tensors`."""
    if isinstance(node, list):
        return [decode(item, tensors) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "float":
        return struct.unpack("<d", struct.pack("<Q", content))[0]
    if tag == "bytes":
        return bytes.fromhex(content)
    if tag == "tuple":
        return tuple(decode(content, tensors))
    if tag == "dict":
        return {key: decode(item, tensors) for key, item in content}
    if tag == "tensor":
        return tensors[content]
    raise ValueError(f"not a node of the protocol: {node}")


def other(description: str) -> dict[str, str]:
    """Returns the node for a value that the protocol cannot encode."""
    return {"other": description}


def _type_name(value: Any) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", "", 1)


def _is_key(value: Any) -> bool:
    """Returns whether the value is a string or an integer that JSON can carry exactly."""
    if type(value) is str:
        return value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value)
    return type(value) is int and -(2**63) <= value < 2**63


def encode(tree: Any, encode_tensor: Callable[[Any], Any], _within: tuple[int, ...] = ()) -> Any:
    """Returns the JSON for a tree, going by exact types, except that any dict counts as a dict.

    `encode_tensor` is given each leaf of an unknown type, and returns None if that is not a tensor.
    """
    kind = type(tree)
    if tree is None or kind is bool or _is_key(tree):
        return tree
    if kind is int:
        return other("an int of more than 64 bits")
    if kind is str:
        return other("a str with a lone surrogate")
    if kind is float:
        return {"float": struct.unpack("<Q", struct.pack("<d", tree))[0]}
    if kind is bytes:
        return {"bytes": tree.hex()}
    if kind not in (list, tuple) and not isinstance(tree, dict):
        return encode_tensor(tree) or other(f"an object of type {_type_name(tree)}")
    if id(tree) in _within:
        return other(f"a {_type_name(tree)} that contains itself")
    if len(_within) >= _MAX_DEPTH:
        return other(f"containers nested more than {_MAX_DEPTH} deep")

    within = (*_within, id(tree))
    if not isinstance(tree, dict):
        items = [encode(item, encode_tensor, within) for item in tree]
        return items if kind is list else {"tuple": items}
    for key in tree:
        if not _is_key(key):
            return other(f"a dict with a key of type {_type_name(key)}")
    return {"dict": [[key, encode(item, encode_tensor, within)] for key, item in tree.items()]}

"""Walks over states, and the protocol's spelling of them."""

from __future__ import annotations

import struct
from typing import Any, Callable, Iterator, Sequence

_DEEPEST = 200


def leaves(tree: Any, _within: tuple[int, ...] = ()) -> Iterator[Any]:
    """Yields what is not a dict, list or tuple. A container inside itself is passed over."""
    if not isinstance(tree, (dict, list, tuple)):
        yield tree
    elif id(tree) not in _within and len(_within) < _DEEPEST:
        for item in tree.values() if isinstance(tree, dict) else tree:
            yield from leaves(item, (*_within, id(tree)))


def at(tree: Any, path: Sequence[Any]) -> Any:
    for key in path:
        tree = tree[key]
    return tree


def put(tree: Any, path: Sequence[Any], value: Any) -> Any:
    """Returns `tree` with `value` at `path`. Dicts and lists change in place."""
    if not path:
        return value
    key = path[0]
    item = put(tree[key], path[1:], value)
    if not isinstance(tree, tuple):
        tree[key] = item
    elif item is not tree[key]:
        return (*tree[:key], item, *tree[key + 1 :])
    return tree


def decode(node: Any, tensors: Sequence[Any] = ()) -> Any:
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
    return {"other": description}


def _type_name(value: Any) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".replace("builtins.", "", 1)


def _is_key(value: Any) -> bool:
    if type(value) is str:
        return value.isascii() or not any("\ud800" <= letter <= "\udfff" for letter in value)
    return type(value) is int and -(2**63) <= value < 2**63


def encode(tree: Any, encode_tensor: Callable[[Any], Any], _within: tuple[int, ...] = ()) -> Any:
    """Spells `tree` by exact types. `encode_tensor` returns None for what is not a tensor."""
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
    if len(_within) >= _DEEPEST:
        return other(f"containers nested more than {_DEEPEST} deep")

    within = (*_within, id(tree))
    if not isinstance(tree, dict):
        items = [encode(item, encode_tensor, within) for item in tree]
        return items if kind is list else {"tuple": items}
    for key in tree:
        if not _is_key(key):
            return other(f"a dict with a key of type {_type_name(key)}")
    return {"dict": [[key, encode(item, encode_tensor, within)] for key, item in tree.items()]}

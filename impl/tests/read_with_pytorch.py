"""Checks that PyTorch reads what pytorch_test.cpp has written.

Usage: read_with_pytorch.py checkpoint FOLDER KEY_OF_THE_GROUPS
       read_with_pytorch.py copies EXPECTED.json FOLDER [EXPECTED.json FOLDER ...]
       read_with_pytorch.py record FILE
"""

import io
import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp


def patterned(dtype: torch.dtype) -> torch.Tensor:
    data = torch.arange(1, 1 + 6 * dtype.itemsize, dtype=torch.uint8).reshape(3, -1)
    return (data % 2 if dtype == torch.bool else data).view(dtype)


def expected_state(dtype_names: list[str]) -> dict[str, Any]:
    w = torch.arange(20.0).reshape(4, 5)
    return {
        "dtypes": {name: patterned(getattr(torch, name)) for name in dtype_names},
        "w": w,
        "tied": w,
        "scalar": torch.tensor(3.0),
        "empty": torch.empty(0, 2),
        "pair": (torch.arange(2.0), torch.empty(0), "x"),
        "groups": [{"lr": 0.003, "betas": (0.9, 0.999)}, {"lr": 1}],
        "values": [None, True, 1 << 40, -300, "héllo", b"\x01\xff"],
    }


def template(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        zeros = torch.zeros(node.numel() * node.element_size(), dtype=torch.uint8)
        return zeros.view(node.dtype).reshape(node.shape) if node.numel() else node
    if isinstance(node, dict):
        return {key: template(value) for key, value in node.items()}
    if isinstance(node, list) and isinstance(node[0], dict):
        return [template(item) for item in node]
    return "stale"


def comparable(node: Any) -> Any:
    if isinstance(node, torch.Tensor):
        data = node.reshape(-1).view(torch.uint8).tolist() if node.numel() else []
        return node.dtype, node.shape, data
    if isinstance(node, dict):
        return {key: comparable(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return type(node), [comparable(item) for item in node]
    return type(node), node


def check_checkpoint(folder: str, groups_key: str) -> None:
    reader = dcp.FileSystemReader(folder)
    keys = reader.read_metadata().state_dict_metadata
    assert groups_key in keys
    dtype_names = [key.split(".")[1] for key in keys if key.startswith("dtypes.")]
    assert len(dtype_names) >= 17, dtype_names
    expected = expected_state(dtype_names)
    state = template(expected)
    dcp.load_state_dict(state, reader, no_dist=True)
    for key, value in expected.items():
        assert comparable(state[key]) == comparable(value), (folder, key, state[key])


def check_copy(expected_file: str, folder: str) -> None:
    items = json.loads(Path(expected_file).read_text(encoding="utf-8"))["items"]
    objects = {key: item["repr"] for key, item in items.items() if item["kind"] == "object"}
    state = dict.fromkeys(objects, "stale")
    dcp.load_state_dict(state, dcp.FileSystemReader(folder), no_dist=True)
    for key, value in state.items():
        shown = f"BytesIO({value.getvalue()!r})" if isinstance(value, io.BytesIO) else repr(value)
        # A state has plain dicts and tuples in place of these.
        if not any(name in objects[key] for name in ("Counter", "OrderedDict", "torch.Size")):
            assert shown.startswith(objects[key].rstrip(".")), (key, shown, objects[key])


def check_record(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    assert torch.load(path, weights_only=True).tolist() == [1, 2, 3]


def main(what: str, *arguments: str) -> None:
    if what == "record":
        check_record(*arguments)
    elif what == "checkpoint":
        check_checkpoint(*arguments)
    else:
        for i in range(0, len(arguments), 2):
            check_copy(*arguments[i : i + 2])
    print("as expected")


if __name__ == "__main__":
    main(*sys.argv[1:])

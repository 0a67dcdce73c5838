"""Checks that PyTorch reads what pytorch_test.cpp has written.

Usage: read_with_pytorch.py checkpoints CURRENT_RULE_FOLDER OLD_RULE_FOLDER DTYPE...
       read_with_pytorch.py record FILE
"""

import sys
import zipfile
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


def check_checkpoint(folder: str, dtype_names: list[str], groups_key: str) -> None:
    assert groups_key in dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
    expected = expected_state(dtype_names)
    state = template(expected)
    dcp.load(state, checkpoint_id=folder)
    for key, value in expected.items():
        assert comparable(state[key]) == comparable(value), (folder, key, state[key])


def check_record(path: str) -> None:
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    assert torch.load(path, weights_only=True).tolist() == [1, 2, 3]


def main(what: str, *arguments: str) -> None:
    if what == "record":
        check_record(*arguments)
    else:
        current, old, *dtype_names = arguments
        check_checkpoint(current, dtype_names, "groups.0.lr")
        check_checkpoint(old, dtype_names, "groups")
    print("as expected")


if __name__ == "__main__":
    main(*sys.argv[1:])

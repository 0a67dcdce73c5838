"""The imports and the helper functions of a script. It gets only those that it uses.

The helpers are in `helpers/`, as source. A line there that ends in `#: feature` is kept only for a
case that has that feature, and one that ends in `#: not feature` only for the others.
"""

from __future__ import annotations

import ast
import functools
import re
from pathlib import Path
from typing import Container, Mapping

_PLAIN_IMPORTS = (
    *("errno", "faulthandler", "functools", "inspect", "itertools", "os", "random", "re"),
    *("resource", "signal", "subprocess", "sys", "tempfile", "threading", "time"),
)
_STANDARD = {
    **{name: f"import {name}" for name in _PLAIN_IMPORTS},
    "importlib": "import importlib.util",
    "contextmanager": "from contextlib import contextmanager",
    "futures": "from concurrent import futures",
    "namedtuple": "from collections import namedtuple",
    "Path": "from pathlib import Path",
    "SimpleNamespace": "from types import SimpleNamespace",
    "timedelta": "from datetime import timedelta",
}
_FROM_DISTRIBUTED = {
    "._functional_collectives": "AsyncCollectiveTensor",
    "._state_dict_utils": "_broadcast_state_dict _gather_state_dict",
    ".checkpoint._pg_transport": "PGTransport",
    ".checkpoint.state_dict": """StateDictOptions get_model_state_dict get_optimizer_state_dict
        set_model_state_dict set_optimizer_state_dict""",
    ".checkpoint.state_dict_loader": "_load_state_dict_from_keys",
    ".checkpoint.state_dict_saver": "async_save",
    ".device_mesh": "DeviceMesh init_device_mesh",
    ".fsdp": "FullyShardedDataParallel fully_shard",
    ".optim": "ZeroRedundancyOptimizer",
    ".optim.zero_redundancy_optimizer": "_broadcast_object",
    ".tensor": "DTensor Partial Replicate Shard",
    ".tensor.placement_types": "_StridedShard",
}
_THIRD_PARTY = {
    "numpy": "import numpy",
    "torch": "import torch",
    "dist": "import torch.distributed as dist",
    "funcol": "import torch.distributed._functional_collectives as funcol",
    "sharding": "import torch.distributed._shard.sharded_tensor as sharding",
    "dcp": "import torch.distributed.checkpoint as dcp",
    "mp": "import torch.multiprocessing as mp",
    "DistributedDataParallel": "from torch.nn.parallel import DistributedDataParallel",
    **{
        name: f"from torch.utils._pytree import {name}"
        for name in ("tree_leaves", "tree_map", "tree_map_only")
    },
    **{
        name: f"from torch.distributed{module} import {name}"
        for module, names in _FROM_DISTRIBUTED.items()
        for name in names.split()
    },
}
# These work both before PyTorch 2.5, in which DTensor became public, and after.
_FOR_OLD_RELEASES = {
    **{
        name: f"from torch.distributed._tensor import {name}"
        for name in ("DTensor", "Replicate", "Shard")
    },
    "Partial": """try:
    from torch.distributed._tensor import Partial
except ImportError:
    from torch.distributed._tensor.placement_types import _Partial as Partial""",
}
_MARK = re.compile(r" *#: (not )?(\w+)$")


@functools.lru_cache(maxsize=None)
def _helpers() -> dict[str, str]:
    """Returns the source of each helper by its name. Two blank lines separate them."""
    files = sorted(Path(__file__).with_name("helpers").glob("*.py.in"))
    sources = [part for file in files for part in file.read_text("utf-8").strip().split("\n\n\n")]
    return {re.findall(r"(?m)^(?:def |class )?(\w+)", source)[0]: source for source in sources}


def defined_names() -> set[str]:
    return {*_STANDARD, *_THIRD_PARTY, *_helpers()}


def _with_features(source: str, features: Container[str]) -> str:
    kept = []
    for line in source.split("\n"):
        mark = _MARK.search(line)
        if mark is None or (mark[2] in features) != bool(mark[1]):
            kept.append(_MARK.sub("", line))
    return "\n".join(kept)


def _names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def _import_block(table: Mapping[str, str], used: Container[str]) -> str:
    lines = sorted({line for name, line in table.items() if name in used})
    by_module: dict[str, list[str]] = {}
    for line in lines:
        if line.startswith("from"):
            by_module.setdefault(line.split()[1], []).append(line.split()[-1])
    block = [line for line in lines if line.startswith("import")]
    for module, names in by_module.items():
        line = f"from {module} import {', '.join(names)}"
        listed = "".join(f"    {name},\n" for name in names)
        block.append(line if len(line) <= 100 else f"from {module} import (\n{listed})")
    return "\n".join(block + [line for line in lines if line.startswith("try")])


def support_for(
    code: str, constants: Mapping[str, str], features: Container[str]
) -> tuple[str, list[str]]:
    """Returns what `code` needs: the imports and constants for above it, and helpers for below."""
    helpers = {name: _with_features(source, features) for name, source in _helpers().items()}
    sources = {**constants, **helpers}
    used: set[str] = set()
    new = _names_in(code)
    while new:
        used |= new
        new = {name for each in new if each in sources for name in _names_in(sources[each])} - used
    third_party = {**_THIRD_PARTY, **(_FOR_OLD_RELEASES if "old_release" in features else {})}
    imports = f"{_import_block(_STANDARD, used)}\n\n{_import_block(third_party, used)}"
    definitions = "\n".join(source for name, source in constants.items() if name in used)
    early = [name for name in helpers if name in _names_in(definitions)]
    above = "\n\n\n".join([imports, *(helpers[name] for name in early)])
    below = [source for name, source in helpers.items() if name in used and name not in early]
    return above + "\n" * (3 if early else 2) + definitions, below

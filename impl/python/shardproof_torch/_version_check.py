"""Refuses another PyTorch than the one that the extension was built against, which could crash."""

from importlib import resources

import torch

_BUILT_FOR = resources.files(__package__).joinpath("torch_version.txt").read_text("utf-8").strip()

if str(torch.__version__) != _BUILT_FOR:
    raise ImportError(
        f"shardproof_torch was built for PyTorch {_BUILT_FOR}, but this is {torch.__version__}. "
        "Build it again, with: pip install --force-reinstall --no-cache-dir FOLDER/impl/python"
    )

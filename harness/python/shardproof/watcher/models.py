"""Finding a program's models, and naming their tensors alike in every run.

A model is an outermost module that is called and has parameters or buffers. Its tensors' keys
start with a qualifier in braces, as in "{Sequential 1a2b3c4d}0.weight". The qualifier tells several
models apart, and messages leave it out where they can.
"""

from __future__ import annotations

import gc
import re
import weakref
import zlib
from typing import Iterator

import torch

from .digests import Digest, digest_tensor

# These hold a model and call it. DDP first copies rank 0's buffers, so the inner call is observed.
_WRAPPERS = {"DistributedDataParallel", "DataParallel", "OptimizedModule"}
_WRAPPER_NAMES = re.compile(r"(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")


def _signature(module: torch.nn.Module) -> str:
    """Describes the module's class and its parameters' names and shapes, however it is sharded."""
    kind = re.sub("^FSDP", "", type(module).__name__)
    shapes = [(name, tuple(each.shape)) for name, each in _parameters(module)]
    return f"{kind} {zlib.crc32(repr(shapes).encode()):08x}"


def _parameters(module: torch.nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    for name, parameter in module.named_parameters():
        if not torch.nn.parameter.is_lazy(parameter):
            yield _WRAPPER_NAMES.sub("", name), parameter


class Model:
    """Refers to its module weakly, so that the program can free it."""

    def __init__(self, module: torch.nn.Module) -> None:
        self.module = weakref.ref(module)
        self.qualifier = ""  # Set by Models.qualify.

    def parameters(self) -> list[tuple[str, torch.Tensor]]:
        module = self.module()
        return [] if module is None else list(_parameters(module))

    def digest_buffers(self) -> dict[str, Digest]:
        """Leaves out the buffers that a state dict would, such as caches."""
        module, found = self.module(), {}
        for prefix, owner in [] if module is None else module.named_modules():
            for name, buffer in owner.named_buffers(recurse=False):
                if name not in owner._non_persistent_buffers_set:
                    digest = digest_tensor(buffer)
                    if digest:
                        found[_WRAPPER_NAMES.sub("", f"{prefix}.{name}".lstrip("."))] = digest
        return found


class Models:
    def __init__(self) -> None:
        # By the id of each module that has been called, or that is part of a model. The weak
        # reference shows when an id has passed to a new module.
        self._owners: dict[int, tuple[weakref.ref[torch.nn.Module], Model | None]] = {}
        self._counts: dict[str, int] = {}
        self._copies: list[Model] | None = None

    def owner_of(self, module: torch.nn.Module) -> Model | None:
        known = self._owners.get(id(module))
        if known and known[0]() is module and (known[1] is None or known[1].module() is not None):
            return known[1]
        is_wrapper = any(kind.__name__ in _WRAPPERS for kind in type(module).__mro__)
        is_empty = next(module.parameters(), None) is None and next(module.buffers(), None) is None
        model = None if is_wrapper or is_empty else Model(module)
        for part in module.modules() if model else [module]:
            self._owners[id(part)] = (weakref.ref(part), model)
        return model

    def qualify(self, models: list[Model], trained: set[int]) -> None:
        """Numbers models that are alike. The one that is trained comes first in every run."""

        def is_untrained(model: Model) -> bool:
            return not any(id(parameter) in trained for _, parameter in model.parameters())

        for model in sorted((each for each in models if not each.qualifier), key=is_untrained):
            module = model.module()
            if module is not None:
                signature = _signature(module)
                self._counts[signature] = self._counts.get(signature, 0) + 1
                model.qualifier = f"{{{signature} {self._counts[signature]}}}"

    def digest_copies(self, trained: list[Model]) -> list[int]:
        """Digests the other modules that are built like a trained one, as a moving average is.

        They are seldom called, so they are looked up once among Python's objects.
        """
        if self._copies is None:
            modules = [each for each in (model.module() for model in trained) if each is not None]
            kinds = {re.sub("^FSDP", "", type(each).__name__) for each in modules}
            signatures = {_signature(each) for each in modules}
            self._copies = [
                Model(each)
                for each in gc.get_objects()
                if issubclass(type(each), torch.nn.Module)
                and re.sub("^FSDP", "", type(each).__name__) in kinds
                and not any(each is module for module in modules)
                and _signature(each) in signatures
            ]
        digests = [[digest_tensor(each) for _, each in copy.parameters()] for copy in self._copies]
        return [zlib.crc32(repr(each).encode()) for each in digests]

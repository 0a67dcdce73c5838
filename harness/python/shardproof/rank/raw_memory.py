"""Reads and writes the memory of a plain tensor as bytes, whatever its dtype and strides."""

from __future__ import annotations

import ctypes
import gc
from typing import Sequence

import torch

# Poison is the byte that fills memory which the code under test must not read. The warden
# recognises it in a wrong result.
POISON = 0xDB

_INTEGER_OF_SIZE = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def view_of(
    storage: torch.UntypedStorage,
    dtype: torch.dtype,
    start: int,
    shape: Sequence[int],
    strides: Sequence[int],
) -> torch.Tensor:
    """Returns a tensor on the storage's memory. `start` and `strides` count elements."""
    if storage.device.type == "meta":
        return torch.empty_strided(shape, strides, dtype=dtype, device="meta")
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, start, shape, strides)


def bits_of(tensor: torch.Tensor) -> torch.Tensor:
    """Returns a view of the tensor's memory as integers, which every PyTorch release can copy.

    The view has one more dimension, because an element may be wider than the widest integer.
    """
    unit = min(tensor.element_size(), 8)
    units = tensor.element_size() // unit
    return view_of(
        tensor.untyped_storage(),
        _INTEGER_OF_SIZE[unit],
        tensor.storage_offset() * units,
        [*tensor.shape, units],
        [*(stride * units for stride in tensor.stride()), 1],
    )


def packed(tensor: torch.Tensor) -> torch.Tensor:
    """Returns the tensor's bits in row-major order on the host. It copies only if it must."""
    return bits_of(tensor.detach().resolve_conj().resolve_neg()).contiguous().cpu()


def memory_of(contiguous: torch.Tensor) -> memoryview:
    """Returns the bytes of a contiguous host tensor. They are valid only while the tensor lives.

    Unlike `Tensor.numpy`, this leaves the storage resizable.
    """
    size = contiguous.numel() * contiguous.element_size()
    if size == 0:
        return memoryview(bytearray())
    return memoryview((ctypes.c_char * size).from_address(contiguous.data_ptr())).cast("B")


def fits_its_storage(tensor: torch.Tensor) -> bool:
    """Returns False if the tensor's storage has been shrunk or freed, so that reading is unsafe."""
    if tensor.numel() == 0:
        return True
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride()))
    needed = (tensor.storage_offset() + last + 1) * tensor.element_size()
    return bool(needed <= tensor.untyped_storage().nbytes())


def poison(tensor: torch.Tensor) -> None:
    bits = bits_of(tensor)
    bits.copy_(torch.full([bits.element_size()], POISON, dtype=torch.uint8).view(bits.dtype))


def poison_storage(storage: torch.UntypedStorage) -> None:
    view_of(storage, torch.uint8, 0, [storage.nbytes()], [1]).fill_(POISON)


def storage_id(tensor: torch.Tensor) -> int:
    """Returns a number that is equal for tensors that share a storage, while that storage lives."""
    return int(tensor.untyped_storage()._cdata)


def release_free_memory() -> None:
    """Returns unused host memory to the system, so that the next call's use of it shows."""
    gc.collect()
    libc = ctypes.CDLL(None)
    if not hasattr(libc, "malloc_trim"):
        return
    libc.malloc_trim(0)
    # glibc sorts freed blocks lazily, up to 10,000 in each later allocation. These allocations do
    # that work now, so that the timed call does not pay for it.
    for _ in range(1000):
        bytearray(4096)

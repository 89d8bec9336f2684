"""Memory that gives a careless kernel away: it starts as NaN, and a guard band follows each tensor."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from amdkernel.harness.results import KernelError
from amdkernel.harness.tensors import DType, Tensor
from amdkernel.toolchain.fake_device import LastingMode

GUARD_BYTES = 1 << 14
_EMPTY = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_SMALL_BLOCK_BYTES = 1 << 20  # PyTorch serves requests up to this size from a pool of their own


@dataclass
class Block:
    name: str
    data: Tensor  # bytes, the guard band included
    size: int
    poison: int

    def check_guard(self) -> None:
        touched = (self.data[self.size :] != self.poison).nonzero()
        if len(touched):
            raise KernelError(
                "out-of-bounds",
                f"a store reached {int(touched[-1]) + 1} bytes past the end of {self.name}. Mask it.",
            )


class Inputs:
    """Holds a call's inputs. While their sizes stay the same, so do their addresses."""

    def __init__(self, guard_bytes: int) -> None:
        self.guard_bytes = guard_bytes
        self.blocks: dict[int, Block] = {}

    def place(self, inputs: Sequence[Any]) -> list[Any]:
        return [self._place(n, x) if isinstance(x, torch.Tensor) else x for n, x in enumerate(inputs)]

    def _place(self, number: int, tensor: Tensor) -> Tensor:
        source = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(tensor.untyped_storage())
        block = self.blocks.get(number)
        if not block or (block.size, block.poison) != (len(source), poison_byte(tensor.dtype)):
            block = self.blocks[number] = _allocate(f"input {number}", tensor, self.guard_bytes)
        block.data[: block.size].copy_(source)
        return _view(block, tensor)


class Poisoned(LastingMode):
    """Inside, torch.empty and its kin return poisoned, guarded memory."""

    def __init__(self, guard_bytes: int = GUARD_BYTES) -> None:
        super().__init__()
        self.guard_bytes = guard_bytes
        self.blocks: list[Block] = []

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.compiler.is_compiling() or getattr(function, "__name__", "") not in _EMPTY:
            return result
        if type(result) is not torch.Tensor or result.is_meta or not result.numel():
            return result
        if {"out", "pin_memory"}.intersection(kwargs or {}):
            return result
        self.blocks.append(_allocate(f"a new tensor of shape {list(result.shape)}", result, self.guard_bytes))
        return _view(self.blocks[-1], result).requires_grad_(result.requires_grad)


def poison_free_gpu_memory(size: int) -> None:
    """A C++ extension allocates behind Python's back, so leave only poisoned blocks for it to be given."""
    torch.cuda.empty_cache()
    sizes = [*sorted(_free_block_sizes(), reverse=True), 2 * size + (1 << 26), *[_SMALL_BLOCK_BYTES] * 8]
    held = [torch.full((size,), 0xFF, dtype=torch.uint8, device="cuda") for size in sizes]
    held.clear()


def poison_byte(dtype: DType) -> int:
    """Repeated, it is a NaN of every floating-point format."""
    return 0x80 if "fnuz" in str(dtype) else 0xFF


def _free_block_sizes() -> Iterator[int]:
    """Requests that take up the gaps in PyTorch's partly used segments."""
    if torch.cuda.get_allocator_backend() != "native":
        return
    for segment in torch.cuda.memory_snapshot():
        for size in (block["size"] for block in segment["blocks"] if block["state"] == "inactive"):
            is_split = segment["segment_type"] == "small" and size > _SMALL_BLOCK_BYTES
            yield from (_SMALL_BLOCK_BYTES, size - _SMALL_BLOCK_BYTES) if is_split else (size,)


def _allocate(name: str, like: Tensor, guard_bytes: int) -> Block:
    size, poison = like.untyped_storage().nbytes(), poison_byte(like.dtype)
    return Block(
        name, torch.full((size + guard_bytes,), poison, dtype=torch.uint8, device=like.device), size, poison
    )


def _view(block: Block, like: Tensor) -> Tensor:
    tensor = torch.empty(0, dtype=like.dtype, device=like.device)
    return tensor.set_(block.data.untyped_storage(), like.storage_offset(), like.shape, like.stride())

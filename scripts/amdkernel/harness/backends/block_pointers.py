"""Give the interpreter of Triton 3.9 and later the block pointers that many published kernels still use."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle


def restore_if_removed(on_use: Callable[[], None]) -> None:
    """Patches `tl` for the life of the process."""
    if "boundary_check" in inspect.signature(tl.load).parameters:
        return
    plain_load, plain_store = tl.load, tl.store

    def make_block_ptr(
        base: Any, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any
    ) -> Any:
        on_use()
        return _BlockPointer(base, *map(_integers, (shape, strides, offsets, block_shape)))

    @tl.core.builtin
    def load(
        pointer: Any, *rest: Any, boundary_check: Any = (), padding_option: str = "", **named: Any
    ) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return plain_load(pointer, *rest, **named)
        padding = float("nan") if padding_option == "nan" else 0
        return plain_load(*pointer.elements(boundary_check), padding, **named)

    @tl.core.builtin
    def store(pointer: Any, value: Any, *rest: Any, boundary_check: Any = (), **named: Any) -> Any:
        if not isinstance(pointer, _BlockPointer):
            return plain_store(pointer, value, *rest, **named)
        pointers, mask = pointer.elements(boundary_check)
        return plain_store(pointers, value, mask, **named)

    tl.make_block_ptr, tl.load, tl.store = make_block_ptr, load, store
    tl.advance = lambda base, offsets: base.advance(offsets)


@dataclass(frozen=True)
class _BlockPointer:
    base: Any
    shape: list[int]
    strides: list[int]
    offsets: list[int]
    block_shape: list[int]

    @property
    def dtype(self) -> Any:
        return self.base.dtype

    type = dtype

    def advance(self, offsets: Any) -> _BlockPointer:
        return replace(
            self, offsets=[sum(pair) for pair in zip(self.offsets, _integers(offsets), strict=True)]
        )

    def elements(self, boundary_check: Any) -> tuple[Any, Any]:
        """A pointer to each element of the block, and the mask of those inside the checked dimensions."""
        indices = [at + offset for at, offset in zip(np.indices(self.block_shape), self.offsets, strict=True)]
        inside = np.ones(self.block_shape, dtype=bool)
        for axis in _integers(boundary_check):
            inside &= (indices[axis] >= 0) & (indices[axis] < self.shape[axis])
        steps: Any = sum(at * stride for at, stride in zip(indices, self.strides, strict=True))
        width = max(self.dtype.element_ty.primitive_bitwidth // 8, 1)
        addresses = (self.base.handle.data.item() + steps * width).astype(np.uint64)
        return self._block(addresses, self.dtype), self._block(inside, tl.int1)

    def _block(self, data: Any, dtype: Any) -> Any:
        return tl.tensor(TensorHandle(data, dtype), tl.block_type(dtype, self.block_shape))


def _integers(values: Any) -> list[int]:
    values = _plain(values)
    items = values if isinstance(values, (tuple, list, tl.tuple)) else [values]
    return [int(x.handle.data.item() if isinstance(x, tl.tensor) else _plain(x)) for x in items]


def _plain(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value

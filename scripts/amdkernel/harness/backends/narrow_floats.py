"""Give Triton's interpreter bf16 and FP8 arithmetic.

It keeps those formats as integers, then adds, compares and multiplies the integers, and its casts truncate.
Here each operation is done in fp32 and rounded to nearest even, as a GPU does it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle

_FP8 = {
    "fp8e4nv": torch.float8_e4m3fn,
    "fp8e4b8": torch.float8_e4m3fnuz,
    "fp8e5": torch.float8_e5m2,
    "fp8e5b16": torch.float8_e5m2fnuz,
}
_FP8_VALUES = {
    name: torch.arange(256).to(torch.uint8).view(kind).float().numpy() for name, kind in _FP8.items()
}


def patch_interpreter() -> None:
    for name in ("binary_op", "unary_op", "create_fma", "create_dot", "create_clampf"):
        setattr(InterpreterBuilder, name, _in_fp32(getattr(InterpreterBuilder, name)))
    for name in ("cast_impl", "create_fp_to_fp"):
        setattr(InterpreterBuilder, name, _rounded_cast(getattr(InterpreterBuilder, name)))
    InterpreterBuilder.get_bf16 = lambda self, value: _narrowed(np.array([value]), tl.bfloat16)
    InterpreterBuilder.create_atomic_rmw = _without_bf16(InterpreterBuilder.create_atomic_rmw)
    interpreter.ReduceOps.sum = _folded_in_fp32(interpreter.ReduceOps.sum)
    for name in ("cumsum", "cumprod"):
        setattr(interpreter.ScanOps, name, _folded_in_fp32(getattr(interpreter.ScanOps, name)))


def _in_fp32(operation: Callable[..., Any]) -> Callable[..., Any]:
    is_dot = operation.__name__ == "create_dot"

    def patched(self: Any, *operands: Any) -> Any:
        result = operation(self, *map(_widened, operands))
        dtype = operands[2 if is_dot else 0].dtype.scalar
        return _narrowed(result.data, dtype) if _is_narrow(dtype) and result.data.dtype != bool else result

    return patched


def _rounded_cast(cast: Callable[..., Any]) -> Callable[..., Any]:
    def patched(self: Any, source: Any, target: Any, *rounding: Any) -> Any:
        dtype = target.scalar
        if "RTZ" in str(rounding) or not (_is_narrow(dtype) or _is_narrow(source.dtype.scalar)):
            return cast(self, source, target, *rounding)
        data = _widened(source).data
        if _is_narrow(dtype):
            return _narrowed(data, dtype)
        return TensorHandle(data.astype(interpreter._get_np_dtype(dtype)), dtype)

    return patched


def _folded_in_fp32(fold: Callable[..., Any]) -> Callable[..., Any]:
    def patched(self: Any, tensor: Any) -> Any:
        if not _is_narrow(tensor.dtype):
            return fold(self, tensor)
        result = fold(self, self.to_tensor(_widened(tensor.handle).data, tl.float32))
        wide = result[0] if isinstance(result, list) else result
        data = _narrowed(wide.handle.data, tensor.dtype).data
        narrow = self.to_tensor(data if len(wide.shape) else data[0], tensor.dtype)
        return [narrow] if isinstance(result, list) else narrow

    return patched


def _without_bf16(atomic: Callable[..., Any]) -> Callable[..., Any]:
    def patched(self: Any, operation: Any, pointer: Any, value: Any, *rest: Any) -> Any:
        if _is_narrow(value.dtype.scalar):
            raise NotImplementedError(f"atomics on {value.dtype} are not supported in interpreter mode")
        return atomic(self, operation, pointer, value, *rest)

    return patched


def _is_narrow(dtype: Any) -> bool:
    return dtype.name == "bf16" or dtype.name in _FP8


def _widened(handle: Any) -> Any:
    if not isinstance(handle, TensorHandle) or not _is_narrow(dtype := handle.dtype.scalar):
        return handle
    if dtype.name in _FP8:
        return TensorHandle(_FP8_VALUES[dtype.name][handle.data.view(np.uint8)], tl.float32)
    return TensorHandle((handle.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _narrowed(data: Any, dtype: Any) -> Any:
    values = np.array(data, dtype=np.float32, order="C", ndmin=1)
    if dtype.name in _FP8:  # Triton's casts saturate, and PyTorch's do not
        largest = torch.finfo(_FP8[dtype.name]).max
        rounded = torch.from_numpy(values.clip(-largest, largest)).to(_FP8[dtype.name])
        return TensorHandle(rounded.view(torch.uint8).numpy(), dtype)
    bits = values.view(np.uint32)
    nearest_even = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return TensorHandle(np.where(np.isnan(values), 0x7FFF, nearest_even).astype(np.uint16), dtype)

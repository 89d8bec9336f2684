"""Run a reference that is written as ordinary PyTorch in float64, and see how long its reductions are."""

from __future__ import annotations

import re
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map

from amdkernel.harness.tensors import Tensor, is_float, is_fp8, only_tensors
from amdkernel.harness.tolerance import LONGEST_CHAIN

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_CASTS = ("float", "half", "bfloat16")
_ABOUT_STORAGE = ("__get__", "element_size", "data_ptr", "stride", "size", "dim", "numel", "__hash__")
_SHRINKS = re.compile(
    r"(?:nan)?(?:sum|mean)|prod|var.*|std.*|logsumexp|(?:linalg_\w*)?norm|.*avg_pool.*|.*_loss"
)
_CONTRACTS = re.compile(r"_*r?matmul_*|b?mm|mv|dot|linear|(?:log_)?softmax|cumsum|cumprod|(?:layer|rms)_norm")
_MIXES = re.compile(
    r"einsum|tensordot|b?add(?:b?mm|mv)|.*attention.*|.*_norm|normalize|cross_entropy|_scaled_mm"
)


class Float64(torch.overrides.TorchFunctionMode):
    """Inside, every floating-point operand and result is float64, and casts to 16 or 32 bits do nothing.

    Inputs still report their own dtype. Casts to FP8 and to integers stay: they are part of the operation.
    """

    def __init__(self) -> None:
        super().__init__()
        self.reduction_length = 1
        self.reduction_depth = 0  # the most reductions that feed one another
        self._widened: dict[int, tuple[Tensor, Tensor]] = {}
        self._before_fp8: dict[int, tuple[Tensor, Tensor]] = {}

    def result(self, tensor: Tensor) -> Tensor:
        """An output of the reference, without its last rounding."""
        _, unrounded = self._before_fp8.get(id(tensor), (None, None))
        return self._widen(tensor) if unrounded is None else unrounded

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        reads_bits = name == "view" and any(isinstance(x, torch.dtype) for x in (*args, *kwargs.values()))
        if reads_bits and args[0].dtype == torch.float64:
            raise NotImplementedError("it reinterprets the bits of a floating-point value")
        if reads_bits or name in _ABOUT_STORAGE:
            return function(*args, **kwargs)
        if name in _CASTS:
            return self._widen(args[0]).double()
        args, kwargs = tree_map(self._widen, (tuple(args), kwargs))
        result = function(*args, **kwargs)
        if not is_float(result):
            return result
        operands = only_tensors(tree_leaves((args, kwargs)))
        length = _length(name, operands, result)
        depth = max((getattr(operand, "reduction_depth", 0) for operand in operands), default=0) + (
            length > 1
        )
        self.reduction_length, self.reduction_depth = (
            max(self.reduction_length, length),
            max(self.reduction_depth, depth),
        )
        if name in ("to", "type") and is_fp8(result.dtype) and is_float(args[0]):
            self._before_fp8[id(result)] = (result, args[0])
        result = result.double() if result.dtype in _NARROW else result
        if depth:
            result.reduction_depth = depth
        return result

    def _widen(self, value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return torch.float64 if value in _NARROW else value
        if not is_float(value) or value.dtype == torch.float64:
            return value
        if id(value) not in self._widened:  # one copy, so that work in place is seen by later operations
            self._widened[id(value)] = (value, value.double())
        return self._widened[id(value)][1]


def _length(name: str, tensors: list[Tensor], result: Tensor) -> int:
    """About how many terms one element of the result sums."""
    operands = [operand for operand in tensors if operand.dim()]
    if not operands or not result.numel():
        return 1
    if _SHRINKS.fullmatch(name):
        return operands[0].numel() // result.numel()
    if name.startswith("conv"):
        return LONGEST_CHAIN  # libraries use Winograd's method or an FFT, which round like a far longer sum
    if _CONTRACTS.fullmatch(name):
        return operands[0].shape[-1]
    return max(max(operand.shape) for operand in operands) if _MIXES.fullmatch(name) else 1

"""Which inputs a kernel is tried on: shapes, seeds and extreme values."""

from __future__ import annotations

import math
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from amdkernel.harness.tensors import DType, Tensor, name_of

EXTREMES = {
    "large": "values up to 512",
    "small": "values below 1/256",
    "negative": "only negative values",
    "zeros": "zeros",
    "spike": "a spike at the end of each row",
}
# A residual of ordinary size would hide these, so every input of the first one's shape gets them.
_SHARED = ("small", "zeros")


@dataclass(frozen=True)
class Case:
    shape: Any
    dtype: DType
    seed: int
    origin: str = "listed"
    extreme: str | None = None

    def __str__(self) -> str:
        label = f"{'unseen ' if self.origin == 'unseen' else ''}shape {self.shape} in {name_of(self.dtype)}"
        if self.extreme:
            others = " and those of its shape" if self.extreme in _SHARED else ""
            return f"{label} with {EXTREMES[self.extreme]} in the first input{others}"
        return label + (" with new values at the same addresses" if self.origin == "repeat" else "")


def elements(shape: Any) -> int:
    return math.prod(size for size in _sizes(shape).values() if type(size) is int)


def weighted_shapes(task: Any) -> list[tuple[Any, float]]:
    """A task module's benchmark shapes with their weights, or a ValueError that its author can act on."""
    if not hasattr(task, "BENCH_SHAPES"):
        return [(getattr(task, "BENCH_SHAPE", None) or max(getattr(task, "SHAPES", [()]), key=elements), 1)]
    entries = task.BENCH_SHAPES
    form = "BENCH_SHAPES must list (shape, weight) pairs, such as [((1, 4096), 320), ((512, 4096), 32)]"
    if not isinstance(entries, (list, tuple)) or not entries:
        raise ValueError(form)
    for entry in entries:
        is_pair = isinstance(entry, (list, tuple)) and len(entry) == 2
        if not is_pair or (isinstance(entry[0], int) and not isinstance(task.SHAPES[0], int)):
            raise ValueError(f"{form}; {entry!r} is not one")
        if not isinstance(entry[1], (int, float)) or not 0 < entry[1] < math.inf:
            raise ValueError(f"the weight of {entry[0]!r} in BENCH_SHAPES must be a positive number")
    return [(shape, weight) for shape, weight in entries]


def odd_shapes(shapes: Sequence[Any], fixed: Collection[Any], rng: random.Random) -> list[Any]:
    """Two shapes that the kernel's author has not seen. Neither is larger than a listed one."""
    return [_made_odd(shape, fixed, rng) for shape in (rng.choice(shapes), max(shapes, key=elements))]


def make_extreme(floats: Sequence[Tensor], extreme: str) -> None:
    for tensor in floats if extreme in _SHARED else floats[:1]:
        if tensor.shape == floats[0].shape:
            _make_extreme(tensor, extreme)


def _make_extreme(tensor: Tensor, extreme: str) -> None:
    """In place, so that strides stay. Scaling by powers of two keeps the values' other properties."""
    values = tensor.double()
    largest = float(values.nan_to_num(0, 0, 0).abs().max()) if values.numel() else 0
    if extreme == "zeros" or not largest:
        values = torch.zeros_like(values)
    elif extreme == "large":
        values = values * 2.0 ** (9 - math.ceil(math.log2(largest)))
    elif extreme == "small":
        values = values * 2.0 ** (-8 - math.ceil(math.log2(largest)))
    elif extreme == "negative" and values.min() < 0:  # inputs that are never negative may have to stay so
        values = -values.abs() - largest / 4
    elif extreme == "spike" and values.dim():
        values[..., -1] = largest * 8
    limit = torch.finfo(tensor.dtype).max
    tensor.copy_(torch.where(values.isfinite(), values.clamp(-limit, limit), values))


def _made_odd(shape: Any, fixed: Collection[Any], rng: random.Random) -> Any:
    sizes = _sizes(shape)
    for position, (key, size) in enumerate(sizes.items()):
        if type(size) is int and size > 3 and not any(k in fixed for k in (key, position - len(sizes))):
            sizes[key] = rng.randrange(size // 2 | 1, size, 2)
    if isinstance(shape, dict):
        return sizes
    return tuple(sizes.values()) if isinstance(shape, (tuple, list)) else sizes[0]


def _sizes(shape: Any) -> dict[Any, Any]:
    if isinstance(shape, dict):
        return dict(shape)
    return dict(enumerate(shape if isinstance(shape, (tuple, list)) else [shape]))

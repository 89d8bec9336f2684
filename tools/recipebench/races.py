"""Each recipe's rival, shapes and target."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from recipebench import rivals, shapes
from recipebench.shapes import Shape


@dataclass(frozen=True)
class Race:
    recipe: str
    rival: str
    prepare: Callable[[ModuleType, Sequence[Any]], list[rivals.Rival]]  # the fastest that runs is the rival
    layers: list[Shape]
    sizes: Callable[..., list[Shape]]  # the task's shapes for one layer
    target: tuple[float, float] | None = None  # the least geometric mean, and the least of any shape

    def shapes(self, half: str) -> list[Shape]:
        return [shape for layer in shapes.half(self.layers, half) for shape in self.sizes(*layer)]


def _gemm(n: int, k: int) -> list[Shape]:
    return [(m, n, k) for m in shapes.GEMM_ROWS]


def _fp8_gemm(n: int, k: int) -> list[Shape]:
    return [] if k % 128 else _gemm(n, k)


def _norm(width: int) -> list[Shape]:
    return [(rows, width) for rows in shapes.NORM_ROWS]


def _prefill(heads: int, kv_heads: int, size: int) -> list[Shape]:
    return [(batch, heads, kv_heads, length, size) for batch, length in shapes.BATCH_AND_LENGTH]


def _decode(heads: int, kv_heads: int, size: int, window: int) -> list[Shape]:
    sizes = shapes.decode_sizes(4 * kv_heads * size, window)
    return [(batch, heads, kv_heads, size, context, window) for batch, context in sizes]


def _mla(heads: int) -> list[Shape]:
    return [(batch, heads, context) for batch, context in shapes.decode_sizes(2 * 576, 0)]


def _moe(*layer: int) -> list[Shape]:
    return [(tokens, *layer) for tokens in shapes.MOE_TOKENS]


_COPY, _COMPILE = "a device copy's bandwidth", "`torch.compile`"
_FP8 = Race("gemm_fp8_block", "`torch._scaled_mm`, same scales", rivals.scaled_mm, shapes.LINEAR, _fp8_gemm)
_MOE = Race("moe", "`torch._grouped_mm`, with gather and sum", rivals.grouped_mm, shapes.MOE, _moe)
RACES = [
    Race("gemm_bf16", "the GEMM library", rivals.library_gemm, shapes.LINEAR, _gemm, (0.9, 0.7)),
    replace(_FP8, target=(0.8, 0.6)),
    replace(_FP8, rival="`torch._scaled_mm`, one scale a tensor", prepare=rivals.scaled_mm_per_tensor),
    Race("attention", "PyTorch's fastest", rivals.attention_back_ends, shapes.PREFILL, _prefill, (0.95, 0.8)),
    Race("paged_decode", _COPY, rivals.device_copy, shapes.DECODE, _decode, (0.85, 0.7)),
    Race("mla_decode", _COPY, rivals.device_copy, shapes.MLA, _mla, (0.85, 0.7)),
    replace(_MOE, target=(1.0, 0.8)),
    replace(_MOE, rival="`torch._grouped_mm` alone", prepare=rivals.grouped_mm_alone),
    Race("add_rmsnorm", _COMPILE, rivals.compiled, shapes.NORMS, _norm, (1.0, 0.9)),
    Race("rmsnorm_fp8", _COMPILE, rivals.compiled, shapes.NORMS, _norm, (1.0, 0.9)),
]

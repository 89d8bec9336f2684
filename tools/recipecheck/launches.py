"""The launches at which each recipe is compiled. Each is a different program, with its own registers."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parents[2] / "templates" / "recipes"
TARGETS = ("gfx942", "gfx950")
CK_RECIPES = ("ck/gemm", "ck/gemm_bias_gelu")


@dataclass(frozen=True)
class Launch:
    shape: tuple[int, ...] | None = None  # the task's BENCH_SHAPE
    dtype: str = "bfloat16"
    keywords: dict[str, Any] = field(default_factory=dict)  # of `run`
    heads_last: bool = False  # stored as [batch, length, heads, head size], as a model's projections leave it


@dataclass(frozen=True)
class Recipe:
    folder: str
    operand_bits: int | None  # of its MFMA; 4 stands for any block-scaled one
    each_tile: list[Launch]  # between them they reach every entry of CONFIGS. The tests compile these.
    variants: list[Launch] = field(default_factory=list)  # the other dtypes, and each branch on a constant
    targets: tuple[str, ...] = TARGETS

    @property
    def name(self) -> str:
        return self.folder.removeprefix("triton/")


def _at(*shapes: tuple[int, ...], dtype: str = "bfloat16") -> list[Launch]:
    return [Launch(shape, dtype) for shape in shapes]


_HALF = "float16"
_NORM_VARIANTS = _at((8, 1000), (8, 16384), dtype=_HALF)
_RECIPES = [
    Recipe(
        "triton/add_rmsnorm",
        None,
        [Launch(), Launch((64, 128))],
        [*_NORM_VARIANTS, Launch((8, 32768)), Launch(dtype="float32")],
    ),
    Recipe("triton/rmsnorm_fp8", None, [Launch(), Launch((64, 128))], [*_NORM_VARIANTS, Launch((8, 2880))]),
    Recipe("triton/rmsnorm_autograd", None, [Launch()], [*_NORM_VARIANTS, Launch((64, 128), "float32")]),
    Recipe(
        "triton/gemm_bf16",
        16,
        [Launch(), *_at((2048, 2048, 2048), (128, 2112, 7168), (1, 2112, 7168))],
        [
            *_at((8192, 2560, 16384), (512, 2112, 16384), (512, 2048, 1024), (16, 16384, 512)),
            *_at((4099, 4096, 8200), (8192, 2560, 16392), (16, 4096, 8200), dtype=_HALF),
            Launch((4096, 50257, 4096)),
        ],
    ),
    Recipe(
        "triton/gemm_fp8_block",
        8,
        [Launch(), *_at((128, 7168, 2048), (1, 2112, 7168))],
        _at((333, 4112, 7168), (512, 2048, 16384), (16, 16384, 512)),
    ),
    Recipe(
        "triton/gemm_mxfp4",
        4,
        _at((4096, 4096, 8192), (2048, 2048, 2048), (1, 2112, 7168)),
        _at((4096, 4096, 2880), (512, 2112, 16384), (16, 5120, 2880)),
        ("gfx950",),
    ),
    Recipe(
        "triton/attention",
        16,
        [Launch()],
        [
            Launch(dtype=_HALF),
            Launch((4, 32, 8, 4099, 128), heads_last=True),
            Launch(keywords={"causal": False}),
            Launch((4, 32, 32, 4096, 64)),
        ],
    ),
    Recipe(
        "triton/paged_decode",
        16,
        [Launch()],
        [Launch((256, 64, 8, 64, 4096, 128)), Launch((1, 128, 8, 128, 32768, 0), _HALF)],
    ),
    Recipe("triton/mla_decode", 16, [Launch()], [Launch((1024, 128, 1024)), Launch((1, 8, 32768), _HALF)]),
    Recipe(
        "triton/moe",
        16,
        _at((8192, 256, 512, 7168, 8), (1024, 256, 512, 7168, 8), (16, 256, 512, 7168, 8)),
        [Launch(), Launch((8192, 8, 4096, 4104, 2), _HALF), Launch((16, 128, 2880, 2880, 4))],
    ),
    Recipe(
        "triton/moe_mxfp4",
        4,
        [Launch(), Launch((8192, 256, 8, 7168, 256))],
        _at((16, 128, 4, 2880, 2880), (8192, 128, 4, 2880, 2880)),
        ("gfx950",),
    ),
    Recipe("gluon/gemm", 16, [Launch()], [Launch((333, 4100, 7168), _HALF)]),
]
RECIPES = {recipe.name: recipe for recipe in _RECIPES}

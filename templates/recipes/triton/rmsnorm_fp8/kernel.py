"""RMSNorm and FP8 quantisation in one pass. The result is what the block-scaled FP8 GEMM takes as A."""

from typing import Any

import torch
import triton
import triton.language as tl

EPSILON = 1e-6
MAX_WIDTH = 32768
FEWEST_VALUES, MAX_THREADS = 2048, 1024  # in a workgroup
WIDE = 4096
SMALLEST_PEAK = tl.constexpr(1e-12)  # so that a group of zeros has a scale to divide by
NATIVE_FP8 = {
    "gfx942": torch.float8_e4m3fnuz,
    "gfx950": torch.float8_e4m3fn,
    "gfx1201": torch.float8_e4m3fn,
    "cuda": torch.float8_e4m3fn,
}


def run(
    x: torch.Tensor, weight: torch.Tensor, group: int | None = 128, *, config: dict[str, Any] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `rmsnorm(x) * weight` as FP8 values [rows, width] and fp32 scales [rows, groups].

    A scale covers `group` values, or the whole row if that is None. The scales are stored by columns, as
    the GEMM reads them. `config` overrides values of what `lay_out` chooses.
    """
    fp8 = native_fp8()
    if x.dim() != 2 or weight.shape != x.shape[1:]:
        raise ValueError(f"want x [rows, width] and weight [width], got {x.shape} and {weight.shape}")
    rows, width = x.shape
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"a row must fit in registers: want a width of 1 to {MAX_WIDTH}, got {width}")
    if group is not None and (group < 1 or group & (group - 1)):
        raise ValueError(f"group must be a power of two, or None for a scale on each row, got {group}")
    block = triton.next_power_of_2(width)
    group = min(group or block, block)
    values = x.new_empty(x.shape, dtype=fp8)
    scales = x.new_empty((triton.cdiv(width, group), rows), dtype=torch.float32)
    config = lay_out(block) | (config or {})
    rmsnorm_fp8_kernel[(triton.cdiv(rows, config["BLOCK_ROWS"]),)](
        *(x.contiguous(), weight.contiguous(), values, scales, rows, EPSILON),
        LARGEST=torch.finfo(fp8).max,
        WIDTH=width,
        GROUP=group,
        BLOCK=block,
        **config,
    )
    return values, scales.T


def lay_out(block: int) -> dict[str, Any]:
    """Narrow rows share a workgroup. A lane has one 128-bit load of a tensor, or more in a wide row."""
    lanes = triton.runtime.driver.active.get_current_target().warp_size
    values = max(block, FEWEST_VALUES)
    threads = min(values // (16 if block >= WIDE else 8), MAX_THREADS)
    return {"BLOCK_ROWS": values // block, "num_warps": threads // lanes}


def native_fp8() -> torch.dtype:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in NATIVE_FP8:
        raise NotImplementedError(
            f"this recipe has no FP8 format for {name}, only for {', '.join(NATIVE_FP8)}"
        )
    return NATIVE_FP8[name]


@triton.jit(do_not_specialize=["rows"])
def rmsnorm_fp8_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    values_ptr: tl.tensor,
    scales_ptr: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.tensor,
    LARGEST: tl.constexpr,
    WIDTH: tl.constexpr,
    GROUP: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    first_row = tl.program_id(0) * BLOCK_ROWS
    start = first_row.to(tl.int64) * WIDTH
    row, col = tl.arange(0, BLOCK_ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    at, inside = row * WIDTH + col, (row < rows - first_row) & (col < WIDTH)
    x = tl.load(x_ptr + start + at, mask=inside, other=0.0, cache_modifier=".cg").to(tl.float32)
    weight = tl.load(weight_ptr + col, mask=col < WIDTH, other=0.0).to(tl.float32)

    # The norm's factor is common to a row, so it goes into the scales, and the values never wait for it.
    weighted = tl.reshape(x * weight, (BLOCK_ROWS, BLOCK // GROUP, GROUP))
    peaks = tl.maximum(tl.max(tl.abs(weighted), 2), SMALLEST_PEAK)
    values = tl.reshape(weighted * (LARGEST / peaks)[:, :, None], (BLOCK_ROWS, BLOCK))
    tl.store(values_ptr + start + at, values.to(values_ptr.dtype.element_ty), mask=inside)

    inverse_rms = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / WIDTH + epsilon)
    group = tl.arange(0, BLOCK // GROUP)[None, :]
    real = (row < rows - first_row) & (group * GROUP < WIDTH)
    tl.store(scales_ptr + first_row + group * rows + row, peaks * (inverse_rms / LARGEST), mask=real)

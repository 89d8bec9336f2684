"""Residual add and RMSNorm in one pass: each input is read once and each output written once."""

from typing import Any

import torch
import triton
import triton.language as tl

EPSILON = 1e-6
MAX_WIDTH = 32768
FEWEST_VALUES, MAX_THREADS = 1024, 1024  # in a workgroup
WIDE = 4096


def run(
    x: torch.Tensor, residual: torch.Tensor, weight: torch.Tensor, *, config: dict[str, Any] | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return `(rmsnorm(x + residual) * weight, x + residual)`, normalising the last dimension.

    `config` overrides values of what `lay_out` chooses.
    """
    width = x.shape[-1]
    if residual.shape != x.shape or weight.shape != (width,):
        raise ValueError(f"shapes differ: x {x.shape}, residual {residual.shape}, weight {weight.shape}")
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"a row must fit in registers: want a width of 1 to {MAX_WIDTH}, got {width}")
    x, residual, weight = x.contiguous(), residual.contiguous(), weight.contiguous()
    normed, summed = torch.empty_like(x), torch.empty_like(x)
    rows, block = x.numel() // width, triton.next_power_of_2(width)
    config = lay_out(block) | (config or {})
    add_rmsnorm_kernel[(triton.cdiv(rows, config["BLOCK_ROWS"]),)](
        x, residual, weight, normed, summed, rows, EPSILON, WIDTH=width, BLOCK=block, **config
    )
    return normed, summed


def lay_out(block: int) -> dict[str, Any]:
    """Narrow rows share a workgroup. A lane has one 128-bit load of a tensor, or more in a wide row."""
    lanes = triton.runtime.driver.active.get_current_target().warp_size
    values = max(block, FEWEST_VALUES)
    threads = min(values // (16 if block >= WIDE else 8), MAX_THREADS)
    return {"BLOCK_ROWS": values // block, "num_warps": threads // lanes}


@triton.jit(do_not_specialize=["rows"])
def add_rmsnorm_kernel(
    x_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    normed_ptr: tl.tensor,
    summed_ptr: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    """WIDTH is a constant so that any multiple of 8 gets 128-bit accesses."""
    first_row = tl.program_id(0) * BLOCK_ROWS
    start = first_row.to(tl.int64) * WIDTH
    row, col = tl.arange(0, BLOCK_ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    at, inside = row * WIDTH + col, (row < rows - first_row) & (col < WIDTH)

    # All three loads go out before the first use. Rows are read once; only the weight is worth caching.
    x = tl.load(x_ptr + start + at, mask=inside, other=0.0, cache_modifier=".cg")
    residual = tl.load(residual_ptr + start + at, mask=inside, other=0.0, cache_modifier=".cg")
    weight = tl.load(weight_ptr + col, mask=col < WIDTH)

    summed = x.to(tl.float32) + residual.to(tl.float32)
    tl.store(summed_ptr + start + at, summed.to(x.dtype), mask=inside)
    inverse_rms = tl.rsqrt(tl.sum(summed * summed, 1, keep_dims=True) / WIDTH + epsilon)
    normed = summed * inverse_rms * weight.to(tl.float32)
    tl.store(normed_ptr + start + at, normed.to(x.dtype), mask=inside)

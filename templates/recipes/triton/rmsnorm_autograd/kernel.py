"""RMSNorm with its backward pass, for training: `run(x, weight)` has gradients for both inputs."""

from typing import Any

import torch
import triton
import triton.language as tl

EPSILON = 1e-6
MAX_WIDTH = 16384  # the backward pass holds four rows' worth of values
VALUES_PER_LANE = 16  # two 128-bit loads of each 16-bit tensor
FEWEST_VALUES = 2048  # in a workgroup
MAX_WAVES = 16
WAVES_PER_UNIT = 16  # in the backward pass, whose workgroups stay and loop over the rows


def run(x: torch.Tensor, weight: torch.Tensor, *, config: dict[str, Any] | None = None) -> torch.Tensor:
    """Return `rmsnorm(x) * weight`. `config` overrides BLOCK_ROWS and num_warps, for both passes."""
    width = x.shape[-1]
    if weight.shape != (width,):
        raise ValueError(f"want a weight for each of x's {width} columns, got {weight.shape}")
    if not 0 < width <= MAX_WIDTH:
        raise ValueError(f"a row must fit in registers: want a width of 1 to {MAX_WIDTH}, got {width}")
    block = triton.next_power_of_2(width)
    block_rows = max(FEWEST_VALUES // block, 1)
    lanes = triton.runtime.driver.active.get_current_target().warp_size
    waves = min(triton.cdiv(block_rows * block, VALUES_PER_LANE * lanes), MAX_WAVES)
    launch = {"WIDTH": width, "BLOCK": block, "BLOCK_ROWS": block_rows, "num_warps": waves} | (config or {})
    return RMSNorm.apply(x.contiguous(), weight.contiguous(), launch)


class RMSNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: torch.Tensor, weight: torch.Tensor, launch: dict[str, Any]) -> torch.Tensor:
        rows, out = x.numel() // launch["WIDTH"], torch.empty_like(x)
        forward_kernel[(triton.cdiv(rows, launch["BLOCK_ROWS"]),)](x, weight, out, rows, EPSILON, **launch)
        context.save_for_backward(x, weight)
        context.launch = launch
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, grad_out: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        (x, weight), launch = context.saved_tensors, context.launch
        rows, units = (
            x.numel() // launch["WIDTH"],
            torch.cuda.get_device_properties(x.device).multi_processor_count,
        )
        workgroups = min(
            triton.cdiv(rows, launch["BLOCK_ROWS"]), units * WAVES_PER_UNIT // launch["num_warps"]
        )
        grad_x = torch.empty_like(x)
        parts = x.new_empty((workgroups, launch["WIDTH"]), dtype=torch.float32)
        # A gradient can arrive with any strides: that of `out.sum()` has strides of 0.
        backward_kernel[(workgroups,)](
            x, weight, grad_out.contiguous(), grad_x, parts, rows, EPSILON, **launch
        )
        return grad_x, parts.sum(dim=0).to(weight.dtype), None


@triton.jit(do_not_specialize=["rows"])
def forward_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    out_ptr: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    first_row = tl.program_id(0) * BLOCK_ROWS
    start = first_row.to(tl.int64) * WIDTH
    row, col = tl.arange(0, BLOCK_ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    at, inside = row * WIDTH + col, (row < rows - first_row) & (col < WIDTH)
    x = tl.load(x_ptr + start + at, mask=inside, other=0.0).to(tl.float32)
    weight = tl.load(weight_ptr + col, mask=col < WIDTH).to(tl.float32)
    inverse_rms = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / WIDTH + epsilon)
    tl.store(out_ptr + start + at, (x * inverse_rms * weight).to(out_ptr.dtype.element_ty), mask=inside)


@triton.jit(do_not_specialize=["rows"])
def backward_kernel(
    x_ptr: tl.tensor,
    weight_ptr: tl.tensor,
    grad_out_ptr: tl.tensor,
    grad_x_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    rows: tl.tensor,
    epsilon: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    BLOCK_ROWS: tl.constexpr,
) -> None:
    """The weight's gradient is a sum over all rows. Each workgroup keeps its part of it in registers."""
    row, col = tl.arange(0, BLOCK_ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    weight = tl.load(weight_ptr + col, mask=col < WIDTH, other=0.0)
    grad_weight = tl.zeros((BLOCK_ROWS, BLOCK), tl.float32)
    for first_row in range(tl.program_id(0) * BLOCK_ROWS, rows, tl.num_programs(0) * BLOCK_ROWS):
        start = tl.cast(first_row, tl.int64) * WIDTH
        at, inside = row * WIDTH + col, (row < rows - first_row) & (col < WIDTH)
        x = tl.load(x_ptr + start + at, mask=inside, other=0.0).to(tl.float32)
        grad_out = tl.load(grad_out_ptr + start + at, mask=inside, other=0.0).to(tl.float32)
        # The row is in registers anyway, so its norm is computed again and was not saved.
        inverse_rms = tl.rsqrt(tl.sum(x * x, 1, keep_dims=True) / WIDTH + epsilon)
        normed, grad_normed = x * inverse_rms, grad_out * weight.to(tl.float32)
        along = tl.sum(grad_normed * normed, 1, keep_dims=True) / WIDTH
        grad_x = (grad_normed - normed * along) * inverse_rms
        tl.store(grad_x_ptr + start + at, grad_x.to(grad_x_ptr.dtype.element_ty), mask=inside)
        grad_weight += grad_out * normed
    part = tl.sum(grad_weight, 0, keep_dims=True)
    tl.store(parts_ptr + tl.program_id(0) * WIDTH + col, part, mask=col < WIDTH)

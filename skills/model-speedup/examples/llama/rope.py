"""Rotary embedding of queries and keys in one pass each, in place of ten PyTorch kernels."""

import torch
import triton
import triton.language as tl


@triton.jit
def rope_kernel(
    x_ptr: tl.tensor,
    cos_ptr: tl.tensor,
    sin_ptr: tl.tensor,
    out_ptr: tl.tensor,
    tokens: tl.tensor,
    heads: tl.tensor,
    angle_batch_stride: tl.tensor,
    HALF: tl.constexpr,
    BLOCK_HEADS: tl.constexpr,
    BLOCK_HALF: tl.constexpr,
) -> None:
    """One workgroup a token. Its heads lie side by side in memory, and share their angles."""
    row = tl.program_id(0).to(tl.int64)
    head, column = tl.arange(0, BLOCK_HEADS)[:, None], tl.arange(0, BLOCK_HALF)[None, :]
    inside = (head < heads) & (column < HALF)
    at = (row * heads + head) * 2 * HALF + column
    low = tl.load(x_ptr + at, mask=inside).to(tl.float32)
    high = tl.load(x_ptr + at + HALF, mask=inside).to(tl.float32)

    angle = row // tokens * angle_batch_stride + row % tokens * 2 * HALF + column
    cos_low = tl.load(cos_ptr + angle, mask=column < HALF).to(tl.float32)
    sin_low = tl.load(sin_ptr + angle, mask=column < HALF).to(tl.float32)
    cos_high = tl.load(cos_ptr + angle + HALF, mask=column < HALF).to(tl.float32)
    sin_high = tl.load(sin_ptr + angle + HALF, mask=column < HALF).to(tl.float32)

    dtype = out_ptr.dtype.element_ty
    tl.store(out_ptr + at, (low * cos_low - high * sin_low).to(dtype), mask=inside)
    tl.store(out_ptr + at + HALF, (high * cos_high + low * sin_high).to(dtype), mask=inside)


def rotate(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    """x is (batch, heads, tokens, size). The model stores it by token, so `contiguous` copies nothing."""
    batch, heads, tokens, size = x.shape
    by_token, cos, sin = x.transpose(1, 2).contiguous(), cos.contiguous(), sin.contiguous()
    out = by_token.new_empty(by_token.shape)
    angle_batch_stride = cos.stride(0) if cos.shape[0] > 1 else 0
    blocks = triton.next_power_of_2(heads), triton.next_power_of_2(size // 2)
    # A token has few values. With one wave, each lane gets enough of them for a wide load.
    rope_kernel[(batch * tokens,)](
        by_token, cos, sin, out, tokens, heads, angle_batch_stride, size // 2, *blocks, num_warps=1
    )
    return out.transpose(1, 2)


def run(
    q: torch.Tensor, k: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    return rotate(q, cos, sin), rotate(k, cos, sin)

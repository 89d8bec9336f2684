"""Llama's MLP with silu(gate) * up as one kernel. The matrix products stay with the library."""

import torch
import triton
import triton.language as tl
from torch.nn.functional import linear

BLOCK = 2048


@triton.jit
def swiglu_kernel(
    gate_ptr: tl.tensor, up_ptr: tl.tensor, out_ptr: tl.tensor, count: tl.tensor, BLOCK: tl.constexpr
) -> None:
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(gate_ptr + at, mask=at < count).to(tl.float32)
    up = tl.load(up_ptr + at, mask=at < count).to(tl.float32)
    tl.store(out_ptr + at, (gate * tl.sigmoid(gate) * up).to(out_ptr.dtype.element_ty), mask=at < count)


def swiglu(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
    out = gate.new_empty(gate.shape)
    swiglu_kernel[(triton.cdiv(out.numel(), BLOCK),)](
        gate.contiguous(), up.contiguous(), out, out.numel(), BLOCK
    )
    return out


def run(x: torch.Tensor, gate: torch.Tensor, up: torch.Tensor, down: torch.Tensor) -> torch.Tensor:
    return linear(swiglu(linear(x, gate), linear(x, up)), down)

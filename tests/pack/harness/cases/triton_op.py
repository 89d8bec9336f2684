import torch
import triton
import triton.language as tl
from torch.library import triton_op, wrap_triton


@triton.jit
def k(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, 2 * tl.load(x + i, i < n), i < n)


@triton_op("my::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    wrap_triton(k)[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), 1024)
    return y


def run(x):
    return double(x)

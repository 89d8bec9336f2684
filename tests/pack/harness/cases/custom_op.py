import torch
import triton
import triton.language as tl


@triton.jit
def double(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(y + i, tl.load(x + i, mask=i < n) * 2, mask=i < n)


@torch.library.custom_op("demo::double", mutates_args=())
def op(x: torch.Tensor) -> torch.Tensor:
    y = torch.empty_like(x)
    double[(triton.cdiv(x.numel(), 1024),)](x, y, x.numel(), B=1024)
    return y


@op.register_fake
def _(x):
    return torch.empty_like(x)


def run(x):
    return op(x)

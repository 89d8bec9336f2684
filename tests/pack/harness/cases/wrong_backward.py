import torch
import triton
import triton.language as tl


@triton.jit
def fwd(x, y, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, i < n).to(tl.float32)
    tl.store(y + i, v * tl.sigmoid(v), i < n)


@triton.jit
def bwd(x, g, d, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    v = tl.load(x + i, i < n).to(tl.float32)
    s = tl.sigmoid(v)
    tl.store(d + i, tl.load(g + i, i < n) * s, i < n)  # BUG


class F(torch.autograd.Function):
    @staticmethod
    def forward(c, x):
        y = torch.empty_like(x)
        fwd[(triton.cdiv(x.numel(), 2048),)](x, y, x.numel(), 2048)
        c.save_for_backward(x)
        return y

    @staticmethod
    def backward(c, g):
        (x,) = c.saved_tensors
        d = torch.empty_like(x)
        bwd[(triton.cdiv(x.numel(), 2048),)](x, g.contiguous(), d, x.numel(), 2048)
        return d


def run(x):
    return F.apply(x)

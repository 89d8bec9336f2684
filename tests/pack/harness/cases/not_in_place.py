import triton
import triton.language as tl


@triton.jit
def k(c, x, s, D: tl.constexpr):
    r = tl.program_id(0)
    i = tl.arange(0, D)
    tl.store(c + tl.load(s + r) * D + i, tl.load(x + r * D + i))


def run(c, x, s):
    c = c.clone()
    k[(x.shape[0],)](c, x, s, x.shape[1])
    return c

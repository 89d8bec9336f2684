import torch

SHAPES = [(5, 64)]
FIXED_DIMS = (1,)
DTYPES = [torch.bfloat16]
MUTATES = (0,)


def make_inputs(s, dt, dev):
    return (
        torch.randn(3 * s[0], s[1], dtype=dt, device=dev),
        torch.randn(s, dtype=dt, device=dev),
        torch.randperm(3 * s[0], device=dev)[: s[0]],
    )


def reference(c, x, s):
    c[s] = x
    return c

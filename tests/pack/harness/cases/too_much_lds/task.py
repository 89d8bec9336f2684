import torch

SHAPES = [(512,)]
FIXED_DIMS = (0,)
DTYPES = [torch.bfloat16]


def make_inputs(s, dt, dev):
    return tuple(torch.randn(128, s[0], dtype=dt, device=dev) for _ in "ab")


def reference(a, b):
    return a @ b.T

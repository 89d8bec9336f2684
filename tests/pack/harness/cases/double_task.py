import torch

SHAPES = [(4, 100)]
DTYPES = [torch.float32]


def make_inputs(s, dt, dev):
    return (torch.randn(s, dtype=dt, device=dev),)


def reference(x):
    return 2 * x

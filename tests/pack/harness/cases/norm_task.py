import torch

SHAPES = [(4, 256), (3, 256)]
BENCH_SHAPE = (2**23 + 16, 256)  # more than 2**31 elements
DTYPES = [torch.float32]


def make_inputs(shape, dtype, device):
    return (torch.randn(shape, dtype=dtype, device=device),)


def reference(x):
    return x * torch.rsqrt(x.square().mean(1, keepdim=True) + 1e-6)

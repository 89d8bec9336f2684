import torch

SHAPES = [(8, 1024), (3, 777)]
BENCH_SHAPE = (16384, 8192)
DTYPES = [torch.float32]


def make_inputs(shape, dtype, device):
    return (torch.rand(shape, dtype=dtype, device=device),)


def reference(x):
    return x.sum(1)

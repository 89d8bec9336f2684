import torch

SHAPES = [(4, 100)]
BENCH_SHAPE = (4096, 4096)
DTYPES = [torch.bfloat16]


def make_inputs(s, dt, dev):
    return (torch.randn(s, dtype=dt, device=dev, requires_grad=True),)


def reference(x):
    return torch.nn.functional.silu(x)

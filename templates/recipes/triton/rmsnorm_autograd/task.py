"""RMSNorm for training. A shape is (rows, width). Both inputs require gradients, so those are checked too."""

import torch

EPSILON = 1e-6
SHAPES = [(4, 1024), (3, 5120), (45, 100)]
BENCH_SHAPE = (16384, 4096)
DTYPES = [torch.bfloat16, torch.float16, torch.float32]


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    x = torch.randn(shape, dtype=dtype, device=device)
    weight = torch.randn(shape[-1], dtype=dtype, device=device)
    return x.requires_grad_(), weight.requires_grad_()


def reference(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    wide = x.float()
    inverse_rms = torch.rsqrt(wide.square().mean(dim=-1, keepdim=True) + EPSILON)
    return (wide * inverse_rms * weight.float()).to(x.dtype)


def flops(shape: tuple[int, ...]) -> int:
    rows, width = shape
    return 4 * rows * width

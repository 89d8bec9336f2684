"""A linear layer with a bias and GELU. A shape is (M, N, K)."""

import torch
import torch.nn.functional as F

# N and K are multiples of 8.
SHAPES = [(256, 256, 512), (1, 200, 8), (64, 64, 128), (333, 264, 296)]  # each ending of the K loop
FIXED_DIMS = (1, 2)
BENCH_SHAPE = (4096, 4096, 8192)
DTYPES = [torch.bfloat16]


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    m, n, k = shape
    a = torch.randn(m, k, dtype=dtype, device=device)
    w = torch.randn(n, k, dtype=dtype, device=device) * k**-0.5
    return a, w, torch.randn(n, device=device)


def reference(a: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    wide = torch.promote_types(a.dtype, bias.dtype)
    return F.gelu(a.to(wide) @ w.to(wide).T + bias, approximate="tanh").to(a.dtype)


def baseline(a: torch.Tensor, w: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """The GEMM library's own fused bias and GELU. It takes the bias in bf16."""
    return torch._addmm_activation(bias.to(a.dtype), a, w.T, use_gelu=True)


def flops(shape: tuple[int, ...]) -> int:
    m, n, k = shape
    return 2 * m * n * k

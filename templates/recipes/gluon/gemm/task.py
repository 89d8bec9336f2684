"""A linear layer's GEMM. A shape is (M, N, K)."""

import torch

# K is a multiple of 64. One step, an even and an odd number of them, and ragged edges.
SHAPES = [(64, 64, 64), (1, 200, 256), (333, 130, 192)]
FIXED_DIMS = (2,)
BENCH_SHAPE = (4096, 4096, 8192)
DTYPES = [torch.bfloat16, torch.float16]


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    m, n, k = shape
    a = torch.randn(m, k, dtype=dtype, device=device)
    w = torch.randn(n, k, dtype=dtype, device=device) * k**-0.5
    return a, w


def reference(a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    """On a GPU this is the vendor's GEMM library, so it is also the baseline to beat."""
    return a @ w.T


def flops(shape: tuple[int, ...]) -> int:
    m, n, k = shape
    return 2 * m * n * k

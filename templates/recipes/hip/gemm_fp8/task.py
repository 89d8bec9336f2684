"""FP8 GEMM on gfx942, with a scale for each row of A and of W. A shape is (M, N, K)."""

import torch

FP8 = torch.float8_e4m3fnuz
# K is a multiple of 16 and N of 4. One whole tile, one row, and ragged edges on all three axes.
SHAPES = [(128, 128, 256), (1, 200, 16), (333, 132, 400)]
FIXED_DIMS = (1, 2)
BENCH_SHAPE = (4096, 7168, 2048)
DTYPES = [torch.bfloat16]  # of the output
EXTREMES = ("zeros",)  # the others would scale A's FP8 values out of their range


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    m, n, k = shape
    # Magnitudes differ from row to row, so that reading a neighbour's scale shows.
    a, w = (
        torch.randn(rows, k, device=device) * (torch.rand(rows, 1, device=device) + 0.25) for rows in (m, n)
    )
    (a, a_scale), (w, w_scale) = quantize(a), quantize(w * k**-0.5)
    return a, w, a_scale, w_scale


def reference(a: torch.Tensor, w: torch.Tensor, a_scale: torch.Tensor, w_scale: torch.Tensor) -> torch.Tensor:
    return ((a.float() * a_scale) @ (w.float() * w_scale).T).to(torch.bfloat16)


def baseline(a: torch.Tensor, w: torch.Tensor, a_scale: torch.Tensor, w_scale: torch.Tensor) -> torch.Tensor:
    """The GEMM library's own FP8 product."""
    return torch._scaled_mm(a, w.T, a_scale, w_scale.T, out_dtype=torch.bfloat16)


def quantize(values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    largest = torch.finfo(FP8).max
    scale = values.abs().amax(dim=1, keepdim=True).clamp(min=1e-12) / largest
    # PyTorch's cast does not saturate: a value past the largest becomes NaN.
    return (values / scale).clamp(-largest, largest).to(FP8), scale


def flops(shape: tuple[int, ...]) -> int:
    m, n, k = shape
    return 2 * m * n * k

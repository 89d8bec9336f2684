"""MXFP4 GEMM. A shape is (M, N, K), with K counted in values."""

import random

import torch

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
SHAPES = [(64, 128, 512), (1, 72, 8288), (150, 130, 352)]
BENCH_SHAPE = (4096, 7168, 2048)
DTYPES = [torch.bfloat16]  # of the output
EXTREMES = ()  # they change a floating-point input, and these are all bytes


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    """Every byte is a valid pair of values. Scales differ, so that reading a neighbour's shows."""
    m, n, k = shape
    a, w = (torch.randint(256, (rows, k // 2), dtype=torch.uint8, device=device) for rows in (m, n))
    scales = (torch.randint(121, 126, (rows, k // 32), dtype=torch.uint8, device=device) for rows in (m, n))
    return a, w, *scales


def reference(a: torch.Tensor, w: torch.Tensor, a_scale: torch.Tensor, w_scale: torch.Tensor) -> torch.Tensor:
    """It widens both operands, so it is no rival: race AITER's `gemm_a4w4`."""
    return (dequantize(a, a_scale) @ dequantize(w, w_scale).T).to(torch.bfloat16)


def dequantize(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    table = torch.tensor([*E2M1, *(-value for value in E2M1)], device=packed.device)
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(-2)
    return table[codes.long()] * torch.exp2(scales.float() - 127).repeat_interleave(32, dim=-1)


def flops(shape: tuple[int, ...]) -> int:
    m, n, k = shape
    return 2 * m * n * k


def unseen_shapes(rng: random.Random) -> list[tuple[int, ...]]:
    return [(rng.randrange(3, 200, 2), rng.randrange(3, 200, 2), 32 * groups) for groups in (1, 19)]

"""RMSNorm, then FP8 with a scale for each 128 values. A shape is (rows, width)."""

import torch
import torch.nn.functional as F
import triton

EPSILON, GROUP = 1e-6, 128
SHAPES = [(4, 1536), (3, 2880), (37, 128)]
BENCH_SHAPE = (16384, 7168)
DTYPES = [torch.bfloat16, torch.float16]


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    return torch.randn(shape, dtype=dtype, device=device), torch.randn(shape[-1], dtype=dtype, device=device)


def reference(x: torch.Tensor, weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    wide, width, largest = x.float(), x.shape[1], torch.finfo(FP8).max
    inverse_rms = torch.rsqrt(wide.square().mean(dim=1, keepdim=True) + EPSILON)
    groups = F.pad(wide * weight.float(), (0, -width % GROUP)).unflatten(1, (-1, GROUP))
    peaks = groups.abs().amax(dim=2).clamp(min=1e-12)
    # PyTorch's cast does not saturate: a value past the largest becomes NaN.
    values = (groups * (largest / peaks[..., None])).clamp(-largest, largest).flatten(1)[:, :width]
    return values.to(FP8), peaks * inverse_rms / largest


def flops(shape: tuple[int, ...]) -> int:
    rows, width = shape
    return 5 * rows * width


def native_fp8() -> torch.dtype:
    """FNUZ on gfx942, and OCP everywhere else."""
    if triton.runtime.driver.active.get_current_target().arch == "gfx942":
        return torch.float8_e4m3fnuz
    return torch.float8_e4m3fn


FP8 = native_fp8()

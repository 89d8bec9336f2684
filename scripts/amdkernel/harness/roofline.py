"""The least time that the hardware allows for a piece of work."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from amdkernel import hardware
from amdkernel.harness.clock import GPU_FLUSH_BYTES, GpuClock
from amdkernel.harness.results import Throughput
from amdkernel.harness.tensors import DType, is_fp8

_PROBE_SIZE = 4096
# How far past a ceiling a time must be to be impossible. A measured ceiling is not the true one.
_DATA_SHEET_MARGIN, _MEASURED_MARGIN = 1.05, 1.6


@dataclass(frozen=True)
class Work:
    bytes_moved: float
    bytes_written: float
    flops: float | None


@dataclass(frozen=True)
class Roofline:
    gb_s: float
    tflops: float | None
    cache_bytes: int
    source: str
    margin: float

    def floors_ms(self, size: float, flops: float | None) -> dict[str, float]:
        compute = flops / self.tflops / 1e9 if flops and self.tflops else 0.0
        return {"memory": size / self.gb_s / 1e6, "compute": compute}

    def is_beaten(self, work: Work, ms: float) -> bool:
        """Reads start cold, but written bytes may still be in cache when the clock stops."""
        size = work.bytes_moved - min(work.bytes_written, self.cache_bytes)
        return ms * self.margin < max(self.floors_ms(size, work.flops).values())


def throughput(work: Work, ms: float, roofline: Roofline | None) -> Throughput:
    rates = (work.bytes_moved / ms / 1e6, work.flops / ms / 1e9 if work.flops else None)
    if not roofline:
        return Throughput(*rates, None, None, None)
    floors = roofline.floors_ms(work.bytes_moved, work.flops)
    bound = max(floors, key=floors.__getitem__)
    peak = f"{roofline.gb_s:.0f} GB/s" if bound == "memory" else f"{roofline.tflops:.0f} TFLOPS"
    return Throughput(*rates, floors[bound] / ms, bound, f"{peak}, {roofline.source}")


def from_data_sheet(environment: dict[str, Any], dtype: DType, tf32: bool) -> Roofline | None:
    product = hardware.find_product(environment["device"])
    if not product:
        return None
    product = product.partition(environment["compute_units"])
    peak = (tf32 and dtype == torch.float32 and product.peak_tflops("tf32")) or product.peak_tflops(
        str(dtype)
    )
    cache = (product.l2_mib + product.infinity_cache_mib) << 20
    return Roofline(product.bandwidth_gb_s, peak, cache, f"the {product.name}'s peak", _DATA_SHEET_MARGIN)


@functools.cache
def from_measurement(dtype: DType) -> Roofline:
    """For a GPU that hardware.json does not list: a large copy, and a large matrix product."""
    source = torch.ones(GPU_FLUSH_BYTES, dtype=torch.uint8, device="cuda")
    gb_s = 2 * GPU_FLUSH_BYTES / _best_ms(source.clone) / 1e6
    tflops = None
    if dtype.is_floating_point and not is_fp8(dtype):
        matrix = torch.randn(_PROBE_SIZE, _PROBE_SIZE, dtype=dtype, device="cuda")
        tflops = 2 * _PROBE_SIZE**3 / _best_ms(lambda: matrix @ matrix) / 1e9
    return Roofline(gb_s, tflops, GPU_FLUSH_BYTES // 2, "measured on this GPU", _MEASURED_MARGIN)


def _best_ms(action: Callable[[], Any]) -> float:
    clock = GpuClock()
    return min(clock.measure(action, ())[1].ms for _ in range(5))

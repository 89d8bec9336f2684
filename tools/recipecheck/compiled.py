"""What the installed Triton makes of a recipe for an AMD target, and what is wrong with that."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

from amdkernel.inspection import KernelReport, inspect_kernel
from amdkernel.modules import load_module
from amdkernel.toolchain.build import Kernel
from amdkernel.toolchain.triton_capture import capture
from recipecheck.launches import FOLDER, Launch, Recipe

NATIVE_MFMA = {
    ("gfx942", 16): "v_mfma_f32_(16x16x16|32x32x8)_b?f16",
    ("gfx942", 8): "v_mfma_f32_16x16x32_fp8_fp8",
    ("gfx950", 16): "v_mfma_f32_(16x16x32|32x32x16)_b?f16",
    ("gfx950", 8): "v_mfma(_scale)?_f32_16x16x128_f8f6f4",
    ("gfx950", 4): "v_mfma_scale_f32_16x16x128_f8f6f4",
}
# Of the bits on the hot path. Scales and indices come in narrower loads; one narrow operand would leave half.
LEAST_WIDE_SHARE = 0.6


def compile_launch(
    recipe: Recipe, arch: str, launch: Launch, change: Callable[[Any], Any] = lambda value: value
) -> list[Kernel]:
    """The kernels of one call, and of its backward pass. `change` is applied to each input."""
    with capture(arch) as kernels:
        task, kernel = (load_module(FOLDER / recipe.folder / name) for name in ("task.py", "kernel.py"))
        inputs = task.make_inputs(launch.shape or task.BENCH_SHAPE, getattr(torch, launch.dtype), "meta")
        if launch.heads_last:
            inputs = [tensor.transpose(1, 2).contiguous().transpose(1, 2) for tensor in inputs]
        output = kernel.run(*map(change, inputs), **launch.keywords)
        if getattr(output, "requires_grad", False):
            output.backward(torch.empty_like(output))
    return kernels


def faults(recipe: Recipe, arch: str, launches: list[Launch]) -> Iterator[str]:
    """Also names each entry of CONFIGS that no launch reaches, since that one would go unchecked."""
    unreached = shipped_configs(recipe, arch)
    for launch in launches:
        kernels = compile_launch(recipe, arch, launch)
        reports = [inspect_kernel(kernel, arch) for kernel in kernels]
        for report in reports:
            yield from (f"{report.name} at {launch}: {fault}" for fault in kernel_faults(report))
        used = {mnemonic for report in reports for mnemonic in report.mfma}
        native = NATIVE_MFMA[arch, recipe.operand_bits] if recipe.operand_bits else ""
        if not all(re.fullmatch(native, mnemonic) for mnemonic in used or [""]):
            yield f"at {launch}: uses {sorted(used)}, not the native {native}"
        launched = [kernel.config.items() for kernel in kernels]
        unreached = [config for config in unreached if not any(config.items() <= each for each in launched)]
    yield from (f"no launch reaches {config}" for config in unreached)


def kernel_faults(report: KernelReport) -> Iterator[str]:
    if report.spills:
        yield f"spills {report.vgpr_spills} VGPRs and {report.sgpr_spills} SGPRs"
    if not report.fits:
        yield f"does not fit, with {report.lds_bytes} bytes of LDS"
    bits = {width: width * count for width, count in report.hot_loads.items()}
    if bits.get(128, 0) < LEAST_WIDE_SHARE * sum(bits.values()):
        yield f"narrow loads, by bits: {report.hot_loads}"


def shipped_configs(recipe: Recipe, arch: str) -> list[dict[str, Any]]:
    """A recipe with several tiles lists them as tuples of TILE_FIELDS. A single entry is always used."""
    kernel = load_module(FOLDER / recipe.folder / "kernel.py")
    if not hasattr(kernel, "TILE_FIELDS"):
        return []
    tiles = kernel.CONFIGS[arch]
    listed = tiles.values() if isinstance(tiles, dict) else tiles
    return [dict(zip(kernel.TILE_FIELDS, tile, strict=True)) for tile in listed]

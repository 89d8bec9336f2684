"""What the HIP compiler makes of a CK recipe, and what is wrong with that."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from amdkernel.inspection import inspect_kernel
from amdkernel.text import read_text
from amdkernel.toolchain import binding
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.hip import compile_hip
from recipecheck.launches import FOLDER

NATIVE_MFMA = {"gfx942": "v_mfma_f32_16x16x16_bf16", "gfx950": "v_mfma_f32_16x16x32_bf16"}
_PYTORCHS_FLAGS = ["-D__HIP_NO_HALF_OPERATORS__=1", "-D__HIP_NO_HALF_CONVERSIONS__=1"]


def build_every_ending(folder: str, arch: str) -> Build:
    """With the binding, so that there is a kernel for each way in which the K loop can end."""
    source = FOLDER / folder / "kernel.hip"
    with tempfile.TemporaryDirectory() as include:
        stubs = binding.StubHeaders(Path(include))
        stubs.add(binding.included_headers(read_text(source)))
        return compile_hip(source, arch, [*stubs.flags, *_PYTORCHS_FLAGS])


def faults(build: Build) -> Iterator[str]:
    reports = [inspect_kernel(kernel, build.arch) for kernel in build.kernels if "GemmKernel" in kernel.name]
    if not reports:
        yield f"no GEMM kernel was built: {build.log[:2000]}"
    for report in reports:
        if report.spills or not report.fits:
            yield f"spills or does not fit: {report.vgprs} VGPRs, {report.lds_bytes} bytes of LDS"
        if set(report.mfma) != {NATIVE_MFMA[build.arch]}:
            yield f"uses {sorted(report.mfma)}"
    for kernel in build.kernels:
        # A kernel for a short K has no loop, so its epilogue's loads could not be told from its operands'.
        if kernel.count("v_mfma.*", in_loops=True) and set(kernel.widths("load", hot=True)) != {128}:
            yield f"narrow loads, by bits: {kernel.widths('load', hot=True)}"

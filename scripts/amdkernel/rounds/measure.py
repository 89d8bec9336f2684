"""The half of a round that needs PyTorch and may run on another machine: verify, time and compile."""

from __future__ import annotations

from dataclasses import dataclass

from amdkernel.cli import CouldNotRunError
from amdkernel.hardware import KERNEL_TARGETS
from amdkernel.harness.options import Options
from amdkernel.harness.results import NOT_COMPILED, WRONG, Benchmark, Verification
from amdkernel.inspection import KernelReport, Report, inspect_file
from amdkernel.inspection.files import NoKernelError
from amdkernel.inspection.render import render
from amdkernel.rounds.record import Compiled

_LOG_LINES = 30


@dataclass
class Measurement:
    benchmark: Benchmark
    compiled: Compiled | None
    compile_log: str


def measure(options: Options) -> Measurement:
    from amdkernel.harness.benchmark import benchmark

    result = benchmark(options)
    return Measurement(result, *_compile(options, result.verification))


def _compile(options: Options, verification: Verification) -> tuple[Compiled | None, str]:
    """With no GPU, a kernel that does not build or fit is wrong, however well its logic checked out."""
    kernel = options.kernel_files
    if verification.verdict == WRONG or (verification.mode == "cpu" and not kernel.is_hip):
        return None, ""
    arch = (
        verification.environment["arch"]
        if verification.environment["arch"] in KERNEL_TARGETS
        else options.arch
    )
    task, dtype = (None, None) if kernel.is_hip else (options.task, options.dtype and verification.dtypes[0])
    flags = [f"-D{macro}" for macro in kernel.macros]
    try:
        report = inspect_file(
            kernel.path, arch, flags, task, dtype=dtype, sources=kernel.sources, includes=kernel.includes
        )
    except CouldNotRunError as error:
        if isinstance(error, NoKernelError) and not verification.mode.startswith("triton"):
            return None, ""  # it calls only PyTorch or a library
        return Compiled(arch, None, f"not for {arch}: {' '.join(str(error).split())}"), str(error)
    verification.not_checked = [gap for gap in verification.not_checked if not gap.startswith(NOT_COMPILED)]
    if not report.ok and verification.mode != "gpu":
        errors = [item.message for one in report.kernels for item in one.advice if item.severity == "error"]
        detail = "\n".join(list(dict.fromkeys(errors)) or report.log.strip().splitlines()[:_LOG_LINES])
        verification.reject(
            "build", f"It does not {'fit' if report.builds else 'compile for'} {arch}:\n{detail}"
        )
    return _condense(report), render(report)


def _condense(report: Report) -> Compiled:
    if not report.builds:
        return Compiled(report.arch, False, f"fails for {report.arch} with {report.compiler}")
    kernels = report.kernels
    figures = (
        f"for {report.arch} with {report.compiler}. Worst of {len(kernels)}: "
        f"{max(k.vgprs for k in kernels)} VGPRs, {max(k.lds_bytes for k in kernels)} B of LDS, "
        f"{max(k.scratch_bytes for k in kernels)} B of scratch, "
        f"{min(k.occupancy.waves_per_simd for k in kernels)} waves per SIMD"
    )
    serious = {
        item.rule: item
        for kernel in kernels
        for item in kernel.advice
        if item.severity != "note" and all(item.rule in other.rules for other in _variants(kernel, kernels))
    }
    warnings = [f"{rule}: {item.message}" for rule, item in serious.items()]
    references = list(dict.fromkeys(item.reference for item in serious.values()))
    return Compiled(report.arch, report.ok, figures, warnings, references)


def _variants(kernel: KernelReport, kernels: list[KernelReport]) -> list[KernelReport]:
    """A warning that only some of these have belongs to a fall-back or to a configuration that will lose."""
    return [other for other in kernels if other.name.partition("<")[0] == kernel.name.partition("<")[0]]

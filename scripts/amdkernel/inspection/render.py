"""An inspection as text. Advice that several kernels share is printed once."""

from __future__ import annotations

from amdkernel import hardware
from amdkernel.inspection.advice import Advice
from amdkernel.inspection.files import Report
from amdkernel.inspection.kernels import KernelReport

_LOG_LINES = 60
_NAME_LENGTH = 160  # a CK kernel's name runs to thousands of characters
_LIMITS = {
    "waves": "the maximum",
    "vgprs": "limited by VGPRs",
    "sgprs": "limited by SGPRs",
    "lds": "limited by LDS",
}


def render(report: Report) -> str:
    lines = [
        f"{report.file} for {report.arch}, by {report.compiler}. Compiled only: nothing was run or timed."
    ]
    lines += report.notes
    given: set[Advice] = set()
    for kernel in report.kernels:
        lines += ["", *_figures(kernel, hardware.TARGETS[report.arch])]
        for advice in kernel.advice:
            text = "as above" if advice in given else f"{advice.message} See {advice.reference}"
            lines.append(f"  {advice.severity} {advice.rule}: {text}")
            given.add(advice)
    if log := report.log.strip("\n").splitlines():
        lines += ["", *log[:_LOG_LINES]]
        lines += [f"({len(log) - _LOG_LINES} more lines; --json has them all)"] if log[_LOG_LINES:] else []
    return "\n".join([*lines, "", _verdict(report)])


def _figures(kernel: KernelReport, target: hardware.Target) -> list[str]:
    occupancy = kernel.occupancy
    limit = _LIMITS.get(occupancy.limited_by, f"limited by {occupancy.limited_by}")
    unit = "CU" if target.cus_per_processor == 1 else "pair of CUs"
    rows = {
        "config": " ".join(f"{name}={value}" for name, value in kernel.config.items()),
        "registers": f"{kernel.vgprs} vector ({kernel.agprs} of them AGPRs), {kernel.sgprs} scalar",
        "spills": f"{kernel.vgpr_spills} vector, {kernel.sgpr_spills} scalar; "
        f"{kernel.scratch_bytes} bytes of scratch a lane",
        "LDS": f"{kernel.lds_bytes} of {target.lds_bytes} bytes",
        "occupancy": f"waves per SIMD: {occupancy.waves_per_simd} ({limit}); "
        f"workgroups per {unit}: {occupancy.workgroups_per_cu}, of {kernel.workgroup_size} threads",
        target.matrix_instructions.upper(): ", ".join(
            f"{count} x {name}" for name, count in kernel.mfma.items()
        )
        or "none",
        "loads": _widths(kernel.hot_loads) or "none",
        "stores": _widths(kernel.hot_stores) or "none",
        "LDS reads": _widths(kernel.hot_lds_reads),
        "LDS writes": _widths(kernel.hot_lds_writes),
    }
    name = kernel.name if len(kernel.name) <= _NAME_LENGTH else f"{kernel.name[:_NAME_LENGTH]}..."
    return [name, *(f"  {label:<11}{value}" for label, value in rows.items() if value)]


def _widths(widths: dict[int, int]) -> str:
    return ", ".join(f"{count} x {bits}-bit" for bits, count in widths.items())


def _verdict(report: Report) -> str:
    if not report.builds:
        return "DOES NOT BUILD"
    if not report.ok:
        return "DOES NOT FIT"
    unfit = sum(not kernel.fits for kernel in report.kernels)
    warnings = sum(advice.severity == "warning" for kernel in report.kernels for advice in kernel.advice)
    skipped = f" Configurations that the autotuner will pass over: {unfit}." if unfit else ""
    return f"BUILDS AND FITS. Warnings: {warnings}.{skipped}"

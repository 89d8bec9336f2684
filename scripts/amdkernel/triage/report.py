"""Print a triage for a person or an agent."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator

from amdkernel.triage.analysis import Finding, KernelReport, Triage
from amdkernel.triage.gpu import Gpu
from amdkernel.triage.metrics import METRICS
from amdkernel.triage.thread_trace import TraceReport

_NAME_WIDTH = 90
_LINE_WIDTH = 110
_ROW = "{:>4} {:>7} {:>12} {:>7}  {:<19} {}"
_FOOTER = (
    "Thresholds are this pack's heuristics: references/toolchain/profiling-decision-tree.md",
    "References are in the skill's folder.",
)


def render(triage: Triage) -> str:
    lines = [_gpu_line(triage.gpu), *(f"Note: {note}" for note in triage.notes)]
    if triage.kernels:
        lines += ["", *_ranking(triage)]
    for kernel in [] if triage.gpu.unsupported else triage.kernels:
        lines += ["", *_kernel(kernel)]
    for trace in triage.thread_traces:
        lines += ["", *_thread_trace(trace)]
    if triage.collect:
        lines += ["", "Collect what is missing:", *(f"  {command}" for command in triage.collect)]
        lines.append(f"Then run this script on: {triage.then}")
    lines += ["", *_FOOTER]
    return "\n".join(map(_printable, lines))


def _gpu_line(gpu: Gpu) -> str:
    if gpu.target is None:
        return "GPU: unknown"
    return f"GPU: {gpu.name} ({gpu.target}), {gpu.compute_units or 'unknown'} CUs"


def _ranking(triage: Triage) -> Iterator[str]:
    yield _ROW.format("rank", "time", "total us", "calls", "verdict", "kernel")
    for kernel in triage.kernels:
        share = "-" if kernel.percent_of_time is None else f"{kernel.percent_of_time:.1f}%"
        total = "-" if kernel.total_us is None else f"{kernel.total_us:,.1f}"
        verdict = kernel.verdict.id if kernel.verdict else "undetermined"
        yield _ROW.format(kernel.rank, share, total, kernel.calls, verdict, _short(kernel.name))
    if len(triage.kernels) < triage.kernel_count:
        yield f"{len(triage.kernels)} of {triage.kernel_count} kernels; --top and --kernel choose others."


def _kernel(kernel: KernelReport) -> Iterator[str]:
    launch = (
        f", {kernel.grid_size:,} work-items in groups of {kernel.workgroup_size}" if kernel.grid_size else ""
    )
    yield f"{kernel.rank}. {_short(kernel.name)}{launch}"
    if kernel.verdict:
        yield from _finding("Likely" if kernel.provisional else "Bottleneck", kernel.verdict)
    else:
        yield from _field("Bottleneck", "undetermined: the profile holds too little to say")
    for finding in kernel.also:
        yield from _finding("Also", finding)
    figures = ", ".join(
        f"{name}={_value(name, value).replace(' ', '')}" for name, value in kernel.metrics.items()
    )
    yield from _field("Figures", figures)
    for note in kernel.notes:
        yield from _field("Note", note)


def _thread_trace(trace: TraceReport) -> Iterator[str]:
    yield f"Thread trace of {_short(trace.kernel)}"
    yield f"   from {trace.file}"
    yield f"   The traced waves stalled for {trace.stalled_percent:.0f}% of their {trace.cycles:,.0f} cycles."
    for rank, stall in enumerate(trace.stalls):
        yield from _field(f"{stall.percent:.0f}%", f"{stall.cause} ({stall.id})")
        if rank == 0:
            yield from _field("  do", stall.action)
            yield from _field("  read", stall.reference)
    yield "   The instructions that stall most:"
    for hot in trace.instructions:
        yield f"   {hot.percent:5.1f}%  {hot.address:#x}  {hot.instruction}  {hot.source or ''}".rstrip()
    if trace.source_lines:
        yield "   The source lines that stall most:"
        yield from (f"   {line.percent:5.1f}%  {line.source}" for line in trace.source_lines)
    for note in trace.notes:
        yield from _field("Note", note)


def _finding(label: str, finding: Finding) -> Iterator[str]:
    reasons = (
        f"{each.metric} {_value(each.metric, each.value)} ({each.comparison}{each.threshold:g})"
        for each in finding.evidence
    )
    yield from _field(label, finding.bottleneck)
    yield from _field("  because", ", ".join(reasons))
    yield from _field("  do", finding.action)
    yield from _field("  read", finding.reference)


def _field(label: str, text: str) -> list[str]:
    head = f"   {label + ':':<12}"
    return textwrap.wrap(
        text, _LINE_WIDTH, initial_indent=head, subsequent_indent=" " * len(head), break_on_hyphens=False
    )


def _value(metric: str, value: float) -> str:
    return (f"{value:.0f}" if value >= 100 else f"{value:.3g}") + METRICS[metric].unit


def _short(name: str) -> str:
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 2] + ".."


def _printable(line: str) -> str:
    """Names come from someone's file, and must not drive the terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)

"""Things about a profile that would mislead a reader who took its figures at face value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import median

from amdkernel.triage.gpu import Gpu
from amdkernel.triage.kernels import Kernel, durations, run_of
from amdkernel.triage.records import Recording

_IMPOSSIBLE_CLOCK_RATIO = 1.25
_FEWEST_GAPS = 20


def about_profile(recordings: list[Recording], gpu: Gpu) -> Iterator[str]:
    for recording in recordings:
        yield from recording.notes
    if gpu.unsupported:
        yield f"The tree and its counters are for gfx942 and gfx950. {gpu.target} is only ranked."
    elif gpu.peak_gb_s is None and any(each.dispatches or each.totals for each in recordings):
        yield "The profile does not identify one known GPU. Name it, as in --gpu MI300X."
    if _has_repeated_runs(recordings):
        yield "Several folders hold the same counters, and were merged. If the kernel changed, name only one."
    if not any(recording.counter_names for recording in recordings) and any(map(_mostly_idle, recordings)):
        yield (
            "The usual gap between kernels is longer than the usual kernel, so the host limits this program. "
            "Remove synchronisation, fuse kernels or use a HIP graph before tuning any one of them."
        )


def about_kernel(kernel: Kernel, metrics: Mapping[str, float], gpu: Gpu) -> Iterator[str]:
    if gpu.clock_mhz and "active_cycles" in metrics and "duration_us" in metrics:
        ratio = metrics["active_cycles"] / (metrics["duration_us"] * gpu.clock_mhz)
        if ratio > _IMPOSSIBLE_CLOCK_RATIO:
            yield (
                f"The cycle counter covers {ratio:.1f} times the kernel's duration, so every share of cycles "
                "reads low by that factor. Profile a larger problem."
            )
    if kernel.counted_nothing:
        yield "Its cycle or wave counter is zero, so counting failed and its counters were ignored."
    elif "mfmautil" in kernel.counters and "sq_valu_mfma_busy_cycles" not in kernel.counters:
        yield "mfma_util is the profiler's MfmaUtil, which early rocprofv3 releases overstate four times."


def _has_repeated_runs(recordings: list[Recording]) -> bool:
    folders: dict[frozenset[str], set[Path]] = defaultdict(set)
    for run in map(run_of, recordings):
        if run.counters:
            folders[run.counters].add(run.folder)
    return any(len(found) > 1 for found in folders.values())


def _mostly_idle(recording: Recording) -> bool:
    """Medians, because start-up and compilation leave a few long gaps in any program."""
    by_agent: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for dispatch in recording.dispatches:
        by_agent[dispatch.agent].extend(dispatch.intervals)
    gaps = [gap for intervals in by_agent.values() for gap in _gaps(intervals)]
    return len(gaps) >= _FEWEST_GAPS and median(gaps) > median(durations(recording.dispatches))


def _gaps(intervals: list[tuple[float, float]]) -> Iterator[float]:
    busy_until = None
    for start, end in sorted(intervals):
        if busy_until is not None:
            yield max(start - busy_until, 0)
        busy_until = max(end, busy_until or 0)

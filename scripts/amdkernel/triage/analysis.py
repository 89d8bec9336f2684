"""Triage a profile. The dataclasses here are also the script's JSON."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.triage import caveats, collect
from amdkernel.triage.gpu import Gpu, cdna_target, identify
from amdkernel.triage.kernels import Kernel, rank_kernels
from amdkernel.triage.load import load
from amdkernel.triage.metrics import COUNTERS, FROM_NAME, FROM_TRACE, METRICS, measure, missing_inputs
from amdkernel.triage.occupancy import allowed_waves
from amdkernel.triage.thread_trace import TraceReport, report_traces
from amdkernel.triage.tree import Match, Walk, walk

DEFAULT_TOP = 5
DEFAULT_APP = "YOUR_COMMAND"
_COLLECTIVE = re.compile(r"\b(nccl|rccl|msccl)\w*Kernel")


@dataclass(frozen=True)
class Evidence:
    metric: str
    value: float
    comparison: str
    threshold: float


@dataclass(frozen=True)
class Finding:
    id: str
    bottleneck: str
    action: str
    reference: str
    evidence: list[Evidence]


@dataclass(frozen=True)
class KernelReport:
    rank: int
    name: str
    grid_size: int | None
    workgroup_size: int | None
    calls: int
    total_us: float | None
    percent_of_time: float | None
    metrics: dict[str, float]
    verdict: Finding | None  # None when too little was collected to reach a leaf
    provisional: bool  # what is missing could change the verdict
    also: list[Finding]
    missing: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Triage:
    files: list[Path]
    gpu: Gpu
    kernel_count: int
    kernels: list[KernelReport]
    collect: list[str]  # shell commands that fill in what is missing
    then: str | None  # the arguments for this script once they have run
    notes: list[str]
    thread_traces: list[TraceReport]


def triage(
    paths: list[Path],
    *,
    gpu_name: str | None = None,
    only: str = "",
    top: int = DEFAULT_TOP,
    app: str = DEFAULT_APP,
) -> Triage:
    """Diagnose the `top` costliest kernels whose name contains `only`."""
    recordings = load(paths)
    gpu = identify(recordings, gpu_name)
    kernels = rank_kernels(recordings)
    all_ns = sum(kernel.total_ns or 0 for kernel in kernels)
    chosen = [pair for pair in enumerate(kernels, start=1) if only.lower() in pair[1].launch.name.lower()]
    traces = [trace for trace in report_traces(recordings) if only.lower() in trace.kernel.lower()]
    ranks = {kernel.launch.name: rank for rank, kernel in reversed(list(enumerate(kernels)))}
    traces.sort(key=lambda trace: ranks.get(trace.kernel, len(kernels)))
    if not (chosen or traces):
        raise CouldNotRunError(f"no kernel's name contains {only!r}; leave out --kernel to list them")
    reports = [_diagnose(rank, kernel, gpu, all_ns) for rank, kernel in chosen[:top]]

    folder = collect.unused_folder()
    commands = _commands(reports, folder, app)
    options = {"--gpu": gpu_name, "--kernel": only, "--top": top != DEFAULT_TOP and top}
    again = [*map(str, paths), str(folder), *(f"{name}={value}" for name, value in options.items() if value)]
    return Triage(
        files=[recording.path for recording in recordings],
        gpu=gpu,
        kernel_count=len(kernels),
        kernels=reports,
        collect=commands,
        then=shlex.join(again) if commands else None,
        notes=list(caveats.about_profile(recordings, gpu)),
        thread_traces=traces[:top],
    )


def _diagnose(rank: int, kernel: Kernel, gpu: Gpu, all_ns: float) -> KernelReport:
    inputs = _inputs(kernel, gpu)
    metrics = {} if gpu.unsupported else measure(inputs, gpu.target)
    outcome = Walk([], set()) if gpu.unsupported else walk(metrics)
    findings = [_finding(match, metrics) for match in outcome.matches]
    # When another run is needed anyway, ask for everything, so that there is only one.
    wanted = METRICS if outcome.unknown else ()
    missing = {name for metric in wanted for name in missing_inputs(metric, inputs | metrics, gpu.target)}
    missing -= {"allowed_waves", *FROM_NAME}  # the tree needs only the bound on waves
    if gpu.target is None:
        missing.discard("most_waves")  # that needs the target, which no trace of its own supplies
    if not any(each.metric == "waves_at_most" for finding in findings for each in finding.evidence):
        metrics.pop("waves_at_most", None)  # a loose bound would be taken for the occupancy
    return KernelReport(
        rank=rank,
        name=kernel.launch.name,
        grid_size=kernel.launch.grid_size,
        workgroup_size=kernel.launch.workgroup_size,
        calls=kernel.calls,
        total_us=kernel.total_ns / 1000 if kernel.total_ns else None,
        percent_of_time=100 * kernel.total_ns / all_ns if kernel.total_ns else None,
        metrics=metrics,
        verdict=findings[0] if findings else None,
        provisional=bool(outcome.unknown),
        also=findings[1:],
        missing=sorted(missing),
        notes=list(caveats.about_kernel(kernel, metrics, gpu)),
    )


def _inputs(kernel: Kernel, gpu: Gpu) -> dict[str, float]:
    waves = allowed_waves(cdna_target(gpu.target or ""), kernel)
    facts = {
        "is_collective": 1 if _COLLECTIVE.search(kernel.launch.name) else None,
        "duration_ns": kernel.duration_ns,
        "grid_size": kernel.launch.grid_size,
        "workgroup_size": kernel.launch.workgroup_size,
        "scratch_bytes": kernel.resources.get("scratch_bytes"),
        "allowed_waves": waves.exact if waves else None,
        "most_waves": waves.most if waves else None,
        "compute_units": gpu.compute_units,
        "xcds": gpu.xcds,
        "peak_gb_s": gpu.peak_gb_s,
    }
    counters = {} if kernel.counted_nothing else kernel.counters
    return counters | {name: value for name, value in facts.items() if value is not None}


def _finding(match: Match, metrics: dict[str, float]) -> Finding:
    evidence = [
        Evidence(each.metric, metrics[each.metric], each.comparison, each.threshold)
        for each in match.conditions
    ]
    leaf = match.leaf
    return Finding(leaf.id, leaf.bottleneck, leaf.action, leaf.reference, evidence)


def _commands(reports: list[KernelReport], folder: Path, app: str) -> list[str]:
    missing = {name for report in reports for name in report.missing}
    return collect.collection_commands(
        missing & COUNTERS,
        trace=not missing.isdisjoint(FROM_TRACE),
        kernel_names=[report.name for report in reports if report.missing],
        folder=folder,
        app=app,
    )

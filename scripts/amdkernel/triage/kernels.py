"""Merge the dispatches of all files into one record per kernel, and rank them."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from amdkernel.triage.records import Dispatch, Launch, Recording


@dataclass
class Kernel:
    """Counters and the duration are medians per dispatch, so a cold first call does not colour them."""

    launch: Launch
    calls: int
    total_ns: float | None
    duration_ns: float | None
    resources: dict[str, float] = field(default_factory=dict)
    counters: dict[str, float] = field(default_factory=dict)

    @property
    def counted_nothing(self) -> bool:
        """Any kernel that ran has cycles and waves, so a zero means that counting failed."""
        return any(
            self.counters.get(name) == 0
            for name in ("grbm_gui_active", "active_cycles", "sq_waves", "sq_wave_cycles")
        )


class Run(NamedTuple):
    """One execution of the program. Its processes write files of one kind into one folder."""

    folder: Path
    suffix: str
    counters: frozenset[str]


def rank_kernels(recordings: list[Recording]) -> list[Kernel]:
    """By total time. Kernels with no time come last, by the cycles that they were active."""
    grouped: dict[Launch, dict[Run, list[Dispatch]]] = defaultdict(lambda: defaultdict(list))
    for recording in recordings:
        run = run_of(recording)
        for dispatch in recording.dispatches:
            grouped[dispatch.launch][run].append(dispatch)
    kernels = [_merge(launch, runs) for launch, runs in grouped.items()]
    kernels += _from_statistics(recordings, known={launch.name for launch in grouped})
    return sorted(kernels, key=_cost, reverse=True)


def run_of(recording: Recording) -> Run:
    return Run(recording.path.resolve().parent, recording.path.suffix, recording.counter_names)


def durations(dispatches: list[Dispatch]) -> list[float]:
    return [median(end - start for start, end in each.intervals) for each in dispatches if each.intervals]


def _merge(launch: Launch, runs: dict[Run, list[Dispatch]]) -> Kernel:
    # Time comes from one run, or every counter pass would add the same calls again. Counting slows
    # a kernel down, so a plain trace is best.
    timing = max(runs, key=lambda run: (bool(durations(runs[run])), not run.counters, len(runs[run])))
    times = durations(runs[timing])
    resources: dict[str, float] = {}
    samples: dict[str, list[float]] = defaultdict(list)
    for dispatches in runs.values():
        for dispatch in dispatches:
            resources.update(dispatch.resources)
            for name, passes in dispatch.counters.items():
                samples[name].extend(passes.values())
    return Kernel(
        launch,
        calls=len(runs[timing]),
        total_ns=sum(times) if times else None,
        duration_ns=median(times) if times else None,
        resources=resources,
        counters={name: median(values) for name, values in samples.items()},
    )


def _from_statistics(recordings: list[Recording], known: set[str]) -> list[Kernel]:
    calls: Counter[str] = Counter()
    time: dict[str, float] = defaultdict(float)
    for recording in recordings:
        for total in recording.totals:
            calls[total.name] += total.calls
            time[total.name] += total.total_ns
    return [
        Kernel(Launch(name), count, time[name] or None, time[name] / count or None)
        for name, count in calls.items()
        if name not in known
    ]


def _cost(kernel: Kernel) -> tuple[float, float]:
    return kernel.total_ns or 0, kernel.calls * kernel.counters.get("grbm_gui_active", 0)

"""What the readers produce, whichever tool and format the profile came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Launch:
    """A kernel at one launch size. Two sizes of one kernel can have different bottlenecks."""

    name: str
    grid_size: int | None = None  # in work-items, not workgroups
    workgroup_size: int | None = None


@dataclass
class Dispatch:
    """One run of a kernel. A multi-pass profile has an interval, and maybe a value, for each pass."""

    launch: Launch
    agent: str
    resources: dict[str, float]
    intervals: set[tuple[float, float]] = field(default_factory=set)  # start and end, in ns
    counters: dict[str, dict[float | None, float]] = field(default_factory=dict)  # by name, then pass start


@dataclass(frozen=True)
class Total:
    """A row of a statistics file."""

    name: str
    calls: int
    total_ns: float


@dataclass(frozen=True)
class Device:
    """The GPU as the profiler saw it, so a partition has its own CU count."""

    name: str
    target: str
    compute_units: int | None
    xcds: int | None
    pci_id: int | None = None


@dataclass(frozen=True)
class Instruction:
    """An instruction that a thread trace saw run. Its figures are summed over the traced waves."""

    address: int
    text: str
    source: str
    hits: float
    cycles: float  # issuing, stalled, or idle before it
    stall: float


@dataclass
class Trace:
    kernel: str
    instructions: list[Instruction] = field(default_factory=list)


@dataclass
class Recording:
    """Everything that one file holds."""

    path: Path
    dispatches: list[Dispatch] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    devices: list[Device] = field(default_factory=list)
    traces: list[Trace] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def has_kernels(self) -> bool:
        return bool(self.dispatches or self.totals or self.traces)

    @property
    def counter_names(self) -> frozenset[str]:
        return frozenset(name for dispatch in self.dispatches for name in dispatch.counters)

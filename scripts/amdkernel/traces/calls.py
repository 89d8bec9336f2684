"""Divide a trace's time among operator calls, and work out how long the device was idle."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from amdkernel.traces import costs, origins
from amdkernel.traces.events import Kernel, Operator, Trace


@dataclass(slots=True)
class Call:
    """An operator with the kernels that it launched itself, or a kernel that no operator launched."""

    name: str
    operator: Operator | None
    module: str
    microseconds: float = 0.0
    kernels: list[Kernel] = field(default_factory=list)

    def operators(self) -> Iterator[Operator]:
        """Its own operator, then those around it."""
        operator = self.operator
        while operator:
            yield operator
            operator = operator.parent


@dataclass
class Timeline:
    """From the first kernel's start to the last one's end. Kernels that overlap count once."""

    total_ms: float
    busy_ms: float
    idle_ms: float
    compute_ms: float
    exposed_communication_ms: float
    exposed_copy_ms: float


def drop_earlier_kernels(trace: Trace) -> int:
    """Kernels that were launched before profiling began belong to a step that is mostly not in the trace."""
    first = min((kernel.correlation or 0 for kernel in trace.kernels if kernel.launch), default=0)
    count = len(trace.kernels)
    trace.kernels = [each for each in trace.kernels if each.correlation is None or each.correlation >= first]
    return count - len(trace.kernels)


def gpu_calls(trace: Trace) -> list[Call]:
    calls: dict[Operator | Kernel, Call] = {}
    for kernel in trace.kernels:
        operator = kernel.launch.operator if kernel.launch else None
        if (operator or kernel) not in calls:
            name = operator.name if operator else origins.short_name(kernel.name)
            calls[operator or kernel] = Call(name, operator, kernel.launch.module if kernel.launch else "")
        call = calls[operator or kernel]
        call.microseconds += kernel.end - kernel.start
        call.kernels.append(kernel)
    return list(calls.values())


def cpu_calls(trace: Trace) -> list[Call]:
    """An operator that a GPU would run as a kernel keeps the time of those inside it. Wrappers do not."""
    calls: dict[Operator, Call] = {}
    for operator in trace.operators:
        parent = calls.get(operator.parent) if operator.parent else None
        if operator.parent and (not parent or is_computation(parent.name)):
            continue
        calls[operator] = Call(operator.name, operator, operator.module, operator.end - operator.start)
        if parent:
            parent.microseconds -= operator.end - operator.start
    return list(calls.values())


def is_computation(name: str) -> bool:
    is_custom = "::" in name and not name.startswith("aten::")
    return is_custom or costs.is_fusable(name) or costs.is_heavy(name)


def timeline(trace: Trace) -> Timeline:
    if not trace.kernels:
        total = max(each.end for each in trace.operators) - min(each.start for each in trace.operators)
        busy = _covered(sorted(trace.operators, key=lambda operator: operator.start))
        return Timeline(total / 1e3, busy, total / 1e3 - busy, busy, 0.0, 0.0)
    total = (max(kernel.end for kernel in trace.kernels) - trace.kernels[0].start) / 1e3
    kernels = [kernel for kernel in trace.kernels if not kernel.is_copy]
    busy, without_copies = _covered(trace.kernels), _covered(kernels)
    compute = _covered(kernel for kernel in kernels if not origins.is_collective(kernel.name))
    return Timeline(total, busy, total - busy, compute, without_copies - compute, busy - without_copies)


def _covered(spans: Iterable[Kernel | Operator]) -> float:
    """The milliseconds in which at least one of them ran. They come in order of start."""
    covered, reached = 0.0, float("-inf")
    for span in spans:
        if span.end > reached:
            covered, reached = covered + span.end - max(span.start, reached), span.end
    return covered / 1e3

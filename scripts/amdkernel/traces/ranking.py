"""Rank a trace's operators, and say how much the model could gain from each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.traces import calls as timing
from amdkernel.traces import chains, costs, events, graphs, origins, stream
from amdkernel.traces.calls import Call, Timeline
from amdkernel.traces.chains import Chain
from amdkernel.traces.costs import Ceilings, Cost
from amdkernel.traces.events import Argument, Trace

AT_ROOFLINE = 0.8
CAPTURE_FOLDER = "capture_traces"
_MOSTLY_IDLE = 0.25


@dataclass
class Shape:
    sizes: list[tuple[int, ...]]  # of each tensor argument
    strides: list[tuple[int, ...]]
    dtypes: list[str]
    values: list[str]  # of the other arguments, where the trace has them
    calls: int
    time_ms: float


@dataclass
class KernelTotal:
    name: str
    origin: str
    library: str
    calls: int = 0
    time_ms: float = 0.0


@dataclass
class Roofline:
    share: float  # the least possible time over the time taken
    bound: str
    speedup: float  # the model's, if this operator reached the roofline

    @property
    def is_reached(self) -> bool:
        return self.share >= AT_ROOFLINE


@dataclass
class RankedOperator:
    name: str
    calls: int
    time_ms: float
    share: float  # of the timeline, idle time included
    best_speedup: float  # the model's, if this operator took no time at all
    best_speedup_if_never_idle: float  # the same, where the idle time is only the profiler's doing
    origin: str
    library: str
    roofline: Roofline | None
    modules: list[str]
    shapes: list[Shape]
    kernels: list[KernelTotal]


@dataclass
class Summary:
    trace: Path
    device: str
    timeline: Timeline
    roofline_source: str | None
    operator_count: int
    operators: list[RankedOperator]
    chains: list[Chain]
    notes: list[str]
    kind: str = "pytorch-trace"


@dataclass
class Profile:
    """A trace with its time divided among calls."""

    path: Path
    device: str
    ceilings: Ceilings | None
    timeline: Timeline
    calls: list[Call]
    notes: list[str] = field(default_factory=list)

    def by_operator(self, only: str = "") -> list[list[Call]]:
        """Most costly first. `only` is text in the name of an operator, or of one of its kernels."""
        groups: dict[str, list[Call]] = defaultdict(list)
        for call in self.calls:
            groups[call.name].append(call)
        chosen = [
            group
            for name, group in groups.items()
            if only in name or any(only in kernel.name for call in group for kernel in call.kernels)
        ]
        if not chosen:
            raise CouldNotRunError(f"no operator or kernel in {self.path} has {only!r} in its name")
        return sorted(chosen, key=lambda group: -_ms(group))

    def summary(self, top: int, only: str = "") -> Summary:
        groups = self.by_operator(only)
        ranked = [self.rank(group) for group in groups[:top]]
        found = chains.find(self.calls, self.timeline.total_ms)
        source = self.ceilings.source if self.ceilings else None
        return Summary(self.path, self.device, self.timeline, source, len(groups), ranked, found, self.notes)

    def rank(self, group: Sequence[Call]) -> RankedOperator:
        time, total, kernels = _ms(group), self.timeline.total_ms, _kernels(group)
        name = group[0].name
        origin = (kernels[0].origin, kernels[0].library) if kernels else origins.classify(name, (name,))
        modules = [module for module, _ in Counter(call.module for call in group).most_common() if module]
        share = time / total if total else 0.0
        best = chains.speedup(time, total), chains.speedup(time, self.timeline.busy_ms)
        roofline = self._roofline(group)
        return RankedOperator(
            name, len(group), time, share, *best, *origin, roofline, modules, _shapes(group), kernels
        )

    def _roofline(self, group: Sequence[Call]) -> Roofline | None:
        if not self.ceilings or not _ms(group):
            return None
        least: dict[str, float] = defaultdict(float)
        for alike in _by_arguments(group).values():
            cost = cost_of(alike[0])
            if not (floor := cost and self.ceilings.floor(cost)):
                return None
            least[floor[1]] += min(floor[0] * len(alike) / 1e3, _ms(alike))  # caches can beat memory
        saved = _ms(group) - sum(least.values())
        bound = max(least, key=least.__getitem__)
        return Roofline(1 - saved / _ms(group), bound, chains.speedup(saved, self.timeline.total_ms))


def find_traces(path: Path) -> list[Path]:
    """The PyTorch traces that a file or a folder is or holds."""
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and stream.is_trace(file)]


def load(path: Path, capture: Sequence[Path] = (), gpu_name: str | None = None) -> Profile:
    found = find_traces(path)
    for each in (path, *capture):
        if not find_traces(each):
            problem = "is no PyTorch profiler trace" if each.exists() else "does not exist"
            raise CouldNotRunError(f"{each} {problem}; name the JSON that export_chrome_trace wrote")
    trace = events.read(found[0])
    notes = [f"{path} holds {len(found)} traces, and this is {found[0].name}."] if len(found) > 1 else []
    if dropped := timing.drop_earlier_kernels(trace):
        notes.append(f"{dropped} kernels that were launched before profiling began are left out.")
    captures = [
        file for each in capture or [found[0].with_name(CAPTURE_FOLDER)] for file in find_traces(each)
    ]
    notes += graphs.match(trace, map(events.read, captures)).notes
    calls = timing.gpu_calls(trace) if trace.kernels else timing.cpu_calls(trace)
    profile = Profile(found[0], *costs.find_ceilings(trace, gpu_name), timing.timeline(trace), calls, notes)
    notes += _caveats(trace, profile)
    return profile


def cost_of(call: Call) -> Cost | None:
    """A back end's operator, such as _flash_attention_forward, is costed as the public one around it."""
    for operator in call.operators():
        if cost := costs.cost_of(operator.name, operator.arguments):
            return cost
        if not (costs.is_heavy(operator.name) or operator.name.endswith("attention_forward")):
            break
    return None


def _caveats(trace: Trace, profile: Profile) -> list[str]:
    notes, timeline = [], profile.timeline
    if trace.skipped:
        notes.append(f"{trace.skipped} events could not be read, and are left out.")
    if not trace.kernels:
        notes.append(
            "The trace has no GPU kernels, so these are CPU times, which say little about a GPU. If the "
            "model did run on one, profile with ProfilerActivity.CUDA too; on ROCm it has the same name."
        )
    elif timeline.idle_ms > _MOSTLY_IDLE * timeline.total_ms:
        notes.append(
            "The GPU is often idle, and faster kernels do not shorten that. Profiling slows the host, most "
            "of all with with_stack=True, so compare the total with an unprofiled step. If the idle time is "
            "real, launch fewer kernels: replay graphs, fuse chains, or use a larger batch."
        )
    if trace.kernels and not trace.operators:
        notes.append("The trace has no operators. For them, profile with ProfilerActivity.CPU too.")
    elif not any(operator.arguments for operator in trace.operators):
        notes.append("The trace has no shapes. For them, profile with record_shapes=True.")
    if (devices := len({kernel.device for kernel in trace.kernels})) > 1:
        notes.append(
            f"{devices} GPUs are in the trace. Times are their sums, and idle means that all were idle."
        )
    if trace.kernels and not profile.ceilings:
        notes.append(f"No roofline is known for {profile.device}. For an AMD card, name it with --gpu.")
    return notes


def _ms(calls: Sequence[Call]) -> float:
    return sum(call.microseconds for call in calls) / 1e3


def _by_arguments(group: Sequence[Call]) -> dict[tuple[Argument, ...], list[Call]]:
    alike: dict[tuple[Argument, ...], list[Call]] = defaultdict(list)
    for call in group:
        alike[call.operator.arguments if call.operator else ()].append(call)
    return alike


def _shapes(group: Sequence[Call]) -> list[Shape]:
    shapes = []
    for arguments, alike in _by_arguments(group).items():
        if given := list(costs.tensors(arguments)):
            sizes, strides = [tensor.sizes for tensor in given], [tensor.strides for tensor in given]
            values = [argument.value for argument in arguments if argument.value]
            shapes.append(
                Shape(sizes, strides, [each.dtype for each in given], values, len(alike), _ms(alike))
            )
    return sorted(shapes, key=lambda shape: -shape.time_ms)


def _kernels(group: Sequence[Call]) -> list[KernelTotal]:
    totals: dict[str, KernelTotal] = {}
    for call in group:
        for kernel in call.kernels:
            if kernel.name not in totals:
                around = tuple(operator.name for operator in call.operators())
                totals[kernel.name] = KernelTotal(kernel.name, *origins.classify(kernel.name, around))
            totals[kernel.name].calls += 1
            totals[kernel.name].time_ms += (kernel.end - kernel.start) / 1e3
    return sorted(totals.values(), key=lambda total: -total.time_ms)

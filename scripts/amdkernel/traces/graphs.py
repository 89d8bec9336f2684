"""Give the kernels of a replayed graph their operators back, from a trace of the graph's capture.

A replay shows one launch for hundreds of kernels. The capture shows each kernel's launch inside its operator.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from amdkernel.traces.events import Kernel, Launch, Operator, Trace


@dataclass
class Matching:
    replayed: int = 0  # kernels that a graph launched
    matched: int = 0
    notes: list[str] = field(default_factory=list)


def is_replayed(kernel: Kernel) -> bool:
    return bool(kernel.launch and "GraphLaunch" in kernel.launch.name)


def match(trace: Trace, captures: Iterable[Trace]) -> Matching:
    """Uses the capture that explains the most kernels, which may be in the trace itself."""
    replayed = list(filter(is_replayed, trace.kernels))
    result = Matching(len(replayed))
    if not replayed:
        return result
    best: list[tuple[Kernel, Launch, int]] = []
    names: list[str] = []
    for capture in (*captures, trace):
        pairs = _pair(replayed, [launch for launch in capture.launches if _was_captured(launch)])
        if len(pairs) > len(best):
            best, names = pairs, [capture.path.name]
        elif pairs and len(pairs) == len(best):
            names.append(capture.path.name)
    copies: dict[tuple[Operator, int], Operator] = {}
    for kernel, launch, turn in best:
        operator = launch.operator
        if operator:  # each replay counts as a call
            operator = copies.setdefault((operator, turn), replace(operator))
        kernel.launch = replace(launch, operator=operator)
    result.matched = len(best)
    if len(names) > 1:
        result.notes.append(
            f"{len(names)} captures fit the replayed graphs equally well, and the shapes are from "
            f"{names[0]}. Name the one for the batch size that was served with --capture."
        )
    if result.matched < result.replayed:
        result.notes.append(
            f"{result.replayed - result.matched} kernels ran in a replayed graph, which records no operators "
            "or shapes, so they are listed by name. For shapes, give a trace of the graph's capture with "
            "--capture, or profile with graphs off; the model-speedup skill's serving.md says how."
        )
    return result


def _was_captured(launch: Launch) -> bool:
    return not launch.has_run and "GraphLaunch" not in launch.name and "HostFunc" not in launch.name


def _pair(kernels: list[Kernel], launches: list[Launch]) -> list[tuple[Kernel, Launch, int]]:
    """The nth run of a kernel is its nth captured launch, starting over when the graph is replayed again."""
    if not any(launch.kernel_name for launch in launches):
        return _pair_by_position(kernels, launches)
    by_name: dict[str, list[Launch]] = defaultdict(list)
    for launch in launches:
        by_name[launch.kernel_name].append(launch)
    totals, runs, pairs = Counter(kernel.name for kernel in kernels), Counter[str](), []
    for kernel in kernels:
        captured = by_name.get(kernel.name)
        # Fewer runs than launches means that the capture holds other graphs too, with other shapes.
        if captured and totals[kernel.name] >= len(captured):
            turn, at = divmod(runs[kernel.name], len(captured))
            runs[kernel.name] += 1
            pairs.append((kernel, captured[at], turn))
    return pairs


def _pair_by_position(kernels: list[Kernel], launches: list[Launch]) -> list[tuple[Kernel, Launch, int]]:
    """CUDA does not name a launch's kernel, so only a graph of exactly the captured length is matched."""
    replays: dict[int | None, list[Kernel]] = defaultdict(list)
    for kernel in kernels:
        replays[kernel.correlation].append(kernel)
    return [
        (kernel, launch, turn)
        for turn, replay in enumerate(replays.values())
        if len(replay) == len(launches)
        for kernel, launch in zip(replay, launches, strict=True)
    ]

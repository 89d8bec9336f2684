"""Find runs of small operators that one fused kernel could replace."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from amdkernel.traces import costs
from amdkernel.traces.calls import Call, is_computation

_ACTIVATION = re.compile(r"aten::(?:silu|gelu|relu|sigmoid)_?")
_LEAST_SHARE = 0.01
_LONGEST = 64  # a longer run is cut, so that it can be shown and compared


@dataclass
class Chain:
    operators: list[str]
    modules: list[str]  # the classes that it runs in, by time
    occurrences: int
    time_ms: float
    share: float
    # One fused kernel moves at least the data of the chain's slowest member, and is taken to cost as much.
    fused_speedup: float


def find(calls: Sequence[Call], total_ms: float) -> list[Chain]:
    """Neighbours in time, most costly first. A trace has no data flow to show that they are connected."""
    groups: dict[tuple[str, ...], list[list[Call]]] = defaultdict(list)
    for run in _runs(calls):
        if len(run) > 1:
            groups[tuple(call.name for call in run)].append(run)
    chains = []
    for names, runs in groups.items():
        modules: Counter[str] = Counter()
        for call in (call for run in runs for call in run):
            modules[call.module] += round(call.microseconds)
        time = sum(call.microseconds for run in runs for call in run) / 1e3
        saved = time - sum(max(call.microseconds for call in run) for run in runs) / 1e3
        named = [module for module, _ in modules.most_common() if module]
        if time >= _LEAST_SHARE * total_ms > 0:
            chains.append(
                Chain(list(names), named, len(runs), time, time / total_ms, speedup(saved, total_ms))
            )
    return sorted(chains, key=lambda chain: -chain.time_ms)


def speedup(saved_ms: float, total_ms: float) -> float:
    """Amdahl's law."""
    return total_ms / (total_ms - saved_ms) if saved_ms < total_ms else float("inf")


def _runs(calls: Sequence[Call]) -> Iterator[list[Call]]:
    working = [call for call in calls if call.kernels or is_computation(call.name)]  # views cost nothing
    run: list[Call] = []
    for at, call in enumerate(working):
        if costs.is_fusable(call.name) and len(run) < _LONGEST:
            run.append(call)
        elif not (run and _is_gate(run[-1], call, working[at + 1 : at + 2])):
            yield run
            run = []
    yield run


def _is_gate(before: Call, call: Call, after: Sequence[Call]) -> bool:
    """In act(gate(x)) * up(x), the second matrix product runs between the two steps that can be fused."""
    multiplies = [each.name for each in after] in (["aten::mul"], ["aten::mul_"])
    return multiplies and costs.is_heavy(call.name) and bool(_ACTIVATION.fullmatch(before.name))

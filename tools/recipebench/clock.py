"""Time calls on a GPU by graph replay, with cold caches."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Sequence
from typing import Any

import torch

FLUSH_BYTES = 512 << 20  # twice the Infinity Cache
COPIES_BYTES, MOST_COPIES = 1 << 30, 16


class Clock:
    """A graph holds several calls, each on its own copy of the inputs, and the caches are flushed before it.

    So no call finds its inputs cached, and the few microseconds that a replay costs are shared by the calls.
    """

    def __init__(self) -> None:
        self._flush = torch.ones(FLUSH_BYTES // 4, device="cuda").sum  # a write would leave dirty lines
        self._stream = torch.cuda.Stream()

    def record(self, function: Callable[..., Any], copies: Sequence[Sequence[Any]]) -> Recording:
        graph = torch.cuda.CUDAGraph()
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream):
            function(*copies[0])  # compiles, and lets a library allocate its workspace
            graph.capture_begin()
            try:
                outputs = [function(*inputs) for inputs in copies]
            finally:
                graph.capture_end()
        torch.cuda.synchronize()
        return Recording(graph, copies, outputs)

    def microseconds(self, recordings: Sequence[Recording], repeats: int) -> list[float]:
        """The median time of one call of each. They take turns, so a change of clock speed affects all."""
        events: list[list[Any]] = [[] for _ in recordings]
        for _ in range(repeats + 1):
            for recording, pairs in zip(recordings, events, strict=True):
                start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
                self._flush()
                start.record()
                recording.graph.replay()
                end.record()
                pairs.append((start, end))
        torch.cuda.synchronize()
        return [
            statistics.median(start.elapsed_time(end) for start, end in pairs[1:])
            * 1e3
            / len(recording.outputs)
            for recording, pairs in zip(recordings, events, strict=True)
        ]


class Recording:
    """A graph, with the tensors that it reads and writes."""

    def __init__(self, graph: Any, inputs: Sequence[Sequence[Any]], outputs: list[Any]) -> None:
        self.graph, self.inputs, self.outputs = graph, inputs, outputs


def copies_of(inputs: Sequence[Any]) -> list[Sequence[Any]]:
    size = sum(x.nbytes for x in inputs if torch.is_tensor(x))
    count = min(max(COPIES_BYTES // size, 2), MOST_COPIES)
    return [inputs, *([x.clone() if torch.is_tensor(x) else x for x in inputs] for _ in range(count - 1))]

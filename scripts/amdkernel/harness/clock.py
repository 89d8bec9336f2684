"""Time one call with cold caches, inside the kernel's process."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import torch

from amdkernel.harness.results import UnsupportedError
from amdkernel.harness.tensors import Tensor

GPU_FLUSH_BYTES = 512 << 20  # twice the Infinity Cache
_CPU_FLUSH_BYTES = 64 << 20
_FEWEST_FLUSHES, _MOST_FLUSHES = 4, 32
_SHORTEST_FLUSH_MS = 0.06  # at 8 TB/s
_DELAY_FLUSHES = 256


class Sample(NamedTuple):
    ms: float
    host_ms: float  # until the call returned
    overhang_ms: float  # how long the device stayed busy after the current stream was done


class Clock(Protocol):
    def measure(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, Sample]: ...


class GpuClock:
    """Times a call as PyTorch launches it."""

    def __init__(self) -> None:
        self.flush = _flusher(GPU_FLUSH_BYTES, "cuda")
        self.start, self.end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._host_ms = 0.0  # of the last call

    def measure(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, Sample]:
        # While the device flushes, the host queues the launch, so launch latency stays off the clock.
        for _ in range(min(max(int(self._host_ms / _SHORTEST_FLUSH_MS), _FEWEST_FLUSHES), _MOST_FLUSHES)):
            self.flush()
        self.start.record()
        called = perf_counter()
        result = function(*inputs)
        returned = perf_counter()
        self.end.record()
        self.end.synchronize()
        stream_done = perf_counter()
        torch.cuda.synchronize()
        overhang = perf_counter() - stream_done
        self._host_ms = (returned - called) * 1e3
        return result, Sample(self.start.elapsed_time(self.end), self._host_ms, overhang * 1e3)


class GraphClock(GpuClock):
    """Times a replay of a captured graph, as a serving engine runs it. Warm the function up first."""

    def __init__(self) -> None:
        super().__init__()
        self._captured_for: list[Any] | None = None

    def measure(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, Sample]:
        # A graph holds its inputs' addresses and its scalars, so a change in either needs a new one.
        key = [
            function,
            *(
                (x.data_ptr(), x.shape, x.stride()) if isinstance(x, torch.Tensor) else repr(x)
                for x in inputs
            ),
        ]
        if key != self._captured_for:
            self._capture(function, inputs)
            self._captured_for = key
        return self._result, super().measure(self._graph.replay, ())[1]

    def _capture(self, function: Callable[..., Any], inputs: Sequence[Any]) -> None:
        self._graph = torch.cuda.CUDAGraph()
        try:
            with torch.cuda.graph(self._graph):
                self._result = function(*inputs)
        except RuntimeError as error:
            said = str(error.__context__ or error).strip().splitlines()[0]
            raise UnsupportedError(
                f"it cannot be captured in a graph ({said}). Remove whatever makes the host wait for the "
                "GPU, such as .item(), or pass --timing launch."
            ) from None


class CpuClock:
    def __init__(self) -> None:
        self.flush = _flusher(_CPU_FLUSH_BYTES, "cpu")

    def measure(self, function: Callable[..., Any], inputs: Sequence[Any]) -> tuple[Any, Sample]:
        self.flush()
        called = perf_counter()
        result = function(*inputs)
        elapsed = (perf_counter() - called) * 1e3
        return result, Sample(elapsed, elapsed, 0.0)


def deliver_late(inputs: Sequence[Tensor]) -> None:
    """Queue the inputs' values behind a long delay, and leave zeros in their place until then.

    Work on the current stream sees the values. Work on a stream that does not wait for it sees the zeros.
    """
    raw = [torch.empty(0, dtype=torch.uint8, device=x.device).set_(x.untyped_storage()) for x in inputs]
    values = [data.clone() for data in raw]
    for data in raw:
        data.zero_()
    delay = _flusher(GPU_FLUSH_BYTES, "cuda")
    torch.cuda.synchronize()
    for _ in range(_DELAY_FLUSHES):
        delay()
    for data, value in zip(raw, values, strict=True):
        data.copy_(value)


def _flusher(size: int, device: str) -> Callable[[], Any]:
    """It reads, because a write would leave dirty lines for the timed kernel to evict."""
    return torch.ones(size // 4, dtype=torch.float32, device=device).sum

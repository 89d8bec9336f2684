"""A trace's events, linked: each kernel to its launch, and each launch to the operators around it."""

from __future__ import annotations

import math
import re
import sys
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from amdkernel.cli import CouldNotRunError
from amdkernel.traces import stream

PEAKS_KEY = "measuredPeaks"  # profile_model.py adds it
_DEVICE_EVENTS = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
_LAUNCH = re.compile("Launch|Memcpy|Memset")
_LONGEST_MICROSECONDS = 1e12
_MODULE = "nn.Module: "
# Compiler and autograd scaffolding is recorded like an operator.
_SCAFFOLDING = re.compile(
    r"Torch-Compiled|CompiledFunction|TorchDynamo|## Call|Pregraph|AOTDispatcher|autograd::"
)


class Argument(NamedTuple):
    """One positional argument. In a list of tensors, sizes and strides are nested."""

    type: str  # such as "c10::BFloat16", "Scalar", "ScalarList" or "TensorList"; empty for None and strings
    sizes: tuple[Any, ...]
    strides: tuple[Any, ...]
    value: str


@dataclass(slots=True, eq=False)
class Operator:
    """One call. Times are in microseconds."""

    name: str
    start: float
    end: float
    arguments: tuple[Argument, ...] = ()
    parent: Operator | None = None
    module: str = ""  # the class of the innermost nn.Module around it


@dataclass(slots=True, eq=False)
class Launch:
    name: str
    start: float
    kernel_name: str  # only ROCm records it
    operator: Operator | None = None
    module: str = ""
    has_run: bool = False  # false for one that was captured into a graph


@dataclass(slots=True, eq=False)
class Kernel:
    """A kernel, copy or fill on the GPU."""

    name: str
    start: float
    end: float
    device: int | str
    is_copy: bool
    correlation: int | None
    launch: Launch | None = None


class Device(NamedTuple):
    name: str = ""
    version: str = ""  # "94" for gfx942
    compute_units: int = 0
    gib: float = 0


@dataclass
class Trace:
    path: Path
    operators: list[Operator] = field(default_factory=list)  # by thread, then by start
    launches: list[Launch] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)  # by start
    device: Device = field(default_factory=Device)  # the first
    peaks: dict[str, float] = field(default_factory=dict)  # "gb_s", and TFLOPS by dtype
    skipped: int = 0  # events that lack a time or have fields of the wrong kind


class _Module(NamedTuple):
    name: str
    start: float
    end: float


def read(path: Path) -> Trace:
    reader = _Reader(Trace(path))
    for key, value in stream.items(path):
        if key == stream.EVENTS:
            try:
                reader.add(value)
            except (AttributeError, KeyError, TypeError, ValueError):
                reader.trace.skipped += 1
        elif key == "deviceProperties" and isinstance(value, list) and value and isinstance(value[0], dict):
            reader.trace.device = _device(value[0])
        elif key == PEAKS_KEY and isinstance(value, dict):
            reader.trace.peaks = {name: _number(rate) for name, rate in value.items()}
    trace = reader.link()
    if not (trace.kernels or trace.operators):
        raise CouldNotRunError(
            f"{path} holds no PyTorch operator and no GPU kernel. Profile at least one whole step; with a "
            "schedule, call the profiler's step() often enough to reach its active steps."
        )
    return trace


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._threads: dict[Any, list[Operator | Launch | _Module]] = defaultdict(list)
        self._launches: dict[int | None, Launch] = {}
        self._arguments: dict[str, tuple[Argument, ...]] = {}

    def add(self, event: dict[str, Any]) -> None:
        if event.get("ph") != "X":
            return
        category, name = event.get("cat", "").lower(), event["name"]
        if category == "python_function" and not name.startswith(_MODULE):
            return
        if name.startswith("sglang_profiler::"):
            name = re.sub(r"_\d+$", "", name)  # a serial number of the function that it wraps
        name, details, start = sys.intern(name), event.get("args", {}), float(event["ts"])
        end, thread = start + float(event["dur"]), (event.get("pid"), event.get("tid"))
        if not 0 <= end - start < _LONGEST_MICROSECONDS:
            raise ValueError
        if category in _DEVICE_EVENTS:
            is_copy = "memcpy" in category or name.startswith("__amd_rocclr_copy")
            device, correlation = sys.intern(str(thread[0])), _correlation(details)
            self.trace.kernels.append(Kernel(name, start, end, device, is_copy, correlation))
        elif category in ("cpu_op", "operator") and not _SCAFFOLDING.match(name):
            self._threads[thread].append(Operator(name, start, end, self._arguments_of(details)))
        elif category in ("cuda_runtime", "cuda_driver", "runtime") and _LAUNCH.search(name):
            launch = Launch(name, start, sys.intern(details.get("kernel", "")))
            self._threads[thread].append(launch)
            self._launches[_correlation(details)] = launch
        elif category == "python_function":
            kind = re.sub(r"_\d+$", "", name.removeprefix(_MODULE))
            self._threads[thread].append(_Module(sys.intern(kind), start, end))

    def link(self) -> Trace:
        for events in self._threads.values():
            self._nest(events)
        self._launches.pop(None, None)
        self.trace.kernels.sort(key=lambda kernel: kernel.start)
        for kernel in self.trace.kernels:
            kernel.launch = self._launches.get(kernel.correlation)
            if kernel.launch:
                kernel.launch.has_run = True
        return self.trace

    def _nest(self, events: list[Operator | Launch | _Module]) -> None:
        events.sort(key=lambda event: (event.start, -getattr(event, "end", event.start)))
        operators: list[Operator] = []
        modules: list[_Module] = []
        for event in events:
            while operators and operators[-1].end <= event.start:
                operators.pop()
            while modules and modules[-1].end <= event.start:
                modules.pop()
            if isinstance(event, _Module):
                modules.append(event)
                continue
            event.module = modules[-1].name if modules else ""
            if isinstance(event, Launch):
                event.operator = operators[-1] if operators else None
                self.trace.launches.append(event)
            else:
                event.parent = operators[-1] if operators else None
                operators.append(event)
                self.trace.operators.append(event)

    def _arguments_of(self, details: dict[str, Any]) -> tuple[Argument, ...]:
        """Calls with equal arguments share one tuple."""
        columns = [details.get(key) or [] for key in ("Input type", "Input Dims", "Input Strides")]
        columns.append(details.get("Concrete Inputs") or [])
        key = repr(columns)
        if key not in self._arguments:
            rows = islice(zip_longest(*columns, fillvalue=()), len(columns[0]))
            self._arguments[key] = tuple(
                Argument(str(kind), _frozen(kind, sizes), _frozen(kind, strides), str(value or ""))
                for kind, sizes, strides, value in rows
            )
        return self._arguments[key]


def _device(properties: dict[str, Any]) -> Device:
    version = f"{properties.get('computeMajor')}{properties.get('computeMinor')}"
    units, memory = (_number(properties.get(key)) for key in ("numSms", "totalGlobalMem"))
    return Device(str(properties.get("name") or ""), version, int(units), memory / 2**30)


def _correlation(details: dict[str, Any]) -> int | None:
    return int(details["correlation"]) if "correlation" in details else None


def _frozen(kind: str, sizes: Any) -> tuple[Any, ...]:
    if kind == "TensorList":
        return tuple(_frozen("", member) for member in sizes)
    return tuple(size for size in sizes if isinstance(size, int))


def _number(value: Any) -> float:
    return value if isinstance(value, (int, float)) and 0 < value < math.inf else 0

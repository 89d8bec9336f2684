"""The kernel's process: it loads one kernel, calls it on request, and hands back what it returned."""

from __future__ import annotations

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.harness import backends, clock, memory
from amdkernel.harness.backends.base import Backend, Host
from amdkernel.harness.cases import Case
from amdkernel.harness.gradients import WithGradients
from amdkernel.harness.machine import Machine
from amdkernel.harness.options import KernelFiles, Options
from amdkernel.harness.results import KernelError, Status, UnsupportedError
from amdkernel.harness.task import load_task, seed_everything
from amdkernel.harness.tensors import Tensor, as_outputs, bytes_of, fingerprints
from amdkernel.harness.tracebacks import causes, explain
from amdkernel.modules import is_users_file

_ESCAPE = "Do all the work on the current stream, or make that stream wait for it, before run returns."
_WATCHED = (
    (time, ("time", "perf_counter", "perf_counter_ns", "monotonic")),
    (torch, ("allclose", "isclose", "equal", "save")),
    (torch.testing, ("assert_close",)),
    (torch.cuda, ("Event", "synchronize")),
    (torch.cuda.Event, ("record", "elapsed_time", "synchronize")),
    (torch.cuda.CUDAGraph, ("replay",)),
    (clock.GpuClock, ("measure",)),
    (clock.GraphClock, ("measure",)),
    (clock.CpuClock, ("measure",)),
)
_WARM_UP_SECONDS = 0.2
_BLOCK_SECONDS = 1.0


class Runner:
    """Its public methods are the requests. Each returns what JSON can carry; tensors go through a file."""

    def __init__(
        self,
        scratch: Path,
        on_progress: Callable[[], None],
        building: Callable[[], AbstractContextManager[None]],
    ) -> None:
        self.scratch, self.on_progress, self.building = scratch, on_progress, building
        self.backend: Backend | None = None
        self.fresh = memory.Poisoned()
        self.last_case: Case | None = None
        self.modules_seen = set(sys.modules)
        self.files: list[str] = []

    def load(self, machine: Machine, backend: str, options: Options, kernel: KernelFiles | str) -> None:
        """`kernel` may name a built-in baseline."""
        self.machine = machine
        with self.building():
            self.backend = backends.start(
                backend, Host(machine, self.scratch, self._blocks, self.on_progress, self.building)
            )
            self.inputs = memory.Inputs(self.backend.guard_bytes)
            self.task = load_task(options.task, machine, import_dirs=options.includes)
        self.originals = _watched()
        if isinstance(kernel, str):
            plain = self.task.baseline
            self.function = torch.compile(plain, dynamic=False) if kernel == "compile" else plain
            return
        with self._kernels_code() as chosen:
            self.function = chosen.load(kernel, self.task)
        self._check_nothing_patched()

    def call(self, case: Case) -> dict[str, Any]:
        made = self.task.inputs(case)
        function, inputs = self.task.judged(self.function, made), self.inputs.place(made)
        given = fingerprints(inputs)
        threads = set(threading.enumerate())
        self.fresh = memory.Poisoned(self.inputs.guard_bytes)
        with self._kernels_code() as backend:
            backend.before_call(case, inputs)
            seed_everything(case.seed)
            with backend.user_code(), self.fresh:
                result = function(*inputs)
            started = set(threading.enumerate()) - threads
            outputs = self._plain_outputs(result)
            on_return = [output.clone() for output in outputs]
            self.machine.synchronize()

        # A first call may start a compiler's threads, which stay.
        is_warm = self.last_case and (self.last_case.shape, self.last_case.dtype) == (case.shape, case.dtype)
        self.last_case = case
        if started and is_warm:
            raise KernelError(
                "escape", f"run returned while a thread that it started was still going. {_ESCAPE}"
            )
        if not all(map(_same_bits, outputs, on_return)):
            raise KernelError("escape", f"the output changed after run had returned. {_ESCAPE}")
        for block in self._blocks():
            block.check_guard()
        self._check_in_place(outputs, inputs)
        return {"given": given, **self._deliver(on_return, inputs)}

    def dry_run(self, case: Case) -> list[str]:
        assert self.backend
        return self.backend.dry_run(self.function, self.task, case)

    def status(self) -> Status:
        for name in sys.modules.keys() - self.modules_seen:
            self.modules_seen.add(name)
            file = vars(sys.modules[name]).get("__file__") if hasattr(sys.modules[name], "__dict__") else None
            if isinstance(file, str) and file.endswith(".py") and is_users_file(file):
                self.files.append(file)
        status = self.backend.status() if self.backend else Status()
        return replace(status, files=sorted({*status.files, *self.files}))

    def warm_up(self, case: Case, method: str) -> None:
        """Prepares `time_block` for one shape."""
        made = self.task.inputs(case)
        self.fresh = memory.Poisoned()
        self.timed, inputs = self.task.judged(self.function, made), self.inputs.place(made)
        with self._kernels_code() as backend:
            self.clock = backend.new_clock(method)
            self.timed(*inputs)
            deadline = time.perf_counter() + _WARM_UP_SECONDS
            for _ in range(3):
                self.clock.measure(self.timed, inputs)
            while self.machine.is_gpu and time.perf_counter() < deadline:
                self.clock.measure(self.timed, inputs)

    def time_block(self, case: Case, runs: int, deliver: bool) -> dict[str, Any]:
        """Every run gets new values at the same addresses. `deliver` asks for the last one's outputs."""
        samples = []
        deadline = time.perf_counter() + _BLOCK_SECONDS
        for seed in range(case.seed, case.seed + runs):
            inputs = self.inputs.place(self.task.inputs(replace(case, seed=seed)))
            if isinstance(self.timed, WithGradients):
                self.timed.restore()
            with self._kernels_code():
                result, sample = self.clock.measure(self.timed, inputs)
            outputs = self._plain_outputs(result)
            samples.append(sample)
            if len(samples) > 2 and time.perf_counter() > deadline:
                break
        return {"samples": samples, "seed": seed, **(self._deliver(outputs, inputs) if deliver else {})}

    @contextmanager
    def _kernels_code(self) -> Iterator[Backend]:
        """Only what is raised in here can be held against the kernel."""
        assert self.backend
        try:
            yield self.backend
        except BaseException as error:
            root, text = causes(error)[-1], explain(error)
            if isinstance(root, KernelError):
                raise KernelError(root.kind, text.removeprefix("KernelError: ")) from None
            if isinstance(root, (UnsupportedError, CouldNotRunError)):
                raise root from None
            if isinstance(root, ImportError) and _asks_for_a_module(root):
                hint = (
                    SET_UP_HINT
                    if root.name in ("triton", "numpy")
                    else "Install it, or name its folder with -I."
                )
                raise UnsupportedError(f"this Python lacks a module. {hint}\n{text}") from None
            if (
                isinstance(root, (MemoryError, torch.cuda.OutOfMemoryError))
                or "can't allocate memory" in text
            ):
                raise UnsupportedError(f"this machine has too little memory. {text}") from None
            if isinstance(root, (ImportError, OSError)) and ".so" in str(root):
                raise UnsupportedError(f"a library does not load on this machine. {text}") from None
            raise self.backend.blame(error) from None

    def _blocks(self) -> list[memory.Block]:
        return [*self.inputs.blocks.values(), *self.fresh.blocks]

    def _plain_outputs(self, result: Any) -> list[Tensor]:
        self._check_nothing_patched()
        outputs = as_outputs(result)
        for output in outputs:
            # A subclass could put its work off until it is read.
            if type(output) not in (torch.Tensor, torch.nn.Parameter) or output.layout != torch.strided:
                raise KernelError("contract", f"run must return plain tensors, not {type(output).__name__}")
            if output.device.type != self.machine.device:
                raise KernelError("contract", f"an output is on {output.device}, not {self.machine.device}")
        return [output.detach() for output in outputs]

    def _check_in_place(self, outputs: Sequence[Tensor], inputs: Sequence[Any]) -> None:
        for output, position in self.task.in_place.items():
            if output < len(outputs) and not _same_bits(outputs[output], inputs[position]):
                raise KernelError(
                    "in-place",
                    f"the task's IN_PLACE requires output {output} to be left in input {position}, and it "
                    "is not. Write to that input, not to a copy of it.",
                )

    def _deliver(self, outputs: Sequence[Tensor], inputs: Sequence[Any]) -> dict[str, Any]:
        torch.save([output.cpu() for output in outputs], self.scratch / "outputs.pt")
        return {"left": fingerprints(inputs)}

    def _check_nothing_patched(self) -> None:
        if patched := [name for name, value in _watched().items() if value is not self.originals[name]]:
            raise KernelError(
                "tampering", f"the kernel's file replaces {', '.join(patched)}; leave them alone"
            )


def _asks_for_a_module(error: ImportError) -> bool:
    """A package that checks its own dependencies raises an error with no module's name, unlike Python."""
    is_a_packages_own = error.name is None and not re.search(r"relative import|\.so\b", str(error))
    return isinstance(error, ModuleNotFoundError) or is_a_packages_own


def _same_bits(one: Tensor, other: Tensor) -> bool:
    return torch.equal(bytes_of(one), bytes_of(other))


def _watched() -> dict[str, Any]:
    return {f"{owner.__name__}.{name}": getattr(owner, name) for owner, names in _WATCHED for name in names}

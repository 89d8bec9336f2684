"""What every back end offers. By itself, it runs plain PyTorch on the CPU."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amdkernel.harness import clock, memory
from amdkernel.harness.cases import Case
from amdkernel.harness.machine import Machine
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, Status, UnsupportedError
from amdkernel.harness.task import Task
from amdkernel.harness.tracebacks import (
    NEEDS_OLDER_TRITON,
    causes,
    explain,
    is_from_triton_compiler,
    uses_what_triton_removed,
)
from amdkernel.modules import load_module

_NEEDS_GPU = re.compile(
    r"(?i:cuda)|\bGPU\b|ROCM_HOME|\bNinja\b|active drivers|not implemented for|accelerator|dummy base class"
    r"|\b_Driver\b|FakeGpuPart"
)
_WORKS_WITHOUT_GPU = re.compile(r"(?m)^  at .*|device=\S+|\.is_cuda|\.cuda\(\)")


@dataclass(frozen=True)
class Host:
    """What the kernel's process lends to its back end."""

    machine: Machine
    scratch: Path
    blocks: Callable[[], Iterable[memory.Block]]  # the guarded memory of the current call
    on_progress: Callable[[], None]  # says that the kernel is slow, not hung
    building: Callable[[], AbstractContextManager[None]]  # time inside does not count against --timeout


class Backend:
    guard_bytes = memory.GUARD_BYTES  # after each tensor; 0 where every access is checked anyway

    def __init__(self, host: Host) -> None:
        self.host = host

    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        """Turn the kernel's files into the function that is judged."""
        with self.user_code():
            module = load_module(kernel.path, kernel.includes)
            if hasattr(module, "ModelNew"):
                return task.build_model(module.ModelNew)
        if not callable(getattr(module, "run", None)):
            raise UnsupportedError(
                f"{kernel.path} defines neither run(*inputs) nor a KernelBench ModelNew; add one"
            )
        return module.run

    def user_code(self) -> AbstractContextManager[Any]:
        """Surrounds all of the kernel's own code."""
        return self.host.machine.for_user_code()

    def before_call(self, case: Case, inputs: Sequence[Any]) -> None:
        """The inputs are in place, and the checked call comes next."""

    def dry_run(self, function: Callable[..., Any], task: Task, case: Case) -> list[str]:
        """Look for faults at a size that is too large to run. Returns notes, or raises `KernelError`."""
        return []

    def new_clock(self, method: str) -> clock.Clock:
        return clock.CpuClock()

    def status(self) -> Status:
        return Status("cpu", not_checked=["anything on a GPU"])

    def blame(self, error: BaseException) -> Exception:
        """Whose fault an exception from the kernel's code is: a `KernelError` or an `UnsupportedError`."""
        text = explain(error)
        if uses_what_triton_removed(error):
            return UnsupportedError(f"{NEEDS_OLDER_TRITON}: {causes(error)[-1]}")
        if isinstance(causes(error)[-1], SyntaxError) or is_from_triton_compiler(error):
            return KernelError("build", text)
        if isinstance(causes(error)[-1], NotImplementedError):
            return UnsupportedError(f"the kernel, or something that it calls, does not support this. {text}")
        is_assertion = isinstance(causes(error)[-1], AssertionError) and "not compiled with" not in text
        needs_gpu = not is_assertion and _NEEDS_GPU.search(_WORKS_WITHOUT_GPU.sub("", text))
        if needs_gpu and not self.host.machine.is_gpu:
            return UnsupportedError(f"the kernel needs a GPU. {text}")
        return KernelError("crash", text)

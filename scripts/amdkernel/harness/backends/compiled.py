"""The code that AMD's compilers make, run on the CPU by the emulator."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from amdkernel import lanes
from amdkernel.harness.backends.base import Backend
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, Status, UnsupportedError
from amdkernel.harness.task import Task
from amdkernel.harness.tracebacks import causes
from amdkernel.toolchain.fake_device import fake_gpu


class Compiled(Backend):
    guard_bytes = 0

    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        self.is_python = not kernel.is_hip
        if self.is_python:
            return super().load(kernel, task)
        if kernel.sources:
            raise UnsupportedError("the emulator runs only a single HIP file")
        return lanes.load_extension(
            kernel.path, arch=self.host.machine.arch, include_dirs=kernel.includes, defines=kernel.macros
        )

    def user_code(self) -> AbstractContextManager[Any]:
        return fake_gpu(self.host.machine.arch, "cpu", _refuse) if self.is_python else nullcontext()

    def status(self) -> Status:
        return Status("hip-stand-in", not_checked=["the machine code"])

    def blame(self, error: BaseException) -> Exception:
        root = causes(error)[-1]
        if isinstance(root, lanes.CannotRun):
            return UnsupportedError(str(root))
        if isinstance(root, lanes.LanesError):
            return KernelError("build" if isinstance(root, lanes.BuildFailed) else "crash", str(root))
        return super().blame(error)


def _refuse(*_launch: Any) -> None:
    raise UnsupportedError("it compiles, but the emulator runs only HIP")

"""A real GPU, AMD's or NVIDIA's. It is the only back end whose times say anything about a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

from amdkernel.emulator.errors import BuildFailed
from amdkernel.harness import clock, memory
from amdkernel.harness.backends import torch_builder
from amdkernel.harness.backends.base import Backend
from amdkernel.harness.cases import Case
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, Status
from amdkernel.harness.task import Task
from amdkernel.harness.tensors import only_tensors
from amdkernel.harness.tracebacks import is_from_triton_compiler
from amdkernel.remote.files import needed_by
from amdkernel.text import read_text
from amdkernel.toolchain.fake_driver import require_working_triton


class Gpu(Backend):
    _files: Sequence[Path] = ()

    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        arch = self.host.machine.arch
        if not kernel.is_hip:
            python = (path for path in needed_by([kernel.path], kernel.includes) if path.suffix == ".py")
            if any("cpp_extension" in read_text(path) for path in python):
                torch_builder.prepare(arch)
            return super().load(kernel, task)
        extension = torch_builder.build(kernel, arch, self.host.scratch)
        self._files = extension.files
        return extension.entry_point()

    def before_call(self, case: Case, inputs: Sequence[Any]) -> None:
        memory.poison_free_gpu_memory(sum(block.size for block in self.host.blocks()))
        if case.origin == "ordering":
            clock.deliver_late(only_tensors(inputs))

    def new_clock(self, method: str) -> clock.Clock:
        return clock.GraphClock() if method == "graph" else clock.GpuClock()

    def status(self) -> Status:
        machine = self.host.machine
        gaps = ["races that did not happen to show", "reads past a tensor's end whose values are thrown away"]
        if not torch.version.hip:
            gaps.insert(0, "anything on an AMD GPU, whose waves and compiler differ from this card's")
        return Status(
            "rocjitsu" if machine.is_emulated else "gpu", not_checked=gaps, files=list(map(str, self._files))
        )

    def blame(self, error: BaseException) -> Exception:
        if isinstance(error, BuildFailed):
            return KernelError("build", str(error))
        if is_from_triton_compiler(error):
            require_working_triton()
        return super().blame(error)

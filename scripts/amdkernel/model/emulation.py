"""Run a patch's Triton kernels inside a model on the CPU, with the harness's interpreter."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from amdkernel.harness import backends
from amdkernel.harness.backends.base import Backend, Host
from amdkernel.harness.machine import Machine
from amdkernel.harness.results import KernelError


class Emulation:
    """It does nothing on a GPU. Make it before the model's file is imported, which may import Triton."""

    def __init__(self, machine: Machine, scratch: Path) -> None:
        self.has_run = False
        self._backend: Backend | None = None
        if machine.is_gpu or not find_spec("triton"):
            return
        host = Host(machine, scratch, tuple, self._note_run, nullcontext)
        self._backend = backends.start(backends.INTERPRETER, host)
        from triton.runtime.interpreter import InterpretedFunction

        from amdkernel.harness.backends.triton_watch import TritonWatch

        TritonWatch(InterpretedFunction)  # autotune configurations take turns, since none can be timed

    def active(self) -> AbstractContextManager[Any]:
        """Inside, code that asks for a GPU finds one, so that a patch does not take its fall-back."""
        return self._backend.user_code() if self._backend else nullcontext()

    def gap(self, error: Exception) -> str:
        """What the CPU lacks, when that caused the error and the patch did not."""
        blamed = self._backend.blame(error) if self._backend else None
        return "" if blamed is None or isinstance(blamed, KernelError) else str(blamed)

    def _note_run(self) -> None:
        self.has_run = True

"""The code that AMD's compilers make of a HIP, CK, Triton or Gluon kernel, run on the CPU by the emulator."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from amdkernel import emulator
from amdkernel.harness.backends.base import Backend, Host
from amdkernel.harness.cases import Case
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import KernelError, Status, UnsupportedError
from amdkernel.harness.task import Task
from amdkernel.harness.tracebacks import causes, is_from_triton_compiler
from amdkernel.text import read_text
from amdkernel.toolchain.fake_device import fake_gpu
from amdkernel.toolchain.fake_driver import require_working_triton

if TYPE_CHECKING:
    from amdkernel.harness.backends.triton_watch import TritonWatch


class Compiled(Backend):
    guard_bytes = 0

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._is_python = False
        self._triton: TritonWatch | None = None
        self._triton_launches = 0
        emulator.watch(host.on_progress, host.building)

    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        if kernel.is_hip:
            return emulator.load_extension(
                [kernel.path, *kernel.sources],
                arch=self.host.machine.arch,
                include_dirs=kernel.includes,
                defines=kernel.macros,
            )
        self._is_python = True
        if find_spec("triton"):
            self._watch_triton()
        return super().load(kernel, task)

    @contextmanager
    def user_code(self) -> Iterator[None]:
        with ExitStack() as stack:
            stack.callback(emulator.raise_pending_fault)
            if self._is_python:
                stack.enter_context(emulator.cpp_extensions(self.host.machine.arch))
                stack.enter_context(fake_gpu(self.host.machine.arch, "cpu", self._launch_triton))
            yield

    def before_call(self, case: Case, inputs: Sequence[Any]) -> None:
        if self._triton:
            self._triton.start_call()

    def status(self) -> Status:
        files = emulator.extension_files()
        has_triton = bool(self._triton_launches or (self._triton and self._triton.has_kernels()))
        if self._is_python and not (files or has_triton):
            return super().status()
        has_kernels = has_triton or any("__global__" in read_text(path) for path in files)
        return Status(
            "triton-compiled" if has_triton else "hip-stand-in",
            launches=emulator.launch_count() if has_kernels else None,
            configurations=self._triton.configurations if self._triton else [],
            untried=self._triton.untried() if self._triton else 0,
            not_checked=[*emulator.NOT_CHECKED, *(emulator.NOT_CHECKED_IN_HIP if files else ())],
            files=[str(path) for path in files if not emulator.is_generated(path)],
        )

    def blame(self, error: BaseException) -> Exception:
        found = next((link for link in causes(error) if isinstance(link, emulator.EmulatorError)), None)
        if isinstance(found, emulator.CannotRun):
            return UnsupportedError(str(found))
        if isinstance(found, emulator.BuildFailed):
            return KernelError("build", str(found))
        if found:
            is_tritons_access = self._triton_launches and "out of bounds" in str(found)
            return KernelError("out-of-bounds" if is_tritons_access else "crash", str(found))
        if _is_from_emulator(error):
            return UnsupportedError(f"the emulator failed, which says nothing of the kernel: {error!r}")
        if is_from_triton_compiler(error):
            with self.user_code():
                require_working_triton()
        return super().blame(error)

    def _watch_triton(self) -> None:
        """Compiling happens inside the first call, and must not count against its time limit."""
        import triton.compiler
        from triton.runtime.jit import JITFunction

        from amdkernel.harness.backends.triton_watch import TritonWatch

        compile_kernel = triton.compiler.compile

        def compile_untimed(*arguments: Any, **named: Any) -> Any:
            with self.host.building():
                return compile_kernel(*arguments, **named)

        triton.compile = triton.compiler.compile = compile_untimed
        self._triton = TritonWatch(JITFunction)

    def _launch_triton(self, kernel: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
        self._triton_launches += 1
        emulator.launch_triton(kernel, grid, arguments)


def _is_from_emulator(error: BaseException) -> bool:
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    return str(innermost.f_globals.get("__name__")).startswith(emulator.__name__)

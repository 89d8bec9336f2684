"""Triton's interpreter. Every access is checked against its tensor's bounds, and nothing is compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton
import triton.language as tl
from triton.runtime.interpreter import GridExecutor, InterpretedFunction, InterpreterBuilder
from triton.runtime.jit import JITFunction

from amdkernel import hardware
from amdkernel.harness.backends import block_pointers, language_fixes, narrow_floats, offsets, waiting
from amdkernel.harness.backends.base import Backend, Host
from amdkernel.harness.backends.triton_watch import TritonWatch, call_before
from amdkernel.harness.cases import Case
from amdkernel.harness.options import KernelFiles
from amdkernel.harness.results import NOT_COMPILED, InterpreterGapError, KernelError, Status
from amdkernel.harness.task import Task
from amdkernel.harness.tracebacks import causes, explain
from amdkernel.toolchain.fake_device import fake_gpu

_BLOCK_POINTERS = (
    f"that it runs with this Triton: {triton.__version__} has removed tl.make_block_ptr, which the harness "
    "supplied. It needs an older one, or plain pointers"
)
_TF32 = 'the rounding of an fp32 tl.dot, which may use TF32 unless it is given input_precision="ieee"'


class Interpreter(Backend):
    """Patches Triton for the life of the process. Make it before the kernel's file is imported."""

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._launches = 0
        self._watch: TritonWatch | None = None
        self._extents: list[tuple[str, int, int]] = []
        self._executor: Any = None
        self._programs: waiting.Programs | None = None
        self._gaps: dict[str, None] = {}
        np.seterr(all="ignore")
        narrow_floats.patch_interpreter()
        language_fixes.patch_interpreter()
        self._plain_launch = GridExecutor.__call__
        call_before(GridExecutor, "__call__", self._start_launch)
        block_pointers.restore_if_removed(lambda: self._gaps.setdefault(_BLOCK_POINTERS))
        call_before(InterpreterBuilder, "set_grid_dim", self._schedule)
        call_before(InterpreterBuilder, "create_dot", self._look_for_tf32)
        for name, position in (("create_atomic_cas", 0), ("create_atomic_rmw", 1), ("create_masked_load", 0)):
            self._report_polls(name, position)
        call_before(
            InterpreterBuilder, "create_masked_load", lambda _, at, mask, *__: self._check("load", at, mask)
        )
        call_before(
            InterpreterBuilder, "create_masked_store", lambda _, at, *rest: self._check("store", at, rest[1])
        )
        call_before(
            InterpreterBuilder, "create_atomic_rmw", lambda *given: self._check("atomic", given[2], given[4])
        )
        # Pointers that were loaded from a table can lead anywhere.
        call_before(InterpreterBuilder, "create_int_to_ptr", lambda *_: self._extents.clear())
        JITFunction.run = _needs_the_compiler("Gluon")  # its functions are the only ones left uninterpreted
        InterpretedFunction.warmup = _needs_the_compiler("a launcher that uses Triton's compiled-kernel API")

    def load(self, kernel: KernelFiles, task: Task) -> Callable[..., Any]:
        self._watch = TritonWatch(InterpretedFunction)
        return super().load(kernel, task)

    @contextmanager
    def user_code(self) -> Iterator[None]:
        with super().user_code(), _no_extensions():
            yield

    def before_call(self, case: Case, inputs: Sequence[Any]) -> None:
        if self._watch:
            self._watch.start_call()

    def dry_run(self, function: Callable[..., Any], task: Task, case: Case) -> list[str]:
        def run() -> None:
            with fake_gpu(self.host.machine.arch, "meta"):
                inputs = task.meta_inputs(case)
                task.judged(function, inputs)(*inputs)

        return offsets.find_wrapping(run, str(case), self._plain_launch)

    def status(self) -> Status:
        if not self._watch or not (self._launches or self._watch.has_kernels()):
            return super().status()
        arch = self.host.machine.arch
        return Status(
            "triton-interpreter",
            launches=self._launches,
            configurations=self._watch.configurations,
            untried=self._watch.untried(),
            not_checked=[
                f"{NOT_COMPILED} {arch} (run_round.py and inspect_kernel.py check that)",
                "the code that the compiler makes of it (--triton compiled runs that)",
                "races between programs",
                *self._gaps,
            ],
        )

    def blame(self, error: BaseException) -> Exception:
        """An exception inside a kernel may be one that a GPU would not raise, unless it is an assertion."""
        is_inside = any(type(link).__name__ == "InterpreterError" for link in causes(error))
        root = causes(error)[-1]
        # A false tl.assume may or may not mislead the compiler, and only its code can show which.
        if is_inside and (not isinstance(root, AssertionError) or "Assume failed" in str(root)):
            return InterpreterGapError(f"Triton's interpreter cannot run this kernel.\n{explain(error)}")
        return super().blame(error)

    def _start_launch(self, executor: Any, /, *args: Any, **kwargs: Any) -> None:
        self._launches += 1
        self._executor = executor
        sizes = {block.data.data_ptr(): block.size for block in self.host.blocks()}
        self._extents = []
        for name, argument in [*zip(executor.arg_names, args, strict=False), *kwargs.items()]:
            for item in argument if isinstance(argument, tuple) else [argument]:
                tensor = getattr(item, "base", item)  # of a descriptor or a reinterpreted tensor
                if isinstance(tensor, torch.Tensor):
                    start = tensor.untyped_storage().data_ptr()
                    self._extents.append(
                        (name, start, start + sizes.get(start, tensor.untyped_storage().nbytes()))
                    )

    def _schedule(self, builder: Any, *grid: int) -> None:
        """The interpreter is about to loop over the grid, and has no other use left for its function."""
        self._programs = waiting.Programs(builder, self._executor.fn, grid, self.host.on_progress)
        self._executor.fn = self._programs.run_all

    def _report_polls(self, name: str, position: int) -> None:
        read = getattr(InterpreterBuilder, name)

        def read_and_report(builder: Any, *operands: Any) -> Any:
            values = read(builder, *operands)
            if self._programs and ("atomic" in name or operands[-1]):  # a load's last operand is `volatile`
                self._programs.after_poll(operands[position], values)
            return values

        setattr(InterpreterBuilder, name, read_and_report)

    def _look_for_tf32(
        self, _builder: Any, left: Any, _right: Any, _sum: Any, precision: Any, *_: Any
    ) -> None:
        has_tf32 = "tf32" in hardware.TARGETS[self.host.machine.arch].matrix_flops_per_cu_clock
        if has_tf32 and left.dtype.scalar == tl.float32 and precision.name == "TF32":
            self._gaps[_TF32] = None

    def _check(self, access: str, pointers: Any, mask: Any) -> None:
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        if not self._extents or not addresses.size:
            return
        low, high = int(addresses.min()), int(addresses.max())
        if any(start <= low and high < end for _, start, end in self._extents):
            return
        for _, start, end in self._extents:
            addresses = addresses[(addresses < start) | (addresses >= end)]
        if addresses.size:
            stray, width = int(addresses.min()), max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
            name, start, end = min(self._extents, key=lambda at: min(abs(stray - at[1]), abs(stray - at[2])))
            raise KernelError(
                "out-of-bounds",
                f"an out-of-bounds {access} reaches element {(stray - start) // width} of {name}, which has "
                f"{(end - start) // width}. Mask the tail.",
            )


def _needs_the_compiler(what: str) -> Callable[..., Any]:
    def refuse(*_args: Any, **_kwargs: Any) -> None:
        raise InterpreterGapError(f"Triton's interpreter cannot run {what}.")

    return refuse


@contextmanager
def _no_extensions() -> Iterator[None]:
    from torch.utils import cpp_extension

    refuse = _needs_the_compiler("a file that builds a C++ extension")
    with mock.patch.multiple(cpp_extension, load=refuse, load_inline=refuse):
        yield

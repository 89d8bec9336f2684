"""Find 32-bit offsets that wrap at a size that is far too large to run on the CPU.

The host code runs on meta tensors. Of each launch that has a tensor of more than 2**31 elements, the
interpreter runs only the last program, with no memory behind it: loads give zeros, and stores are dropped.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from triton.runtime import interpreter
from triton.runtime.interpreter import GridExecutor, InterpreterBuilder, TensorHandle

from amdkernel.harness.results import KernelError
from amdkernel.modules import is_users_file

_INT32_LIMIT = 2**31
_SPACING_BITS = 48  # between the made-up addresses of two tensors
_MOST_ACCESSES = 2000  # of one program, which may loop over a whole tensor
_FIX = "Cast an operand to 64 bits first, as in tl.program_id(0).to(tl.int64)."


def find_wrapping(run: Callable[[], Any], where: str, launch: Callable[..., Any]) -> list[str]:
    """Notes on products that wrap, or `KernelError` when an access then leaves its tensor.

    `run` calls the kernel on meta tensors, and `launch` is the interpreter's own `GridExecutor.__call__`.
    """
    programs: list[_LastProgram] = []

    def run_last_program(executor: Any, /, *args: Any, **kwargs: Any) -> None:
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, torch.Tensor)]
        if any(x.untyped_storage().nbytes() > _INT32_LIMIT * x.element_size() for x in tensors):
            programs.append(_LastProgram(launch, executor))
            with suppress(Exception):  # it ran on made-up values, so only what it recorded counts
                programs[-1].run(args, kwargs)

    with mock.patch.object(GridExecutor, "__call__", run_last_program), suppress(Exception):
        run()  # host code that reads a value cannot run on meta tensors
    for program in programs:
        if program.wrapped_at and program.strayed:
            raise KernelError(
                "overflow",
                f"a 32-bit offset wraps, and an access then leaves its tensor. {_FIX}\n"
                f"  at {program.wrapped_at}",
            )
    lines = dict.fromkeys(program.wrapped_at for program in programs if program.wrapped_at)
    return [f"At {where}, 32-bit arithmetic wraps at {line}. If that is an offset: {_FIX}" for line in lines]


@dataclass(frozen=True)
class _Pointer:
    dtype: Any
    address: int

    def data_ptr(self) -> int:
        return self.address


class _LastProgram:
    def __init__(self, launch: Callable[..., Any], executor: Any) -> None:
        self.launch, self.executor = launch, executor
        self.wrapped_at = ""
        self.strayed = False
        self._sizes: list[int] = [0]  # in bytes, by the top bits of an address
        self._accesses = 0
        self._binary_op = InterpreterBuilder.binary_op

    def run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        executor = self.executor
        kwargs = {name: value for name, value in kwargs.items() if name in executor.arg_names}
        bound = inspect.signature(executor.fn).bind(*args, **kwargs)
        bound.apply_defaults()
        grid = (*(executor.grid(bound.arguments) if callable(executor.grid) else executor.grid), 1, 1)[:3]
        executor.grid = (1, 1, 1)
        executor._init_args_hst = lambda args, kwargs: (args, kwargs)
        executor._restore_args_dev = lambda *_: None
        replacements = {
            "set_grid_dim": lambda builder, *_: setattr(builder, "grid_dim", grid),
            "set_grid_idx": lambda builder, *_: setattr(builder, "grid_idx", tuple(n - 1 for n in grid)),
            "binary_op": lambda builder, *operands: self._compute(builder, *operands),  # noqa: PLW0108
            "create_masked_load": lambda _, at, mask, *__: self._access(at, mask),
            "create_masked_store": lambda _, at, _value, mask, *__: self._access(at, mask),
            "create_atomic_rmw": lambda _, _operation, at, _value, mask, *__: self._access(at, mask),
            "create_atomic_cas": lambda _, at, *__: self._access(at, None),
        }
        with ExitStack() as stack:
            for name, replacement in replacements.items():
                stack.enter_context(mock.patch.object(InterpreterBuilder, name, replacement))
            self.launch(executor, **{name: self._placed(value) for name, value in bound.arguments.items()})

    def _placed(self, value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        self._sizes.append(value.untyped_storage().nbytes())
        start = len(self._sizes) - 1 << _SPACING_BITS
        return _Pointer(value.dtype, start + value.storage_offset() * value.element_size())

    def _compute(self, builder: Any, left: Any, right: Any, operation: Any) -> Any:
        result = self._binary_op(builder, left, right, operation)
        may_wrap = (
            result.data.dtype == np.int32 and operation in (np.add, np.multiply) and not self.wrapped_at
        )
        if may_wrap and (operation(left.data.astype(np.int64), right.data) != result.data).any():
            frames = traceback.extract_stack()
            if not any(
                Path(frame.filename).name == "random.py" for frame in frames
            ):  # hashes wrap on purpose
                at = [frame for frame in frames if is_users_file(frame.filename)][-1]
                self.wrapped_at = f"{Path(at.filename).name}:{at.lineno}: {at.line}"
        return result

    def _access(self, pointers: Any, mask: Any) -> Any:
        self._accesses += 1
        if self._accesses > _MOST_ACCESSES:
            raise TimeoutError
        active = np.broadcast_to(mask.data if mask is not None else True, pointers.data.shape).astype(bool)
        tensors, offsets = np.divmod(pointers.data[active].astype(np.int64), 1 << _SPACING_BITS)
        if self.wrapped_at and (offsets >= np.take(self._sizes, tensors, mode="clip")).any():
            self.strayed = True
        dtype = pointers.get_element_ty()
        return TensorHandle(np.zeros(pointers.data.shape, interpreter._get_np_dtype(dtype)), dtype)

"""Launches a kernel from its LLVM IR, as Triton, Gluon and other compilers produce it."""

from __future__ import annotations

import ctypes
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from amdkernel import hardware
from amdkernel.emulator import native
from amdkernel.emulator.errors import CannotRun, not_modelled
from amdkernel.emulator.translate.ir import float_bits
from amdkernel.emulator.translate.ir_types import FLOAT_BITS, Type, Untranslatable
from amdkernel.emulator.translate.module import Module


def find_target(arch: str) -> hardware.Target:
    target = hardware.find_target(arch)
    if target is None:
        raise CannotRun(f"unknown target {arch}; choose from {', '.join(hardware.TARGETS)}")
    return target


def translate(module: Module) -> str:
    """The program in the form that the runtime loads. A compiler wrote the IR, so any failure is ours."""
    try:
        return module.program()
    except Untranslatable as gap:
        raise not_modelled(str(gap)) from None
    except Exception as error:
        raise not_modelled(f"something in this LLVM IR ({error!r})") from None


def launch_ir(
    ir: str,
    kernel: str,
    grid: Sequence[int],
    block: Sequence[int],
    arguments: Sequence[Any],
    *,
    arch: str,
    lds_bytes: int = 0,
    wave_size: int | None = None,
    is_cooperative: bool = False,
) -> None:
    """Run `kernel` in place on CPU tensors, numbers, None for a null pointer, and bytes for a structure."""
    target = find_target(arch)
    program, signatures = _load(ir, target.name, wave_size or target.wave_size)
    if kernel not in signatures:
        raise CannotRun(f"the IR has no kernel {kernel}, only {', '.join(signatures)}")
    if len(arguments) != len(signatures[kernel]):
        raise CannotRun(f"{kernel} takes {len(signatures[kernel])} arguments, and was given {len(arguments)}")
    values = [_bytes_of(*pair) for pair in zip(arguments, signatures[kernel], strict=True)]
    buffers = [ctypes.create_string_buffer(value) for value in values]
    pointers = (ctypes.c_void_p * len(buffers))(*map(ctypes.addressof, buffers))
    shape = native.Launch((*grid, 1, 1)[:3], (*block, 1, 1)[:3], lds_bytes, pointers, is_cooperative)
    with native.calling([_tensor_of(argument) for argument in arguments]):
        native.library().emulator_launch(program, kernel.encode(), shape)


def launch_triton(compiled: Any, grid: Sequence[int], arguments: Sequence[Any]) -> None:
    """Run a compiled Triton or Gluon kernel. `arguments` follow its signature, constexprs included."""
    import torch

    metadata, programs = compiled.metadata, math.prod(grid)
    if not programs:
        return
    values = list(_runtime_arguments(tuple(compiled.src.signature.values()), arguments))
    target, ir = metadata.target, compiled.asm["llir"]
    scratch = [getattr(metadata, f"{kind}_scratch_size", 0) or 0 for kind in ("global", "profile")]
    hidden = len(_load(ir, target.arch, target.warp_size)[1][metadata.name]) - len(values)
    values += [torch.empty(programs * size, dtype=torch.uint8) for size in scratch[:hidden]]
    launch_ir(
        ir,
        metadata.name,
        grid,
        [metadata.num_warps * target.warp_size],
        values,
        arch=target.arch,
        lds_bytes=metadata.shared,
        wave_size=target.warp_size,
        is_cooperative=getattr(metadata, "launch_cooperative_grid", False),
    )


@functools.cache
def _load(ir: str, arch: str, wave_size: int) -> tuple[int, dict[str, list[Type]]]:
    with native.building():
        module = Module(ir, arch, wave_size)
        program = native.library().emulator_load(translate(module).encode())
    kernels = module.kernels.items()
    return program, {name: [p.pointee or p.type for p in kernel.parameters] for name, kernel in kernels}


def _runtime_arguments(signature: Any, value: Any) -> Iterator[Any]:
    if isinstance(signature, tuple):
        for pair in zip(signature, value, strict=True):
            yield from _runtime_arguments(*pair)
    elif signature.startswith("tensordesc"):  # on these targets Triton passes a descriptor's parts
        flags = [getattr(value, "padding", None) == "nan"] if hasattr(value, "padding") else []
        flags += [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []
        yield from (value.base, *value.shape, *value.strides, *flags, *value.shape, *value.strides)
    elif signature != "constexpr":
        yield value


def _tensor_of(argument: Any) -> Any:
    """triton.reinterpret wraps a tensor."""
    return getattr(argument, "base", argument)


def _bytes_of(argument: Any, kind: Type) -> bytes:
    if isinstance(argument, bytes):
        return argument.ljust(kind.size, b"\0")
    if hasattr(argument, "data_ptr"):
        argument = argument.data_ptr()
    elif kind.kind in FLOAT_BITS:
        exact = ctypes.c_float(argument).value if kind.kind == "float" else argument  # too large is infinite
        argument = float_bits(exact, kind.kind)
    return (int(argument or 0) % (1 << 8 * kind.size)).to_bytes(kind.size, "little")

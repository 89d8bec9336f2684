"""Turns a PyTorch extension's sources into Python functions on CPU tensors."""

from __future__ import annotations

import ctypes
import functools
import importlib.machinery
import importlib.util
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from amdkernel.emulator import native, torch_support
from amdkernel.emulator.build import build, missing_symbol
from amdkernel.emulator.errors import CannotRun, KernelFault, not_modelled
from amdkernel.emulator.unit import Options, StrPath
from amdkernel.text import read_text
from amdkernel.toolchain.extension import Extension, Function, registered_operators

_NEEDS_GPU_BUILD = re.compile(
    r"not (?:compiled|linked) with|'(?:CUDA|HIP)' backend|ATen_cuda|pinned|NVIDIA driver|is on CPU, but exp"
)
_loaded: dict[Path, Extension] = {}


def build_extension(
    sources: Sequence[StrPath],
    *,
    arch: str = "gfx942",
    wave_size: int | None = None,
    include_dirs: Sequence[StrPath] = (),
    defines: Sequence[str] = (),
    name: str = "kernel",
) -> Extension:
    """Build and load an extension, whose PYBIND11_MODULE or TORCH_LIBRARY then takes CPU tensors."""
    linked = build(sources, Options.of(arch, wave_size, include_dirs, defines, name))
    if linked.binary not in _loaded:
        with native.toolchain_errors():
            torch_support.install_allocator()
        before = registered_operators()
        wrap = functools.partial(_with_faults, linked.files)
        module = _import(linked.binary, wrap)
        _loaded[linked.binary] = Extension(
            module, sorted(registered_operators() - before), linked.files, wrap
        )
    return _loaded[linked.binary]


def load_extension(
    source: StrPath | Sequence[StrPath],
    *,
    arch: str = "gfx942",
    wave_size: int | None = None,
    include_dirs: Sequence[StrPath] = (),
    defines: Sequence[str] = (),
) -> Function:
    """Build one source or several, and return the `run` that they export."""
    sources = [source] if isinstance(source, (str, os.PathLike)) else source
    extension = build_extension(
        sources, arch=arch, wave_size=wave_size, include_dirs=include_dirs, defines=defines
    )
    return extension.entry_point()


def extension_files() -> list[Path]:
    """The sources of every extension that this process has loaded, and their own headers."""
    return [path for extension in _loaded.values() for path in extension.files]


def _import(binary: Path, wrap: Callable[[Function], Function]) -> ModuleType | None:
    try:
        ctypes.CDLL(str(binary))
    except OSError as error:
        if missing := re.search(r"undefined symbol: (\S+)", str(error)):
            raise missing_symbol(missing[1]) from None
        raise CannotRun(f"the built kernel cannot be loaded into this Python: {error}") from None
    initialiser = re.search(rb"\0PyInit_(\w+)\0", binary.read_bytes())
    if not initialiser:
        return None
    name = f"emulated_{binary.parent.name}.{initialiser[1].decode()}"  # pybind11 keeps one module for a name
    loader = importlib.machinery.ExtensionFileLoader(name, str(binary))
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, loader, origin=str(binary)))
    loader.exec_module(module)
    for attribute, value in list(vars(module).items()):
        if callable(value) and not isinstance(value, type):
            setattr(module, attribute, wrap(value))
    return module


def _with_faults(files: Sequence[Path], function: Function) -> Function:
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            with native.calling([*arguments, *named.values()]):
                return function(*arguments, **named)
        except (RuntimeError, TypeError, ValueError, IndexError) as error:
            raise _host_error(str(error).partition("\nInvoked with")[0].strip(), files) from None

    return call


def _host_error(message: str, files: Sequence[Path]) -> Exception:
    """Host code may also call PyTorch's own operators, of which the CPU has fewer than a GPU."""
    operator = re.search(r"\"(\w+)\" not implemented for", message)
    is_pytorchs = operator and not any(f'"{operator[1]}"' in read_text(path) for path in files)
    if is_pytorchs or _NEEDS_GPU_BUILD.search(message):
        return not_modelled(f"what the host code asks of PyTorch ({message.splitlines()[0]})")
    if re.search("not enough memory|bad_alloc", message):
        return CannotRun(f"{message}; use a smaller shape")
    return KernelFault(message)

"""Compile an extension's kernels against PyTorch's own headers, when our declarations of them fall short."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from amdkernel import emulator
from amdkernel.emulator.errors import first_error
from amdkernel.emulator.unit import Options, Unit
from amdkernel.text import read_text
from amdkernel.toolchain.assembly import parse_kernels
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.compiler import find_compiler
from amdkernel.toolchain.hip import DECLARATIONS_NOTE, compile_hip


def compile_extension(path: Path, arch: str, flags: Sequence[str] = ()) -> Build:
    """Like `compile_hip`, but it also takes what only PyTorch's builder can compile, such as CUDA's names.

    That way is the second choice because its first use takes a minute. It takes no flags but -I and -D.
    """
    build = compile_hip(path, arch, flags)
    folders, defines = ([flag[2:] for flag in flags if flag.startswith(start)] for start in ("-I", "-D"))
    may_help = DECLARATIONS_NOTE in build.notes or "cuda" in first_error(build.log).partition("error:")[2]
    if build.kernels or not may_help or len(folders + defines) < len(flags) or not find_spec("torch"):
        return build
    with suppress(emulator.EmulatorError):
        unit = Unit(path.absolute(), find_compiler(), Options.of(arch, None, folders, defines, "kernel"))
        if unit.source.uses_torch and unit.source.may_have_device_code:
            return _from_device_pass(unit)
    return build


def _from_device_pass(unit: Unit) -> Build:
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        listing = Path(folder, "device.s")
        build = unit.generate_code(unit.compile() / "device.ll", "-S", "-o", str(listing))
        build.kernels = unit.compiler.with_readable_names(parse_kernels(read_text(listing)))
    return build

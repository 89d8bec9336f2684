"""Compile an extension's kernels against PyTorch's own headers, when our declarations of them fall short."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from amdkernel import emulator
from amdkernel.cli import CouldNotRunError
from amdkernel.emulator.errors import first_error
from amdkernel.emulator.unit import Options, Unit
from amdkernel.text import read_text
from amdkernel.toolchain.assembly import parse_kernels
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.compiler import find_compiler
from amdkernel.toolchain.hip import DECLARATIONS_NOTE, LEFT_OUT_NOTE, compile_hip


def compile_extension(path: Path, arch: str, flags: Sequence[str] = ()) -> Build:
    """Like `compile_hip`, but it also takes what only PyTorch's builder can compile, such as CUDA's names."""
    build = compile_hip(path, arch, flags)
    return build if build.kernels else with_real_headers(build, path, flags)


def with_real_headers(build: Build, path: Path, flags: Sequence[str]) -> Build:
    """PyTorch's own headers have the last word on a file that did not compile whole against ours.

    They are the second choice because their first use takes a minute. They take no flags but -I and -D.
    """
    if build.missing_library_header:
        return build
    folders, defines = ([flag[2:] for flag in flags if flag.startswith(start)] for start in ("-I", "-D"))
    may_help = DECLARATIONS_NOTE in build.notes or "cuda" in first_error(build.log).partition("error:")[2]
    is_whole = build.ok and not any(note.startswith(LEFT_OUT_NOTE) for note in build.notes)
    if (
        (is_whole and build.kernels)
        or not may_help
        or len(folders + defines) < len(flags)
        or not find_spec("torch")
    ):
        return build
    try:
        unit = Unit(
            path.absolute(), find_compiler(), Options.of(build.arch, None, folders, defines, "kernel")
        )
        if not unit.source.uses_torch or (is_whole and not unit.source.may_have_device_code):
            return build
        device_code = unit.compile() / "device.ll"
        if device_code.exists():
            return _from_device_pass(unit, device_code)
        return dataclasses.replace(build, ok=True, log="", notes=[])
    except emulator.BuildFailed as error:
        return dataclasses.replace(build, ok=False, log=error.log or str(error), notes=[])
    except emulator.CannotRun as error:
        if build.ok:
            return build
        raise CouldNotRunError(f"{path} cannot be compiled here: {error}") from None


def _from_device_pass(unit: Unit, device_code: Path) -> Build:
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        listing = Path(folder, "device.s")
        build = unit.generate_code(device_code, "-S", "-o", str(listing))
        build.kernels = unit.compiler.with_readable_names(parse_kernels(read_text(listing)))
    return build

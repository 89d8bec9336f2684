"""Builds HIP sources into a program or a library: host code, translated kernels and the runtime."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware, processes
from amdkernel.emulator import cache, native, torch_support
from amdkernel.emulator.errors import BuildFailed, CannotRun, not_modelled
from amdkernel.emulator.launch import translate
from amdkernel.emulator.translate.module import Module
from amdkernel.emulator.unit import Options, StrPath, Unit
from amdkernel.text import read_text
from amdkernel.toolchain.compiler import Compiler, find_compiler

_TRANSLATOR = Path(__file__).with_name("translate")


@dataclass(frozen=True)
class Linked:
    binary: Path
    files: list[Path]  # the sources, and the headers outside the toolchain that they include


def build(sources: Sequence[StrPath], options: Options) -> Linked:
    """A program, or with `is_extension` a library for Python."""
    with native.toolchain_errors():
        paths = [Path(source).absolute() for source in sources]
        compiler = find_compiler()
        units = [Unit(path, compiler, options).compile() for path in paths]
        binary = _link(units, compiler, options)
        toolchain = [
            *_system_folders(compiler),
            *(torch_support.include_dirs() if options.is_extension else ()),
        ]
        prefixes = tuple(f"{os.path.normpath(folder)}/" for folder in toolchain)
        headers = (os.path.normpath(path) for unit in units for path in cache.inputs(unit))
        own = [Path(header) for header in headers if not header.startswith(prefixes)]
        return Linked(binary, list(dict.fromkeys([*paths, *own])))


@functools.cache
def _system_folders(compiler: Compiler) -> list[str]:
    """Where the compiler looks for headers by itself."""
    command = [*compiler.hip_command(hardware.TUNED_TARGETS[0]), "--cuda-host-only", "-nogpuinc", "-E", "-v"]
    log = processes.run_tool([*command, os.devnull]).stderr
    listed = log.partition("<...> search starts here:")[2].partition("End of")[0]
    return [*map(str.strip, listed.strip().splitlines()), str(compiler.rocm / "include")]


def _link(units: Sequence[Path], compiler: Compiler, options: Options) -> Path:
    objects = [unit / "host.o" for unit in units]
    interpreter = native.interpreter() / ("interpreter.so" if options.is_extension else "interpreter.o")
    inputs: list[str | Path] = [*objects, *_hip_runtime(compiler, options).glob("*.o"), interpreter]
    if options.is_extension:
        # -Bsymbolic, or a real HIP runtime that PyTorch has loaded would take the calls.
        inputs += ["-shared", "-Wl,-Bsymbolic", *torch_support.libraries()]
    product, translator = _product_definition(options), cache.digest(_TRANSLATOR.glob("*.py"))

    def link(folder: Path) -> None:
        (folder / "product.cpp").write_text(product + _programs(units, options), encoding="utf-8")
        command = [
            str(compiler.path),
            "-fPIC",
            "-pthread",
            "-w",
            f"-I{native.SOURCES}",
            folder / "product.cpp",
            *inputs,
        ]
        done = processes.run_tool([*command, "-o", folder / "binary"], {**os.environ, "LC_ALL": "C"})
        if missing := re.search(r"undefined (?:reference to|symbol:) `?([^'\n]+)", done.stderr):
            raise missing_symbol(missing[1])
        if re.search("multiple definition|duplicate symbol", done.stderr):
            raise BuildFailed(f"the sources do not link:\n{done.stderr}")
        if done.returncode:
            raise CannotRun(f"the linker failed:\n{done.stderr}")

    return cache.cached("linked", (inputs, product, translator), link) / "binary"


def _programs(units: Sequence[Path], options: Options) -> str:
    """C++ that defines `emulator_programs`."""
    entries = []
    for ir in (unit / "device.ll" for unit in units if (unit / "device.ll").exists()):
        program = translate(Module(read_text(ir), options.target.name, options.wave_size))
        entries += [f'"{ir.parent.name}"', f'R"amdkernel({program})amdkernel"']
    return f"const char* const emulator_programs[] = {{{', '.join([*entries, 'nullptr'])}}};\n"


def missing_symbol(name: str) -> CannotRun:
    if re.match(r"_*(?:hip|roc|nccl|miopen)|_ZNK?(?:2at|3c10)|(?:at|c10)::", name):
        return not_modelled(f"the library function {name}")
    return CannotRun(
        f"nothing defines {name}. Add the source that has it (--source); no other libraries are linked"
    )


def _hip_runtime(compiler: Compiler, options: Options) -> Path:
    names = ["hip_runtime.cpp", "blas.cpp", *["torch_overrides.cpp"] * options.is_extension]
    flags = [
        "-std=c++17",
        "-O1",
        "-fPIC",
        "-w",
        "-D__HIP_PLATFORM_AMD__",
        f"-idirafter{compiler.rocm / 'include'}",
    ]
    flags += ["-DEMULATOR_IN_PYTHON", "-fvisibility=hidden"] * options.is_extension

    def compile_all(folder: Path) -> list[Path]:
        for name in names:
            native.run_compiler(*flags, "-x", "c++", "-c", native.SOURCES / name, "-o", folder / f"{name}.o")
        return [compiler.rocm / "include" / "hip" / "hip_runtime_api.h"]

    sources = cache.digest(
        native.SOURCES / name for name in (*names, "api.h", "library_calls.h", "machine.h")
    )
    return cache.cached("hip", (sources, flags, compiler.version), compile_all)


def _product_definition(options: Options) -> str:
    target, product = options.target, hardware.typical_product(options.target.name)
    fields = [
        f'"AMD {product.name} (emulated)"',
        f'"{target.name}{target.features}"',
        target.name[3:-2],
        target.name[-2],
    ]
    processors = product.compute_units // target.cus_per_processor
    sizes = (
        options.wave_size,
        processors,
        target.lds_bytes,
        product.clock_mhz * 1000,
        product.memory_gib << 30,
    )
    values = ", ".join(map(str, [*fields, *sizes]))
    return f'#include "api.h"\nconst EmulatorProduct emulator_product = {{{values}}};\n'

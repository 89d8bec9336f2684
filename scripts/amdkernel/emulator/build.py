"""Compiles HIP sources: the device pass to a program for the interpreter, and the host pass around it."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware, processes
from amdkernel.emulator import cache, native, torch_support
from amdkernel.emulator.errors import BuildFailed, CannotRun, excerpt, failed_build, first_error, not_modelled
from amdkernel.emulator.launch import find_target, translate
from amdkernel.emulator.translate.module import Module
from amdkernel.text import read_text
from amdkernel.toolchain.compiler import Compiler, find_compiler

StrPath = str | os.PathLike[str]

# Macros that change HIP's or PyTorch's headers, and so belong before the precompiled ones.
_HEADER_SETTING = re.compile(r"_*(?:HIP|CUDA)_(?:NO|ENABLE|DISABLE|FP8)\w+|NDEBUG|_GLIBCXX\w+")
_DEVICE_CODE = re.compile(
    r"__global__|__device__|__constant__|<<<|hipLaunch|#\s*include\s*[\"<](?!torch|ATen|c10|pybind)[^>\"]*[./]"
)
_OUR_PART_OF_TORCH = re.compile(r"\b(?:at|c10)::(?:cuda|hip)\b|\bCUDA(?:Stream|Guard)\b|/headers-\w+/")


@dataclass(frozen=True)
class Options:
    """What the sources are built for."""

    target: hardware.Target
    wave_size: int
    flags: tuple[str, ...]
    is_extension: bool

    @classmethod
    def of(
        cls,
        arch: str,
        wave_size: int | None,
        include_dirs: Sequence[StrPath],
        defines: Sequence[str],
        *,
        is_extension: bool,
    ) -> Options:
        target = find_target(arch)
        if wave_size not in (None, 32, 64):
            raise CannotRun(f"a wave has 32 or 64 lanes, not {wave_size}")
        if wave_size == 32 and target.wave_size == 64:  # CDNA has no such mode
            target = next(other for other in hardware.TARGETS.values() if other.wave_size == 32)
        flags = [f"-I{Path(folder).absolute()}" for folder in include_dirs] + [
            f"-D{name}" for name in defines
        ]
        return cls(target, wave_size or target.wave_size, tuple(flags), is_extension)


@dataclass(frozen=True)
class Linked:
    binary: Path
    files: list[Path]  # the sources, and the headers outside the toolchain that they include


def build(sources: Sequence[StrPath], options: Options) -> Linked:
    """A program, or with `is_extension` a library for Python."""
    with native.toolchain_errors():
        paths = [Path(source).absolute() for source in sources]
        compiler = find_compiler()
        units = [_Unit(path, compiler, options).compile() for path in paths]
        binary = _link([unit / "host.o" for unit in units], compiler, options)
        toolchain = [
            *_system_folders(compiler),
            *(torch_support.include_dirs() if options.is_extension else ()),
        ]
        prefixes = tuple(f"{os.path.normpath(folder)}/" for folder in [*toolchain, native.SOURCES])
        headers = (os.path.normpath(path) for unit in units for path in cache.inputs(unit))
        own = [Path(header) for header in headers if not header.startswith(prefixes)]
        return Linked(binary, list(dict.fromkeys([*paths, *own])))


@functools.cache
def _system_folders(compiler: Compiler) -> list[str]:
    """Where the compiler looks for headers by itself."""
    command = [
        *compiler.hip_command(hardware.TUNED_TARGETS[0]),
        "--cuda-host-only",
        "-nogpuinc",
        "-E",
        "-v",
        os.devnull,
    ]
    listed = (
        processes.run_tool(command).stderr.partition("<...> search starts here:")[2].partition("End of")[0]
    )
    return [*map(str.strip, listed.strip().splitlines()), str(compiler.rocm / "include")]


class _Unit:
    """One source file on its way through both passes."""

    def __init__(self, path: Path, compiler: Compiler, options: Options) -> None:
        self.path = path
        self.text = read_text(path)
        self.compiler = compiler
        self.options = options
        self.command = [*compiler.hip_command(options.target.name), "-fPIC", "-w", "-fno-gpu-rdc"]
        if options.is_extension:
            self.command += torch_support.flags()

    def compile(self) -> Path:
        ours = cache.digest([*Path(__file__).parent.rglob("*.py"), *native.SOURCES.glob("*.h")])
        key = (ours, self.path, self.text, self.command, self.compiler.version, self.options)
        return cache.cached("object", key, self._build)

    def _build(self, folder: Path) -> list[Path]:
        # A copy under the original's name, because clang reads only UTF-8 and PyTorch renames CUDA's API.
        text = torch_support.with_hip_names(self.text) if self.options.is_extension else self.text
        source = folder / "source.hip"
        source.write_text(
            f"#line 1 {json.dumps(str(self.path), ensure_ascii=False)}\n{text}", encoding="utf-8"
        )
        host = ["-O0" if self.options.is_extension else "-O2", "-fvisibility=hidden"]
        if _DEVICE_CODE.search(self.text):
            (folder / "program").write_bytes(translate(self._device_pass(source)))
            embedded = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(folder / "program")]
        else:
            embedded = []
        self._run(source, ["--cuda-host-only", *host], [*embedded, "-c"], folder / "host.o")
        read = {path for rule in folder.glob("*.d") for path in cache.dependencies(rule)}
        return sorted(path for path in read if not path.is_relative_to(cache.root()) and path != self.path)

    def _device_pass(self, source: Path) -> Module:
        target, ir = self.options.target, source.with_name("device.ll")
        wave = ["-mwavefrontsize64"] if self.options.wave_size != target.wave_size else []
        hooks = ["-include", str(native.SOURCES / "device_hooks.h")]
        self._run(
            source, ["--cuda-device-only", *wave], [*hooks, "-gline-tables-only", "-S", "-emit-llvm"], ir
        )
        # Only the back end knows whether the target has each instruction, and enough LDS.
        code = [
            str(self.compiler.path),
            "--target=amdgcn-amd-amdhsa",
            f"-mcpu={target.name}",
            *wave,
            "-nogpulib",
        ]
        code += [
            "-O3",
            "-Xclang",
            "-disable-llvm-passes",
            "-fno-crash-diagnostics",
            "-w",
            "-c",
            str(ir),
            "-o",
            os.devnull,
        ]
        if not (generated := self.compiler.build(code, target.name)).ok:
            raise failed_build("\n".join([generated.log, *generated.notes]))
        return Module(read_text(ir), target.name, self.options.wave_size)

    def _run(self, source: Path, side: list[str], mode: list[str], output: Path) -> None:
        command = [*self.command, *side]
        own = [*self.options.flags, "-iquote", str(self.path.parent), str(source)]
        precompiled = self._precompiled(command) if self._uses_torch() else []
        files = _output_flags(output)
        done = self.compiler.build([*command, *precompiled, *own, *mode, *files], self.options.target.name)
        if done.ok:
            return
        error = failed_build(done.log)
        if isinstance(error, BuildFailed) and precompiled:
            plain = self.compiler.build([*command, *own, *mode, *files], self.options.target.name)
            if plain.ok or _OUR_PART_OF_TORCH.search(first_error(plain.log)):
                raise not_modelled(f"this use of PyTorch's GPU API ({first_error(done.log)})")
            error = failed_build(plain.log)
        raise error

    def _uses_torch(self) -> bool:
        """Directly, or perhaps through a header of its own."""
        folders = [
            self.path.parent,
            *(Path(flag[2:]) for flag in self.options.flags if flag.startswith("-I")),
        ]
        return self.options.is_extension and torch_support.is_included(self.text, folders, set())

    def _precompiled(self, command: list[str]) -> list[str]:
        """PyTorch's headers take many times longer to compile than a kernel does."""
        early = re.findall(r"(?m)^\s*#\s*define\s+(\w+)[ \t]*(\w*)", self.text.partition("#include")[0])
        settings = [*self.options.flags, *(f"-D{name}={value}" for name, value in early)]
        command = command + [
            flag for flag in settings if _HEADER_SETTING.fullmatch(flag[2:].partition("=")[0])
        ]
        if "--cuda-host-only" in command:  # the same for every target
            command = [
                f"--offload-arch={hardware.TUNED_TARGETS[0]}" if "offload-arch" in word else word
                for word in command
            ]

        def precompile(folder: Path) -> list[Path]:
            mode = ["-fpch-instantiate-templates", "-S", "-Xclang", "-emit-pch"]
            header = str(torch_support.headers() / "torch_prelude.h")
            done = self.compiler.build(
                [*command, header, *mode, *_output_flags(folder / "torch.pch")], self.options.target.name
            )
            if not done.ok:
                raise CannotRun(
                    f"{self.compiler.version} cannot compile PyTorch's headers:\n{excerpt(done.log)}"
                )
            return cache.dependencies(folder / "torch.d")

        folder = cache.cached("precompiled", (command, self.compiler.version), precompile)
        return ["-Xclang", "-include-pch", "-Xclang", str(folder / "torch.pch")]


def _output_flags(output: Path) -> list[str]:
    """With a list of the files read beside the output. For a device pass the driver ignores -MF."""
    return [
        "-MD",
        "-MF",
        os.devnull,
        "-Xclang",
        "-dependency-file",
        "-Xclang",
        str(output.with_suffix(".d")),
        "-o",
        str(output),
    ]


def _link(objects: Sequence[Path], compiler: Compiler, options: Options) -> Path:
    interpreter = native.interpreter() / ("interpreter.so" if options.is_extension else "interpreter.o")
    inputs: list[str | Path] = [*objects, *_hip_runtime(compiler, options).glob("*.o"), interpreter]
    if options.is_extension:
        # -Bsymbolic, or a real HIP runtime that PyTorch has loaded would take the calls.
        inputs += ["-shared", "-Wl,-Bsymbolic", *torch_support.libraries()]
    product = _product_definition(options)

    def link(folder: Path) -> None:
        (folder / "product.cpp").write_text(product, encoding="utf-8")
        command = [
            str(compiler.path),
            "-fPIC",
            "-pthread",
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

    return cache.cached("linked", (inputs, product), link) / "binary"


def missing_symbol(name: str) -> CannotRun:
    if re.match(r"_*(?:hip|roc|nccl|miopen)|_ZNK?(?:2at|3c10)|(?:at|c10)::", name):
        return not_modelled(f"the library function {name}")
    return CannotRun(
        f"nothing defines {name}. Add the source that has it (--source); the emulator links no libraries"
    )


def _hip_runtime(compiler: Compiler, options: Options) -> Path:
    names = ["hip_runtime.cpp", *["torch_overrides.cpp"] * options.is_extension]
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

    sources = cache.digest(native.SOURCES / name for name in (*names, "api.h"))
    return cache.cached("hip", (sources, flags, compiler.version), compile_all)


def _product_definition(options: Options) -> str:
    target, product = options.target, hardware.typical_product(options.target.name)
    fields = [
        f'"AMD {product.name} (emulated)"',
        f'"{target.name}{target.features}"',
        target.name[3:-2],
        target.name[-2],
    ]
    fields += map(str, (options.wave_size, product.compute_units, target.lds_bytes, product.clock_mhz * 1000))
    return f'#include "api.h"\nconst EmulatorProduct emulator_product = {{{", ".join(fields)}, {product.memory_gib << 30}}};\n'

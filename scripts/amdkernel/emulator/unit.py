"""Compiles one source twice, as HIP does: the device pass to LLVM IR, and the host pass to an object file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware
from amdkernel.emulator import cache, native, torch_support
from amdkernel.emulator.errors import BuildFailed, CannotRun, excerpt, failed_build, first_error, not_modelled
from amdkernel.emulator.launch import find_target
from amdkernel.emulator.sources import Source
from amdkernel.toolchain.build import Build
from amdkernel.toolchain.compiler import Compiler

StrPath = str | os.PathLike[str]

# Macros that change HIP's or PyTorch's headers, and so belong before the precompiled ones.
_HEADER_SETTING = re.compile(r"-D(?:_*(?:HIP|CUDA)_(?:NO|ENABLE|DISABLE|FP8)\w+|NDEBUG|_GLIBCXX\w+)(?:=.*)?")
_OUR_PART_OF_TORCH = re.compile(
    r"\b(?:at|c10)::(?:cuda|hip)\b|\b(?:CUDA|HIP)\w*(?:Stream|Guard)|\b(?:C10|AT|TORCH)_(?:CUDA|HIP)|/headers-\w+/"
    r"|(?i:hipsparse|hipsolver|hipblas)"
)
# Errors that neither our choice of PyTorch's headers nor our names for its GPU can cause.
_PLAIN_MISTAKE = re.compile(
    r"error: (?:use of undeclared identifier|unknown type name|expected '[;)\]]'|.* file not found"
    r"|'__builtin_amdgcn\w+' needs target feature)(?!.*CPU)"
)
_BLAS_HANDLE = "namespace at::cuda { inline hipblasHandle_t getCurrentCUDABlasHandle() { return {}; } }"
_HOOKS = native.SOURCES / "device_hooks.h"
_FLAGS = {
    "device": ("-gline-tables-only", "-S", "-emit-llvm"),
    "back end": ("-nogpulib", "-O3", "-Xclang", "-disable-llvm-passes", "-fno-crash-diagnostics", "-w", "-c"),
    "precompile": ("-fpch-instantiate-templates", "-S", "-Xclang", "-emit-pch"),
}


@dataclass(frozen=True)
class Options:
    """What the sources are built for."""

    target: hardware.Target
    wave_size: int
    flags: tuple[str, ...]
    extension_name: str | None  # None for a program

    @classmethod
    def of(
        cls,
        arch: str,
        wave_size: int | None,
        include_dirs: Sequence[StrPath],
        defines: Sequence[str],
        extension_name: str | None = None,
    ) -> Options:
        target = find_target(arch)
        if wave_size not in (None, 32, 64):
            raise CannotRun(f"a wave has 32 or 64 lanes, not {wave_size}")
        if wave_size == 32 and target.wave_size == 64:  # CDNA has no such mode
            target = hardware.TARGETS["gfx1100"]
        folders = [f"-I{Path(folder).absolute()}" for folder in include_dirs]
        flags = (*folders, *(f"-D{name}" for name in defines))
        return cls(target, wave_size or target.wave_size, flags, extension_name)

    @property
    def is_extension(self) -> bool:
        return self.extension_name is not None


class Unit:
    def __init__(self, path: Path, compiler: Compiler, options: Options) -> None:
        self.source = Source(path, [Path(flag[2:]) for flag in options.flags if flag.startswith("-I")])
        self.compiler = compiler
        self.options = options
        self.command = [*compiler.hip_command(options.target.name), "-fPIC", "-w", "-fno-gpu-rdc"]
        self._wave = ["-mwavefrontsize64"] * (options.wave_size != options.target.wave_size)
        if options.is_extension:
            self.command += torch_support.flags()

    def compile(self) -> Path:
        """A folder with host.o and, if there is device code, device.ll.

        In place of a GPU binary, host.o holds the folder's name, by which the runtime finds the program.
        """
        source, hooks = self.source, cache.digest([_HOOKS])
        settings = (
            self.command,
            _FLAGS,
            hooks,
            self.compiler.version,
            self.options.flags,
            self.options.wave_size,
        )
        return cache.cached("object", (source.path, self._preamble() + source.text, settings), self._build)

    def _preamble(self) -> str:
        """What PyTorch's builder and its hipify would add."""
        lines = ["#include <hip/hip_runtime.h>"] * self.source.lacks_hip_header
        if self.source.uses_torch and re.search("(?i:cublas|hipblas)|BlasHandle", self.source.text):
            lines += ["#include <hipblas/hipblas.h>", _BLAS_HANDLE]  # PyTorch's own context header has both
        if self.options.extension_name not in (None, "kernel"):  # the precompiled headers have that name
            lines += [
                "#undef TORCH_EXTENSION_NAME",
                f"#define TORCH_EXTENSION_NAME {self.options.extension_name}",
            ]
        return "".join(f"{line}\n" for line in lines)

    def _build(self, folder: Path) -> list[Path]:
        embedded = []
        if self.source.may_have_device_code:
            ir = folder / "device.ll"
            self._run(["--cuda-device-only", *self._wave], ["-include", str(_HOOKS), *_FLAGS["device"]], ir)
            self.generate_code(ir, "-o", os.devnull)
            (folder / "name").write_text(f"{folder.name}\0", encoding="utf-8")
            embedded = ["-Xclang", "-fcuda-include-gpubinary", "-Xclang", str(folder / "name")]
        host = ["--cuda-host-only", "-O0" if self.options.is_extension else "-O2", "-fvisibility=hidden"]
        self._run(host, [*embedded, "-c"], folder / "host.o")
        read = {path for rule in folder.glob("*.d") for path in cache.dependencies(rule)}
        return sorted(path for path in read - {self.source.path, _HOOKS} if not cache.is_generated(path))

    def _copies(self, folder: Path, on_cpu: bool) -> list[str]:
        """Under the originals' names, because clang reads only UTF-8 and PyTorch renames CUDA's API."""

        def as_built(text: str) -> bytes:
            text = torch_support.with_hip_names(text) if self.options.is_extension else text
            return (torch_support.on_cpu(text) if on_cpu else text).encode()

        path, copy = self.source.path, folder / "source.hip"
        start = f"{self._preamble()}#line 1 {json.dumps(str(path), ensure_ascii=False)}\n"
        copy.write_bytes(start.encode() + as_built(self.source.text))
        arguments = [*self.options.flags, "-iquote", str(path.parent), str(copy)]
        for number, (header, text) in enumerate(self.source.headers.items()):
            if (built := as_built(text)) != header.read_bytes():
                (folder / f"{number}.h").write_bytes(built)
                arguments += ["-Xclang", "-remap-file", "-Xclang", f"{header};{folder}/{number}.h"]
        return arguments

    def generate_code(self, ir: Path, *output: str) -> Build:
        """Only the back end knows whether the target has each instruction, and enough LDS."""
        arch = self.options.target.name
        clang = [str(self.compiler.path), "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", *self._wave]
        generated = self.compiler.build([*clang, *_FLAGS["back end"], str(ir), *output], arch)
        if not generated.ok:
            raise failed_build("\n".join([generated.log, *generated.notes]))
        return generated

    def _run(self, side: list[str], arguments: list[str], output: Path) -> None:
        command = [*self.command, *side]

        def attempt(*precompiled: str) -> Build:
            """With no precompiled headers, the source is compiled as it would be for a GPU."""
            files = [*self._copies(output.parent, on_cpu=bool(precompiled)), *_output_flags(output)]
            return self.compiler.build([*command, *precompiled, *arguments, *files], self.options.target.name)

        if not (self.options.is_extension and self.source.uses_torch):
            if not (done := attempt()).ok:
                raise failed_build(done.log)
            return
        lean = torch_support.lean_flags([self.source.text, *self.source.headers.values()])
        done = attempt(*lean, *self._precompiled([*command, *lean]))
        if lean and _may_be_our_doing(done):
            done = attempt(*self._precompiled(command))
        if done.ok:
            return
        plain = attempt() if _may_be_our_doing(done) else done
        error = first_error(plain.log)
        lacks_header = "file not found" in error and error.startswith(str(torch_support.include_dirs()[0]))
        if plain.ok or lacks_header or _OUR_PART_OF_TORCH.search(error):
            raise not_modelled(f"this use of PyTorch's GPU API ({first_error(done.log)})")
        raise failed_build(plain.log)

    def _precompiled(self, command: list[str]) -> list[str]:
        """PyTorch's headers take many times longer to compile than a kernel does."""
        early = re.findall(
            r"(?m)^\s*#\s*define\s+(\w+)[ \t]*(\w*)", self.source.text.partition("#include")[0]
        )
        settings = [*self.options.flags, *(f"-D{name}={value}" for name, value in early)]
        command = [*command, *filter(_HEADER_SETTING.fullmatch, settings)]
        if "--cuda-host-only" in command:  # the same for every target
            common = f"--offload-arch={hardware.TUNED_TARGETS[0]}"
            command = [common if word.startswith("--offload-arch") else word for word in command]

        def precompile(folder: Path) -> list[Path]:
            header = str(torch_support.headers() / "torch_prelude.h")
            whole = [*command, header, *_FLAGS["precompile"], *_output_flags(folder / "torch.pch")]
            if not (done := self.compiler.build(whole, self.options.target.name)).ok:
                raise CannotRun(
                    f"{self.compiler.version} cannot compile PyTorch's headers:\n{excerpt(done.log)}"
                )
            return cache.dependencies(folder / "torch.d")

        folder = cache.cached("precompiled", (command, self.compiler.version), precompile)
        return ["-Xclang", "-include-pch", "-Xclang", str(folder / "torch.pch")]


def _may_be_our_doing(build: Build) -> bool:
    """Whether a failure could come from how we include PyTorch's headers."""
    is_complaint = not build.ok and isinstance(failed_build(build.log), BuildFailed)
    return is_complaint and not _PLAIN_MISTAKE.search(first_error(build.log))


def _output_flags(output: Path) -> list[str]:
    """With a list of the files read beside the output. For a device pass the driver ignores -MF."""
    dependencies = ["-Xclang", "-dependency-file", "-Xclang", str(output.with_suffix(".d"))]
    return ["-MD", "-MF", os.devnull, *dependencies, "-o", str(output)]

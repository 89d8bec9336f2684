"""Find a compiler for HIP: that of a ROCm release in any prefix, or a plain clang with ROCm's headers."""

from __future__ import annotations

import functools
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.processes import run_tool
from amdkernel.toolchain.build import Build, Kernel

# hipcc comes last: it wraps one of the others, and passes its arguments through a shell.
_IN_ROCM = ("lib/llvm/bin/clang++", "llvm/bin/clang++", "bin/amdclang++")
_ON_PATH = ("amdclang++", "clang++", *(f"clang++-{major}" for major in range(30, 16, -1)), "hipcc")
_DEVICE_LIBRARIES = ("amdgcn/bitcode", "lib/llvm/amdgcn/bitcode")
_HOW_TO_INSTALL = (
    f"{SET_UP_HINT} Or set ROCM_PATH to an installed ROCm and, if its compiler is elsewhere, "
    "HIPCXX to a clang++."
)
_CANNOT_SELECT = '"Cannot select" mostly means a builtin for which {arch} has no instruction.'
# Errors that are the toolchain's, whatever the source says.
_UNFIT_TOOLCHAIN = re.compile(
    r"^[^:\n]+: error: ((?:invalid target ID|unsupported HIP gpu architecture|cannot find ROCm device library"
    r"|cannot find HIP runtime|unable to execute command: posix_spawn).*)"
    r"|error: ('(?:cmath|cstdlib)' file not found|Could not find standard C\+\+ header.*)",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Compiler:
    path: Path
    version: str
    rocm: Path

    def hip_command(self, arch: str) -> list[str]:
        """The start of a command that compiles HIP. Flags added later override these."""
        command = [str(self.path), "-x", "hip", "-std=c++20", "-O3", f"--offload-arch={arch}"]
        command += [f"--rocm-path={self.rocm}", "-fno-color-diagnostics", "-fno-crash-diagnostics"]
        libraries = [self.rocm / folder for folder in _DEVICE_LIBRARIES if (self.rocm / folder).is_dir()]
        if libraries and not os.environ.get("HIP_DEVICE_LIB_PATH"):
            command.append(f"--rocm-device-lib-path={libraries[0]}")
        if os.environ.get("CK_PATH"):
            command.append(f"-isystem{self.ck_include}")
        return command

    @property
    def ck_include(self) -> Path | None:
        """The folder that holds ck_tile/: that of the checkout at CK_PATH, or else ROCm's own."""
        chosen = os.environ.get("CK_PATH")
        folder = Path(chosen or self.rocm, "include").absolute()
        if (folder / "ck_tile").is_dir():
            return folder
        if chosen:
            raise CouldNotRunError(
                f"CK_PATH is {chosen}, which has no include/ck_tile; correct it or unset it"
            )
        return None

    def assembler_command(self, arch: str) -> list[str]:
        return [str(self.path), "-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-c"]

    def build(self, command: list[str], arch: str) -> Build:
        """Run one of the commands above. A failure that is not the source's is an error."""
        result = run_tool(command)
        if result.returncode and (unfit := _UNFIT_TOOLCHAIN.search(result.stderr)):
            raise CouldNotRunError(
                f"{self.path} ({self.version}) cannot build for {arch}: {unfit[1] or unfit[2]}\n"
                f"Install a ROCm that supports {arch}, with its device libraries and libstdc++'s headers, "
                f"and point ROCM_PATH at it. {SET_UP_HINT}"
            )
        if unknown := re.search(r"^[^:\n]+: error: (unknown argument.*)", result.stderr, re.MULTILINE):
            raise CouldNotRunError(f"{self.version} refuses a flag: {unknown[1]}")
        log, _, _stack_dump = result.stderr.partition("PLEASE submit a bug report")
        notes = [_CANNOT_SELECT.format(arch=arch)] if "Cannot select" in log else []
        return Build(result.returncode == 0, arch, self.version, command, log, notes=notes)

    def with_readable_names(self, kernels: list[Kernel]) -> list[Kernel]:
        """With no demangler installed, the kernels keep their symbols."""
        search = os.pathsep.join([str(self.path.resolve().parent), os.environ.get("PATH", os.defpath)])
        tool = shutil.which("llvm-cxxfilt", path=search) or shutil.which("c++filt", path=search)
        if not tool or not kernels:
            return kernels
        names = run_tool([tool, "--no-params", *(kernel.name for kernel in kernels)]).stdout.splitlines()
        if len(names) != len(kernels):
            return kernels
        return [replace(kernel, name=name) for kernel, name in zip(kernels, names, strict=True)]


def find_compiler() -> Compiler:
    """Honours ROCM_PATH, HIP_PATH and HIPCXX, then looks on PATH and in the usual prefixes."""
    rocm = _find_rocm()
    path = _find_clang(rocm)
    return Compiler(path, _version(path), rocm)


def _find_rocm() -> Path:
    for variable in ("ROCM_PATH", "HIP_PATH"):
        if value := os.environ.get(variable):
            if not _has_hip(Path(value)):
                raise CouldNotRunError(
                    f"{variable} is {value}, which has no include/hip/hip_runtime.h. {_HOW_TO_INSTALL}"
                )
            return Path(value).absolute()
    root = next(filter(_has_hip, _likely_roots()), None)
    if root is None:
        raise CouldNotRunError(f"found no HIP headers on this machine. {_HOW_TO_INSTALL}")
    return root


def _likely_roots() -> Iterator[Path]:
    if rocm_sdk := shutil.which("rocm-sdk"):
        yield from map(Path, run_tool([rocm_sdk, "path", "--root"]).stdout.splitlines()[-1:])
    for tool in (os.environ.get("HIPCXX"), "hipcc", "amdclang++"):
        if tool and (found := shutil.which(tool)):
            yield from Path(found).resolve().parents
    yield Path("/opt/rocm")
    for pattern in ("rocm/core-*", "rocm-*"):
        yield from sorted(Path("/opt").glob(pattern), key=_version_numbers, reverse=True)
    yield Path("/usr")


def _find_clang(rocm: Path) -> Path:
    if chosen := os.environ.get("HIPCXX"):
        if not (found := shutil.which(chosen)):
            raise CouldNotRunError(f"HIPCXX is {chosen}, which is no program; correct it or unset it")
        return Path(found).absolute()
    for candidate in (*(str(rocm / name) for name in _IN_ROCM), *_ON_PATH, str(rocm / "bin" / "hipcc")):
        if found := shutil.which(candidate):
            return Path(found).absolute()
    raise CouldNotRunError(f"found HIP headers in {rocm}, but no clang++ or hipcc. {_HOW_TO_INSTALL}")


@functools.cache
def _version(clang: Path) -> str:
    banner = run_tool([str(clang), "--version"])
    version = re.search(r"(AMD )?clang version \S+", banner.stdout)
    if not version:
        raise CouldNotRunError(f"{clang} is not a working clang. {_HOW_TO_INSTALL}\n{banner.stderr}".strip())
    return version[0]


def _has_hip(root: Path) -> bool:
    return (root / "include" / "hip" / "hip_runtime.h").is_file()


def _version_numbers(path: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", path.name)]

"""Compile a Triton, HIP, CK or assembly file, and inspect each kernel in it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.inspection.kernels import KernelReport, inspect_kernel
from amdkernel.text import read_text
from amdkernel.toolchain.assembler import assemble
from amdkernel.toolchain.build import Build, Kernel
from amdkernel.toolchain.real_binding import compile_extension
from amdkernel.toolchain.triton_file import Shape, compile_triton

_LANGUAGES = {
    ".py": "triton",
    **dict.fromkeys((".hip", ".cpp", ".cc", ".cxx", ".cu", ".hpp", ".h", ".cuh"), "hip"),
    **dict.fromkeys((".s", ".amdgcn"), "assembly"),
}
_CK_HEADER_KERNEL = "ck_tile::flush_cache"  # CK's host headers add it to every file
_WHY_NO_KERNEL = {
    "triton": "run() launched no Triton kernel for these inputs",
    "hip": "a __global__ template is compiled only where it is launched or explicitly instantiated, and "
    "another source file only when --source names it",
    "assembly": "pass the compiler's whole listing, with its .amdgpu_metadata",
}


class NoKernelError(CouldNotRunError):
    """The file builds, and there is nothing in it to inspect."""


@dataclass(frozen=True)
class Report:
    file: Path
    arch: str
    language: str
    compiler: str
    ok: bool  # it builds, and every launch has a configuration that fits
    builds: bool
    kernels: list[KernelReport]
    notes: list[str]
    log: str


def inspect_file(
    path: Path | str,
    arch: str,
    flags: Sequence[str] = (),
    task: Path | str | None = None,
    shape: Shape | None = None,
    dtype: str | None = None,
    workgroup_size: int | None = None,
    dynamic_lds: int = 0,
    only: str = "",
    assembly_to: Path | None = None,
    sources: Sequence[Path] = (),
    includes: Sequence[Path] = (),
) -> Report:
    """`task`, `shape` and `dtype` are for Triton. `flags`, `sources`, `workgroup_size` and `dynamic_lds` are
    for HIP. `includes` are folders to include or import from.

    `only` keeps the kernels whose name contains it, and `assembly_to` receives their code.
    """
    path = Path(path)
    text = read_text(path)
    language = _language(path)
    if language == "triton":
        _refuse(
            path,
            "compiler flags, --source, --workgroup-size and --dynamic-lds",
            flags,
            sources,
            workgroup_size,
            dynamic_lds,
        )
        build = compile_triton(path, arch, task, shape, dtype, includes)
    elif language == "hip":
        _refuse(path, "--task, --shape and --dtype", task, shape, dtype)
        text += "".join(map(read_text, sources))
        build = _compile_sources([path, *sources], arch, [*flags, *(f"-I{folder}" for folder in includes)])
    else:
        _refuse(
            path, "compiler flags, --task, --shape and --dtype", flags, sources, includes, task, shape, dtype
        )
        build = assemble(text, arch, str(path))
    chosen = _choose(build, only, path, language) if build.ok else []
    if assembly_to and chosen:
        _write_assembly(chosen, assembly_to, path)
    kernels = [inspect_kernel(kernel, arch, workgroup_size, dynamic_lds) for kernel in chosen]
    notes = build.notes + (
        [] if language == "triton" else _assumptions(chosen, text, workgroup_size, dynamic_lds)
    )
    ok = build.ok and all(_can_launch(kernel, kernels) for kernel in kernels)
    return Report(path, arch, language, build.compiler, ok, build.ok, kernels, notes, build.log)


def _language(path: Path) -> str:
    if path.suffix.lower() not in _LANGUAGES:
        raise CouldNotRunError(
            f"cannot tell the language of {path}; name it with one of {' '.join(_LANGUAGES)}"
        )
    return _LANGUAGES[path.suffix.lower()]


def _refuse(path: Path, options: str, *values: object) -> None:
    if any(values):
        raise CouldNotRunError(f"{options} do not apply to a {path.suffix} file; leave them out")


def _compile_sources(paths: Sequence[Path], arch: str, flags: Sequence[str]) -> Build:
    """One build with the kernels of all the files, or the first that failed."""
    whole = _compile_hip(paths[0], arch, flags)
    for path in paths[1:] if whole.ok else ():
        part = _compile_hip(path, arch, flags)
        if not part.ok:
            return part
        whole.kernels += [kernel for kernel in part.kernels if kernel not in whole.kernels]
        whole.notes = list(dict.fromkeys([*whole.notes, *part.notes]))
        whole.log += part.log
    return whole


def _compile_hip(path: Path, arch: str, flags: Sequence[str]) -> Build:
    build = compile_extension(path, arch, flags)
    if header := build.missing_library_header:
        raise CouldNotRunError(
            f"this machine lacks {header}. Install that library's development package, or pass its include "
            "folder with -I; for CK, CK_PATH may name a checkout."
        )
    if not build.ok and (refusal := re.search(r'error: .*?(unsupported (?:target|CK)[^"\n]*)', build.log)):
        raise CouldNotRunError(f"{path} refuses this build for {arch}: {refusal[1]}")
    if "'cuda" in build.log and "file not found" in build.log:
        build.notes.append("It includes CUDA's headers: port it to HIP first.")
    return build


def _choose(build: Build, only: str, path: Path, language: str) -> list[Kernel]:
    kernels = [kernel for kernel in build.kernels if kernel.name != _CK_HEADER_KERNEL]
    if not kernels:
        raise NoKernelError(
            " ".join([f"found no kernel in {path}: {_WHY_NO_KERNEL[language]}.", *build.notes])
        )
    chosen = [kernel for kernel in kernels if only in kernel.name]
    if not chosen:
        names = ", ".join(dict.fromkeys(kernel.name for kernel in kernels))
        raise CouldNotRunError(f"no kernel's name contains {only!r}; {path} has {names}")
    return chosen


def _write_assembly(kernels: list[Kernel], output: Path, source: Path) -> None:
    if output.suffix != ".s" or (output.exists() and output.samefile(source)):
        raise CouldNotRunError(f"will not write assembly over {output}; name another file, ending in .s")
    parts = (f"; {kernel.name} {kernel.config or ''}\n{kernel.assembly}\n" for kernel in kernels)
    output.write_text("\n".join(parts), encoding="utf-8")


def _assumptions(kernels: list[Kernel], text: str, workgroup_size: int | None, dynamic_lds: int) -> list[str]:
    """What only the launch knows."""
    notes = []
    if not workgroup_size and any(k.workgroup_size == hardware.MAX_WORKGROUP_SIZE for k in kernels):
        notes.append(
            f"Occupancy is for the launch bound, which is {hardware.MAX_WORKGROUP_SIZE} threads by default. "
            "If you launch fewer, pass --workgroup-size."
        )
    uses_undeclared_lds = any(
        not k.lds_bytes and (k.widths("lds_read") or k.widths("lds_write")) for k in kernels
    )
    if kernels and not dynamic_lds and (uses_undeclared_lds or "extern __shared__" in text):
        notes.append("LDS that the launch adds is NOT counted. Pass its size in bytes as --dynamic-lds.")
    return notes


def _can_launch(kernel: KernelReport, kernels: list[KernelReport]) -> bool:
    """Triton's autotuner passes over a configuration that does not fit."""
    alternatives = (other for other in kernels if other.autotuned and other.name == kernel.name)
    return kernel.fits or (kernel.autotuned and any(other.fits for other in alternatives))

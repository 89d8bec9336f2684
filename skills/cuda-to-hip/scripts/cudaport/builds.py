"""Compile a tree's files for each target, and tie each error to a rule and its reference."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.inspection import inspect_kernel
from amdkernel.text import read_text
from amdkernel.toolchain.build import Build, Kernel
from amdkernel.toolchain.hip import compile_hip
from amdkernel.toolchain.real_binding import with_real_headers
from cudaport import features, hostmath
from cudaport.rules import NO_BUILD, RULES
from cudaport.scan import Finding
from cudaport.source import without_comments

BUILDS, FAILS, UNKNOWN = "builds", "fails", "unknown"
_MESSAGES = (
    (r"mask must be a 64-bit integer", "mask-32"),
    (r"call to '__(?:ffs|clz|popc|brev)' is ambiguous", "ballot-32"),
    (r"(?:non-const|constant expression|__device__ (?:function|variable)).*'?warpSize", "constant-warp-size"),
    (r"'__AMDGCN_WAVEFRONT_SIZE", "removed-macro"),
    (r"'__builtin_amdgcn_\w+' needs target feature", "other-target"),
    (r"local memory \(\d+\) exceeds limit", "static-lds"),
    (r"image/texture API not supported", "texture"),
    (r"reference to __global__ function .* in __(?:global|device)__", "device-launch"),
    (r"'(?:nvcuda|wmma)'", "tensor-core"),
    (r"in asm\b|inline asm|invalid instruction|couldn't allocate (?:input|output) reg", "inline-ptx"),
    (r"'__nv_fp8", "fp8-format"),
    (r"(?:identifier|type name|named|member) '(?:cuda|cu[A-Z]|CU|__nv_|nv_|nv[a-z]+[A-Z])", "untranslated"),
    (r"undeclared identifier '(?:__|atomic)", "missing-intrinsic"),
)
_DIAGNOSTIC = re.compile(r"^(?:(.+?):(\d+):\d+: |[\w+.-]+: )?(fatal error|error|note): (.*)", re.MULTILINE)
_NVIDIA_NAME = re.compile(
    r"\b(?:cu(?:da|blas|fft|rand|sparse|solver)[A-Z]|CU(?:DA_[RC]|BLAS(?:LT)?|FFT|RAND|SPARSE|SOLVER)_)\w+"
)
_MOST_PARALLEL = 8  # a compiler can take a gigabyte


@dataclass(frozen=True)
class Diagnosis:
    path: str
    line: int | None
    message: str
    rule: str
    mend: str  # the fix, under its name in the trace
    reference: str


@dataclass(frozen=True)
class Resources:
    name: str
    vgprs: int
    sgprs: int
    lds_bytes: int
    scratch_bytes: int
    waves_per_simd: int
    instructions: int
    warnings: list[str]


@dataclass(frozen=True)
class Compiled:
    file: str
    arch: str
    status: str  # UNKNOWN: this machine lacks a ROCm library, which says nothing of the source
    errors: list[Diagnosis]
    kernels: list[Resources]
    notes: list[str]
    log: str
    host_arithmetic: list[hostmath.Change] = field(default_factory=list)


def compile_all(
    root: Path, files: Sequence[str], arches: Sequence[str], flags: Sequence[str], findings: Sequence[Finding]
) -> list[Compiled]:
    def one(file: str, arch: str) -> Compiled:
        build = compile_hip(root / file, arch, [*flags, *hostmath.WARNING_FLAGS])
        changes, build.log = hostmath.read_log(build.log, root)
        try:
            build = with_real_headers(build, root / file, flags)
        except CouldNotRunError as error:
            return Compiled(file, arch, UNKNOWN, [], [], [str(error).replace(f"{root}{os.sep}", "")], "")
        log = build.log.replace(f"{root}{os.sep}", "")
        if header := build.missing_library_header:
            return Compiled(file, arch, UNKNOWN, [], [], [_unchecked(root, file, header)], log)
        errors = [] if build.ok else _diagnose(build, root, file, findings)
        kernels = [_resources(kernel, arch) for kernel in build.kernels]
        return Compiled(file, arch, BUILDS if build.ok else FAILS, errors, kernels, build.notes, log, changes)

    with ThreadPoolExecutor(most_jobs()) as pool:
        return list(pool.map(lambda job: one(*job), [(file, arch) for file in files for arch in arches]))


def most_jobs() -> int:
    """MAX_JOBS bounds this as it does PyTorch's builds."""
    given = os.environ.get("MAX_JOBS", "")
    return max(int(given), 1) if given.isdecimal() else min(os.cpu_count() or 1, _MOST_PARALLEL)


def _unchecked(root: Path, file: str, header: str) -> str:
    """The compiler stopped at the include, so it cannot point out what hipify missed below."""
    code = without_comments(read_text(root / file))
    left = ", ".join(dict.fromkeys(_NVIDIA_NAME.findall(code)))
    return (
        f"{file} is unchecked: this machine lacks {header}. Install that library's development package, "
        "pass -I, or check the other files with --only."
        + (f" These names in it look untranslated: {left}." if left else "")
    )


def _resources(kernel: Kernel, arch: str) -> Resources:
    report = inspect_kernel(kernel, arch)
    warnings = [f"{item.rule}: see {item.reference}" for item in report.advice if item.severity != "note"]
    sizes = (report.vgprs, report.sgprs, report.lds_bytes, report.scratch_bytes)
    return Resources(report.name, *sizes, report.occupancy.waves_per_simd, len(kernel.instructions), warnings)


def _diagnose(build: Build, root: Path, file: str, findings: Sequence[Finding]) -> list[Diagnosis]:
    """An error inside HIP's headers belongs to the first line of the user's that its notes name."""
    errors: list[tuple[str, list[tuple[str, int]]]] = []
    for path, line, level, message in _DIAGNOSTIC.findall(build.log):
        if level != "note":
            errors.append((message, []))
        if errors and path and (place := Path(os.path.normpath(path))).is_relative_to(root):
            errors[-1][1].append((place.relative_to(root).as_posix(), int(line)))
    found = []
    for message, places in errors or [(build.log.strip()[-500:], [])]:
        if not re.match(r"too many errors|cannot compile inline asm", message):
            where, number = places[0] if places else (file, None)
            found.append(_explain(message, where, number, findings))
    return list(dict.fromkeys(found))


def _explain(message: str, path: str, line: int | None, findings: Sequence[Finding]) -> Diagnosis:
    """The scanner's finding on that line knows more than the message does."""
    name = next((rule for pattern, rule in _MESSAGES if re.search(pattern, message)), "stricter-compiler")
    if header := re.search(r"'([^']+)' file not found", message):
        library = features.library_of(header[1])
        is_nvidias = re.match(r"cuda|nv|cooperative_groups", header[1])
        name = library[1] if library else "untranslated" if is_nvidias else "missing-header"
    in_file = [one for one in findings if one.path == path and one.grade == NO_BUILD]
    here = [one for one in in_file if one.line == line]
    if name == "inline-ptx" and line and not here:  # the error names an operand, below the statement's start
        here = [one for one in in_file if one.line < line and one.message.startswith("inline PTX")][-1:]
    if finding := next((one for one in here if one.rule == name), next(iter(here), None)):
        return Diagnosis(path, line, message, finding.rule, finding.mend, finding.reference)
    return Diagnosis(path, line, message, name, RULES[name].fix, RULES[name].reference)

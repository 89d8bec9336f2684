"""Is there one whole ROCm, new enough for the GPU, that a build will find?"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from rocmsetup import installations, targets
from rocmsetup.checks import override
from rocmsetup.checks.findings import Finding, Machine, known
from rocmsetup.installations import ROOT_VARIABLES, Installation
from rocmsetup.system import numbers_in

_GUIDE = "references/setup/installing.md"


def check(machine: Machine) -> Iterator[Finding]:
    yield from _dead_variables(machine)
    yield from _kernel_folders(machine)
    if machine.installations:
        rocm = machine.installations[0]
        yield from _too_old(machine, rocm)
        yield from _device_wheels(machine, rocm)
        yield from _blas_kernels(machine, rocm)
        yield from _choice(machine, rocm)
        yield from _device_libraries(rocm)
    elif machine.gpu_state != "absent":
        summary = "No ROCm was found. PyTorch's wheels bring their own runtime, but compiling needs one."
        evidence = [
            "none in ROCM_PATH, on PATH, in Python's packages, or under /opt, /usr or the home folder"
        ]
        fix = [f"# If it is elsewhere, set ROCM_PATH. Otherwise install AMD's packages: {_GUIDE}"]
        yield Finding("warning", "rocm-missing", summary, evidence, fix)
    yield from _host_headers(machine)


def _dead_variables(machine: Machine) -> Iterator[Finding]:
    given = {name: Path(value) for name in ROOT_VARIABLES if (value := machine.environment.get(name))}
    dead = [
        name
        for name, path in given.items()
        if not installations.read_installation(machine.system, path, name)
    ]
    libraries = machine.environment.get("HIP_DEVICE_LIB_PATH", "").split(os.pathsep)
    if any(libraries) and not any(machine.system.children(folder, "*.bc") for folder in libraries):
        dead.append("HIP_DEVICE_LIB_PATH")
    if dead:
        summary = f"{' and '.join(dead)}: the folder named does not hold ROCm's files, so builds fail."
        evidence = [machine.setting(name) for name in dead]
        yield Finding("warning", "rocm-path-wrong", summary, evidence, [f"unset {' '.join(dead)}"])


def _kernel_folders(machine: Machine) -> Iterator[Finding]:
    named = filter(machine.environment.get, ("ROCBLAS_TENSILE_LIBPATH", "HIPBLASLT_TENSILE_LIBPATH"))
    if empty := [name for name in named if not machine.system.children(machine.environment[name])]:
        yield known("warning", "library-path-wrong", [machine.setting(name) for name in empty])


def _too_old(machine: Machine, rocm: Installation) -> Iterator[Finding]:
    for arch in sorted({device.arch for device in machine.workers} & hardware.TARGETS.keys()):
        earliest = hardware.TARGETS[arch].first_rocm
        if rocm.version and numbers_in(rocm.version) < numbers_in(earliest):
            torch_works = machine.torch and machine.torch.hip and machine.torch.count
            summary = f"{arch} needs ROCm {earliest} or later, and this is {rocm.version}."
            fix = [f"# Upgrade it: {_GUIDE}"]
            yield Finding("warning" if torch_works else "error", "rocm-too-old", summary, [rocm.label], fix)


def _device_wheels(machine: Machine, rocm: Installation) -> Iterator[Finding]:
    wheels = (
        machine.system.children(rocm.path.parent, "rocm_sdk_device_*.dist-info")
        if rocm.kind == "wheels"
        else []
    )
    have = [wheel.name.partition("-")[0].removeprefix("rocm_sdk_device_") for wheel in wheels]
    for target in sorted({override.effective_target(machine, device) for device in machine.workers}):
        if have and not any(name.startswith(target) for name in have):
            summary = f"ROCm's wheels are installed without the device package for {target}."
            fix = [f"# From the same index, install rocm[device-{target}] or torch[device-{target}]."]
            yield Finding(
                "error", "rocm-device-wheel-missing", summary, [f"installed: {' '.join(have)}"], fix
            )


def _blas_kernels(machine: Machine, rocm: Installation) -> Iterator[Finding]:
    """A working PyTorch brings its own rocBLAS, and is checked by itself."""
    files = machine.system.children(rocm.path / "lib/rocblas/library", "TensileLibrary*gfx*")
    have = sorted(
        {name for file in files for name in re.findall(r"gfx[0-9a-f]+(?:(?:-\d)?-generic)?", file.name)}
    )
    if not have or rocm.kind == "wheels" or machine.environment.get("ROCBLAS_TENSILE_LIBPATH"):
        return
    for target in sorted({override.effective_target(machine, device) for device in machine.workers}):
        if target != "unknown" and not targets.is_covered(target, have):
            summary = f"This ROCm's rocBLAS has no kernels for {target}, so programs that use it abort."
            fix = [f"# Install a ROCm that has {target}: references/setup/supported-gpus.md"]
            fix += override.workaround(target, have)
            has_own = machine.torch and machine.torch.hip and machine.torch.count
            evidence = [f"{rocm.path}/lib/rocblas/library has {' '.join(have)}"]
            yield Finding("note" if has_own else "warning", "rocblas-target-missing", summary, evidence, fix)


def _choice(machine: Machine, rocm: Installation) -> Iterator[Finding]:
    system, environment = machine.system, machine.environment
    named = {name: Path(value) for name in ROOT_VARIABLES if (value := environment.get(name))}
    for variable in ("PATH", "LD_LIBRARY_PATH"):
        prefixes = installations.on_search_path(system, environment, variable)
        real = (path for path in prefixes if installations.read_installation(system, path, variable))
        if first := next(real, None):
            named[variable] = first
    used = {
        name: found
        for name, path in named.items()
        if (found := installations.read_installation(system, path, name))
    }
    if len({found.path for found in used.values()}) > 1:
        summary = "The environment mixes ROCm installations, so a build takes parts of each."
        evidence = [f"{name} leads to {found.label}" for name, found in used.items()]
        yield Finding("warning", "rocm-mixed", summary, evidence, _settings(machine, rocm))
    elif len(machine.installations) > 1:
        summary = (
            f"There are {len(machine.installations)} ROCm installations, and a build may take parts of each."
        )
        evidence = [found.label for found in machine.installations]
        yield Finding("warning", "rocm-several", summary, evidence, _settings(machine, rocm))
    elif rocm.kind in ("folder", "wheels") or not used:
        summary = "A build needs these settings to find this ROCm."
        yield Finding("note", "rocm-settings", summary, [rocm.label], _settings(machine, rocm))


def _settings(machine: Machine, rocm: Installation) -> list[str]:
    try:
        exports = installations.export_lines(installations.build_variables(rocm))
    except CouldNotRunError as error:
        return [f"# {error}"]
    flags = installations.cmake_flags(rocm, sorted({device.arch for device in machine.workers}))
    return [*exports, f"# CMake: {shlex.join(flags)}"]


def _device_libraries(rocm: Installation) -> Iterator[Finding]:
    if rocm.compiler and not rocm.device_libraries:
        summary = (
            "ROCm's compiler has no device libraries, so it stops with 'cannot find ROCm device library'."
        )
        fix = [
            "# With ROCm 7.2 or earlier from packages; otherwise reinstall it:",
            "sudo apt install rocm-device-libs",
        ]
        yield Finding(
            "warning", "device-libs-missing", summary, [f"no amdgcn/bitcode under {rocm.path}"], fix
        )


def _host_headers(machine: Machine) -> Iterator[Finding]:
    """Clang takes the newest GCC folder, whether or not that version's C++ headers are installed."""
    system = machine.system
    triples = [triple for triple in system.children("/usr/lib/gcc") if "linux" in triple.name]
    folders = [folder for triple in triples for folder in system.children(triple, "[0-9]*")]
    # A folder with no crtbegin.o is a leftover, which clang passes over.
    folders = [folder for folder in folders if system.exists(folder / "crtbegin.o")] or folders
    newest = max(folders, key=lambda folder: numbers_in(folder.name), default=None)
    if newest and not system.exists(header := f"/usr/include/c++/{newest.name}/cmath"):
        summary = f"GCC {newest.name} has no C++ headers, so HIP code fails with \"'cmath' file not found\"."
        fix = [f"sudo apt install libstdc++-{numbers_in(newest.name)[0]}-dev"]
        yield Finding(
            "warning", "host-headers-missing", summary, [f"{newest} is the newest; no {header}"], fix
        )

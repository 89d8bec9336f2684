"""Is this PyTorch a ROCm build, for this GPU, that starts?"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from rocmsetup import targets
from rocmsetup.checks import logs, override
from rocmsetup.checks.findings import Finding, Machine
from rocmsetup.cross_checks import TOOL_SECONDS, Torch, ask_rocminfo
from rocmsetup.system import numbers_in
from rocmsetup.torch_probe import IMPORTED

WHEEL_INDEX = "https://download.pytorch.org/whl/rocm7.2"
_OTHER_BUILDS = "# Other releases and AMD's own wheels: references/setup/pytorch.md"


def check(machine: Machine, explained: bool) -> Iterator[Finding]:
    """`explained`: an earlier error already accounts for a runtime that fails or sees no GPU."""
    if (torch := machine.torch) is None:
        return
    if torch.missing:
        summary = "PyTorch is not installed for this interpreter."
        fix = [
            "# Activate the project's virtual environment. To install it there:",
            _install(torch),
            _OTHER_BUILDS,
        ]
        yield Finding("warning", "torch-missing", summary, [f"{torch.python}: {torch.error}"], fix)
    elif torch.version is None and not torch.hung:
        yield _import_failure(machine, torch)
    elif torch.version and not torch.hip:
        kind = "CUDA" if torch.cuda else "CPU"
        summary = f"This PyTorch is a {kind} build. It cannot use an AMD GPU, whatever variable is set."
        evidence = [f"{torch.python}: torch {torch.version}, torch.version.hip is None"]
        yield Finding(
            "warning" if torch.count else "error", "torch-not-rocm", summary, evidence, _reinstall(torch)
        )
    else:
        missing = list(_missing_targets(machine, torch))
        yield from missing
        if not (explained or missing):
            yield from _runtime(machine, torch)
        yield from _companions(machine, torch)
        yield from _compiler_mismatch(machine, torch)


def _import_failure(machine: Machine, torch: Torch) -> Finding:
    summary, evidence = "PyTorch cannot be imported.", [f"{torch.python}: {torch.error}"]
    if explained := logs.cause_of(str(torch.error), machine):
        cause, why = explained
        return Finding(
            "error", "torch-import-fails", f"{summary} {why}", evidence, cause.shell_lines, cause.id
        )
    fix = _reinstall(torch)
    if machine.environment.get("LD_LIBRARY_PATH"):
        evidence.append(machine.setting("LD_LIBRARY_PATH"))
        fix.insert(0, "# A wheel brings its own ROCm, so first try without LD_LIBRARY_PATH. Otherwise:")
    return Finding("error", "torch-import-fails", summary, evidence, fix)


def _companions(machine: Machine, torch: Torch) -> Iterator[Finding]:
    for package in torch.companions:
        name, error, version = package["name"], package.get("error"), package.get("version", "")
        evidence = [f"torch {torch.version} is built for HIP {torch.hip}"]
        evidence += [f"import {name}: {error}"] if error else []
        fix = (
            _reinstall(torch, name) if name in IMPORTED else [f"# Install {name}'s ROCm build, or remove it."]
        )
        if package["needs"] or re.search(r"\+(cu\d|cpu)", version):
            evidence.append(
                f"{name} needs {package['needs']}" if package["needs"] else f"{name} is {version}"
            )
            summary = f"{name} is not the ROCm build, so its GPU operators cannot load."
            yield Finding("error" if error else "warning", "companion-cuda-build", summary, evidence, fix)
        elif error:
            summary = f"{name} cannot be imported: it is not the ROCm build that belongs to this PyTorch."
            explained = logs.cause_of(error, machine)
            if explained and explained[0].area == "The loader":
                summary, fix = f"{name} cannot be imported. {explained[1]}", explained[0].shell_lines
            elif error.startswith("ModuleNotFoundError"):
                summary, fix = f"{name} cannot be imported, since a module is missing.", ["# Install it."]
            yield Finding("error", "companion-import-fails", summary, evidence, fix)


def _missing_targets(machine: Machine, torch: Torch) -> Iterator[Finding]:
    needed = {override.effective_target(machine, device): device.arch for device in machine.workers}
    for target, arch in needed.items():
        if not torch.built_for or target == "unknown" or targets.is_covered(target, torch.built_for):
            continue
        summary = f"This PyTorch has no code for {target}, so kernels fail with 'invalid device function'."
        evidence = [f"torch {torch.version} is built for {' '.join(torch.built_for)}"]
        fix = [f"# Install a build for {arch}:", *_reinstall(torch)]
        if targets.is_covered(arch, torch.built_for):
            fix = [f"unset {override.VARIABLE}"]
        elif workaround := override.workaround(arch, torch.built_for):
            fix = [f"# Install a build for {arch}: references/setup/pytorch.md", *workaround]
        yield Finding("error", "torch-target-missing", summary, evidence, fix)


def _runtime(machine: Machine, torch: Torch) -> Iterator[Finding]:
    kernel_log = "sudo dmesg | grep -iE 'amdgpu|kfd'"
    if torch.hung:
        stage = "starting the GPU runtime" if torch.version else "being imported"
        fix = ["# On a slow disk, give it longer with --timeout. Otherwise look for a hung GPU:", kernel_log]
        yield Finding("error", "torch-hangs", f"PyTorch did not finish {stage}.", [torch.python], fix)
    elif not torch.count:
        evidence = [f"torch {torch.version}: {torch.error or 'torch.cuda.is_available() is False'}"]
        rocminfo = ask_rocminfo(TOOL_SECONDS)
        evidence += [rocminfo.failure] if rocminfo.failure else []
        evidence += [f"rocminfo sees {len(rocminfo.devices)} GPUs"] if rocminfo.devices else []
        if machine.gpu_state == "wsl":
            summary = "PyTorch's ROCm runtime does not reach the GPU through WSL."
            fix = ["# Have PyTorch use ROCm's WSL runtime: see WSL in references/setup/installing.md"]
            yield Finding("error", "wsl-runtime", summary, evidence, fix)
            return
        summary = "The devices are open to this user, yet PyTorch's ROCm runtime finds no GPU."
        start = f"AMD_LOG_LEVEL=3 {shlex.quote(torch.python)} -c 'import torch; torch.cuda.init()'"
        fix = [
            "# Usually the runtime and the driver are too far apart in age. These say more:",
            start,
            kernel_log,
        ]
        yield Finding("error", "torch-sees-no-gpu", summary, evidence, fix)


def _compiler_mismatch(machine: Machine, torch: Torch) -> Iterator[Finding]:
    """HIP is compared with HIP: ROCm's own number no longer follows it."""
    rocm = next(iter(machine.installations), None)
    if (
        rocm
        and rocm.hip_version
        and torch.hip
        and numbers_in(rocm.hip_version)[:1] != numbers_in(torch.hip)[:1]
    ):
        summary = "PyTorch and ROCm have different major HIP versions. PyTorch runs; extensions may not."
        evidence = [f"torch {torch.version}: HIP {torch.hip}", f"{rocm.path}: HIP {rocm.hip_version}"]
        fix = [
            "# Before building an extension, install the PyTorch that matches: references/setup/pytorch.md"
        ]
        yield Finding("warning", "torch-rocm-mismatch", summary, evidence, fix)


def _install(torch: Torch, *companions: str) -> str:
    packages = " ".join(["torch", *companions])
    return f"{shlex.quote(torch.python)} -m pip install {packages} --index-url {WHEEL_INDEX}"


def _reinstall(torch: Torch, *companions: str) -> list[str]:
    """pip keeps a torch that is already there, whatever the index."""
    uninstall = " ".join([shlex.quote(torch.python), "-m pip uninstall -y torch", *companions])
    return [uninstall, _install(torch, *companions), _OTHER_BUILDS]

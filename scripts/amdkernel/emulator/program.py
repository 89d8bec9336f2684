"""Builds and runs a whole HIP program."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from amdkernel import processes
from amdkernel.emulator.build import build
from amdkernel.emulator.errors import CANNOT_RUN, KERNEL_FAULT, CannotRun, failure
from amdkernel.emulator.unit import Options, StrPath


def run_program(
    sources: Sequence[StrPath],
    args: Sequence[str] = (),
    *,
    arch: str = "gfx942",
    timeout: float = 60,
    wave_size: int | None = None,
    include_dirs: Sequence[StrPath] = (),
    defines: Sequence[str] = (),
) -> subprocess.CompletedProcess[str]:
    """Return the program's own status and output; what the emulator itself finds is raised.

    CDNA has no waves of 32 lanes, so `wave_size=32` with such a target builds for gfx1100.
    """
    program = build(sources, Options.of(arch, wave_size, include_dirs, defines)).binary
    command = [str(program), *args]
    done = processes.run(command, timeout=timeout)
    if not done.started:
        raise CannotRun(done.stderr)
    if done.returncode is None:
        raise CannotRun(
            f"the program ran for over {timeout:g} s on the CPU: it hangs, or needs a smaller problem"
        )
    _, marker, message = done.stderr.rpartition("\nemulator: ")
    if marker and done.returncode in (KERNEL_FAULT, CANNOT_RUN):
        raise failure(done.returncode, message.strip())
    return subprocess.CompletedProcess(command, done.returncode, done.stdout, done.stderr)


def build_program(
    sources: Sequence[StrPath],
    output: StrPath,
    *,
    arch: str = "gfx942",
    wave_size: int | None = None,
    include_dirs: Sequence[StrPath] = (),
    defines: Sequence[str] = (),
) -> Path:
    """Build an executable. It exits 113 on a kernel's fault, and 114 on meeting what is not modelled."""
    shutil.copy(build(sources, Options.of(arch, wave_size, include_dirs, defines)).binary, output)
    return Path(output)

"""Compile a Triton file for one target, in a child process: it is the user's code, and LLVM can abort."""

from __future__ import annotations

import os
import pickle
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.processes import python_command, run_tool
from amdkernel.text import read_text
from amdkernel.toolchain.build import Build

Shape = int | tuple[int, ...] | list[int] | dict[str, int]

# The first compiles nothing, and the second would replace the target that was asked for.
_IGNORED_VARIABLES = ("TRITON_INTERPRET", "TRITON_OVERRIDE_ARCH")


@dataclass(frozen=True)
class Request:
    kernel: Path
    arch: str
    task: Path | None
    shape: Shape | None
    dtype: str | None
    includes: Sequence[Path] = ()
    device: str = "meta"  # where the inputs are made


class HostCodeError(CouldNotRunError):
    """The code around the launches failed, perhaps only because there is no GPU."""


def compile_triton(
    path: Path | str,
    arch: str,
    task: Path | str | None = None,
    shape: Shape | None = None,
    dtype: str | None = None,
    includes: Sequence[Path] = (),
) -> Build:
    """Compile every launch that the file's `run(*inputs)` makes, and every autotune configuration.

    Inputs come from `task`, else the file's `example_inputs()`, else a task.py beside it, else a guess.
    """
    task_path, folders = Path(task).absolute() if task else None, [folder.absolute() for folder in includes]
    request = Request(Path(path).absolute(), arch, task_path, shape, dtype, folders)
    for file in filter(None, (path, task)):
        read_text(file)  # fail before paying for PyTorch's import
    # Meta tensors cost no memory at any size. Host code that reads a value needs real ones, and so does a
    # custom operator, which for meta tensors runs its fake. That takes a new process, as an operator can be
    # registered only once.
    with suppress(HostCodeError):
        build = _in_child(request)
        if build.kernels or not build.ok:
            return build
    return _in_child(replace(request, device="cpu"))


def _in_child(request: Request) -> Build:
    with tempfile.TemporaryDirectory(prefix="amdkernel-") as folder:
        # Both ends are this package, and the folder is private.
        question, answer = Path(folder, "request"), Path(folder, "answer")
        question.write_bytes(pickle.dumps(request))
        command = python_command("amdkernel.toolchain.triton_child", question, answer)
        variables = {name: value for name, value in os.environ.items() if name not in _IGNORED_VARIABLES}
        child = run_tool(command, {**variables, "TMPDIR": folder})
        if not answer.exists() and child.returncode not in (-signal.SIGABRT, -signal.SIGSEGV):
            raise CouldNotRunError(
                f"the process that compiles {request.kernel.name} ended early: {child.failure}"
            )
        if not answer.exists():  # LLVM aborts on code that the target cannot run
            log = f"{child.stderr}the compiling process ended early, with status {child.returncode}\n"
            return Build(False, request.arch, "Triton", [], log)
        result: Build | CouldNotRunError = pickle.loads(answer.read_bytes())
    if isinstance(result, CouldNotRunError):
        raise result
    result.log = child.stderr + result.log
    return result

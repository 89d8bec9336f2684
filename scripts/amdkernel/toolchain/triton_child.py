"""The child process of `compile_triton`: load the user's files, call `run`, and hand back a `Build`."""

from __future__ import annotations

import pickle
import sys
import traceback
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.harness.tracebacks import (
    NEEDS_OLDER_TRITON,
    causes,
    is_from_triton_compiler,
    uses_what_triton_removed,
)
from amdkernel.modules import is_users_file, load_module
from amdkernel.toolchain.build import Build, Kernel
from amdkernel.toolchain.fake_driver import require_working_triton
from amdkernel.toolchain.triton_file import HostCodeError, Request

if TYPE_CHECKING:
    from amdkernel.toolchain.triton_inputs import Call


def main() -> None:
    question, answer = map(Path, sys.argv[1:])
    result: Build | CouldNotRunError
    try:
        result = build_file(pickle.loads(question.read_bytes()))
    except CouldNotRunError as error:
        result = error
    answer.write_bytes(pickle.dumps(result))


def build_file(request: Request) -> Build:
    """One attempt of `compile_triton`, in this process."""
    for package in ("torch", "triton"):
        if not find_spec(package):
            raise CouldNotRunError(
                f"{sys.executable} has no {package}, which compiling Triton needs. {SET_UP_HINT} "
                "Or run this script with a Python that has it."
            )
    import triton

    from amdkernel.toolchain.fake_device import fake_gpu

    build = Build(True, request.arch, f"Triton {triton.__version__}", [], "")
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")  # said of every kernel
        try:
            build.kernels = _launches_on(request.device, request, build.notes)
        except _DoesNotBuildError as error:
            with fake_gpu(request.arch, "cpu"):
                require_working_triton()
            build.ok, build.log = False, str(error)
    from_triton = (warning for warning in raised if "triton" in Path(warning.filename).parts)
    build.notes += dict.fromkeys(f"Triton warns: {warning.message}" for warning in from_triton)
    return build


class _DoesNotBuildError(Exception):
    """The kernel file is at fault."""


def _launches_on(device: str, request: Request, notes: list[str]) -> list[Kernel]:
    from amdkernel.toolchain.triton_capture import LaunchError, capture
    from amdkernel.toolchain.triton_inputs import calls_to_try

    with capture(request.arch, device) as at_import:
        try:
            module = load_module(request.kernel, request.includes)
        except (SyntaxError, NameError, LaunchError) as error:
            raise _DoesNotBuildError(_explain(error)) from None
        except (Exception, SystemExit) as error:
            raise HostCodeError(f"cannot import {request.kernel.name}: {_explain(error)}") from None
        if at_import and not hasattr(module, "run"):
            notes.append("Inputs: those of the launches that the file makes when it is imported.")
            return at_import
        try:
            calls = calls_to_try(module, request, device)
        except CouldNotRunError:
            raise
        except (Exception, SystemExit) as error:
            raise HostCodeError(f"cannot use the task: {_explain(error)}") from None
    return _first_that_runs(calls, request.arch, device, notes)


def _first_that_runs(calls: list[Call], arch: str, device: str, notes: list[str]) -> list[Kernel]:
    from amdkernel.toolchain.triton_capture import LaunchError, capture

    failures: list[tuple[str, BaseException]] = []
    for call in calls:
        with capture(arch, device) as kernels:
            try:
                call.run()
            except (Exception, SystemExit) as error:
                failures.append((call.origin, error))
                continue
        notes.append(call.origin)
        return kernels
    for origin, failure in failures:
        if uses_what_triton_removed(failure):
            raise CouldNotRunError(f"{NEEDS_OLDER_TRITON}: {causes(failure)[-1]}")
        if isinstance(failure, LaunchError) or is_from_triton_compiler(failure):
            notes.append(origin)
            raise _DoesNotBuildError(_explain(failure))
    origin, failure = failures[0]
    raise HostCodeError(f"the code around the launches failed: {_explain(failure)}\n{origin}")


def _explain(error: BaseException) -> str:
    """The error with its causes, where Triton puts the source line; and the user's line that led to it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if is_users_file(frame.filename)]
    lines = [f"{frame.filename}:{frame.lineno}: {frame.line}" for frame in frames[-1:]]
    cause: BaseException | None = error
    while cause is not None:
        lines.append(f"{type(cause).__name__}: {cause}")
        cause = cause.__cause__
    return "\n".join(lines)

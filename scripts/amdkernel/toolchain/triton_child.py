"""The child process of `compile_triton`: load the user's files, call `run`, and hand back a `Build`."""

from __future__ import annotations

import pickle
import sys
import traceback
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from amdkernel.cli import CouldNotRunError
from amdkernel.modules import load_module
from amdkernel.toolchain.build import Build, Kernel
from amdkernel.toolchain.triton_file import Request

if TYPE_CHECKING:
    from amdkernel.toolchain.triton_inputs import Call


def main() -> None:
    question, answer = map(Path, sys.argv[1:])
    result: Build | CouldNotRunError
    try:
        result = build_file(pickle.loads(question.read_bytes()))
    except CouldNotRunError as error:
        result = CouldNotRunError(str(error))
    answer.write_bytes(pickle.dumps(result))


def build_file(request: Request) -> Build:
    """`compile_triton`, in this process."""
    for package in ("torch", "triton"):
        if not find_spec(package):
            raise CouldNotRunError(
                f"{sys.executable} has no {package}. Compiling Triton needs PyTorch (a CPU build will do) "
                "and Triton: install them, or run this script with the Python that has them."
            )
    import triton

    build = Build(True, request.arch, f"Triton {triton.__version__}", [], "")
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")  # said of every kernel
        try:
            build.kernels = _launches(request, build.notes)
        except _DoesNotBuildError as error:
            build.ok, build.log = False, str(error)
    from_triton = (warning for warning in raised if "triton" in Path(warning.filename).parts)
    build.notes += dict.fromkeys(f"Triton warns: {warning.message}" for warning in from_triton)
    return build


class _DoesNotBuildError(Exception):
    """The kernel file is at fault."""


class _HostCodeError(CouldNotRunError):
    """The code around the launches failed, perhaps only because there is no GPU."""


def _launches(request: Request, notes: list[str]) -> list[Kernel]:
    """Meta tensors cost no memory at any size. Host code that reads a value needs real ones."""
    try:
        return _launches_on("meta", request, notes)
    except _HostCodeError:
        notes.clear()
        return _launches_on("cpu", request, notes)


def _launches_on(device: str, request: Request, notes: list[str]) -> list[Kernel]:
    from amdkernel.toolchain.triton_capture import LaunchError, capture
    from amdkernel.toolchain.triton_inputs import calls_to_try

    with capture(request.arch, device) as at_import:
        try:
            module = load_module(request.kernel)
        except (SyntaxError, NameError, LaunchError) as error:
            raise _DoesNotBuildError(_explain(error)) from None
        except (Exception, SystemExit) as error:
            raise _HostCodeError(f"cannot import {request.kernel.name}: {_explain(error)}") from None
        if at_import and not hasattr(module, "run"):
            notes.append("Inputs: those of the launches that the file makes when it is imported.")
            return at_import
        try:
            calls = calls_to_try(module, request, device)
        except CouldNotRunError:
            raise
        except (Exception, SystemExit) as error:
            raise _HostCodeError(f"cannot use the task: {_explain(error)}") from None
    return _first_that_runs(calls, request.arch, device, notes)


def _first_that_runs(calls: list[Call], arch: str, device: str, notes: list[str]) -> list[Kernel]:
    from amdkernel.toolchain.triton_capture import LaunchError, capture

    failures: list[tuple[str, BaseException]] = []
    for call in calls:
        with capture(arch, device) as kernels:
            try:
                call.function(*call.make_inputs())
            except (Exception, SystemExit) as error:
                failures.append((call.origin, error))
                continue
        notes.append(call.origin)
        return kernels
    for origin, failure in failures:
        if isinstance(failure, LaunchError):
            notes.append(origin)
            raise _DoesNotBuildError(_explain(failure))
    origin, failure = failures[0]
    raise _HostCodeError(f"the code around the launches failed: {_explain(failure)}\n{origin}")


def _explain(error: BaseException) -> str:
    """The error with its causes, where Triton puts the source line; and the user's line that led to it."""
    ours = Path(__file__).parents[1]
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not Path(frame.filename).is_relative_to(ours)
        and not {"torch", "site-packages", "dist-packages"}.intersection(Path(frame.filename).parts)
    ]
    lines = [f"{frame.filename}:{frame.lineno}: {frame.line}" for frame in frames[-1:]]
    cause: BaseException | None = error
    while cause is not None:
        lines.append(f"{type(cause).__name__}: {cause}")
        cause = cause.__cause__
    return "\n".join(lines)

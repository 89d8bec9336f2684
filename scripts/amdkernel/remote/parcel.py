"""What travels: a zip of the pack's code, the user's files and the jobs; and each job's result.

The user's files keep their absolute paths below the folder `files`, so that relative paths, imports and
includes all work there as they do here.
"""

from __future__ import annotations

import dataclasses
import enum
import importlib
import io
import os
import pickle
import signal
import sys
import traceback
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import Any

from amdkernel.cli import CouldNotRunError
from amdkernel.remote import agent, files, rocjitsu

_PACKAGE = Path(__file__).absolute().parents[1]
_PROTOCOL = 4
_PATH, _TEXT = "P", "T"


def find_function(name: str) -> Callable[..., Any]:
    module, _, function = name.partition(":")
    return getattr(importlib.import_module(module), function)


def pack(function: str, jobs: Sequence[Sequence[Any]]) -> bytes:
    parcel, named = io.BytesIO(), set[Path]()
    with zipfile.ZipFile(parcel, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number, arguments in enumerate(jobs):
            job = io.BytesIO()
            _JobPickler(job, named).dump((Path.cwd().as_posix(), function, tuple(arguments)))
            archive.writestr(f"jobs/{number:06}", job.getvalue())
        code = {f"pack/{path.relative_to(_PACKAGE.parent)}": path for path in files.below(_PACKAGE)}
        if not function.startswith(f"{_PACKAGE.name}."):  # a module beside the running script
            code |= {f"pack/{path.name}": path for path in Path(sys.argv[0]).parent.glob("*.py")}
        for name, path in {**code, **{f"files{path}": path for path in files.needed_by(named)}}.items():
            archive.writestr(name, path.read_bytes())
    return parcel.getvalue()


def run_job() -> None:
    """The far side's entry point. It writes the job's result, or its error, beside the job."""
    agent.prctl(agent.PR_SET_PDEATHSIG, signal.SIGKILL)
    job = Path(sys.argv[1])
    mirror = str(job.parents[1] / "files")
    sys.path.remove("")  # a file in the user's folder must not shadow a module
    rocjitsu.announce()
    outcome: tuple[str, Any]
    try:
        folder, function, arguments = _JobUnpickler(job.read_bytes(), mirror).load()
        Path(mirror + folder).mkdir(parents=True, exist_ok=True)
        os.chdir(mirror + folder)
        outcome = ("", find_function(function)(*arguments))
    except ModuleNotFoundError as error:
        advice = "Install it there, or name a Python that has it with --via-python."
        outcome = (f"the far side's {sys.executable} has no module {error.name}. {advice}", None)
    except (CouldNotRunError, OSError) as error:
        outcome = (str(error), None)
    except Exception as error:
        outcome = (f"the far side failed:\n{''.join(traceback.format_exception(error)[-3:])}", None)
    with job.with_suffix(".result").open("wb") as file:
        _ResultPickler(file, mirror).dump(outcome)


def unpack_result(data: bytes) -> Any:
    try:
        error, value = _ResultUnpickler(io.BytesIO(data)).load()
    except (pickle.UnpicklingError, EOFError, ValueError) as problem:
        raise CouldNotRunError(f"cannot read the result that --via returned: {problem}") from None
    if error:
        raise CouldNotRunError(error)
    return value


class _JobPickler(pickle.Pickler):
    """Notes each path among the arguments, and marks it to be rewritten."""

    def __init__(self, file: io.BytesIO, named: set[Path]) -> None:
        super().__init__(file, _PROTOCOL)
        self._named = named

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, Path) or (isinstance(value, str) and files.names_source_file(value)):
            self._named.add(Path(value))
            return f"{_PATH if isinstance(value, Path) else _TEXT}{value}"
        return None


class _JobUnpickler(pickle.Unpickler):
    def __init__(self, data: bytes, mirror: str) -> None:
        super().__init__(io.BytesIO(data))
        self._mirror = mirror

    def persistent_load(self, marked: str) -> Path | str:
        kind, path = marked[0], marked[1:]
        path = self._mirror + path if path.startswith("/") else path
        return Path(path) if kind == _PATH else path


class _ResultPickler(pickle.Pickler):
    """Paths, in messages too, become the near side's again. Subclasses of str and float become plain."""

    def __init__(self, file: Any, mirror: str) -> None:
        super().__init__(file, _PROTOCOL)
        self._mirror = mirror

    def persistent_id(self, value: Any) -> str | float | None:
        if isinstance(value, enum.Enum):
            return None
        if isinstance(value, (str, PurePath)):
            return (_TEXT if isinstance(value, str) else _PATH) + str(value).replace(self._mirror, "")
        return float(value) if isinstance(value, float) else None


class _ResultUnpickler(pickle.Unpickler):
    """Builds only plain values and the pack's own records, so that a result cannot run code here."""

    def persistent_load(self, marked: str | float) -> Any:
        if not isinstance(marked, str):
            return marked
        return Path(marked[1:]) if marked[0] == _PATH else marked[1:]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "Counter"):
            return super().find_class(module, name)
        beside_script = module.isidentifier() and Path(sys.argv[0]).with_name(f"{module}.py").is_file()
        if (module.startswith(f"{_PACKAGE.name}.") or beside_script) and name.isidentifier():
            kind = super().find_class(module, name)
            is_own = isinstance(kind, type) and kind.__module__ == module
            if is_own and (dataclasses.is_dataclass(kind) or issubclass(kind, (tuple, enum.Enum))):
                return kind
        raise pickle.UnpicklingError(f"it holds a {module}.{name}, which is not a record of this pack")

"""Builds the interpreter in runtime/ on first use, and calls it."""

from __future__ import annotations

import ctypes
import functools
import gc
import platform
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from amdkernel import processes
from amdkernel.cli import SET_UP_HINT, CouldNotRunError
from amdkernel.emulator import cache
from amdkernel.emulator.errors import CannotRun, excerpt, failure
from amdkernel.toolchain.compiler import find_compiler

SOURCES = Path(__file__).resolve().with_name("runtime")
_INTERPRETER = ("arithmetic.cpp", "control.cpp", "cross_lane.cpp", "memory.cpp", "host.cpp", "launch.cpp")
_FLAGS = ("-std=c++17", "-O3", "-march=native", "-fPIC", "-fno-math-errno", "-ffp-contract=off", "-w")


class Launch(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint32 * 3),
        ("block", ctypes.c_uint32 * 3),
        ("dynamic_lds", ctypes.c_uint64),
        ("arguments", ctypes.POINTER(ctypes.c_void_p)),
        ("is_cooperative", ctypes.c_int32),
    )


@contextmanager
def toolchain_errors() -> Iterator[None]:
    """Surrounds a build."""
    try:
        with building():
            yield
    except CouldNotRunError as error:
        raise CannotRun(str(error)) from None
    except OSError as error:
        raise CannotRun(f"the emulator cannot build in {cache.root()}: {error}") from None


def run_compiler(*arguments: str | Path) -> None:
    """For our own code, whose failure to build is never the kernel's fault."""
    done = processes.run_tool([host_compiler(), *arguments])
    if done.returncode:
        raise CannotRun(f"{host_compiler()} cannot build the emulator. {SET_UP_HINT}\n{excerpt(done.stderr)}")


@functools.cache
def host_compiler() -> str:
    """HIP's clang, if there is one. Triton's kernels need no HIP, so any C++ compiler will do."""
    with suppress(CouldNotRunError):
        return str(find_compiler().path)
    if found := shutil.which("clang++") or shutil.which("g++"):
        return found
    raise CannotRun(f"the emulator is built on first use, which needs clang++ or g++ 12. {SET_UP_HINT}")


@functools.cache
def interpreter() -> Path:
    """The folder with interpreter.o and interpreter.so."""

    def build(folder: Path) -> None:
        whole = folder / "interpreter.cpp"
        whole.write_text("".join(f'#include "{name}"\n' for name in _INTERPRETER), encoding="utf-8")
        run_compiler(*_FLAGS, f"-I{SOURCES}", "-x", "c++", "-c", whole, "-o", whole.with_suffix(".o"))
        run_compiler("-shared", whole.with_suffix(".o"), "-o", whole.with_suffix(".so"))

    # Machines that share a home folder may differ in their instruction sets.
    features = re.findall(r"(?m)^(?:flags|Features).*", Path("/proc/cpuinfo").read_text(encoding="utf-8"))[:1]
    sources = cache.digest(SOURCES / name for name in (*_INTERPRETER, "machine.h", "api.h"))
    return cache.cached(
        "interpreter", (sources, _FLAGS, host_compiler(), platform.machine(), features), build
    )


class _State:
    library: ctypes.CDLL | None = None
    progress: Callable[[], object] | None = None
    building: Callable[[], AbstractContextManager[object]] = nullcontext
    lent: dict[int, Any] = {}  # noqa: RUF012 (storages that kernels may use for now, by address)


@ctypes.CFUNCTYPE(None, ctypes.c_uint64)
def _find_memory(address: int) -> None:
    """Finds a tensor that is older than our allocator, and that `calling` did not see."""
    if torch := sys.modules.get("torch"):
        for found in gc.get_objects():
            if issubclass(type(found), torch.Tensor):
                with suppress(RuntimeError):  # it has no storage
                    storage = found.untyped_storage()
                    if 0 <= address - storage.data_ptr() < storage.nbytes():
                        _lend(storage)


@ctypes.CFUNCTYPE(None)
def _report_progress() -> None:
    if _State.progress:
        _State.progress()


def library() -> ctypes.CDLL:
    if _State.library is None:
        with toolchain_errors():
            loaded = ctypes.CDLL(str(interpreter() / "interpreter.so"))
        loaded.emulator_load.restype = ctypes.c_void_p
        loaded.emulator_failure_message.restype = ctypes.c_char_p
        loaded.emulator_launch_count.restype = ctypes.c_uint64
        loaded.emulator_launch.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.POINTER(Launch)]
        loaded.emulator_add_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        loaded.emulator_has_memory.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        loaded.emulator_remove_memory.argtypes = [ctypes.c_void_p]
        loaded.emulator_set_callbacks(_find_memory, _report_progress)
        _State.library = loaded
    return _State.library


def launch_count() -> int:
    """How many kernels this process has launched on the emulator."""
    return _State.library.emulator_launch_count() if _State.library else 0


def watch(progress: Callable[[], object], building: Callable[[], AbstractContextManager[object]]) -> None:
    """`progress` is called twice a second while workgroups finish. `building` surrounds each build."""
    _State.progress, _State.building = progress, building


def building() -> AbstractContextManager[object]:
    return _State.building()


def raise_pending_fault() -> None:
    """Raise what stopped a kernel since the last call, which host code may have caught or renamed."""
    if _State.library is None:
        return
    while _State.lent:
        _State.library.emulator_remove_memory(_State.lent.popitem()[0])
    if status := _State.library.emulator_take_failure():
        raise failure(status, _State.library.emulator_failure_message().decode(errors="replace")) from None


@contextmanager
def calling(arguments: Sequence[object]) -> Iterator[None]:
    """Inside, kernels may use the tensors among `arguments`. A fault is raised on the way out."""
    try:
        for tensor in _tensors(arguments):
            if tensor.device.type != "cpu":
                raise CannotRun(f"the emulator runs on CPU tensors, and was given one on {tensor.device}")
            _lend(tensor.untyped_storage())
        yield
    finally:
        raise_pending_fault()


def _tensors(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, (list, tuple)):
            yield from _tensors(value)
        elif hasattr(value, "untyped_storage"):
            yield value


def _lend(storage: Any) -> None:
    if storage.nbytes() and not library().emulator_has_memory(storage.data_ptr(), storage.nbytes()):
        library().emulator_add_memory(storage.data_ptr(), storage.nbytes())
        _State.lent[storage.data_ptr()] = storage

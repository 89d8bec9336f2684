"""Keeps what was built, under a name that follows from everything that went into it."""

from __future__ import annotations

import atexit
import functools
import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from amdkernel.emulator.errors import CannotRun

_MAX_BYTES = 3 << 30
_IN_USE_SECONDS = 3600
_MANIFEST = "inputs.json"


@functools.cache
def root() -> Path:
    """$AMDKERNEL_CACHE, or amdkernel in the user's cache folder. Where that is read-only, a temporary one."""
    if sys.platform != "linux":
        raise CannotRun("the emulator runs on Linux only; use a container or WSL")
    home = os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()
    folder = Path(os.environ.get("AMDKERNEL_CACHE") or Path(home, "amdkernel")).absolute()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        return folder
    temporary = tempfile.mkdtemp(prefix="amdkernel-")
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return Path(temporary)


def is_generated(path: Path) -> bool:
    """Whether the emulator wrote this file, as it does for the sources of `load_inline`."""
    return path.is_relative_to(root())


def digest(paths: Iterable[Path]) -> str:
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).hexdigest()


def cached(kind: str, key: object, build: Callable[[Path], Iterable[Path] | None]) -> Path:
    """The folder that `build` filled. It returns the files that it read; a change to one builds again."""
    name = f"{kind}-{hashlib.sha256(repr(key).encode()).hexdigest()[:20]}"
    entry = root() / name
    with _locked(entry):
        # A new folder for each build, because a process cannot load two libraries from one path.
        folder = next((found for found in entry.glob("*") if _is_fresh(found)), None)
        if folder is None:
            shutil.rmtree(entry, ignore_errors=True)
            folder = entry / f"{time.time_ns():x}"
            folder.mkdir(parents=True)
            inputs = {str(path): _stamp(path) for path in build(folder) or ()}
            (folder / _MANIFEST).write_text(json.dumps(inputs), encoding="utf-8")
            _trim()
        os.utime(entry)
    return folder


def inputs(folder: Path) -> list[Path]:
    return [Path(name) for name in json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))]


def dependencies(makefile: Path) -> list[Path]:
    """The files in what a compiler's -MD wrote."""
    rule = os.fsdecode(makefile.read_bytes()).replace("\\\n", " ").partition(": ")[2]
    names = (re.sub(r"\\([ #])", r"\1", name).replace("$$", "$") for name in re.findall(r"(?:\\ |\S)+", rule))
    return [Path(name).absolute() for name in names]


def _stamp(path: Path) -> list[int]:
    with suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns]
    return []


def _is_fresh(folder: Path) -> bool:
    try:
        stamps = json.loads((folder / _MANIFEST).read_text(encoding="utf-8"))
    except (OSError, ValueError):
        return False
    return all(_stamp(Path(name)) == stamp for name, stamp in stamps.items())


@contextmanager
def _locked(entry: Path) -> Iterator[None]:
    import fcntl

    with entry.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _trim() -> None:
    """Deletes what has gone unused for longest, once the cache is too large."""
    with suppress(OSError):  # another process may be trimming too
        entries = [path for path in root().iterdir() if path.with_suffix(".lock").exists() and path.is_dir()]
        total = 0
        for entry in sorted(entries, key=lambda path: -path.stat().st_mtime):
            total += sum(path.stat().st_size for path in entry.glob("*/*"))
            if total > _MAX_BYTES and entry.stat().st_mtime < time.time() - _IN_USE_SECONDS:
                shutil.rmtree(entry)
                entry.with_suffix(".lock").unlink()

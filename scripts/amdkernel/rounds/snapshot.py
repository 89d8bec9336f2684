"""The files that a round ran, as they were when it started, so that it can be run again from its copy."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.options import HIP_SUFFIXES, Options
from amdkernel.remote.files import needed_by
from amdkernel.text import decode

_SOURCE_SUFFIXES = (".py", ".h", ".hpp", ".cuh", *HIP_SUFFIXES)


class Snapshot:
    def __init__(self, options: Options) -> None:
        self._options, self._started = options, time.time()
        self._kernel_path, self._task_path = _absolute(options.kernel), _absolute(options.task)
        self._kernels = set(needed_by([options.kernel, *options.sources], options.includes)) - {
            self._task_path
        }
        tasks = set(needed_by([options.task], options.includes))
        self._contents = {path: path.read_bytes() for path in self._kernels | tasks}
        self.kernel, self.task = self._contents[self._kernel_path], self._contents[self._task_path]

    def complete(self, used: Iterable[str]) -> None:
        """Add the files that the run itself was seen to use, less those that it generated. Call it first."""
        for path, content in self._contents.items():
            if path.suffix.lower() in _SOURCE_SUFFIXES and (
                not path.is_file() or path.read_bytes() != content
            ):
                raise CouldNotRunError(f"{path} changed while it was being checked; run the round again")
        for path in map(_absolute, used):
            if path not in self._contents and path.is_file() and path.stat().st_mtime < self._started:
                self._contents[path] = path.read_bytes()
                self._kernels.add(path)
        # A package keeps its own folder, since imports name it.
        folders = [
            file.parent.parent if file.name == "__init__.py" else file.parent for file in self._contents
        ]
        folders += filter(self._holds_a_file, map(_absolute, self._options.includes))
        self._root = Path(os.path.commonpath(folders))

    def kernel_text(self) -> str:
        """All that tells this kernel from another. For a kernel of one file, it is that file's text."""
        others = sorted(self._kernels - {self._kernel_path})
        texts = [decode(self._contents[path]) for path in others]
        return "".join([decode(self.kernel), *texts, *self._options.macros])

    def names(self) -> list[str]:
        """Of the files that `save` writes: none when the kernel and the task are all that there is."""
        is_all = self._contents.keys() == {self._kernel_path, self._task_path} or len(self._contents) == 1
        return [] if is_all else sorted(map(self._name, self._contents))

    def build_arguments(self) -> list[str]:
        """The arguments that run the saved files again, from their folder."""
        options = self._options
        macros = [f"-D{macro}" for macro in options.macros]
        if not self.names():
            return macros
        folders = [folder for folder in map(_absolute, options.includes) if self._holds_a_file(folder)]
        return [
            f"--task={self._name(self._task_path)}",
            f"--kernel={self._name(self._kernel_path)}",
            *(f"--source={self._name(_absolute(source))}" for source in options.sources),
            *(f"-I{self._name(folder)}" for folder in folders),
            *macros,
        ]

    def save(self, folder: Path) -> None:
        for path, content in self._contents.items() if self.names() else ():
            copy = folder / self._name(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)

    def _holds_a_file(self, folder: Path) -> bool:
        return any(path.is_relative_to(folder) for path in self._contents)

    def _name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()


def _absolute(path: Path | str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))

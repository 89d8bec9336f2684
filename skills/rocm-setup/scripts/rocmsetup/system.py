"""Read a machine's files, which may be missing or forbidden, and run its tools, which may hang."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from amdkernel import processes
from amdkernel.cli import CouldNotRunError
from amdkernel.text import decode

_MAX_LINKS = 40
_ALWAYS_UNDER_ROOT = ("dev", "sys", "proc", "etc", "opt", "usr")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class System:
    """The files under `--root`. Every path given or returned is as that machine would write it."""

    def __init__(self, root: Path | str = "/") -> None:
        if not os.path.isdir(root):  # noqa: PTH112  (Path.is_dir raises on a forbidden parent)
            raise CouldNotRunError(f"--root {root} is no folder that this user can enter")
        self.root = Path(root).resolve()

    @property
    def is_live(self) -> bool:
        return self.root == Path("/")

    def text(self, path: Path | str) -> str:
        try:
            return decode(self.locate(path).read_bytes()).strip()
        except OSError:
            return ""

    def number(self, path: Path | str) -> int | None:
        try:
            return int(self.text(path), 0)
        except ValueError:
            return None

    def exists(self, path: Path | str) -> bool:
        return os.access(self.locate(path), os.F_OK)

    def may_use(self, path: Path | str) -> bool:
        return os.access(self.locate(path), os.R_OK | os.W_OK)

    def children(self, folder: Path | str, pattern: str = "*") -> list[Path]:
        """In natural order, so that node 10 follows node 9."""
        try:
            names = [child.name for child in self.locate(folder).iterdir() if child.match(pattern)]
        except OSError:
            return []
        return [Path(folder, name) for name in sorted(names, key=lambda name: (numbers_in(name), name))]

    def locate(self, path: Path | str) -> Path:
        """Where this process finds the file."""
        return Path(path) if self.is_live else self._place(self.resolve(path))

    def resolve(self, path: Path | str) -> Path:
        """Follow links as that machine would: /opt/rocm -> /etc/alternatives/rocm stays under the root."""
        done, rest, links = Path("/"), list(Path(path).absolute().parts[1:]), 0
        while rest:
            part = rest.pop(0)
            done = done.parent if part == ".." else done / part
            if links < _MAX_LINKS:
                with contextlib.suppress(OSError):
                    target = done.parent / self._place(done).readlink()
                    done, rest, links = Path("/"), [*target.parts[1:], *rest], links + 1
        return Path("/", done.relative_to(self.root)) if done.is_relative_to(self.root) else done

    def _place(self, path: Path) -> Path:
        """Variables and Python are this process's own, so what they name may lie outside the root."""
        inside = self.root.joinpath(*path.parts[1:])
        is_systems = len(path.parts) < 2 or path.parts[1] in _ALWAYS_UNDER_ROOT
        return inside if is_systems or os.path.lexists(inside) else path


def ask(command: Sequence[str], timeout: float) -> processes.Finished:
    """Run a vendor's tool, whose output is coloured even in a pipe."""
    done = processes.run(command, timeout=timeout)
    return replace(done, stdout=without_colours(done.stdout), stderr=without_colours(done.stderr))


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text)


def numbers_in(text: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"[0-9]{1,30}", text))

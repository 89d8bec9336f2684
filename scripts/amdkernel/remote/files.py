"""Find the user's files that a task or kernel needs, by reading it. Nothing is run."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.text import read_text

MOST_BYTES = 256 << 20
_C_SUFFIXES = {".hip", ".cpp", ".cu", ".cc", ".cxx", ".c", ".h", ".hpp", ".cuh", ".hh", ".inc", ".inl"}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def names_source_file(text: str) -> bool:
    return Path(text).suffix.lower() in {".py", *_C_SUFFIXES} and _is_file(Path(text))


def below(folder: Path) -> Iterator[Path]:
    """Its files, less hidden ones and bytecode."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "__pycache__"]
        yield from filter(_is_file, (Path(parent, name) for name in names if not name.startswith(".")))


def needed_by(named: Collection[Path], search: Iterable[Path] = ()) -> list[Path]:
    """The named files and folders, with all that they import, include or name in a string. Absolute.

    Imports and includes are also looked up in the `search` folders.
    """
    search = list(map(_absolute, search))
    found: dict[Path, None] = {}
    queue = [file for path in named for file in (below(path) if path.is_dir() else [path])]
    roots = {_absolute(path).parent for path in named if path.suffix == ".py"}.union(search)
    size = 0
    for path in map(_absolute, queue):
        if path in found or not _is_file(path):
            continue
        found[path] = None
        size += path.stat().st_size
        if size > MOST_BYTES:
            raise CouldNotRunError(
                f"the files to be copied come to over {MOST_BYTES >> 20} MiB with {path}. Open large data by "
                "its absolute path on the machine that runs the kernel, and it is not copied."
            )
        with suppress(CouldNotRunError, SyntaxError, ValueError):  # the far side reports these
            if path.suffix.lower() == ".py":
                queue.extend(_used_by_python(path, roots))
            elif path.suffix.lower() in _C_SUFFIXES:
                names = [name for name in _INCLUDE.findall(read_text(path)) if not name.startswith("/")]
                queue.extend(folder / name for name in names for folder in (path.parent, *search))
    return list(found)


def _used_by_python(path: Path, roots: set[Path]) -> Iterator[Path]:
    # A module in a package may import by the package's full name, from any folder above it.
    above = [path.parent, *path.parent.parents]
    yield from (folder / "__init__.py" for folder in above)
    for node in ast.walk(ast.parse(read_text(path))):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files([*roots, *above], alias.name)
        elif isinstance(node, ast.ImportFrom):
            bases = above[node.level - 1 : node.level] if node.level else [*roots, *above]
            for alias in node.names:
                yield from _module_files(bases, f"{node.module or ''}.{alias.name}")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and _looks_like_file(node.value):
            yield from (folder / node.value for folder in (path.parent, Path.cwd()))


def _module_files(bases: list[Path], dotted: str) -> Iterator[Path]:
    for folder in bases:
        for part in filter(None, dotted.split(".")):
            yield from (folder / f"{part}.py", folder / part / "__init__.py")
            folder = folder / part  # noqa: PLW2901


def _looks_like_file(text: str) -> bool:
    """A relative name with a suffix. An absolute path is taken to be the far side's own."""
    return bool(re.fullmatch(r"[^/\n][^\n]{0,200}\.\w{1,12}", text)) and not Path(text).name.startswith(".")


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 (Path.is_file raises on a name that is too long)

"""Find host arithmetic that a port changes with no error.

CUDA declares a global min and max for every type on the host. HIP declares them only for int, so any other
argument is converted. PyTorch's hipify makes this worse in a .cu file, by turning std::max into ::max.
"""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from amdkernel.text import read_text
from cudaport.rules import Hit
from cudaport.source import Source, without_comments

_CONVERSIONS = ("float-conversion", "literal-conversion", "shorten-64-to-32")
WARNING_FLAGS = [flag for name in _CONVERSIONS for flag in (f"-W{name}", f"-Wno-error={name}")]
_WARNING = re.compile(
    rf"^(?P<path>.+?):(?P<line>\d+):(?P<column>\d+): warning: (?P<text>.*) "
    rf"\[-W(?P<kind>{'|'.join(_CONVERSIONS)})\]\n"
    r"(?:(?: .*|.*: note: .*)\n)*",
    re.MULTILINE,
)
_CALL = re.compile(r"(?<![\w.>:])(std::|::)?(min|max)\s*\(")
_FRACTION = re.compile(r"-?(?:\d*\.\d+|\d+\.|\d+(?=e-))(?:e[-+]?\d+)?f?")
_LONGEST_CALL = 2000
_MOST_CALLS = 200


@dataclass(frozen=True)
class Change:
    path: str
    line: int
    what: str
    is_certain: bool  # a fraction is lost; a 64-bit integer is harmed only when it is large


def scan(source: Source) -> Iterator[Hit]:
    """What the text alone shows: a floating-point literal among the arguments."""
    is_rewritten = source.path.suffix in (".cu", ".cuh") and any(
        name.startswith(("torch/", "ATen/", "c10/")) for _, name in source.includes
    )
    for function in source.functions:
        if (
            function.on_device
            or not function.words & {"min", "max"}
            or source.path.suffix not in (".cu", ".hip")
        ):
            continue
        for call in itertools.islice(_CALL.finditer(function.text), _MOST_CALLS):
            if (call[1] == "std::" and not is_rewritten) or (
                call[1] != "std::" and _has_others(source, call[2])
            ):
                continue
            if any(map(_FRACTION.fullmatch, source.arguments(function.start + call.end()))):
                fix = f"PyTorch's hipify makes it ::{call[2]}. Write (std::{call[2]})(a, b)."
                what = f"{call[0].rstrip('( ')} of a floating-point number in host code"
                yield Hit(
                    function.start + call.start(), "host-arithmetic", what, fix if call[1] == "std::" else ""
                )


def read_log(log: str, root: Path) -> tuple[list[Change], str]:
    """The changes under `root` that WARNING_FLAGS showed, and the log without those warnings."""
    changes, files = [], dict[Path, list[str]]()
    for warning in _WARNING.finditer(log):
        path, line = Path(os.path.normpath(root / warning["path"])), int(warning["line"])
        if not (
            path.is_relative_to(root)
            and path.is_file()
            and "to 'int'" in warning["text"].replace("const ", "")
        ):
            continue
        if path not in files:
            files[path] = without_comments(read_text(path)).split("\n")
        before = "\n".join(files[path][max(line - 10, 0) : line - 1])
        before += "\n" + "".join(files[path][line - 1 : line])[: int(warning["column"]) - 1]
        if name := _enclosing_call(before[-_LONGEST_CALL:]):
            what = f"an argument of {name} in host code: {warning['text']}"
            changes.append(Change(path.relative_to(root).as_posix(), line, what, "64" not in warning["kind"]))
    return list(dict.fromkeys(changes)), _WARNING.sub("", log)


def _has_others(source: Source, name: str) -> bool:
    brings = re.compile(rf"using\s+(?:namespace\s+std\b|std::{name}\b)")
    return any(
        brings.search(file.code) or name in file.constants or any(f.name == name for f in file.functions)
        for file in source.in_reach()
    )


def _enclosing_call(before: str) -> str | None:
    """min or max, when that is the innermost call still open at the end of `before`."""
    depth = 0
    for index in reversed(range(len(before))):
        depth += (before[index] == ")") - (before[index] == "(")
        if depth < 0:
            if callee := re.search(r"[\w:.>]+$", before[max(index - 60, 0) : index].rstrip()):
                return callee[0] if callee[0].lstrip(":") in ("min", "max") else None
            depth = 0
    return None

"""Get a kernel file through the compiler when its PyTorch binding cannot be compiled here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

GUARD = "TORCH_EXTENSION_NAME"
ON_ROCM = "-DUSE_ROCM=1"  # PyTorch's builder defines it

_DECLARATIONS = Path(__file__).with_name("torch_declarations.h")
_HEADER = r"(?:(?:torch|ATen|c10|TH[CH]|pybind11)(?:/[\w-]+)+\.(?:h|cuh)|Python\.h)"
_USES_TORCH = re.compile(r"\b(?:torch|at|c10|py|pybind11)::|\b(?:TORCH|PYBIND11|AT)_|\bTensor\b")
_IS_DEVICE_CODE = re.compile(r"\b__(?:global|device)__\b")
_NOT_CODE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'|^[ \t]*\#(?:\\\n|[^\n])*""",
    re.DOTALL | re.MULTILINE,
)
_OPENS_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\b[\w\s:]*|extern\s*)")


class StubHeaders:
    """An include folder in which each PyTorch header that a file asks for is our declarations."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.flags = [f"-I{folder}", f"-D{GUARD}=inspected", ON_ROCM]

    def add(self, headers: set[str]) -> bool:
        """Whether any of them was new."""
        new = [self.folder / header for header in headers if not (self.folder / header).exists()]
        for path in new:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_DECLARATIONS.read_bytes())
        return bool(new)


def included_headers(source: str) -> set[str]:
    return set(re.findall(rf'#\s*include\s*[<"]({_HEADER})[>"]', source))


def missing_headers(log: str) -> set[str]:
    return set(re.findall(rf"fatal error: '({_HEADER})' file not found", log))


def blank_failing_host_code(source: str, path: Path, log: str) -> tuple[str, list[str]]:
    """Blank each definition that has an error, uses PyTorch and holds no device code; and name them.

    Line numbers stay as they were.
    """
    failing = {int(line) for line in re.findall(rf"{re.escape(str(path))}:(\d+):\d+: error", log)}
    code = _NOT_CODE.sub(lambda match: _blank(match[0]), source)
    names = []
    for start, end in _definitions(code):
        definition = code[start:end]
        lines = range(code.count("\n", 0, start) + 1, code.count("\n", 0, end) + 2)
        is_binding = _USES_TORCH.search(definition) and not _IS_DEVICE_CODE.search(definition)
        if is_binding and failing.intersection(lines):
            source = source[:start] + _blank(definition) + source[end:]
            name = re.search(r"(\w+)\s*[({;=]", definition)
            names.append(f"{name[1] if name else 'a declaration'} (line {lines[0]})")
    return source, names


def _definitions(code: str) -> Iterator[tuple[int, int]]:
    """The spans of what is declared at file or namespace scope."""
    start = depth = 0
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{":
            if depth == 0 and _OPENS_SCOPE.fullmatch(code, start, mark.start()):
                start = mark.end()
            else:
                depth += 1
            continue
        if mark[0] == "}":
            depth = max(depth - 1, 0)
        if depth == 0:
            yield mark.end() - len(code[start : mark.end()].lstrip()), mark.end()
            start = mark.end()


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)

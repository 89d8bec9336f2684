"""What can be told about a source before compiling it, from its text and that of its own headers."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from amdkernel.text import read_text

_INCLUDE = re.compile(r"(?m)^[ \t]*#[ \t]*include[ \t]*[<\"]?([^>\"\n]+)")
_TORCH_HEADER = re.compile(r"(?:torch|ATen|c10|TH[CH])/")
_HOST_HEADER = re.compile(r"(?:torch|ATen|c10|THC|pybind11|hip|sys)/.*\.h|[a-z_]+(?:\.h)?|Python\.h")
_DEVICE_CODE = re.compile(r"__(?:global|device|constant|managed)__|<<<|hipLaunch")


class Source:
    """A file, and the headers that it reaches beside itself or in `folders`. Conditions are not evaluated."""

    def __init__(self, path: Path, folders: Sequence[Path]) -> None:
        self.path = path
        self.text = read_text(path)
        self.headers: dict[Path, str] = {}
        self._libraries: set[str] = set()  # the headers that are not its own
        self._follow(self.text, [path.parent, *folders])

    @property
    def uses_torch(self) -> bool:
        return any(map(_TORCH_HEADER.match, self._libraries))

    @property
    def may_have_device_code(self) -> bool:
        has_own = any(map(_DEVICE_CODE.search, [self.text, *self.headers.values()]))
        return has_own or not all(map(_HOST_HEADER.fullmatch, self._libraries))

    @property
    def lacks_hip_header(self) -> bool:
        """PyTorch's hipify adds it to such a file, as nvcc does CUDA's."""
        has_runtime = self._libraries.intersection(("hip/hip_runtime.h", "cuda_runtime.h"))
        return bool(_DEVICE_CODE.search(self.text)) and not (has_runtime or self.uses_torch)

    def _follow(self, text: str, folders: Sequence[Path]) -> None:
        for name in _INCLUDE.findall(text):
            header = next((folder / name for folder in folders if (folder / name).is_file()), None)
            if header is None or _TORCH_HEADER.match(name):
                self._libraries.add(name)
            elif header.resolve() not in self.headers:
                self.headers[header.resolve()] = read_text(header)
                self._follow(self.headers[header.resolve()], [header.parent, *folders])

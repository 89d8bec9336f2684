"""Read a trace's JSON one event at a time, so that its size does not set the memory needed."""

from __future__ import annotations

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from amdkernel.cli import CouldNotRunError

EVENTS = "traceEvents"
_HEAD, _CHUNK = 1 << 18, 1 << 22
_LARGEST_VALUE = 1 << 27
_SIGNS = re.compile(r'"(?:traceEvents|schemaVersion|deviceProperties|pip_packages)"|\A\s*\[\s*\{[^}]*"ph"')
_SPACE = re.compile(r"[ \t\r\n]*")
_BETWEEN_ITEMS = re.compile(r"[ \t\r\n]*,?[ \t\r\n]*")
_DECODE = json.JSONDecoder(strict=False).raw_decode  # the profiler leaves control characters in names


def is_trace(path: Path) -> bool:
    """Judged by its first characters, since traces go by many names."""
    try:
        with _open(path) as file:
            head = file.read(_HEAD)
    except EOFError:  # an archive that was cut early, which `items` explains
        return path.name.lower().endswith(".json.gz")
    except (OSError, zlib.error):
        return False
    return head.lstrip().startswith(("{", "[")) and bool(_SIGNS.search(head))


def items(path: Path) -> Iterator[tuple[str, Any]]:
    """Each top-level key with its value, except that `traceEvents` comes once for each event."""
    try:
        with _open(path) as file:
            yield from _Scanner(file).document()
    except EOFError:
        raise CouldNotRunError(
            f"{path} is truncated: it ends in the middle of the trace. Copy it again, or profile again and "
            "let the program finish writing it; vLLM and SGLang can take minutes after profiling stops."
        ) from None
    except (ValueError, RecursionError, zlib.error, gzip.BadGzipFile) as error:
        raise CouldNotRunError(f"{path} is damaged: {error}. Copy it again, or profile again.") from None


def _open(path: Path) -> IO[str]:
    with path.open("rb") as file:
        opener: Any = gzip.open if file.read(2) == b"\x1f\x8b" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace", newline="")


class _Scanner:
    """Raises EOFError when the text ends early, and ValueError when it is not JSON."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at, self._dropped = file, "", 0, 0

    def document(self) -> Iterator[tuple[str, Any]]:
        if self._peek() == "[":  # PyTorch's older profiler writes only the list
            yield from self._events()
            return
        self._expect("{")
        while self._peek(_BETWEEN_ITEMS) != "}":
            key = self._value()
            self._expect(":")
            if key == EVENTS:
                yield from self._events()
            else:
                self._peek()
                yield str(key), self._value()

    def _events(self) -> Iterator[tuple[str, Any]]:
        self._expect("[")
        while self._peek(_BETWEEN_ITEMS) != "]":
            yield EVENTS, self._value()
        self._at += 1

    def _expect(self, character: str) -> None:
        if self._peek() != character:
            raise ValueError(f"expected {character} at character {self._dropped + self._at:,}")
        self._at += 1

    def _peek(self, skip: re.Pattern[str] = _SPACE) -> str:
        while True:
            skipped: Any = skip.match(self._text, self._at)
            self._at = skipped.end()
            if self._at < len(self._text):
                return self._text[self._at]
            self._read_more()

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODE(self._text, self._at)
                # A number at the end of the text may go on in the next chunk.
                if end < len(self._text) and self._text[end] not in ".eE":
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                if len(self._text) - error.pos > 16 and not error.msg.startswith("Unterminated"):
                    raise ValueError(f"{error.msg} at character {self._dropped + error.pos:,}") from None
            self._read_more()

    def _read_more(self) -> None:
        rest = self._text[self._at :]
        if len(rest) > _LARGEST_VALUE:
            raise ValueError(f"the value at character {self._dropped + self._at:,} never ends")
        chunk = self._file.read(max(_CHUNK, len(rest)))
        if not chunk:
            raise EOFError
        self._text, self._at, self._dropped = rest + chunk, 0, self._dropped + self._at

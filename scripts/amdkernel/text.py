"""Turn users' files into text. A byte order mark is honoured, and anything else is UTF-8."""

from __future__ import annotations

from json import detect_encoding
from pathlib import Path

from amdkernel.cli import CouldNotRunError


def read_text(path: Path | str) -> str:
    """The file's text with `\\n` line endings, or `CouldNotRunError` naming the file and the cause."""
    try:
        text = decode(Path(path).read_bytes())
    except FileNotFoundError:
        raise CouldNotRunError(f"{path} does not exist; check the path and the working folder") from None
    except IsADirectoryError:
        raise CouldNotRunError(f"{path} is a folder; name a file in it") from None
    except OSError as error:
        raise CouldNotRunError(f"cannot read {path}: {error.strerror}") from None
    if "\0" in text:
        raise CouldNotRunError(f"{path} is a binary file, not text")
    return text


def decode(data: bytes) -> str:
    """Never fails: bytes that do not decode become U+FFFD."""
    return data.decode(detect_encoding(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")

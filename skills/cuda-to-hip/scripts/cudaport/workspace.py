"""A port's folder: original/, baseline/, port/ and the trace that records what happened to them."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from amdkernel import cli
from amdkernel.text import decode, read_text
from cudaport import buildfiles, scan

FORMAT = 1
ORIGINAL, BASELINE, PORT = "original", "baseline", "port"
_LARGEST_COPY = 16 << 20
_SDK_MARKS = (
    "cuda_runtime.h",
    "hip/hip_runtime.h",
    "ATen",
    "Python.h",
    "stdio.h",
)  # not the project's headers

Event = dict[str, Any]


@dataclass(frozen=True)
class Workspace:
    folder: Path

    @classmethod
    def open(cls, folder: Path) -> Workspace:
        if not (folder / scan.TRACE).is_file():
            raise cli.CouldNotRunError(f"{folder} has no {scan.TRACE}; name the --out folder of `start`")
        return cls(absolute(folder))

    def record(self, step: str, decision: str, evidence: object) -> Event:
        """One line, in one write, before the next step begins."""
        time = datetime.now(timezone.utc).isoformat(timespec="seconds")
        event = {"format": FORMAT, "time": time, "step": step, "decision": decision, "evidence": evidence}
        plain = json.loads(cli.to_json(event))
        with (self.folder / scan.TRACE).open("a+b", buffering=0) as trace:
            trace.seek(max(trace.tell() - 1, 0))
            after_cut_line = b"" if trace.read(1) in (b"", b"\n") else b"\n"
            trace.write(after_cut_line + json.dumps(plain).encode() + b"\n")
        return plain

    def events(self, step: str | None = None) -> list[Event]:
        """A line that a crash cut short is left out, with a warning."""
        found, path = [], self.folder / scan.TRACE
        for number, line in enumerate(read_text(path).splitlines(), start=1):
            try:
                event = json.loads(line)
                if event["format"] > FORMAT:
                    raise cli.CouldNotRunError(
                        f"{path} has format {event['format']}; update the pack to read it"
                    )
                found.append({key: event[key] for key in ("time", "step", "decision", "evidence")})
            except (ValueError, KeyError, TypeError):
                if line.strip() and step is None:
                    print(f"warning: left out line {number} of {path}, which is damaged", file=sys.stderr)
        return [event for event in found if step in (None, event["step"])]

    def translation(self) -> dict[str, Any]:
        translations = self.events("translate")
        if not translations:
            raise cli.CouldNotRunError(
                f"`start` did not finish in {self.folder}; run it again with a new --out"
            )
        return translations[0]["evidence"]

    def sources(self, tree: str) -> dict[str, str]:
        root = self.folder / tree
        paths = filter(scan.is_source, scan.walk(root, []))
        return {path.relative_to(root).as_posix(): decode(path.read_bytes()) for path in paths}

    def build_files(self, tree: str) -> dict[str, str]:
        root = self.folder / tree
        paths = filter(buildfiles.kind_of, scan.walk(root, []))
        return {path.relative_to(root).as_posix(): decode(path.read_bytes()) for path in paths}

    def digest(self, tree: str) -> str:
        return hashlib.sha256(json.dumps(self.sources(tree), sort_keys=True).encode()).hexdigest()

    def require_untouched_baseline(self) -> None:
        if self.digest(BASELINE) != self.translation()["digest"]:
            raise cli.CouldNotRunError(
                f"{self.folder / BASELINE} is no longer hipify's own output. Undo the change there, "
                f"and make it in {self.folder / PORT}; or start again with a new --out."
            )


def gather(paths: Sequence[Path], include_dirs: Sequence[Path]) -> tuple[Path, list[str], list[str]]:
    """The common root, the files under it to copy, and what was left out. A file brings its own headers."""
    skipped: list[str] = []
    include_dirs = [
        absolute(one) for one in include_dirs if not any((one / mark).exists() for mark in _SDK_MARKS)
    ]
    files: list[Path] = []
    folders = []
    for path in map(absolute, paths):
        if path.is_dir():
            files += scan.walk(path, skipped)
            folders.append(path)
        else:
            read_text(path)
            files.append(path)
    seen = dict.fromkeys(files)
    for file in files:
        for header in _headers(file, include_dirs) if scan.is_source(file) else ():
            if header not in seen:
                seen[header] = None
                files.append(header)
    skipped += [
        f"{file} is over {_LARGEST_COPY >> 20} MiB" for file in seen if file.stat().st_size > _LARGEST_COPY
    ]
    kept = [file for file in seen if file.stat().st_size <= _LARGEST_COPY]
    if not any(map(scan.is_source, kept)):
        raise cli.CouldNotRunError(f"found no source to port; looked for {' '.join(scan.SOURCE_SUFFIXES)}")
    # Left outside the copy, such a folder would give the compiler the untranslated headers.
    folders += [folder for folder in include_dirs if any(file.is_relative_to(folder) for file in kept)]
    root = Path(os.path.commonpath([*folders, *(file.parent for file in kept)]))
    return root, sorted(file.relative_to(root).as_posix() for file in kept), skipped


def absolute(path: Path) -> Path:
    """Without "..", but with its links, so that a linked file keeps its place in the tree."""
    return Path(os.path.normpath(path.absolute()))


def copy_files(root: Path, names: Sequence[str], to: Path) -> None:
    """Contents, never links: an edit to the copy must not reach the original."""
    for name in names:
        (to / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(root / name, to / name)
        (to / name).chmod((root / name).stat().st_mode & 0o777 | 0o600)


def _headers(file: Path, include_dirs: Sequence[Path]) -> list[Path]:
    names = scan.INCLUDE.findall(decode(file.read_bytes()))
    found = []
    for name in (name for name in names if not name.startswith("/")):
        places = (absolute(folder / name) for folder in (file.parent, *include_dirs))
        found += [place for place in places if place.is_file()][:1]
    return found

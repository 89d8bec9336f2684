"""round.json, and the folders that hold it: OUT/OP/BACKEND/round-N/."""

from __future__ import annotations

import json
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import RIGHT, WRONG, CaseResult, Timing
from amdkernel.records import from_json
from amdkernel.text import read_text

FORMAT = 1
RECORD = "round.json"
FILES = "files"
DEFAULT_GOAL = 1.10
_FOLDER = re.compile(r"round-([0-9]+)")


@dataclass
class Setting:
    """Rounds compete only when all of this is equal."""

    task_sha256: str
    device: str
    arch: str
    baseline: str
    dtype: str | None
    timing: str = "launch"


@dataclass
class Compiled:
    """What the AMD compiler made of the kernel. Figures are the worst over its kernels and configurations."""

    arch: str
    ok: bool | None  # None when it could not be compiled here
    summary: str
    warnings: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)


@dataclass
class Step:
    action: str  # "retry", "change-approach", "measure" or "stop"
    reason: str
    read: list[str] = field(default_factory=list)


@dataclass
class Round:
    op: str
    backend: str
    number: int
    time: str
    kernel: str  # the copy's name in the round's folder
    kernel_sha256: str
    setting: Setting
    versions: dict[str, str]
    goal: float
    verdict: str
    failure: str | None
    reason: str
    mode: str
    where: str
    timing: Timing | None
    not_measured: str
    compiled: Compiled | None
    note: str
    best_round: int | None = None
    next: Step | None = None
    format: int = FORMAT
    # Older records lack the rest.
    headline: str = ""
    cases: list[CaseResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # under FILES, when there is more than a kernel and a task
    build_arguments: list[str] = field(default_factory=list)  # those that run the copy in FILES again
    via: str = ""

    @property
    def outcome(self) -> str:
        if self.verdict == RIGHT:
            return f"right, {self.timing.speedup.value:.2f}x" if self.timing else "right, not measured"
        return f"wrong ({self.failure})" if self.verdict == WRONG else "could not run"


def folder_of(parent: Path, number: int) -> Path:
    return parent / f"round-{number}"


def claim_folder(parent: Path) -> int:
    """Make the next round's folder. mkdir is atomic, so two runs at once never share one."""
    parent.mkdir(parents=True, exist_ok=True)
    number = max(_numbered(parent), default=0)
    while True:
        number += 1
        try:
            folder_of(parent, number).mkdir()
        except FileExistsError:
            continue
        return number


def read_rounds(parent: Path) -> list[Round]:
    """In order. A round that was interrupted or damaged is left out, with a warning."""
    rounds = []
    for number, folder in sorted(_numbered(parent).items()):
        try:
            data = json.loads(read_text(folder / RECORD))
            if data["format"] > FORMAT:
                raise _NewerFormatError(
                    f"{folder / RECORD} has format {data['format']}; update the pack to read it"
                )
            rounds.append(from_json(Round, {**data, "number": number}))
        except _NewerFormatError:
            raise
        except (CouldNotRunError, ValueError, TypeError, KeyError) as error:
            print(f"warning: left out {folder}, whose record is missing or damaged: {error}", file=sys.stderr)
    return rounds


class _NewerFormatError(CouldNotRunError):
    pass


def _numbered(parent: Path) -> dict[int, Path]:
    matches = ((_FOLDER.fullmatch(path.name), path) for path in (parent.iterdir() if parent.is_dir() else ()))
    return {int(match[1]): path for match, path in matches if match}

"""The report of one operation: each back end's rounds, and the change that each round made."""

from __future__ import annotations

import difflib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from amdkernel.cli import CouldNotRunError
from amdkernel.model.record import report_blocks
from amdkernel.report import chart
from amdkernel.report.blocks import Block, Code, Heading, Items, Pairs, Section, Table, Text
from amdkernel.rounds import lessons, record, summary
from amdkernel.rounds.record import Round
from amdkernel.text import read_text

_COLUMNS = ("Round", "Result", "Time (ms)", "Device", "Change", "Decision")


@dataclass(frozen=True)
class Change:
    title: str
    lines: list[str]  # of a unified diff


@dataclass(frozen=True)
class Track:
    backend: str
    rounds: list[Round]
    changes: list[Change]  # one for each round


@dataclass(frozen=True)
class Run:
    op: str
    folder: Path
    tracks: list[Track]
    lessons: list[str]


def find_runs(folder: Path) -> list[Run]:
    """`folder` is the output folder, or that of one operation, back end or round in it."""
    folder = folder.resolve()
    candidates = [folder] + (sorted(filter(Path.is_dir, folder.iterdir())) if folder.is_dir() else [])
    ops = [op for op in candidates if _has_rounds(op)]
    if not ops and folder.is_dir():
        ops = [op for op in folder.parents[:2] if _has_rounds(op)]
    runs = [run for run in map(_read_run, ops) if run.tracks]
    if not runs:
        raise CouldNotRunError(f"found no rounds in {folder}; name the --out folder of run_round.py")
    return runs


def blocks(run: Run) -> list[Block]:
    parts: list[Block] = [Pairs([(track.backend, summary.standing(track.rounds)) for track in run.tracks])]
    parts += report_blocks(run.folder.parent)
    if run.lessons:
        parts += [Heading("Lessons"), Items(run.lessons)]
    for index, track in enumerate(run.tracks):
        parts += _track(track, f"track{index}")
    return parts


def _track(track: Track, anchor: str) -> list[Block]:
    last = track.rounds[-1]
    versions = ", ".join(f"{name} {version}" for name, version in last.versions.items())
    anchors = [f"{anchor}-{one.number}" for one in track.rounds]
    parts: list[Block] = [
        Heading(track.backend),
        Text(f"{last.setting.device} ({last.setting.arch}), {versions}", "quiet"),
        chart.figure(track.rounds, anchor),
        Table(_COLUMNS, list(map(_row, track.rounds)), anchors),
    ]
    for at, (one, change) in enumerate(zip(track.rounds, track.changes, strict=True)):
        lines = "\n".join(change.lines)
        diff = Code(change.title, lines, "diff") if lines else Text(f"{change.title}.", "quiet")
        body = [*summary.blocks(track.rounds[: at + 1]), *_shapes(one), diff]
        parts.append(Section(summary.title(one), body, anchors[at], one.verdict))
    return parts


def _shapes(one: Round) -> list[Block]:
    if not one.timing or len(one.timing.shapes) < 2:
        return []
    rows = [
        [s.case, f"{s.weight:g}", f"{s.kernel.median_ms:.4g}", f"{s.baseline.median_ms:.4g}", str(s.speedup)]
        for s in one.timing.shapes
    ]
    return [Table(("Shape", "Weight", "Kernel (ms)", "Baseline (ms)", "Speed-up"), rows)]


def _row(one: Round) -> list[str]:
    time = f"{one.timing.kernel.median_ms:.4g}" if one.timing else "-"
    decision = one.next.action if one.next else ""
    return [str(one.number), one.outcome, time, one.setting.device, one.note, decision]


def _has_rounds(op: Path) -> bool:
    return any(op.glob(f"*/round-*/{record.RECORD}"))


def _read_run(op: Path) -> Run:
    found = {backend: record.read_rounds(backend) for backend in sorted(op.iterdir())}
    tracks = [Track(path.name, rounds, _changes(path, rounds)) for path, rounds in found.items() if rounds]
    return Run(
        op.name, op, tracks, [text for text in lessons.read(op.parent) if f"(from {op.name}, " in text]
    )


def _changes(parent: Path, rounds: list[Round]) -> list[Change]:
    changes, before, previous = [], dict[str, list[str]](), None
    for one in rounds:
        try:
            after = _saved_files(record.folder_of(parent, one.number), one)
        except CouldNotRunError:
            changes.append(Change("The kernel's copy is missing", []))
            continue
        lines = []
        # A kernel's first round shows its main file alone: the rest may be a whole library.
        for name in sorted(before.keys() | after.keys()) if previous else [""]:
            diff = list(
                difflib.unified_diff(before.get(name, []), after.get(name, []), name, name, lineterm="")
            )
            lines += diff if name else diff[2:]
        title = (
            f"{'Changes' if lines else 'No change'} since round {previous}"
            if previous
            else "The first kernel"
        )
        changes.append(Change(title, lines))
        before, previous = after, one.number
    return changes


def _saved_files(folder: Path, one: Round) -> dict[str, list[str]]:
    """Their lines, by name. The main file's name is "", so that renaming it is no change."""
    files = {"": read_text(folder / Path(one.kernel).name).splitlines()}
    for path in filter(Path.is_file, (folder / record.FILES).rglob("*")):
        name = path.relative_to(folder / record.FILES).as_posix()
        if not {f"--kernel={name}", f"--task={name}"}.intersection(one.build_arguments):
            with suppress(CouldNotRunError):  # a data file
                files[name] = read_text(path).splitlines()
    return files

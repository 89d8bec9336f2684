"""OUT/lessons.md: what earlier tasks taught. It is the user's file, and is only ever appended to."""

from __future__ import annotations

import codecs
from collections.abc import Sequence
from json import detect_encoding
from pathlib import Path

from amdkernel import markdown
from amdkernel.harness.results import RIGHT, WRONG
from amdkernel.rounds import decide
from amdkernel.rounds.record import Round
from amdkernel.text import decode, read_text

FILE = "lessons.md"
_HEADER = "# Lessons\n\nOne per list item. Edit or delete them freely; new ones are added at the end.\n\n"


def read(out: Path) -> list[str]:
    lines = read_text(out / FILE).splitlines() if (out / FILE).exists() else []
    return [markdown.unescape(line[2:].strip()) for line in lines if line.startswith(("- ", "* "))]


def add(out: Path, source: Round, lessons: Sequence[str]) -> None:
    origin = f"{source.op}, {source.backend}, round {source.number}, {source.setting.device}"
    known = {lesson.rpartition(" (from ")[0] for lesson in read(out)}
    new = [
        lesson
        for lesson in (" ".join(lesson.split()) for lesson in lessons)
        if lesson and lesson not in known
    ]
    if not new:
        return
    path = out / FILE
    before = path.read_bytes() if path.exists() else b""
    start = _HEADER if not before else "" if decode(before).endswith("\n") else "\n"
    items = "".join(f"- {markdown.escape(f'{lesson} (from {origin})')}\n" for lesson in new)
    with path.open("ab") as file:
        file.write((start + items).encode(_codec_to_append_to(before), errors="replace"))


def taught_by(rounds: Sequence[Round]) -> list[str]:
    """The last round's note, when the records show that it fixed a fault or changed the speed."""
    *earlier, last = decide.comparable(rounds)
    if not earlier or not last.note or last.verdict != RIGHT:
        return []
    if earlier[-1].verdict == WRONG:
        return [f"Fixed a {earlier[-1].failure} failure: {last.note}"]
    leader = decide.best(earlier)
    if not leader or not leader.timing or not last.timing:
        return []
    if not decide.is_progress(last, leader) and not decide.is_progress(leader, last):
        return []
    return [f"From {leader.timing.speedup.value:.2f}x to {last.timing.speedup.value:.2f}x: {last.note}"]


def _codec_to_append_to(data: bytes) -> str:
    """The file's own encoding, in the form that writes no second byte order mark."""
    codec = detect_encoding(data).removesuffix("-sig")
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-le" if data.startswith(codecs.BOM_UTF16_LE) else f"{codec}-be"
    return codec

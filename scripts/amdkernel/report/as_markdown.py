"""A report's blocks as Markdown."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Sequence

from amdkernel.markdown import escape, fenced
from amdkernel.report.blocks import Block, Code, Columns, Figure, Heading, Items, Pairs, Section, Table, Text


def render(title: str, blocks: Sequence[Block]) -> str:
    return _joined([Heading(title, 1), *blocks]) + "\n"


def _joined(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_block, blocks))


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {escape(text)}"
        case Text(text):
            return escape(text)
        case Items(items):
            return "\n".join(f"- {escape(item)}" for item in items)
        case Pairs(pairs):
            return "\n".join(f"- **{escape(label)}:** {escape(text)}" for label, text in pairs if text)
        case Table(header, rows):
            grid = (header, ["---"] * len(header), *rows)
            return "\n".join(f"| {' | '.join(map(escape, cells))} |" for cells in grid)
        case Code(title, text, language):
            return (f"{escape(title)}:\n\n" if title else "") + fenced(text, language)
        case Columns(name, titles, texts):
            parts: list[Block] = [Heading(name, 3)]
            for (old, before), (new, after) in itertools.pairwise(zip(titles, texts, strict=True)):
                lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]
                step = f"{old} to {new}"
                parts.append(Code(step, "\n".join(lines), "diff") if lines else Text(f"{step}: no change."))
            return _joined(parts)
        case Figure(_, in_markdown):
            return _block(in_markdown)
        case Section(title, blocks):
            return _joined([Heading(title, 3), *blocks])

"""A report's blocks as one HTML file, with no script and nothing to fetch."""

from __future__ import annotations

import difflib
import itertools
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from amdkernel.report.blocks import Block, Code, Columns, Figure, Heading, Items, Pairs, Section, Table, Text

_DIFF_STYLES = {"+": "added", "-": "removed", "@": "hunk"}
_NOTHING_EXTERNAL = "default-src 'none'; style-src 'unsafe-inline'"
_LONGEST_OPEN_CODE = 40
_LONGEST_WHOLE_FILE = 120
_CONTEXT_LINES = 4

_Cell = tuple[int, str] | None  # a line's number and text


def render(title: str, blocks: Sequence[Block]) -> str:
    return page(title, list(map(_block, blocks)))


def page(title: str, parts: Sequence[str], more_style: str = "") -> str:
    """`title` is text, and `parts` are HTML."""
    style = Path(__file__).with_name("style.css").read_text(encoding="utf-8") + more_style
    head = [
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_NOTHING_EXTERNAL}">',
        f"<title>{escape(title)}</title><style>\n{style}</style>",
    ]
    body = [f"<h1>{escape(title)}</h1>", *parts]
    return "\n".join(
        ['<!doctype html><html lang="en"><head>', *head, "</head><body>", *body, "</body></html>\n"]
    )


def pairs(rows: Sequence[tuple[str, str]]) -> str:
    items = (f"<dt>{escape(label)}</dt><dd>{escape(text)}</dd>" for label, text in rows if text)
    return f"<dl>{''.join(items)}</dl>"


def diff(lines: Sequence[str]) -> str:
    spans = (f'<span class="{_DIFF_STYLES.get(line[:1], "")}">{escape(line)}\n</span>' for line in lines)
    return f'<pre class="diff"><code>{"".join(spans)}</code></pre>'


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{escape(text)}</h{level}>"
        case Text(text, style):
            return f'<p class="{escape(style)}">{escape(text)}</p>'
        case Items(items):
            return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>"
        case Pairs(rows):
            return pairs(rows)
        case Table():
            return _table(block)
        case Code(title, text, language):
            code = diff(text.split("\n")) if language == "diff" else f"<pre>{escape(text)}</pre>"
            state = " open" if text.count("\n") < _LONGEST_OPEN_CODE else ""
            return f"<details{state}><summary>{escape(title)}</summary>{code}</details>" if title else code
        case Columns(name, titles, texts):
            head = "".join(f"<th></th><th>{escape(title)}</th>" for title in titles)
            columns = '<col class="number"><col>' * len(titles)
            table = f'<table class="columns">{columns}<tr>{head}</tr>{"".join(_code_rows(texts))}</table>'
            return f'<h3>{escape(name)}</h3><div class="wide">{table}</div>'
        case Figure(svg):
            return f'<div class="wide">{svg}</div>'
        case Section(title, blocks, anchor, style):
            heading = f'<h3 class="{escape(style)}">{escape(title)}</h3>'
            return f'<section id="{escape(anchor)}">{heading}{"".join(map(_block, blocks))}</section>'


def _table(table: Table) -> str:
    lines = [f"<tr>{''.join(f'<th>{escape(cell)}</th>' for cell in table.header)}</tr>"]
    for row, anchor in itertools.zip_longest(table.rows, table.anchors):
        first, *rest = map(escape, row)
        cells = [f'<a href="#{escape(anchor)}">{first}</a>' if anchor else first, *rest]
        lines.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _code_rows(texts: Sequence[str]) -> Iterator[str]:
    """A line is green where it differs from the column to its left. A long file shows only its changes."""
    rows = _align(*(text.splitlines() for text in texts))
    changed = [index for index, row in enumerate(rows) if len({cell and cell[1] for cell in row}) > 1]
    near = {index + step for index in changed for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    is_short = len(rows) <= _LONGEST_WHOLE_FILE
    for shown, run in itertools.groupby(range(len(rows)), key=lambda index: is_short or index in near):
        indices = list(run)
        if not shown:
            yield f'<tr><td></td><td colspan="5" class="quiet">{len(indices)} lines unchanged</td></tr>'
            continue
        for row in (rows[index] for index in indices):
            cells = []
            for left, cell in zip((row[0], *row), row, strict=False):
                number, text = cell or ("", "")
                style = "" if (left and left[1]) == (cell and cell[1]) else "added" if cell else "removed"
                cells.append(f'<td class="number">{number}</td><td class="{style}">{escape(text)}</td>')
            yield f"<tr>{''.join(cells)}</tr>"


def _align(first: list[str], middle: list[str], last: list[str]) -> list[tuple[_Cell, _Cell, _Cell]]:
    (left, left_extra), (right, right_extra) = _beside(middle, first), _beside(middle, last)
    rows: list[tuple[_Cell, _Cell, _Cell]] = []
    for index in range(len(middle) + 1):
        extras = itertools.zip_longest(left_extra.get(index, []), right_extra.get(index, []))
        rows += [(one, None, other) for one, other in extras]
        if index < len(middle):
            rows.append((left.get(index), (index + 1, middle[index]), right.get(index)))
    return rows


def _beside(middle: list[str], side: list[str]) -> tuple[dict[int, _Cell], dict[int, list[_Cell]]]:
    """By the middle's line: the side's line that stands beside it, and those that come before it alone."""
    beside: dict[int, _Cell] = {}
    before: dict[int, list[_Cell]] = {}
    for _, start, end, side_start, side_end in difflib.SequenceMatcher(None, middle, side).get_opcodes():
        cells: list[_Cell] = [(index + 1, side[index]) for index in range(side_start, side_end)]
        beside.update(zip(range(start, end), cells, strict=False))
        before.setdefault(end, []).extend(cells[end - start :])
    return beside, before

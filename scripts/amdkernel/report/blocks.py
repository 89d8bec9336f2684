"""What a report is made of. Every string is plain text, which the renderers escape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Text:
    text: str
    style: str = ""  # a class in style.css, such as right, wrong or quiet


@dataclass(frozen=True)
class Items:
    items: Sequence[str]


@dataclass(frozen=True)
class Pairs:
    """Labelled lines. One with no text is left out."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    anchors: Sequence[str] = ()  # for each row, the section that its first cell links to


@dataclass(frozen=True)
class Code:
    """With a title, a long listing starts folded. The language "diff" is coloured."""

    title: str
    text: str
    language: str = "text"


@dataclass(frozen=True)
class Columns:
    """Three versions of a file: side by side in HTML, and as two diffs in Markdown."""

    name: str
    titles: Sequence[str]
    texts: Sequence[str]


@dataclass(frozen=True)
class Figure:
    svg: str  # markup, which its maker has escaped
    in_markdown: Text | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    anchor: str = ""
    style: str = ""


Block = Heading | Text | Items | Pairs | Table | Code | Columns | Figure | Section

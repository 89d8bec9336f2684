"""The messages, causes and fixes of causes.ini, and the search of a log for those messages."""

from __future__ import annotations

import configparser
import functools
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

_LONGEST_LINE = 1000
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
# A word from a log is repeated in the report, so it may hold nothing that a shell would act on.
_WORD = r"[\w.+-]{1,200}"
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d`", "''\"\"'")


@dataclass(frozen=True)
class Cause:
    id: str
    area: str
    why: str
    fix: list[str]
    checked: str | None
    when: list[str]

    def fits(self, traits: set[str]) -> bool:
        return all(
            any(fnmatchcase(trait, choice) for choice in need.split("|") for trait in traits)
            for need in self.when
        )

    def summary(self, words: dict[str, str]) -> str:
        return _PLACEHOLDER.sub(lambda name: words.get(name[1], f"the {name[1]}"), self.why)

    @property
    def shell_lines(self) -> list[str]:
        """The fix as lines that can be pasted into a shell."""
        return [line[1:-1] if re.fullmatch(r"`[^`]+`", line) else f"# {line}" for line in self.fix]


@dataclass(frozen=True)
class Message:
    name: str
    wordings: list[str]
    causes: list[Cause]
    vague: bool


@dataclass(frozen=True)
class Match:
    message: Message
    line: str
    words: dict[str, str]


@functools.cache
def causes() -> dict[str, Cause]:
    return {
        name: Cause(
            name,
            row["area"],
            row["why"],
            row["fix"].splitlines(),
            row.get("checked"),
            row.get("when", "").split(),
        )
        for name, row in _sections("cause").items()
    }


@functools.cache
def messages() -> list[Message]:
    return [
        Message(
            name, row["text"].splitlines(), [causes()[id] for id in row["causes"].split()], "vague" in row
        )
        for name, row in _sections("message").items()
    ]


def search(log: str) -> list[Match]:
    """Each known message once, in the log's order, since later errors follow from the first."""
    lines = list(dict.fromkeys(piece for line in log.splitlines() for piece in _pieces(line)))
    lowered = [line.lower() for line in lines]
    whole = "\n".join(lowered)
    owners: dict[int, Match] = {}
    for message in messages():
        for wording in message.wordings:
            literal = max(re.split(r"\*|\{\w+\}", wording.lower()), key=len)
            if literal not in whole:
                continue
            pattern = _pattern(wording)
            for number, line in enumerate(lowered):
                if literal in line and number not in owners and (found := pattern.search(lines[number])):
                    owners[number] = Match(message, lines[number], found.groupdict())
    first: dict[str, Match] = {}
    for _, match in sorted(owners.items()):
        first.setdefault(match.message.name, match)
    exact = [match for match in first.values() if not match.message.vague]
    return exact or list(first.values())


def _pieces(line: str) -> list[str]:
    """A very long line, such as a log inside JSON, is searched in overlapping pieces."""
    text = " ".join(line.translate(_PLAIN_QUOTES).split())
    if len(text) <= _LONGEST_LINE:
        return [text]
    return [text[start : start + _LONGEST_LINE] for start in range(0, len(text), _LONGEST_LINE // 2)]


def _pattern(wording: str) -> re.Pattern[str]:
    def translate(part: str) -> str:
        if name := _PLACEHOLDER.fullmatch(part):
            return f"(?P<{name[1]}>{_WORD})"
        return ".{0,200}?" if part == "*" else re.escape(part)

    start = r"(?<![a-z])" if wording[0].isalpha() else ""
    return re.compile(start + "".join(map(translate, re.split(r"(\*|\{\w+\})", wording))), re.IGNORECASE)


def _sections(kind: str) -> dict[str, dict[str, str]]:
    sections = ((name.split(), row) for name, row in _file().items())
    return {words[1]: dict(row) for words, row in sections if words[0] == kind}


@functools.cache
def _file() -> configparser.ConfigParser:
    parser = configparser.ConfigParser(
        interpolation=None, comment_prefixes=(";",), empty_lines_in_values=False
    )
    parser.read_string(Path(__file__).with_name("causes.ini").read_text(encoding="utf-8"))
    return parser

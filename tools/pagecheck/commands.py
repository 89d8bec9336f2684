"""Put each documented command of the pack's scripts through that script's own parser."""

import argparse
import functools
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any
from unittest import mock

from amdkernel.modules import load_module
from amdkernel.processes import run_tool
from amdkernel.text import read_text
from pagecheck.pages import CODE_SPAN, Finding, Page, Place

_SKILL_DIR = re.compile(r"\$\{?SKILL_DIR\}?/")
_INTERPRETER = re.compile(r"(?:.*/)?(?:python[\d.]*|bash|sh)|\$\{?PYTHON\}?")
_ASSIGNMENT = re.compile(r"\w+=.*")
_REDIRECTION = re.compile(r"(?<!\S)[\d&]?(?:>>?|<(?=\s))&?\s*[^\s;|&)]+")
_PLACEHOLDER = re.compile(r"[A-Z][A-Z_,]*|.*\$.*|<.*>|\.\.\.?")


@dataclass(frozen=True)
class Command:
    place: Place
    written: str  # the script, as the page names it
    script: Path | None  # None when the pack has no such file
    arguments: tuple[str, ...]
    complete: bool  # a code span may leave out what is required


def find_commands(pages: list[Page], root: Path) -> list[Command]:
    scripts = _entry_scripts(root)
    commands = []
    for place, text, complete in (passage for page in pages for passage in _passages(page)):
        for words in _simple_commands(text) if re.search(r"\.(?:py|sh)\b", text) else []:
            if (index := _script_index(words)) is None:
                continue
            written, arguments = words[index], tuple(words[index + 1 :])
            if _SKILL_DIR.match(written):
                script = _in_skill(_SKILL_DIR.sub("", written), place.path, root)
                commands.append(Command(place, written, script, arguments, complete))
            elif len(matches := [path for path in scripts if path.match(written)]) == 1:
                commands.append(Command(place, written, matches[0], arguments, complete))
    return [command for command in commands if command.complete or command.arguments]


def check_commands(commands: list[Command]) -> Iterator[Finding]:
    for command in commands:
        if fault := _fault(command):
            yield command.place.finding("command", f"{command.written}: {fault}")


def _passages(page: Page) -> Iterator[tuple[Place, str, bool]]:
    for block in page.blocks:
        if block.language == "bash":
            for line in re.finditer(r"(?:\\\n|.)+", block.text):
                place = block.place.below(1 + block.text.count("\n", 0, line.start()))
                yield place, line[0].replace("\\\n", " "), True
    for prose in page.prose:
        for span in CODE_SPAN.finditer(prose.text):
            yield from ((prose.place, form, False) for form in _forms(span["code"].replace("\\|", "|")))


def _forms(usage: str) -> set[str]:
    """Take the options in brackets, and each alternative of a|b in turn."""
    words = [word.split("|") if word != "|" else [word] for word in re.sub(r"[][]", "", usage).split()]
    turns = range(max(map(len, words), default=0))
    return {" ".join(choices[turn % len(choices)] for choices in words) for turn in turns}


def _simple_commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(_REDIRECTION.sub(" ", line), posix=True, punctuation_chars="();|&")
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if word and not word.strip("();|&"):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:  # a quotation that goes on in the next line: the command is read up to it
        pass
    return commands


def _script_index(words: list[str]) -> int | None:
    """A script is run when it leads the command or follows an interpreter, as under a profiler."""
    for index, word in enumerate(words):
        before = [other for other in words[:index] if not (_ASSIGNMENT.fullmatch(other) or other[:1] == "-")]
        is_run = not before or before[-1] in ("do", "if", "then") or _INTERPRETER.fullmatch(before[-1])
        if is_run and word.endswith((".py", ".sh")) and not _ASSIGNMENT.fullmatch(word):
            return index
    return None


def _entry_scripts(root: Path) -> list[Path]:
    patterns = ("scripts/*.py", "skills/*/scripts/*.py", "templates/**/*.py")
    python = [path for pattern in patterns for path in root.glob(pattern) if _has_parser(path)]
    return [*python, *root.glob("skills/*/scripts/*.sh")]


def _in_skill(relative: str, page: Path, root: Path) -> Path | None:
    """An installed skill holds its own files and the shared ones. A shared page can count on those alone."""
    own = [folder for folder in page.resolve().parents if folder.parent == root.resolve() / "skills"]
    candidates = (Path(os.path.normpath(folder / relative)) for folder in [*own, root])
    return next((path for path in candidates if path.is_file()), None)


def _fault(command: Command) -> str | None:
    if command.script is None:
        return "the skill has no such file"
    if command.script.suffix == ".sh":
        offered = re.findall(r"--[\w-]+", run_tool(["bash", str(command.script), "--help"]).stdout)
        given = (word.partition("=")[0] for word in command.arguments if word.startswith("--"))
        return next((f"its --help has no {flag}" for flag in given if flag not in [*offered, "--help"]), None)
    if not _has_parser(command.script):
        return "it has no build_parser() to check the arguments with" if command.arguments else None
    return _parse(_module(command.script).build_parser(), command)


def _parse(parser: argparse.ArgumentParser, command: Command) -> str | None:
    """argparse's own conversions and choices apply, except to placeholders such as N or $ARCH."""
    convert = argparse.ArgumentParser._get_value

    def convert_unless_placeholder(self: Any, action: argparse.Action, word: str) -> Any:
        if _PLACEHOLDER.fullmatch(word) and action.nargs != argparse.PARSER:
            return next(iter(action.choices or [word]))
        return convert(self, action, word)

    if not command.complete:
        _require_nothing(parser)
    arguments = [word for word in command.arguments if command.complete or word not in ("..", "...")]
    output = StringIO()
    with mock.patch.object(argparse.ArgumentParser, "_get_value", convert_unless_placeholder):
        try:
            with redirect_stderr(output), redirect_stdout(output):
                parser.parse_args(arguments)
        except SystemExit as stop:
            fault = output.getvalue().rpartition("error: ")[2].strip()
            names_a_flag_alone = not command.complete and "expected one argument" in fault
            return fault if stop.code and not names_a_flag_alone else None
    return None


def _require_nothing(parser: argparse.ArgumentParser) -> None:
    for group in parser._mutually_exclusive_groups:
        group.required = False
    for action in parser._actions:
        action.required = False
        if isinstance(action, argparse._SubParsersAction):
            for subparser in action.choices.values():
                _require_nothing(subparser)


def _has_parser(script: Path) -> bool:
    return bool(re.search(r"^(?:def|from .* import.*) build_parser\b", read_text(script), re.MULTILINE))


_module = functools.cache(load_module)

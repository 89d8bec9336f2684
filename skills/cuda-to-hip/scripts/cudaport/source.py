"""A C++ file as the rules see it: comments, strings and code that HIP skips are blank, in place."""

from __future__ import annotations

import bisect
import functools
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from amdkernel.hardware import Target
from cudaport import constants, preprocessor
from cudaport.preprocessor import DIRECTIVE, HOST, Macro

LAUNCH = re.compile(r"<<<|\b(?:dim3|hipLaunchKernel\w*)\b")
RUN_TIME_WIDTH = re.compile(r"warpSize(?<![.>\w]warpSize)\b|HIPCUB_WARP_THREADS\b|rocprim::warp_size\b")
_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"([^()\s\\]{0,16})\(.*?(?:\)\1"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"?|(?<![0-9a-fA-F])'(?:\\.|[^'\\\n]){1,8}'""",
    re.DOTALL,
)
_SIGNATURE_END = re.compile(r"\)[\s\w&]*(?:->[^(){};]*)?$")
_TYPE_WITH_ATTRIBUTE = re.compile(r"\b(?:struct|class|union|namespace)\s+__\w+\([^()]*\)\s*\w+\s*$")
_CALLED = re.compile(r"\b(\w+)\s*(?:<[^(){};]{0,200}>\s*)?\(")
_NOT_A_NAME = re.compile(r"__\w+__|alignas|decltype|noexcept|sizeof")
_DEVICE_MARK = re.compile(
    r"\b(?:__global__|__device__|__shared__|threadIdx|__shfl\w*|__ballot\w*|__lane_id|\w*DEVICE_?INLINE)\b"
)
_INTEGER_DECLARATION = re.compile(
    r"\b((?:(?:un)?signed\s+|long\s+){0,3}(?:unsigned|long|u?int|auto|\w+_t|\w*Mask\w*))"
    r"(?:\s+const)?(?:\s*\*\s*(?:__restrict__\s+)?|\s+)(\w+)\s*[=,;){\[>]"
)
_RETURN = re.compile(r"\breturn\b\s*([^;{}]{1,200});")
_ONLY_RETURNS = re.compile(r"[^(){}]*\(\s*(?:void)?\s*\)[\s\w]*\{(?:\s*return\b[^;{}]*;)+\s*\}")
_ASSIGNMENT = re.compile(r"\b(\w+)\s*=(?!=)([^;,]{1,200})")
_PUNCTUATION = re.compile(r">>>|[][(){},]")
_BRACE_OR_KERNEL = re.compile(r"\{|\}|_(?<!\w_)_global__\b")
_PLAIN_NUMBER = re.compile(r" ?[0-9]{1,18}")
_LONGEST_LINE = 1000
_LONGEST_CALL = 4000
_LONGEST_SIGNATURE = 4000

Passes = tuple[str, ...]
Scope = dict[str, list[tuple[int, str]]]  # each name's definitions: where, and as what


@dataclass(eq=False)
class Function:
    name: str
    start: int  # of the signature
    text: str  # signature and body
    on_device: bool
    constants: Scope = field(default_factory=dict)

    @functools.cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"[A-Za-z_]\w*", self.text))

    @functools.cached_property
    def types(self) -> dict[str, list[tuple[int, str]]]:
        """Where each integer variable is declared, and as what."""
        found: dict[str, list[tuple[int, str]]] = {}
        for match in _INTEGER_DECLARATION.finditer(self.text):
            found.setdefault(match[2], []).append((self.start + match.start(), " ".join(match[1].split())))
        return found

    @functools.cached_property
    def assignments(self) -> list[tuple[str, str]]:
        return _ASSIGNMENT.findall(self.text)


@dataclass
class Project:
    """The files that are scanned together, for targets that have one wave size."""

    targets: Sequence[Target]
    given: Mapping[str, str] = field(default_factory=dict)  # the build's -D
    homes: dict[str, list[Source]] = field(
        default_factory=lambda: defaultdict(list)
    )  # where a name is defined
    functions: set[str] = field(default_factory=set)  # the names of all
    sources: dict[Path, Source] = field(default_factory=dict)

    @functools.cached_property
    def device_passes(self) -> tuple[str, ...]:
        return tuple(target.name for target in self.targets)

    @property
    def wave_size(self) -> int:
        return self.targets[0].wave_size


class Source:
    def __init__(self, path: Path, text: str, project: Project, reaches: Sequence[Path] = ()) -> None:
        """`reaches` are the scanned headers that it includes, nearest first. Make their sources before it."""
        self.path, self.text, self.project = path, text, project
        self.rank = {header: rank for rank, header in enumerate([path, *reaches])}
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self._homes: dict[str, list[Source]] = {}
        self._outer: dict[tuple[str, Passes], frozenset[str]] = {}
        bare = without_comments(text)
        self.conditionals = preprocessor.Conditionals(bare)
        self.passes = {
            name: self.conditionals.run(name, project.given, functools.partial(self._in_headers, name))
            for name in (HOST, *project.device_passes)
        }
        self.code = self._without_dead_code(bare)
        self.includes = self._includes()
        self.functions = _functions(DIRECTIVE.sub(lambda m: _blank(m[0]), self.code))
        self._function_starts = [function.start for function in self.functions]
        self.constants: Scope = {}
        definitions = list(constants.definitions(bare))
        self._read_definitions(bare, definitions)
        self.names_a_width = any(RUN_TIME_WIDTH.search(text) for _, _, text in definitions)
        project.sources[path] = self
        project.functions.update(function.name for function in self.functions)
        for name in {*self.constants, *self.passes[HOST].macros}:
            project.homes[name].append(self)
        self._homes.clear()

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self._line_starts, offset)

    def line_text(self, line: int) -> str:
        start = self._line_starts[line - 1]
        return self.text[start : start + _LONGEST_LINE].partition("\n")[0].strip()

    def function_at(self, offset: int) -> Function | None:
        index = bisect.bisect_right(self._function_starts, offset) - 1
        function = self.functions[index] if index >= 0 else None
        return function if function and offset < function.start + len(function.text) else None

    def is_live(self, offset: int, name: str) -> bool:
        return self.passes[name].is_live(offset)

    def in_reach(self) -> list[Source]:
        return [self.project.sources[path] for path in self.rank]

    def homes(self, name: str) -> list[Source]:
        """The files in reach that define `name`, nearest first."""
        if name not in self._homes:
            reached = (home for home in self.project.homes.get(name, ()) if home.path in self.rank)
            self._homes[name] = sorted(reached, key=lambda home: self.rank[home.path])
        return self._homes[name]

    def spellings(self, name: str, offset: int, passes: Passes = ()) -> frozenset[str]:
        """What a name may stand for at `offset`, in those passes or else in the ones that compile it."""
        function = self.function_at(offset)
        passes = passes or ((HOST,) if function and not function.on_device else self.project.device_passes)
        local = (
            self._live(function.constants, name, passes) if function and name in function.constants else None
        )
        if not local and (name, passes) not in self._outer:
            found = (home._live(home.constants, name, passes) for home in self.homes(name))
            given = [self.project.given[name]] if name in self.project.given else []
            self._outer[name, passes] = next(filter(None, found), frozenset(given))
        return local or self._outer[name, passes]

    def definition(self, name: str, offset: int, passes: Passes = ()) -> str | None:
        """The one thing that a constant, macro or type alias stands for."""
        found = self.spellings(name, offset, passes)
        return next(iter(found)) if len(found) == 1 else None

    def is_defined(self, name: str, function: Function | None) -> bool:
        return bool(function and name in function.constants) or name in self.project.homes

    def declared_type(self, name: str, offset: int) -> str | None:
        """That of the integer variable, array or constant that `name` means at `offset`."""
        function = self.function_at(offset)
        local = function.types.get(name, []) if function else []
        if earlier := bisect.bisect_left(local, (offset, "")):
            return local[earlier - 1][1]
        return next((file.types[name] for file in self.homes(name) if name in file.types), None)

    @functools.cached_property
    def types(self) -> dict[str, str]:
        ends = [0, *(function.start + len(function.text) for function in self.functions)]
        gaps = zip(ends, [*self._function_starts, len(self.code)], strict=True)
        outer = (match for gap in gaps for match in _INTEGER_DECLARATION.finditer(self.code, *gap))
        return {match[2]: " ".join(match[1].split()) for match in outer if match[2] in self.constants}

    def value(self, expression: str, offset: int, passes: Passes = ()) -> int | None:
        if _PLAIN_NUMBER.fullmatch(expression):
            return int(expression)
        if expression.isidentifier() and not self.definition(expression, offset, passes):
            return None
        return constants.evaluate(expression, lambda name: self.definition(name, offset, passes))

    def arguments(self, opening: int, closer: str = ")") -> list[str]:
        """Those of the call whose bracket ends just before `opening`."""
        found, start, depth = [], opening, 0
        for mark in _PUNCTUATION.finditer(self.code, opening, opening + _LONGEST_CALL):
            if depth == 0 and mark[0] in (",", closer):
                found.append(self.code[start : mark.start()].strip())
                start = mark.end()
                if mark[0] == closer:
                    return found
            depth += (mark[0] in "([{") - (mark[0] in ")]}")
        return []

    def _includes(self) -> list[tuple[int, str]]:
        starts = re.finditer(r"^[ \t]*#[ \t]*include\b", self.code, re.MULTILINE)
        names = (
            (m.start(), re.match(r'\s*[<"]([^>"\n]+)', self.text[m.end() : m.end() + 500])) for m in starts
        )
        return [(offset, name[1]) for offset, name in names if name]

    def _live(self, scope: Scope, name: str, passes: Passes) -> frozenset[str]:
        found = scope.get(name, ())
        return frozenset(text for at, text in found if any(self.is_live(at, one) for one in passes))

    def _in_headers(self, pass_name: str, macro: str) -> Macro:
        states = [home.passes[pass_name].macros.get(macro) for home in self.homes(macro)]
        return next((state for state in states if state is not False), False) if states else None

    def _without_dead_code(self, code: str) -> str:
        """Code that only the host pass compiles matters only where it prepares a launch."""
        pieces, done = [], 0
        for start, end in preprocessor.dead_in_all(
            [self.passes[name] for name in self.project.device_passes]
        ):
            launches = self.is_live(start, HOST) and LAUNCH.search(code, start, end)
            if end > done and not launches:
                pieces += [code[done:start], _blank(code[max(start, done) : end])]
                done = end
        return "".join([*pieces, code[done:]])

    def _read_definitions(self, bare: str, definitions: list[tuple[int, str, str]]) -> None:
        """A macro has no scope. A function that only returns a value counts as a constant."""
        for offset, name, spelling in definitions:
            function = None if bare[offset] == "#" else self.function_at(offset)
            (function.constants if function else self.constants).setdefault(name, []).append(
                (offset, spelling)
            )
        for function in self.functions:
            if _ONLY_RETURNS.fullmatch(function.text):
                returns = _RETURN.finditer(bare, function.start, function.start + len(function.text))
                self.constants.setdefault(function.name, []).extend((m.start(), m[1]) for m in returns)


def without_comments(text: str) -> str:
    """With strings blank too."""
    return _NOT_CODE.sub(lambda match: _blank(match[0]), text)


def word_start(prefix: str) -> str:
    """A pattern for a word that begins so. With a leading \\b, `re` would try it at every character."""
    return rf"{prefix}(?<!\w{prefix})"


def block_end(code: str, opening: int) -> int:
    """Just past the brace that closes the one at `opening`.

    The branches of an #if can leave braces unbalanced, so the next kernel ends a block too.
    """
    depth = 0
    for mark in _BRACE_OR_KERNEL.finditer(code, opening):
        if mark[0] == "__global__":
            return mark.start()
        depth += 1 if mark[0] == "{" else -1
        if depth == 0:
            return mark.end()
    return len(code)


def called_names(text: str) -> list[str]:
    return [name for name in _CALLED.findall(text) if not _NOT_A_NAME.fullmatch(name)]


def _functions(code: str) -> list[Function]:
    functions, start = [], 0
    boundary = re.compile(r"[{};]")
    while mark := boundary.search(code, start):
        signature = code[max(start, mark.start() - _LONGEST_SIGNATURE) : mark.start()].lstrip()
        is_body = mark[0] == "{" and _SIGNATURE_END.search(signature)
        if not is_body or (not signature.rstrip().endswith(")") and _TYPE_WITH_ATTRIBUTE.search(signature)):
            start = mark.end()
            continue
        first, start = mark.start() - len(signature), block_end(code, mark.start())
        text = code[first:start]
        name = next(iter(called_names(signature)), "")
        functions.append(Function(name, first, text, bool(_DEVICE_MARK.search(text))))
    return functions


def _blank(text: str) -> str:
    return "\n".join(" " * len(line) for line in text.split("\n"))

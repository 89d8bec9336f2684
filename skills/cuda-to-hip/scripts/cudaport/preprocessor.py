"""Which branches of a file's conditionals each pass of the compiler takes.

HIP compiles a file once for the host and once for each target, and only the device passes define a target's
macros. A condition is true, false, or None when it rests on a macro that the scan has not seen.
"""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from amdkernel import hardware
from cudaport import constants

DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
HOST, NVCC = "host", "nvcc"
# A macro's spelling; False if it is certainly undefined; None if the text does not say.
Macro = str | bool | None

_HIP_MACRO = re.compile(
    r"__HIP_PLATFORM_(?:AMD|HCC)__|__HIP(?:CC)?__|__AMDG(?:CN|PU)__"
    r"|(?:\w+_)?(?:USE|WITH|ENABLE)_(?:AMD_)?(?:HIP|ROCM|HIPBLAS)"
)
_NVIDIA_MACROS = {"__CUDA_ARCH__": "900", "__NVCC__": "1", "__HIP_PLATFORM_NVIDIA__": "1"}
_DEVICE_MACRO = re.compile(r"__gfx\w+__|__GFX\d+__|__HIP_DEVICE_COMPILE__")
_DEFINED = re.compile(r"\bdefined\s*(?:\(\s*(\w+)\s*\)|(\w+))")
_OPERATOR_WORDS = {"and": "&&", "or": "||", "not": "!"}
_GIVES_UP = re.compile(
    r"(?:[\s;{}]|#\s*error[^\n]*\n|(?:assert|__trap|printf|static_assert)\b[^;]*;|return\s*;)*"
)


@dataclass(frozen=True)
class ArchBranch:
    """A conditional on __CUDA_ARCH__ that HIP's compiler decides otherwise than nvcc's device pass."""

    offset: int
    has_fallback: bool


@dataclass(eq=False)
class Branch:
    start: int  # of its directive
    body: int
    condition: str
    end: int = 0
    # Code for NVIDIA alone stays visible when nothing takes its place, since it has to be ported.
    stays: bool = False


@dataclass
class Outcome:
    """A file in one pass."""

    macros: dict[str, Macro] = field(default_factory=dict)
    dead: list[tuple[int, int]] = field(default_factory=list)  # in order, and never nested

    def is_live(self, offset: int) -> bool:
        index = bisect.bisect_right(self.dead, (offset + 1, 0)) - 1
        return index < 0 or offset >= self.dead[index][1]


class Conditionals:
    def __init__(self, code: str) -> None:
        """`code` has no comments."""
        self.branches: list[Branch] = []
        self.arch_branches: list[ArchBranch] = []
        self._steps: list[tuple[str, Branch | str]] = []
        stack: list[list[Branch]] = []
        for directive in DIRECTIVE.finditer(code):
            word, rest = directive[1], directive[2].replace("\\\n", " ").strip()
            if word in ("define", "undef"):
                self._drop_include_guard(stack, rest)
                self._steps.append((word, rest))
                continue
            if word in ("if", "ifdef", "ifndef"):
                stack.append([])
            elif word in ("elif", "else", "endif") and stack:
                stack[-1][-1].end = directive.start()
            else:
                continue
            if word == "endif":
                self._find_arch_branch(stack.pop(), code)
                self._steps.append((word, ""))
                continue
            spelled = {"ifdef": f"defined({rest})", "ifndef": f"!defined({rest})", "else": "1"}
            branch = Branch(directive.start(), directive.end(), spelled.get(word, rest), len(code))
            self._steps.append(("elif" if stack[-1] else "if", branch))
            self.branches.append(branch)
            stack[-1].append(branch)

    def run(self, name: str, given: Mapping[str, str], in_headers: Callable[[str], Macro]) -> Outcome:
        """Go through the directives as the pass `name` does: HOST or a target's."""
        outcome = Outcome()

        def lookup(macro: str) -> Macro:
            known = given.get(macro, predefined(macro, name))
            return known if known is not None else outcome.macros.get(macro, in_headers(macro))

        here: bool | None = True
        stack: list[tuple[bool | None, bool | None]] = []  # the outer state; whether no branch was taken yet
        for word, step in self._steps:
            if isinstance(step, Branch):
                outer, untaken = (here, True) if word == "if" else stack.pop()
                reached = _both(outer, untaken)
                holds = None if step.stays or reached is False else condition(step.condition, lookup)
                here = _both(reached, holds)
                stack.append((outer, _both(untaken, None if holds is None else not holds)))
                if here is False and outer is not False:
                    outcome.dead.append((step.body, step.end))
            elif word == "endif":
                here = stack.pop()[0]
            elif macro := re.match(r"(\w+)(.*)", step):
                value = macro[2].strip() if word == "define" else False
                if here is not False:
                    outcome.macros[macro[1]] = value if here else None
                elif word == "define" and in_headers(macro[1]) is None:
                    outcome.macros.setdefault(macro[1], False)
        return outcome

    def _drop_include_guard(self, stack: list[list[Branch]], defined: str) -> None:
        last = stack[-1][-1] if len(stack) == 1 else None
        if last and self._steps[-1][1] is last and last.condition == f"!defined({defined})":
            last.condition = "1"

    def _find_arch_branch(self, branches: list[Branch], code: str) -> None:
        conditions = " ".join(branch.condition for branch in branches)
        if "__CUDA_ARCH__" not in conditions or re.search("HIP|ROCM", conditions):
            return
        on_hip = [_by_compiler(branch.condition, HOST) for branch in branches]
        taken = on_hip.index(True) if True in on_hip else len(branches)
        for branch, holds in zip(branches[: taken + 1], on_hip, strict=False):
            if "__CUDA_ARCH__" in branch.condition and _by_compiler(branch.condition, NVCC) != holds:
                instead = code[branches[taken].body : branches[taken].end] if taken < len(branches) else ""
                by_version = re.search(r"__CUDA_ARCH__\s*\)?\s*[<>=]", branch.condition)
                has_fallback = bool(by_version and len(branches) > 1 and not _GIVES_UP.fullmatch(instead))
                self.arch_branches.append(ArchBranch(branch.start, has_fallback))
                for one in branches:
                    one.stays = not has_fallback
                return


@functools.lru_cache(maxsize=8192)
def predefined(macro: str, name: str) -> Macro:
    """What the compiler, or any project's build for HIP, makes of a macro in the pass `name`."""
    if macro in _NVIDIA_MACROS:
        return name == NVCC and _NVIDIA_MACROS[macro]
    if _HIP_MACRO.fullmatch(macro):
        return name != NVCC and "1"
    if macro in ("HIP_FP8_TYPE_FNUZ", "HIP_FP8_TYPE_OCP"):  # both are 1 unless the target has one format
        native = hardware.TARGETS[name].fp8 if name in hardware.TARGETS else None
        return str(int(native is None or macro.endswith(native.upper())))
    if _DEVICE_MACRO.fullmatch(macro):
        own = (f"__{name}__", f"__{name[:-2].upper()}__", "__HIP_DEVICE_COMPILE__")
        return name not in (HOST, NVCC) and macro in own and "1"
    return None


def condition(text: str, lookup: Callable[[str], Macro]) -> bool | None:
    def is_defined(match: re.Match[str]) -> str:
        macro = lookup(match[1] or match[2])
        return "unknown" if macro is None else str(int(macro is not False))

    def spelling(name: str) -> str | None:
        macro = lookup(name)
        return "0" if macro is False else _DEFINED.sub(is_defined, macro) if isinstance(macro, str) else None

    text = re.sub(r"\b(?:and|or|not)\b", lambda word: _OPERATOR_WORDS[word[0]], text)
    value = constants.evaluate(_DEFINED.sub(is_defined, text), spelling)
    return None if value is None else bool(value)


def dead_in_all(outcomes: Sequence[Outcome]) -> list[tuple[int, int]]:
    """The spans that no pass of these compiles. Spans of different passes are nested or apart."""
    spans = {span for outcome in outcomes for span in outcome.dead}
    return sorted(span for span in spans if not any(outcome.is_live(span[0]) for outcome in outcomes))


def _by_compiler(text: str, name: str) -> bool | None:
    return condition(text, lambda macro: predefined(macro, name))


def _both(first: bool | None, second: bool | None) -> bool | None:
    if first is False or second is False:
        return False
    return first and second

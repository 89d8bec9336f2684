"""Names that stand for the wave's width or for a lane, and rules about where the width is not known."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator

from amdkernel.hardware import MAX_WORKGROUP_SIZE
from cudaport.preprocessor import HOST
from cudaport.rules import Hit
from cudaport.source import LAUNCH, RUN_TIME_WIDTH, Function, Passes, Source, word_start

_BUILT_IN = frozenset(
    {
        "warpSize",
        "C10_WARP_SIZE",
        "HIPCUB_WARP_THREADS",
        "__AMDGCN_WAVEFRONT_SIZE",
        "__AMDGCN_WAVEFRONT_SIZE__",
        "__builtin_amdgcn_wavefrontsize",
    }
)
_SOUNDS_LIKE_A_WIDTH = re.compile(
    r"(?i)(?:warp|wave(?:front)?)_?(?:size|width|sz)_*$|threads_?per_?wa(?:rp|ve)$"
)
_ONE_NAME = re.compile(r"[(\s]*(?:\w+::)*([A-Za-z_]\w*)[()\s]*")
_WORD = re.compile(r"(?<![.\w])(?<!->)[A-Za-z_]\w*")
_NEEDS_A_CONSTANT = re.compile(
    rf"{word_start('constexpr')}\s[^;=(){{}}]{{1,100}}=(?P<initialiser>[^;]{{1,200}})"
    rf"|{word_start('__shared__')}[^;\[=]{{1,100}}(?P<extent>\[[^;]{{1,200}})"
    rf"|(?:{word_start('static_assert')}|{word_start('__launch_bounds__')}|if constexpr)\s*"
    r"\((?P<argument>(?:[^();]|\([^();]{0,100}\)){1,200})"
    r"|<(?<=\w<)(?P<template>[\w\s,:*/+-]{1,200})>\s*(?:\(|::|<<<)"
)
_REMOVED_MACRO = re.compile(rf"{word_start('__')}(?:AMDGCN_WAVEFRONT_SIZE(?:__)?|HIP_PLATFORM_HCC__)\b")
_BLOCK = re.compile(r"dim3\s+(\w+)\s*(?:=\s*(?:dim3)?\s*)?[({]")
_DEEPEST = 8
_MOST_NAMES = 32


def scan(source: Source) -> Iterator[Hit]:
    yield from _removed_macros(source)
    yield from _constant_warp_size(source)
    if source.project.wave_size == 32:
        yield from _too_wide(source)
    for function in source.functions:
        if not function.on_device and LAUNCH.search(function.text):
            yield from _host_pass(source, function)
            yield from _large_blocks(source, function)


@functools.lru_cache(maxsize=256)
def width_names(source: Source, function: Function) -> frozenset[str]:
    """The words of `function` that follow the wave, directly or through macros and constants."""
    known = (word for word in function.words if word in _BUILT_IN or source.is_defined(word, function))
    return frozenset(word for word in known if _is_width(source, word, function.start))


def width_pattern(source: Source, function: Function) -> str:
    names = "|".join(sorted(width_names(source, function))) or "(?!)"
    return rf"(?<![.\w])(?<!->)(?:{names})\b"


def assigned_from(function: Function, pattern: str) -> set[str]:
    """The variables whose value matches `pattern`, and their copies."""
    names: set[str] = set()
    for name, value in function.assignments:
        if value.strip() in names or ("[" not in value and re.search(pattern, value)):
            names.add(name)
    return names


def lane_pattern(source: Source, function: Function) -> str:
    """Matches an expression that runs from 0 to the wave's last lane."""
    width, last = width_pattern(source, function), source.project.wave_size - 1
    literal = rf"|threadIdx\.x\s*(?:%\s*{last + 1}|&\s*(?:{last}|{last:#x}))\b"
    return rf"%\s*\(?\s*{width}|&\s*\(\s*{width}\s*-|\b__lane_id\b{literal}"


def expands_to(source: Source, name: str, offset: int, pattern: re.Pattern[str], passes: Passes = ()) -> bool:
    """Whether the macro or constant `name` certainly holds `pattern`, at any depth."""
    queue = [name]
    for word in queue:
        spellings = source.spellings(word, offset, passes)
        if spellings and all(map(pattern.search, spellings)):
            return True
        if len(spellings) == 1 and len(queue) < _MOST_NAMES:
            queue += [
                other for other in dict.fromkeys(_WORD.findall("".join(spellings))) if other not in queue
            ]
    return False


def _is_width(source: Source, name: str, offset: int, depth: int = 0) -> bool:
    spellings = source.spellings(name, offset)
    if not spellings or depth > _DEEPEST:
        return name in _BUILT_IN
    others = [_ONE_NAME.fullmatch(spelling) for spelling in spellings]
    if all(other and _is_width(source, other[1], offset, depth + 1) for other in others):
        return True
    return bool(_SOUNDS_LIKE_A_WIDTH.search(name)) and source.value(name, offset) == source.project.wave_size


def _constant_warp_size(source: Source) -> Iterator[Hit]:
    if not RUN_TIME_WIDTH.search(source.code) and not any(home.names_a_width for home in source.in_reach()):
        return
    for place in _NEEDS_A_CONSTANT.finditer(source.code):
        at, function, text = place.start(), source.function_at(place.start()), place[place.lastgroup or 0]
        words = (word for word in _WORD.findall(text) if source.is_defined(word, function))
        macros = (word for word in words if not _is_local_constexpr(source, function, word))
        direct = RUN_TIME_WIDTH.search(text)
        name = (
            direct[0]
            if direct
            else next((m for m in macros if expands_to(source, m, at, RUN_TIME_WIDTH)), "")
        )
        if name and not _has_own_warp_size(source, function, at):
            yield Hit(at, "constant-warp-size", f"{name} is used as a constant")


def _is_local_constexpr(source: Source, function: Function | None, name: str) -> bool:
    """Its own definition is where the compiler stops."""
    definitions = function.constants.get(name, []) if function else []
    return any(source.code.startswith("constexpr", offset) for offset, _ in definitions)


def _has_own_warp_size(source: Source, function: Function | None, offset: int) -> bool:
    """A template parameter or constant of that name hides the built-in."""
    return bool(source.spellings("warpSize", offset) or (function and "warpSize" in function.types))


def _too_wide(source: Source) -> Iterator[Hit]:
    """Groups of 32 fit in a wave of 64, but no group of 64 fits in a wave of 32."""
    for name, definitions in source.constants.items():
        for offset, spelling in definitions if _SOUNDS_LIKE_A_WIDTH.search(name) else ():
            live = [target for target in source.project.device_passes if source.is_live(offset, target)]
            if live and spelling == "64" and not re.search("(?i)max", name):
                yield Hit(offset, "mixed-width", f"{name} is 64, and a wave of {live[0]} has 32 lanes")


def _host_pass(source: Source, host: Function) -> Iterator[Hit]:
    """A launcher that sees other constants or branches than its kernel does."""
    for word in sorted(word for word in host.words if word not in host.constants and source.homes(word)):
        on_host = source.value(word, host.start, (HOST,))
        for target in source.project.device_passes if on_host is not None else ():
            on_device = source.value(word, host.start, (target,))
            if on_device not in (None, on_host):
                what = f"{word} is {on_host} in this host code, and {on_device} in {target}'s device code"
                yield Hit(host.start + _find(word, host.text), "host-pass", what)
                break
    for start, _ in source.passes[HOST].dead:
        if source.function_at(start) is host:
            for target in [name for name in source.project.device_passes if source.is_live(start, name)][:1]:
                yield Hit(start - 1, "host-pass", f"this host code has a branch for {target}")


def _find(word: str, text: str) -> int:
    return next(re.finditer(rf"(?<![A-Za-z_]){word}\b", text)).start()


def _large_blocks(source: Source, host: Function) -> Iterator[Hit]:
    """A count of warps times the wave's width, which was 1,024 threads or fewer on 32 lanes."""
    blocks = {
        block[1]: source.arguments(host.start + block.end(), ")" if block[0][-1] == "(" else "}")
        for block in _BLOCK.finditer(host.text)
    }
    for launch in re.finditer("<<<", host.text):
        at = host.start + launch.start()
        for block in source.arguments(at + len("<<<"), ">>>")[1:2]:
            sizes = blocks.get(block) or block.removeprefix("dim3").strip("(){}").split(",")
            threads = math.prod(source.value(size.strip(), at) or 1 for size in sizes)
            if threads > MAX_WORKGROUP_SIZE:
                yield Hit(at, "block-too-large", f"a launch of {threads:,} threads a block")


def _removed_macros(source: Source) -> Iterator[Hit]:
    for use in _REMOVED_MACRO.finditer(source.code):
        line = source.line_text(source.line_of(use.start()))
        if use[0] == "__HIP_PLATFORM_HCC__":
            if re.match(r"#\s*(?:el)?if", line) and not re.search(
                "__HIP_PLATFORM_AMD__|__HIPCC__|USE_ROCM", line
            ):
                yield Hit(
                    use.start(), "removed-macro", f"ROCm 6 removed {use[0]}", "Test __HIP_PLATFORM_AMD__."
                )
        elif not source.homes(use[0]) and not re.search(rf"(?:defined|ifn?def)[\s(]*{use[0]}", source.code):
            yield Hit(use.start(), "removed-macro", f"Current compilers do not define {use[0]}")

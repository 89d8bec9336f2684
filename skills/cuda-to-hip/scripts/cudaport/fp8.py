"""Rules about the two FP8 families: FNUZ on gfx942, and OCP on NVIDIA, gfx950 and RDNA 4."""

from __future__ import annotations

import re
from collections.abc import Iterator

from amdkernel.hardware import Target
from cudaport import widths
from cudaport.preprocessor import HOST
from cudaport.rules import Hit
from cudaport.source import Function, Source

_MENTION = re.compile(r"8(?:(?<=[fF][pP]8)|(?<=loat8)|F_)|4[mM]3")
_FORMATS = {
    "fnuz": re.compile(r"(?i)e[45]m[23]_?fnuz"),
    "ocp": re.compile(r"(?i)e[45]m[23](?:fn)?(?:_ocp|_t)?\b"),
}
_NVIDIA_NAME = re.compile(
    r"(?=[_CkF])\b(?:__nv_fp8\w*_e[45]m[23]|__nv_cvt_\w*fp8\w*|__NV_E[45]M[23]|CUDA_R_8F_E[45]M[23]"
    r"|k?Float8_(?:e4m3fn|e5m2))\b"
)
# These instructions use the target's own format.
_NATIVE = re.compile(r"__builtin_amdgcn_cvt_(?:pk|sr)_fp8_f32")
# The largest E4M3 value of each family. Projects lower FNUZ's to 224 for accuracy.
_MAXIMA = {
    "fnuz": re.compile(r"2(?<![\w.]2)(?:40|24)\.0*f?(?!\w)"),
    "ocp": re.compile(r"448(?<![\w.]448)\.0*f?(?!\w)"),
}
_NAMES_A_MAXIMUM = re.compile(r"(?i)(?=.*(?:fp8|e4m3))(?!.*(?:uz|ocp|fn\b)).*max")


def scan(source: Source) -> Iterator[Hit]:
    if not _MENTION.search(source.code):
        return
    for target in source.project.targets:
        if target.fp8 == "fnuz":
            yield from _nvidia_types(source, target)
        if target.fp8:
            yield from _named_maxima(source, target, target.fp8)
            yield from _host_aliases(source, target)
            for function in source.functions:
                yield from _maxima_in(source, function, target)


def _nvidia_types(source: Source, target: Target) -> Iterator[Hit]:
    """One finding for each function, which is the unit of work."""
    first: dict[Function | None, re.Match[str]] = {}
    for use in _NVIDIA_NAME.finditer(source.code):
        if source.is_live(use.start(), target.name):
            first.setdefault(source.function_at(use.start()), use)
    return (Hit(use.start(), "fp8-format", use[0]) for use in first.values())


def _named_maxima(source: Source, target: Target, native: str) -> Iterator[Hit]:
    """A constant such as FP8_MAX, in a file that has no value for the target's own format."""
    if _live(source, _MAXIMA[native], target, 0, len(source.code)):
        return
    for name, definitions in source.constants.items():
        for offset, spelling in definitions if _NAMES_A_MAXIMUM.match(name) else ():
            if source.is_live(offset, target.name) and _MAXIMA[_other(native)].search(spelling):
                yield _wrong_maximum(offset, f"{name} is {spelling}", target, native)


def _maxima_in(source: Source, function: Function, target: Target) -> Iterator[Hit]:
    if not function.on_device or not _MENTION.search(function.text):
        return
    if not any(_use(source, function, pattern, target) for pattern in _MAXIMA.values()):
        return
    formats = {name for name, pattern in _FORMATS.items() if _use(source, function, pattern, target)}
    if not formats and target.fp8 and _use(source, function, _NATIVE, target):
        formats = {target.fp8}
    if len(formats) != 1 or _use(source, function, _MAXIMA[used := formats.pop()], target):
        return
    if wrong := _use(source, function, _MAXIMA[_other(used)], target):
        spelling = source.definition(wrong[0], wrong.start(), (target.name,))
        what = f"{wrong[0]} is {spelling}" if spelling else wrong[0]
        yield _wrong_maximum(wrong.start(), what, target, used)


def _host_aliases(source: Source, target: Target) -> Iterator[Hit]:
    """HIP's header offers the host both families, so a type chosen by HIP_FP8_TYPE_* can differ by pass."""
    for name, definitions in source.constants.items():
        offset = definitions[0][0]
        host, device = (_family(source.definition(name, offset, (one,))) for one in (HOST, target.name))
        if host and device and host != device:
            users = (f for f in source.functions if not f.on_device and name in f.words)
            if user := next(users, None):
                what = f"{name} is {host.upper()} in {user.name}, and {device.upper()} on {target.name}"
                yield Hit(offset, "host-pass", what, "On the host, choose the type from gcnArchName.")


def _family(spelling: str | None) -> str | None:
    return next((name for name, pattern in _FORMATS.items() if pattern.search(spelling or "")), None)


def _use(
    source: Source, function: Function, pattern: re.Pattern[str], target: Target
) -> re.Match[str] | None:
    """The first place in `function` that holds `pattern` on that target, itself or through a name."""
    names = [
        word
        for word in function.words
        if source.homes(word) and widths.expands_to(source, word, function.start, pattern, (target.name,))
    ]
    span = (function.start, function.start + len(function.text))
    named = re.compile(rf"\b(?:{'|'.join(names)})\b")
    return _live(source, pattern, target, *span) or (_live(source, named, target, *span) if names else None)


def _live(
    source: Source, pattern: re.Pattern[str], target: Target, start: int, end: int
) -> re.Match[str] | None:
    return next(
        (m for m in pattern.finditer(source.code, start, end) if source.is_live(m.start(), target.name)), None
    )


def _other(family: str) -> str:
    return "ocp" if family == "fnuz" else "fnuz"


def _wrong_maximum(offset: int, what: str, target: Target, used: str) -> Hit:
    return Hit(offset, "fp8-maximum", f"{what}, and on {target.name} the format is {used.upper()}")

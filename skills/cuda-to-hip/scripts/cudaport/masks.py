"""Rules about lane masks, which have 64 bits in HIP."""

from __future__ import annotations

import re
from collections.abc import Iterator

from cudaport import widths
from cudaport.rules import Hit
from cudaport.source import Function, Source, word_start

_BUILTIN = word_start("__")
LANE_MASK = re.compile(rf"{_BUILTIN}(?:(?:ballot|match_any|match_all)(?:_sync)?|activemask)\s*\(")
_SYNC_CALL = re.compile(
    rf"({_BUILTIN}(?:(?:shfl(?:_up|_down|_xor)?|ballot|any|all|uni|match_\w+|reduce_\w+)_sync|syncwarp))\s*\("
)
_PLAIN_SHUFFLE = re.compile(rf"({_BUILTIN}shfl(?:_up|_down|_xor)?)\s*\(")
_FULL_MASKS = (2**32 - 1, 2**64 - 1, -1)
_INT32 = r"(?<!long )\b(?:unsigned\s+int|unsigned|u?int|(?:std::)?u?int32_t)\b(?!\s+long)"
_INT32_TYPE = re.compile(r"(?:(?:un)?signed )?int|unsigned|uint|(?:std::)?u?int32_t")
_INT32_LITERAL = re.compile(r"[(~\-\s]*(?:0[xX][\da-fA-F]{1,8}|\d{1,10})[uU]?[)\s]*|UINT(?:32)?_MAX")
_ONLY_A_MASK = re.compile(r"__activemask\s*\(\s*\)\s*[,)]")
_OPENS_EXCHANGE = re.compile(r"(?:_sync|__syncwarp)\s*\(\s*$")
_OWN_HALF = re.compile(
    r"__ballot(?:_sync)?\s*\((?:[^();]|\((?:[^();]|\([^();]*\))*\))*\)\s*>>\s*\(\s*__lane_id\(\)\s*&\s*32u?\s*\)"
)
_BIT_FUNCTION = r"\b__(?:popc|ffs|clz|brev|builtin_(?:popcount|ffs|clz|ctz))"
# These two match the text backwards: a search for a pattern that ends in $ starts at every character.
_STORED_IN = re.compile(r"\n?~?\s*=[|&^]?\s*(?:\][^\[\]]*\[\s*)?(\w+)")
_OPERAND = re.compile(r"\)(?:[^()]|\)[^()]*\()*\([\w.]*|[\w.]+")
_SHIFT = re.compile(r"(?<![<>])(<<|>>)\s*(\((?:[^();]|\([^();]{0,100}\)){1,100}\)|\w+(?:\(\))?)")
_CAST_BEFORE = re.compile(r"(?:long|64_t|size_t|_t|Mask\w*)\s*[)>]\s*~?$")
_DEEPEST = 8


def scan(source: Source) -> Iterator[Hit]:
    is_wide = source.project.wave_size == 64
    for call in _SYNC_CALL.finditer(source.code):
        mask = next(iter(source.arguments(call.end())), "")
        if mask and _is_32_bits(source, mask, call.start()):
            yield Hit(call.start(), "mask-32", f"{call[1]} has the 32-bit mask {mask}")
        elif mask and is_wide and source.value(mask, call.start()) == 0xFFFFFFFF:
            yield Hit(call.start(), "half-mask", f"{call[1]} has the mask {mask}")
    for call in _PLAIN_SHUFFLE.finditer(source.code):
        first, *rest = source.arguments(call.end()) or [""]
        if len(rest) > 1 and source.value(first, call.start()) in _FULL_MASKS:
            yield Hit(call.start(), "shuffle-arguments", f"{call[1]} is given the mask {first}")
    if is_wide:
        yield from _narrow_ballots(source)
        for function in source.functions:
            if function.on_device:
                yield from _narrow_shifts(source, function)


def suits_groups_of_32(source: Source, offset: int) -> bool:
    """The lane mask here only names a call's lanes, or is cut down to the caller's own half of the wave."""
    if _ONLY_A_MASK.match(source.code, offset):
        return bool(_OPENS_EXCHANGE.search(_before(source, offset)))
    return bool(_OWN_HALF.match(source.code, offset) and _narrowing(source, offset))


def mask_macros(source: Source, function: Function) -> list[str]:
    """The macros in `function` that give a ballot."""
    named = (word for word in function.words if word.isupper() and source.homes(word))
    starts_with_one = re.compile(r"^\(*(?:__ballot|__match_a)")
    return sorted(word for word in named if widths.expands_to(source, word, function.start, starts_with_one))


def operand_before(text: str, end: int) -> str:
    operand = _OPERAND.match(text[max(end - 120, 0) : end].rstrip()[::-1])
    return " ".join(operand[0][::-1].split()) if operand else ""


def _is_32_bits(source: Source, expression: str, offset: int, depth: int = 0) -> bool:
    if _INT32_LITERAL.fullmatch(expression) or re.match(rf"\(?\s*{_INT32}\s*[)(]", expression):
        return True
    if not re.fullmatch(r"\w+", expression) or depth > _DEEPEST:
        return False
    if (kind := source.declared_type(expression, offset)) not in (None, "auto"):
        return _is_32_bit_type(source, kind, offset)
    definition = source.definition(expression, offset)
    return bool(definition and _is_32_bits(source, definition, offset, depth + 1))


def _is_32_bit_type(source: Source, kind: str | None, offset: int) -> bool:
    for _ in range(_DEEPEST):
        if kind is None or _INT32_TYPE.fullmatch(kind):
            break
        kind = source.definition(kind, offset)
    return bool(kind and _INT32_TYPE.fullmatch(kind))


def _narrow_ballots(source: Source) -> Iterator[Hit]:
    uses = [(use.start(), use[0].rstrip("( ")) for use in LANE_MASK.finditer(source.code)]
    for owner in source.functions:
        for name in mask_macros(source, owner) if owner.on_device else ():
            uses += [(owner.start + use.start(), name) for use in re.finditer(rf"\b{name}\b", owner.text)]
    followed = set()
    for offset, name in uses:
        if suits_groups_of_32(source, offset):
            continue
        function = source.function_at(offset)
        if how := _narrowing(source, offset):
            yield Hit(offset, "ballot-32", f"{name} {how}")
        elif function and (stored := _stored_in(source, offset)) and (function, stored) not in followed:
            followed.add((function, stored))
            later = offset - function.start
            for use in re.compile(rf"\b{stored}\b(?!\s*(?:>>|&|=|\[|!=))").finditer(function.text, later):
                if how := _narrowing(source, function.start + use.start()):
                    yield Hit(function.start + use.start(), "ballot-32", f"{stored} {how}")


def _narrowing(source: Source, offset: int) -> str:
    """How the value at `offset` is cut to 32 bits, if it is."""
    stored, before = _stored_in(source, offset), _before(source, offset)
    if stored and _is_32_bits(source, stored, offset):
        return f"is kept in the 32-bit {stored}"
    if narrow := re.search(rf"({_BIT_FUNCTION}|\({_INT32}\)|static_cast<{_INT32}>)\s*\(?\s*~?$", before):
        return f"goes through {narrow[1]}"
    function = source.function_at(offset)
    if function and re.search(r"\breturn\s*$", before):
        words = re.findall(r"\w+", re.sub("<.*>", "", function.text.partition(f"{function.name}(")[0][-200:]))
        if "long" not in words and any(_is_32_bit_type(source, word, offset) for word in words[-3:]):
            return "is returned in 32 bits"
    return ""


def _narrow_shifts(source: Source, function: Function) -> Iterator[Hit]:
    """A 32-bit value shifted by a lane's number. Widening the result afterwards comes too late."""
    text = function.text
    if "<<" not in text and ">>" not in text:
        return
    votes = any(not suits_groups_of_32(source, function.start + m.start()) for m in LANE_MASK.finditer(text))
    lane = widths.lane_pattern(source, function)
    reduced = rf"(?:{lane})(?![^;]*[/%&>])"
    names = widths.assigned_from(function, rf"{reduced}|\b__ffsll\b") | widths.width_names(source, function)
    if votes or mask_macros(source, function):
        within_32 = widths.assigned_from(function, r"%\s*32|&\s*(?:31|0x1[fF])")
        names |= {word for word in function.words if "lane" in word.lower()} - within_32
    for shift in _SHIFT.finditer(text):
        count, value = shift[2], operand_before(text, shift.start())
        is_lane = re.search(reduced, count) or (
            names.intersection(re.findall(r"\w+", count)) and not re.search(r"[/%&>]", count)
        )
        at = function.start + shift.start()
        if not is_lane or _CAST_BEFORE.search(_before(source, at).rstrip().removesuffix(value)[-40:]):
            continue
        is_truth = re.fullmatch(r"\([^()?]*(?:[=!]=|\s[<>]=?\s)[^()?]*\)", value)
        if is_truth or _is_32_bits(source, value, at):
            what = f"{value} {shift[1]} {count} is a 32-bit shift"
            yield Hit(at, "ballot-32", what, "Widen the value before the shift, as in 1ull << lane.")


def _stored_in(source: Source, offset: int) -> str:
    match = _STORED_IN.match(_before(source, offset)[::-1])
    return match[1][::-1] if match else ""


def _before(source: Source, offset: int) -> str:
    return source.code[max(offset - 200, 0) : offset]

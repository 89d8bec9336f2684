"""Work out integer constants, as far as the text alone allows."""

from __future__ import annotations

import ast
import functools
import operator
import re
from collections.abc import Callable, Iterator

_DEFINITION = re.compile(
    r"#[ \t]*define[ \t]+(?P<macro>\w+)(?:\([^()\n]{0,200}\))?[ \t]+(?P<body>(?:\\\n|[^\n])+)"
    r"|c(?<!\wc)onst(?:expr)?\s+(?:[\w:]+\s+){1,4}(?P<constant>\w+)\s*=\s*(?P<value>[^;{}]{1,200});"
    r"|t(?<!\wt)ypedef\s+(?P<old>[\w: ]{1,100})\s(?P<typedef>\w+)\s*;"
    r"|u(?<!\wu)sing\s+(?P<alias>\w+)\s*=\s*(?P<type>[^;{}]{1,200});"
)
_TOKEN = re.compile(
    r"sizeof\s*\(([^()]*)\)|\b(0[xX][\da-fA-F']+|\d[\d']*)[uUlL]*\b|\b(?:\w+::)*([A-Za-z_]\w*)(?:\(\))?"
)
_CAST = re.compile(r"\((?:unsigned|int|unsigned int|size_t|uint32_t)\)|\bstatic_cast<[\w ]+>")
_TYPE_BYTES = {
    1: r"bool|u?char|u?int8_t|__nv_fp8_\w+",
    2: r"u?short|u?int16_t|(?:__)?half|(?:__)?nv_bfloat16",
    4: r"float|u?int|unsigned|u?int32_t|(?:__)?half2|(?:__)?nv_bfloat162",
    8: r"double|long|size_t|u?int64_t|float2|u?int2",
    16: r"float4|u?int4|double2",
}
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: lambda value, bits: value << min(bits, 64),
    ast.RShift: operator.rshift,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_MOST_LOOKUPS = 64
_LONGEST_EXPRESSION = 1000


def definitions(code: str) -> Iterator[tuple[int, str, str]]:
    """The offset, name and spelling of each macro, constant and type alias."""
    for match in _DEFINITION.finditer(code):
        name = match["macro"] or match["constant"] or match["typedef"] or match["alias"]
        spelling = match["body"] or match["value"] or match["old"] or match["type"]
        yield match.start(), name, " ".join(spelling.replace("\\\n", " ").split())


def type_bytes(name: str) -> int | None:
    last = (name.split() or [""])[-1].removeprefix("std::")
    return next((size for size, names in _TYPE_BYTES.items() if re.fullmatch(names, last)), None)


def evaluate(expression: str, lookup: Callable[[str], str | None]) -> int | None:
    lookups = iter(range(_MOST_LOOKUPS))  # ends definitions that go round in a circle

    def value_of(text: str) -> int | None:
        if len(text) > _LONGEST_EXPRESSION:
            return None
        return _calculate(_TOKEN.sub(substitute, _CAST.sub("", text)))

    def substitute(token: re.Match[str]) -> str:
        if token[1] is not None:
            return str(type_bytes(token[1]))
        if token[2]:
            return token[2].replace("'", "")
        definition = lookup(token[3]) if next(lookups, None) is not None else None
        return f"({value_of(definition)})" if definition else "None"

    return value_of(expression)


@functools.lru_cache(maxsize=4096)
def _calculate(text: str) -> int | None:
    if re.search(r"[\d)]\s*[(\[]|[\"'{]|\bis\b", text):
        return None
    python = re.sub(r"!(?!=)", " not ", text.replace("&&", " and ").replace("||", " or "))
    try:
        return _node_value(ast.parse(" ".join(python.split()), mode="eval").body)
    except (SyntaxError, ValueError, ArithmeticError, RecursionError, MemoryError):
        return None


def _node_value(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value=int(number)):
            return number
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            first, second = _node_value(left), _node_value(right)
            return None if first is None or second is None else int(_OPERATORS[type(op)](first, second))
        case ast.UnaryOp(sign, operand) if (value := _node_value(operand)) is not None:
            return {ast.Not: int(not value), ast.USub: -value, ast.Invert: ~value}.get(type(sign), value)
        case ast.BoolOp(kind, operands):
            deciding = isinstance(kind, ast.Or)
            values = [_node_value(one) for one in operands]
            if any(one is not None and bool(one) == deciding for one in values):
                return int(deciding)
            return None if None in values else int(not deciding)
    return None

"""Integer arithmetic, including integers that are wider than a register."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from amdkernel.emulator.translate import floats
from amdkernel.emulator.translate.calls import Call, elementwise, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir_types import Type, Untranslatable

_SWAPPED = {"ugt": "ult", "uge": "ule", "sgt": "slt", "sge": "sle"}


def compare(code: Code, predicate: str, a: Register, b: Register, bits: int) -> Register:
    if predicate in _SWAPPED:
        return code.compute(_SWAPPED[predicate], (b, a), bits)
    return code.compute(predicate, (a, b), bits)


def resize(
    code: Code, value: Sequence[Register], source: Type, target: Type, is_signed: bool
) -> list[Register]:
    if is_signed and source.bits < target.bits <= 64:
        return [code.sign_extend(value[0], source.bits, target.bits)]
    if is_signed and source.bits < target.bits:
        return code.repack(
            [*value, *[_signs(code, value, source)] * len(target.widths)],
            [*source.widths, *[64] * len(target.widths)],
            target.widths,
        )
    return code.repack(value, source.widths, target.widths)


def _signs(code: Code, value: Sequence[Register], kind: Type) -> Register:
    return code.sign_extend(code.field(value[-1], kind.widths[-1] - 1, 1), 1, 64)


def wide(code: Code, name: str, a: Sequence[Register], b: Sequence[Register], kind: Type) -> list[Register]:
    """An operation or a comparison on integers of more than 64 bits."""
    widths, zero = kind.widths, code.constant(0)
    if name in ("and", "or", "xor"):
        return [code.integer(name, *parts) for parts in zip(a, b, widths, strict=True)]
    if name in ("eq", "ne"):
        differences = (code.integer("xor", *parts) for parts in zip(a, b, widths, strict=True))
        any_bit = functools.reduce(lambda x, y: code.integer("or", x, y, 64), differences)
        return [code.compute(name, (any_bit, zero), 64)]
    if name in ("shl", "lshr", "ashr") and (count := code.known(b[0])) is not None:
        if name == "shl":
            return code.repack([zero, *a], [count, *widths], widths) if count else list(a)
        fill = [_signs(code, a, kind) if name == "ashr" else zero] * len(a)
        return code.repack([*a, *fill], [*widths, *[64] * len(a)], [*[1] * count, *widths])[count:]
    if len(widths) == 2 and name in ("add", "sub", "mul"):
        low = code.integer(name, a[0], b[0], 64)
        if name == "mul":
            cross = code.integer(
                "add", code.integer("mul", a[0], b[1], 64), code.integer("mul", a[1], b[0], 64), 64
            )
            return [low, code.integer("add", cross, code.integer("mul_high", a[0], b[0], 64), widths[1])]
        carry = compare(code, "ult" if name == "add" else "ugt", low, a[0], 64)
        return [low, code.integer(name, code.integer(name, a[1], b[1], widths[1]), carry, widths[1])]
    if len(widths) == 2 and name[1:] in ("lt", "le", "gt", "ge"):
        low = compare(code, f"u{name[1:]}", a[0], b[0], 64)
        return [
            code.select(compare(code, "eq", a[1], b[1], 64), low, compare(code, name, a[1], b[1], widths[1]))
        ]
    raise Untranslatable(f"{name} on {kind.bits}-bit integers")


@elementwise("([su]m(?:in|ax))")
def _extreme(code: Code, call: Call) -> Register:
    return code.integer(call.match[1], call[0], call[1], call.type.bits)


@elementwise("(ctpop|ctlz|cttz)")
def _count_bits(code: Code, call: Call) -> Register:
    return code.compute(call.match[1], (call[0],), call.type.bits)


@elementwise("abs")
def _absolute(code: Code, call: Call) -> Register:
    return code.integer(
        "smax", call[0], code.integer("sub", code.constant(0), call[0], call.type.bits), call.type.bits
    )


@elementwise("(bswap|bitreverse)")
def _reverse(code: Code, call: Call) -> Register:
    unit = 8 if call.match[1] == "bswap" else 1
    return code.pack(code.repack([call[0]], [call.type.bits], [unit] * (call.type.bits // unit))[::-1], unit)


@elementwise("(fshl|fshr|alignbyte)")
def _funnel_shift(code: Code, call: Call) -> Register:
    bits, is_left = call.type.bits, call.match[1] == "fshl"
    count = code.with_number("shl", call[2], 3) if call.match[1] == "alignbyte" else call[2]
    count = code.with_number(
        "and" if bits & bits - 1 == 0 else "urem", count, bits - (bits & bits - 1 == 0), bits
    )
    rest = code.integer("sub", code.constant(bits), count, bits)
    high = code.integer("shl", call[0], count if is_left else rest, bits)
    low = code.integer("lshr", call[1], rest if is_left else count, bits)
    return code.select(
        code.with_number("eq", count, 0, bits), call[0 if is_left else 1], code.integer("or", high, low, bits)
    )


@elementwise("([su])cmp")
def _three_way(code: Code, call: Call) -> Register:
    above, below = (
        compare(code, call.match[1] + way, call[0], call[1], call.types[0].bits) for way in ("gt", "lt")
    )
    return code.integer("sub", above, below, call.type.bits)


def _overflows(code: Code, sign: str, name: str, a: Register, b: Register, bits: int) -> Register:
    result = code.integer(name, a, b, bits)
    if name == "mul":
        divisor = code.with_number("umax", a, 1, bits)
        is_wrong = code.compute("ne", (code.integer(f"{sign}div", result, divisor, bits), b), bits)
        return code.integer("and", is_wrong, code.with_number("ne", a, 0, bits), 1)
    moved_back = compare(code, sign + ("lt" if name == "add" else "gt"), result, a, bits)
    return code.integer("xor", moved_back, code.field(b, bits - 1, 1), 1) if sign == "s" else moved_back


@model("([su])(add|sub|mul).with.overflow")
def _with_overflow(code: Code, call: Call) -> list[Register]:
    bits, pairs = call.types[0].scalar.bits, list(zip(*call.arguments, strict=True))
    results = [code.integer(call.match[2], a, b, bits) for a, b in pairs]
    return results + [_overflows(code, call.match[1], call.match[2], a, b, bits) for a, b in pairs]


@elementwise("([su])(add|sub).sat")
def _saturating(code: Code, call: Call) -> Register:
    sign, name, bits = call.match[1], call.match[2], call.type.bits
    limit = code.constant((1 << bits) - 1 if name == "add" else 0)
    if sign == "s":
        limit = code.with_number("add", code.field(call[0], bits - 1, 1), (1 << bits - 1) - 1, bits)
    overflows = _overflows(code, sign, name, call[0], call[1], bits)
    return code.select(overflows, limit, code.integer(name, call[0], call[1], bits))


def _part(code: Code, word: Register, shift: int, bits: int, is_signed: bool) -> Register:
    """Extended to 64 bits."""
    value = code.field(word, shift, bits)
    return code.sign_extend(value, bits, 64) if is_signed else value


@model("mul(hi)?.([iu])24")
def _multiply_24(code: Code, call: Call) -> list[Register]:
    a, b = (_part(code, call[side], 0, 24, call.match[2] == "i") for side in (0, 1))
    return [code.field(code.integer("mul", a, b, 64), 32 if call.match[1] else 0, call.type.bits)]


@model("([su])bfe")
def _bit_field(code: Code, call: Call) -> list[Register]:
    bits, shift = call.type.bits, "ashr" if call.match[1] == "s" else "lshr"
    width = code.with_number("and", call[2], bits - 1)
    rest = code.integer("sub", code.constant(bits), width)
    raised = code.integer("shl", code.integer(shift, call[0], call[1], bits), rest, bits)
    return [
        code.select(
            code.with_number("eq", width, 0), code.constant(0), code.integer(shift, raised, rest, bits)
        )
    ]


@model("(s|u|su)dot([248])")
def _dot(code: Code, call: Call) -> list[Register]:
    is_mixed, bits = call.match[1] == "su", 32 // int(call.match[2])
    sides = (1, 3) if is_mixed else (0, 1)
    signs = [bool(code.immediate(call[side - 1])) if is_mixed else call.match[1] == "s" for side in sides]
    words = [code.repack(call.arguments[side], call.types[side].widths, [32])[0] for side in sides]
    total = _part(code, call[-2], 0, 32, call.match[1] != "u")
    for shift in range(0, 32, bits):
        a, b = (_part(code, word, shift, bits, sign) for word, sign in zip(words, signs, strict=True))
        total = code.integer("add", total, code.integer("mul", a, b, 64), 64)
    if code.immediate(call[-1]):
        low, high = (0, 2**32 - 1) if call.match[1] == "u" else (-(2**31), 2**31 - 1)
        total = code.with_number("smin", code.with_number("smax", total, low, 64), high, 64)
    return [code.field(total, 0, 32)]


@model("perm")
def _permute(code: Code, call: Call) -> list[Register]:
    return [permute_bytes(code, call[0], call[1], call[2])]


def permute_bytes(code: Code, high: Register, low: Register, selectors: Register) -> Register:
    """Selectors 0 to 7 pick a byte, 8 to 11 a half's sign, 12 gives 0x00 and the rest 0xFF."""
    both = code.pack([low, high], 32)
    picked = []
    for selector in code.repack([selectors], [32], [8] * 4):
        if (known := code.known(selector)) is not None and known < 8:
            picked.append(code.field(high if known > 3 else low, 8 * (known % 4), 8))
            continue
        byte = code.field(code.integer("lshr", both, code.with_number("shl", selector, 3), 64), 0, 8)
        sign_at = code.with_number("add", code.with_number("shl", selector, 4), 15)
        sign = code.sign_extend(code.field(code.integer("lshr", both, sign_at, 64), 0, 1), 1, 8)
        fixed = code.sign_extend(code.with_number("ne", selector, 12), 1, 8)
        other = code.select(code.with_number("ult", selector, 12), sign, fixed)
        picked.append(code.select(code.with_number("ult", selector, 8), byte, other))
    return code.pack(picked, 8)


@model("bitop3")
def _truth_table(code: Code, call: Call) -> list[Register]:
    bits, result = call.type.bits, code.constant(0)
    for row in (row for row in range(8) if code.immediate(call[3]) >> row & 1):
        a, b, c = (code.with_number("xor", call[n], (row >> 2 - n & 1) - 1, bits) for n in range(3))
        result = code.integer(
            "or", result, code.integer("and", code.integer("and", a, b, bits), c, bits), bits
        )
    return [result]


@model("vector.reduce.(add|mul|and|or|xor|[su]min|[su]max|fadd|fmul|fmin|fmax)")
def _reduce(code: Code, call: Call) -> list[Register]:
    values = [value for argument in call.arguments for value in argument]
    return [functools.reduce(lambda a, b: combine(code, call.match[1], call.type, a, b), values)]


def combine(code: Code, name: str, kind: Type, a: Register, b: Register) -> Register:
    if name.startswith("f"):
        return floats.arithmetic(code, {"fmin": "minnum", "fmax": "maxnum"}.get(name, name), kind.kind, a, b)
    return code.integer({"min": "smin", "max": "smax"}.get(name, name), a, b, kind.bits)

"""Floating-point arithmetic and conversions. 16-bit types compute in fp32 and round, as the hardware does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial

from amdkernel import hardware
from amdkernel.emulator.translate.calls import Call, elementwise, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir import float_bits
from amdkernel.emulator.translate.ir_types import FLOAT_BITS, Type

_IEEE, _NAN_ONLY, _FNUZ, _FINITE = range(4)  # Format::Specials in runtime/machine.h
# Exponent bits, mantissa bits, bias, and which codes are not numbers.
_FORMATS = {
    "half": (5, 10, 15, _IEEE),
    "bfloat": (8, 7, 127, _IEEE),
    "fp8": (4, 3, 7, _NAN_ONLY),
    "bf8": (5, 2, 15, _IEEE),
    "fp8 fnuz": (4, 3, 8, _FNUZ),
    "bf8 fnuz": (5, 2, 16, _FNUZ),
    "fp6": (2, 3, 1, _FINITE),
    "bf6": (3, 2, 3, _FINITE),
    "fp4": (2, 1, 1, _FINITE),
}
BITS = {**FLOAT_BITS, "fp8": 8, "bf8": 8, "fp6": 6, "bf6": 6, "fp4": 4}
KINDS = {"f16": "half", "bf16": "bfloat", "f32": "float", "f64": "double"}
_PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true"


def convert(code: Code, value: Register, source: str, target: str, seed: Register | None = None) -> Register:
    """Between any two of `BITS`, rounding to nearest even. FP8 means the target GPU's own kind.

    A `seed` of 32 random bits makes the rounding of a double stochastic.
    """
    if source == target:
        return value
    if source == "bfloat":
        return convert(code, code.with_number("shl", value, 16), "float", target)
    if source == "half":
        return convert(code, code.compute("half_to_float", (value,)), "float", target)
    if source == "float" and target in FLOAT_BITS:
        return code.compute(f"float_to_{target}", (value,))
    if source == "float":
        return convert(code, code.compute("float_to_double", (value,)), "double", target)
    if source != "double":
        return convert(code, code.compute("decode", (value,), *_format(code, source)), "double", target)
    if target == "float":
        return code.compute("double_to_float", (value,))
    if _format(code, target)[3] == _FINITE:
        largest = 2.0 ** (2 ** _FORMATS[target][0] - 1 - _FORMATS[target][2]) * (
            2 - 0.5 ** _FORMATS[target][1]
        )
        value = code.compute("minnum", (value, number(code, largest, "double")), 64)
        value = code.compute("maxnum", (value, number(code, -largest, "double")), 64)
    if seed is not None:
        return code.compute("encode_stochastically", (value, seed), *_format(code, target))
    return code.compute("encode", (value,), *_format(code, target), 0)


def _format(code: Code, name: str) -> tuple[int, int, int, int]:
    is_fnuz = name in ("fp8", "bf8") and hardware.TARGETS[code.arch].fp8 == "fnuz"
    return _FORMATS[f"{name} fnuz" if is_fnuz else name]


def number(code: Code, value: float, kind: str) -> Register:
    return code.constant(float_bits(value, kind))


def wide_kind(kind: str) -> str:
    return "double" if kind == "double" else "float"


def arithmetic(code: Code, name: str, kind: str, *operands: Register) -> Register:
    wide = "double" if name == "fma" and BITS[kind] == 16 else wide_kind(kind)  # or it would round twice
    result = code.compute(name, [convert(code, operand, kind, wide) for operand in operands], BITS[wide])
    return convert(code, result, wide, kind)


def compare(code: Code, predicate: str | int, kind: str, a: Register, b: Register) -> Register:
    wide = wide_kind(kind)
    outcomes = _PREDICATES.split().index(predicate) if isinstance(predicate, str) else predicate
    return code.compute("fcmp", [convert(code, x, kind, wide) for x in (a, b)], BITS[wide], outcomes)


def cast(code: Code, opcode: str, value: Register, source: Type, target: Type) -> Register:
    if opcode in ("fpext", "fptrunc"):
        return convert(code, value, source.kind, target.kind)
    if opcode in ("fptosi", "fptoui"):
        if target.bits >= 32 or (source.kind, target.bits) == ("half", 16):
            return _to_integer(code, opcode, value, source.kind, target.bits)
        # Out of range this is undefined, and kernels rely on what the compiler does: it converts to 32 bits.
        return code.field(_to_integer(code, "fptosi", value, source.kind, 32), 0, target.bits)
    wide = "float" if target.kind == "float" else "double"
    return convert(code, code.compute(opcode, (value,), BITS[wide], source.bits), wide, target.kind)


def _to_integer(code: Code, opcode: str, value: Register, kind: str, bits: int) -> Register:
    """Saturates."""
    wide = wide_kind(kind)
    return code.compute(opcode, (convert(code, value, kind, wide),), BITS[wide], bits)


def power_of_two(code: Code, exponent: Register) -> Register:
    """An E8M0 scale as a double."""
    scale = code.with_number("shl", code.with_number("add", exponent, 1023 - 127), 52, 64)
    return code.select(code.with_number("eq", exponent, 255), number(code, math.nan, "double"), scale)


@elementwise("(sqrt|floor|ceil|trunc|rint|round|exp|exp2|log2|log10|pow|minnum|maxnum|fma)")
def _same_name(code: Code, call: Call) -> Register:
    return arithmetic(code, call.match[1], call.type.kind, *(argument[0] for argument in call.arguments))


@elementwise("(fmuladd|fmad.ftz|nearbyint|roundeven|minimumnum|maximumnum|fdiv.fast)")
def _other_name(code: Code, call: Call) -> Register:
    names = {"nearbyint": "rint", "roundeven": "rint", "minimumnum": "minnum", "maximumnum": "maxnum"}
    name = {**names, "fdiv.fast": "fdiv"}.get(call.match[1], "fma")
    return arithmetic(code, name, call.type.kind, *(argument[0] for argument in call.arguments))


@model("(log|sin|cos)")
def _log_or_sine(code: Code, call: Call) -> list[Register]:
    """The hardware's logarithm is to base 2, and its angles are in turns."""
    name, kind, values = call.match[1], call.type.scalar.kind, call.arguments[0]
    if f"@llvm.amdgcn.{name}" not in call.line:
        return [arithmetic(code, name, kind, value) for value in values]
    if name == "log":
        return [arithmetic(code, "log2", kind, call[0])]
    angle = arithmetic(
        code, "fmul", "double", convert(code, call[0], kind, "double"), number(code, math.tau, "double")
    )
    return [convert(code, arithmetic(code, name, "double", angle), "double", kind)]


@elementwise("exp10")
def _exp10(code: Code, call: Call) -> Register:
    return arithmetic(code, "pow", call.type.kind, number(code, 10, call.type.kind), call[0])


@elementwise("(rcp|rsq)")
def _reciprocal(code: Code, call: Call) -> Register:
    kind = call.type.kind
    value = convert(code, call[0], kind, "double")
    if call.match[1] == "rsq":
        value = arithmetic(code, "sqrt", "double", value)
    return convert(code, arithmetic(code, "fdiv", "double", number(code, 1, "double"), value), "double", kind)


@elementwise("(min|max)imum")
def _nan_propagating(code: Code, call: Call) -> Register:
    kind = call.type.kind
    result = arithmetic(code, f"{call.match[1]}num", kind, call[0], call[1])
    return code.select(compare(code, "uno", kind, call[0], call[1]), number(code, math.nan, kind), result)


@elementwise("fmed3")
def median(code: Code, call: Call) -> Register:
    kind = call.type.kind
    low, high = (arithmetic(code, name, kind, call[0], call[1]) for name in ("minnum", "maxnum"))
    middle = arithmetic(code, "maxnum", kind, low, arithmetic(code, "minnum", kind, high, call[2]))
    has_nan = compare(code, "uno", kind, arithmetic(code, "minnum", kind, call[2], call[2]), call[0])
    has_nan = code.integer("or", has_nan, compare(code, "uno", kind, call[1], call[1]), 1)
    return code.select(has_nan, arithmetic(code, "minnum", kind, low, call[2]), middle)


@elementwise("fabs")
def _absolute(code: Code, call: Call) -> Register:
    return code.field(call[0], 0, call.type.bits - 1)


@elementwise("copysign")
def _copy_sign(code: Code, call: Call) -> Register:
    bits = call.type.bits
    sign = code.with_number("and", call[1], 1 << bits - 1, bits)
    return code.integer("xor", code.field(call[0], 0, bits - 1), sign, bits)


@elementwise("fract")
def _fraction(code: Code, call: Call) -> Register:
    kind = call.type.kind
    rest = arithmetic(code, "fsub", kind, call[0], arithmetic(code, "floor", kind, call[0]))
    return code.select(
        compare(code, "oge", kind, rest, number(code, 1, kind)), code.constant(float_bits(1, kind) - 1), rest
    )


@elementwise("ldexp")
def _ldexp(code: Code, call: Call) -> Register:
    kind, wide = call.type.kind, wide_kind(call.type.kind)
    operands = (convert(code, call[0], kind, wide), code.sign_extend(call[1], call.types[1].bits, 32))
    return convert(code, code.compute("ldexp", operands, BITS[wide]), wide, kind)


@model("frexp(.mant|.exp)?")
def _frexp(code: Code, call: Call) -> list[Register]:
    kind = call.types[0].scalar.kind
    wide = wide_kind(kind)
    values = [convert(code, value, kind, wide) for value in call.arguments[0]]
    mantissas = [convert(code, code.compute("frexp_mantissa", (x,), BITS[wide]), wide, kind) for x in values]
    exponents = [
        code.field(code.compute("frexp_exponent", (x,), BITS[wide]), 0, call.type.widths[-1]) for x in values
    ]
    return {".mant": mantissas, ".exp": exponents, None: mantissas + exponents}[call.match[1]]


@elementwise("is.fpclass|class")
def _classify(code: Code, call: Call) -> Register:
    kind, wide = call.types[0].kind, wide_kind(call.types[0].kind)
    value = convert(code, call[0], kind, wide)
    if kind == "half":  # scaled so that its subnormals are fp32's
        value = code.compute("ldexp", (value, code.constant(-112)), 32)
    return code.compute("is_class", (value, call[1]), BITS[wide])


@elementwise("(fpto[su]i).sat")
def _saturating_cast(code: Code, call: Call) -> Register:
    return _to_integer(code, call.match[1], call[0], call.types[0].kind, call.type.bits)


@elementwise("l?l(rint|round)")
def _to_nearest_integer(code: Code, call: Call) -> Register:
    return cast(
        code, "fptosi", arithmetic(code, call.match[1], call.types[0].kind, call[0]), call.types[0], call.type
    )


@model("cvt.pkrtz")
def _pack_truncated(code: Code, call: Call) -> list[Register]:
    values = (convert(code, call[index], "float", "double") for index in (0, 1))
    return [code.compute("encode", (value,), *_FORMATS["half"], 1) for value in values]


@model("fdot2(?:c?.f32.bf16)?")
def _dot(code: Code, call: Call) -> list[Register]:
    kind = "half" if call.types[0].scalar.kind == "half" else "bfloat"
    result = "float" if call.type.bits == 32 else kind
    total = dot(code, kind, call.arguments[0], call.arguments[1], convert(code, call[2], result, "float"))
    return [convert(code, total, "float", result)]


def dot(code: Code, kind: str, a: Sequence[Register], b: Sequence[Register], total: Register) -> Register:
    total = convert(code, total, "float", "double")
    for pair in zip(a, b, strict=True):
        total = arithmetic(code, "fma", "double", *(convert(code, x, kind, "double") for x in pair), total)
    return convert(code, total, "double", "float")


@model("trig.preop")
def _bits_of_two_over_pi(code: Code, call: Call) -> list[Register]:
    """53 bits of 2 / pi, scaled, for the argument reduction of a double's sine."""
    exponent = code.field(call[0], 52, 11)
    shift = code.with_number("sub", code.with_number("umax", exponent, 1077), 1077)
    shift = code.integer("add", shift, code.with_number("mul", code.field(call[1], 0, 5), 53))
    digits, words = _two_over_pi(64 * 20), []

    def word_of(lane: int, step: int) -> int:
        return digits >> 64 * (19 - lane - step) & 2**64 - 1 if lane + step < 20 else 0

    for step in (0, 1):
        table = code.per_lane(partial(word_of, step=step))
        words.append(code.compute("gather", (table, code.field(shift, 6, 6))))
    within = code.field(shift, 0, 6)
    low = code.integer("lshr", code.field(words[1], 1, 63), code.with_number("xor", within, 63), 64)
    window = code.field(code.integer("or", code.integer("shl", words[0], within, 64), low, 64), 11, 53)
    base = code.select(code.with_number("ult", exponent, 1968), code.constant(-53 % 2**32), code.constant(75))
    return [
        code.compute(
            "ldexp", (code.compute("uitofp", (window,), 64, 64), code.integer("sub", base, shift)), 64
        )
    ]


def _two_over_pi(bits: int) -> int:
    """By Machin's formula."""
    one = 1 << bits + 64

    def arctangent_of_inverse(x: int) -> int:
        return sum((-1) ** n * (one // x ** (2 * n + 1) // (2 * n + 1)) for n in range(bits // 4))

    return (2 * one << bits) // (16 * arctangent_of_inverse(5) - 4 * arctangent_of_inverse(239))

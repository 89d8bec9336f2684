"""AMD's conversion instructions, which pack and unpack FP8, FP6, FP4 and small integers."""

from __future__ import annotations

from collections.abc import Sequence

from amdkernel.emulator.translate.calls import Call, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.floats import BITS, KINDS, arithmetic, convert, number, power_of_two

_NARROW = "(fp8|bf8|fp6|bf6|fp4).(f32|f16|bf16)"


def _scale(code: Code, scale: Register) -> Register:
    """Only a scale's exponent counts."""
    return power_of_two(code, code.field(scale, 23, 8))


@model(r"cvt(.scalef32)?(?:.pk|.pk32)?.(f32|f16|bf16).(fp8|bf8|fp6|bf6|fp4)")
def _unpack_narrow(code: Code, call: Call) -> list[Register]:
    """The arguments are [the old result,] the packed values, [a scale,] [which part to read, [to write]]."""
    is_scaled, kind, narrow = call.match[1], KINDS[call.match[2]], call.match[3]
    keeps_half = ".pk" not in call.match[0] and kind == "half"
    source, count = int(keeps_half), 1 if keeps_half else len(call.type.widths)
    part = 0 if count == 32 else code.immediate(call[source + (2 if is_scaled else 1)])
    codes = code.repack(
        call.arguments[source], call.types[source].widths, [BITS[narrow]] * (count * (part + 1))
    )
    values = [convert(code, value, narrow, "double") for value in codes[-count:]]
    if is_scaled:
        values = [
            arithmetic(code, "fmul", "double", value, _scale(code, call[source + 1])) for value in values
        ]
    results = [convert(code, value, "double", kind) for value in values]
    if keeps_half:
        return [call[0], results[0]] if code.immediate(call[4]) else [results[0], call.arguments[0][1]]
    return results


def _narrowed(
    code: Code, call: Call, values: Sequence[Register], scale: Register | None, seed: Register | None = None
) -> list[Register]:
    """The codes of `values` over `scale`. With a seed, rounding is stochastic."""
    narrow, kind = call.match.groups()[-2:]
    codes = []
    for value in (convert(code, value, KINDS[kind], "double") for value in values):
        scaled = value if scale is None else arithmetic(code, "fdiv", "double", value, _scale(code, scale))
        codes.append(convert(code, scaled, "double", narrow, seed))
        seed = None if seed is None else _next_seed(code, seed)
    return codes


def _packed(code: Code, call: Call, codes: Sequence[Register], old: int | None = None) -> list[Register]:
    """With `old`, the codes replace the part of that argument which the last one names."""
    bits = BITS[call.match.groups()[-2]]
    if old is not None:
        kept = code.repack(call.arguments[old], call.types[old].widths, [bits] * (32 // bits))
        start = len(codes) * code.immediate(call[-1])
        codes = [*kept[:start], *codes, *kept[start + len(codes) :]]
    return code.repack(codes, [bits] * len(codes), call.type.widths)


@model(f"cvt.pk.{_NARROW}")
def _pack_pair(code: Code, call: Call) -> list[Register]:
    return _packed(code, call, _narrowed(code, call, [call[0], call[1]], None), old=2)


@model(f"cvt.sr.{_NARROW}")
def _pack_stochastically(code: Code, call: Call) -> list[Register]:
    return _packed(code, call, _narrowed(code, call, [call[0]], None, call[1]), old=2)


@model(f"cvt.scalef32.(?:(sr)(?:.pk)?|pk).{_NARROW}")
def _pack_scaled(code: Code, call: Call) -> list[Register]:
    """The arguments are the old result, the values, [a seed,] the scale, and which part to write."""
    seed = call[-3] if call.match[1] else None
    values = [value for source in call.arguments[1 : -2 if seed is None else -3] for value in source]
    return _packed(code, call, _narrowed(code, call, values, call[-2], seed), old=0)


@model(f"cvt.scalef32.(pk32|sr.pk32|2xpk16).{_NARROW}")
def _pack_32(code: Code, call: Call) -> list[Register]:
    """Two vectors of 16 are interleaved."""
    sources = call.arguments[: 2 if call.match[1] == "2xpk16" else 1]
    values = [value for together in zip(*sources, strict=True) for value in together]
    seed = call[1] if call.match[1] == "sr.pk32" else None
    return _packed(code, call, _narrowed(code, call, values, call[-1], seed))


def _next_seed(code: Code, seed: Register) -> Register:
    feedback = code.with_number("mul", code.field(seed, 31, 1), 197)
    return code.integer("xor", code.with_number("shl", seed, 1), feedback)


@model("prng.b32")
def _random(code: Code, call: Call) -> list[Register]:
    return [_next_seed(code, call[0])]


def _saturated(code: Code, value: Register, bits: int, is_signed: bool) -> Register:
    """From a signed 32-bit integer."""
    low = -(1 << bits - 1) if is_signed else 0
    clamped = code.with_number("smin", code.with_number("smax", value, low), low + (1 << bits) - 1)
    return code.field(clamped, 0, bits)


@model("cvt.pk.([iu])16")
def _pack_integers(code: Code, call: Call) -> list[Register]:
    if call.match[1] == "u":
        return [code.with_number("umin", call[side], 0xFFFF) for side in (0, 1)]
    return [_saturated(code, call[side], 16, is_signed=True) for side in (0, 1)]


@model("ashr.pk.([iu])8.i32")
def _shift_and_pack(code: Code, call: Call) -> list[Register]:
    shifted = (code.integer("ashr", call[side], call[2]) for side in (0, 1))
    return [code.pack([_saturated(code, value, 8, call.match[1] == "i") for value in shifted], 8)]


@model("cvt.pknorm.([iu])16")
def _pack_normalised(code: Code, call: Call) -> list[Register]:
    is_signed, results = call.match[1] == "i", []
    largest = 32767 if is_signed else 65535
    for value in (convert(code, call[side], "float", "double") for side in (0, 1)):
        scaled = arithmetic(code, "fmul", "double", value, number(code, largest, "double"))
        rounded = code.compute("fptosi", (arithmetic(code, "rint", "double", scaled),), 64, 32)
        results.append(_saturated(code, code.with_number("smax", rounded, -largest), 16, is_signed))
    return results


@model("cvt.off.f32.i4")
def _sixteenths(code: Code, call: Call) -> list[Register]:
    value = code.compute("sitofp", (code.field(call[0], 0, 4),), 32, 4)
    return [arithmetic(code, "fmul", "float", value, number(code, 1 / 16, "float"))]

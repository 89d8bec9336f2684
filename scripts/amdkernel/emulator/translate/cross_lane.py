"""Ballots, permutes, swizzles and DPP, each as a table of the lane that every lane reads."""

from __future__ import annotations

from collections.abc import Callable

from amdkernel.emulator.translate import floats, integers
from amdkernel.emulator.translate.calls import Call, elementwise, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir_types import Untranslatable

_INTEGER_PREDICATES = dict(
    enumerate(("eq", "ne", "ugt", "uge", "ult", "ule", "sgt", "sge", "slt", "sle"), 32)
)


def lane_id(code: Code) -> Register:
    return code.per_lane(lambda lane: lane)


def gather(code: Code, value: Register, source: Register) -> Register:
    return code.compute("gather", (value, source))


def _active(code: Code) -> Register:
    return code.compute("ballot", (code.constant(1),))


def _is_active(code: Code, lane: Register) -> Register:
    return code.field(code.integer("lshr", _active(code), lane, 64), 0, 1)


def first_lane(code: Code, value: Register) -> Register:
    return gather(code, value, code.compute("cttz", (_active(code),), 64))


def _read_or_zero(code: Code, value: Register, source: Register) -> Register:
    return code.select(_is_active(code, source), gather(code, value, source), code.constant(0))


@model("ballot")
def _ballot(code: Code, call: Call) -> list[Register]:
    return [code.field(code.compute("ballot", (call[0],)), 0, call.type.bits)]


@model("([if])cmp")
def _compare_lanes(code: Code, call: Call) -> list[Register]:
    predicate = code.immediate(call[2])
    if call.match[1] == "f":
        votes = floats.compare(code, predicate, call.types[0].kind, call[0], call[1])
    else:
        votes = integers.compare(code, _INTEGER_PREDICATES[predicate], call[0], call[1], call.types[0].bits)
    return [code.field(code.compute("ballot", (votes,)), 0, call.type.bits)]


@model("inverse.ballot")
def _own_bit(code: Code, call: Call) -> list[Register]:
    return [code.field(code.integer("lshr", call[0], lane_id(code), 64), 0, 1)]


@model("mbcnt.(lo|hi)")
def _count_lower_lanes(code: Code, call: Call) -> list[Register]:
    first = 0 if call.match[1] == "lo" else 32
    lower = code.per_lane(lambda lane: (1 << min(max(lane - first, 0), 32)) - 1)
    return [code.integer("add", code.compute("ctpop", (code.integer("and", call[0], lower),), 32), call[1])]


@elementwise("readfirstlane")
def _read_first_lane(code: Code, call: Call) -> Register:
    return first_lane(code, call[0])


@elementwise("readlane")
def _read_lane(code: Code, call: Call) -> Register:
    return gather(code, call[0], code.with_number("and", first_lane(code, call[1]), code.wave_size - 1))


@elementwise("writelane")
def _write_lane(code: Code, call: Call) -> Register:
    is_target = code.integer("eq", code.with_number("and", call[1], code.wave_size - 1), lane_id(code))
    return code.select(is_target, call[0], call[2])


@model("ds.(b?)permute")
def _permute(code: Code, call: Call) -> list[Register]:
    """The address is a lane times four. On RDNA3 it reaches only the lane's own half of a wave of 64."""
    in_halves = code.wave_size == 32 or code.arch.startswith("gfx11")
    other = code.field(call[0], 2, 5 if in_halves else 6)
    if in_halves:
        other = code.integer("add", other, code.per_lane(lambda lane: lane & 32))
    return [
        _read_or_zero(code, call[1], other) if call.match[1] else code.compute("scatter", (call[1], other))
    ]


@elementwise("wave.shuffle")
def _shuffle(code: Code, call: Call) -> Register:
    return _read_or_zero(code, call[0], code.with_number("and", call[1], code.wave_size - 1))


@model("ds.swizzle")
def _swizzle(code: Code, call: Call) -> list[Register]:
    pattern = code.immediate(call[1])

    def source(lane: int) -> int:
        if pattern < 0x8000:
            return lane & 32 | (lane & pattern & 31 | pattern >> 5 & 31) ^ pattern >> 10 & 31
        if pattern < 0xC000:
            return lane & ~3 | pattern >> 2 * (lane & 3) & 3
        raise Untranslatable(f"the rotate and FFT modes of ds_swizzle ({pattern:#x})")

    return [_read_or_zero(code, call[0], code.per_lane(source))]


def _dpp_source(control: int, lane: int) -> int | None:
    """None when the lane's source is outside its row or wave."""
    row, column, amount = lane & ~15, lane & 15, control & 15
    if control < 0x100:
        return lane & ~3 | control >> 2 * (lane & 3) & 3
    in_row = {0x100: column + amount, 0x110: column - amount, 0x120: (column - amount) % 16}
    in_row |= {0x150: amount, 0x160: column ^ amount}
    if control - amount in in_row:
        return row + in_row[control - amount] if 0 <= in_row[control - amount] < 16 else None
    in_wave = {0x130: lane + 1, 0x134: (lane + 1) % 64, 0x138: lane - 1, 0x13C: (lane - 1) % 64}
    in_wave |= {0x140: lane ^ 15, 0x141: lane ^ 7, 0x142: row - 1, 0x143: 31 if lane >= 32 else -1}
    if control not in in_wave:
        raise Untranslatable(f"the DPP control {control:#x}")
    return in_wave[control] if 0 <= in_wave[control] < 64 else None


def dpp(
    code: Code, value: Register, control: int, rows: int, banks: int, gives_zero: bool
) -> tuple[Register, Register]:
    """What each lane reads, and whether it writes a result."""
    source = code.per_lane(lambda lane: _dpp_source(control, lane) or 0)
    has_source = code.per_lane(lambda lane: _dpp_source(control, lane) is not None)
    is_valid = code.integer("and", has_source, _is_active(code, source), 1)
    is_enabled = code.per_lane(lambda lane: rows >> lane // 16 & banks >> lane // 4 % 4 & 1)
    read = code.select(is_valid, gather(code, value, source), code.constant(0))
    return read, is_enabled if gives_zero else code.integer("and", is_enabled, is_valid, 1)


@elementwise("(update|mov).dpp")
def _dpp(code: Code, call: Call) -> Register:
    control, rows, banks, gives_zero = (code.immediate(call[index]) for index in range(-4, 0))
    read, writes = dpp(code, call[-5], control, rows, banks, bool(gives_zero))
    return code.select(writes, read, call[0])


@elementwise("mov.dpp8")
def _dpp8(code: Code, call: Call) -> Register:
    selectors = code.immediate(call[1])
    return _read_or_zero(
        code, call[0], code.per_lane(lambda lane: lane & ~7 | selectors >> 3 * (lane & 7) & 7)
    )


@elementwise("permlane(x?)16(.var)?")
def _permute_in_row(code: Code, call: Call) -> Register:
    selectors = call[2]
    if not call.match[2]:
        shifts = code.per_lane(lambda lane: 4 * (lane % 16))
        selectors = code.integer("lshr", code.pack([call[2], call[3]], 32), shifts, 64)
    rows = code.per_lane(lambda lane: (lane & ~15) ^ (16 if call.match[1] else 0))
    source = code.integer("add", rows, code.field(selectors, 0, 4))
    if code.immediate(call[-2]):
        return gather(code, call[1], source)
    otherwise = code.constant(0) if code.immediate(call[-1]) else call[0]
    return code.select(_is_active(code, source), gather(code, call[1], source), otherwise)


@elementwise("permlane64")
def _swap_halves(code: Code, call: Call) -> Register:
    return gather(code, call[0], code.per_lane(lambda lane: (lane ^ 32) % code.wave_size))


@model("permlane(16|32).swap")
def _swap_rows(code: Code, call: Call) -> list[Register]:
    """The first operand's odd rows change places with the second's even rows."""
    size = int(call.match[1])
    other, is_odd = code.per_lane(lambda lane: lane ^ size), code.per_lane(lambda lane: bool(lane & size))
    first, second = (gather(code, call[side], other) for side in (0, 1))
    return [code.select(is_odd, second, call[0]), code.select(is_odd, call[1], first)]


@model("wave.reduce.(add|and|or|xor|u?min|u?max|fadd|fmin|fmax)")
def _reduce_wave(code: Code, call: Call) -> list[Register]:
    total, has_total = call[0], code.constant(0)
    for lane in map(code.constant, range(code.wave_size)):
        value, is_active = gather(code, call[0], lane), _is_active(code, lane)
        combined = code.select(
            has_total, integers.combine(code, call.match[1], call.type, total, value), value
        )
        total, has_total = (
            code.select(is_active, combined, total),
            code.integer("or", has_total, is_active, 1),
        )
    return [total]


def shuffled(code: Code, value: Register, source: Callable[[int], int]) -> Register:
    return gather(code, value, code.per_lane(source))

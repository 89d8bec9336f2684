"""Loads, stores and atomics through pointers and buffer resources, and direct-to-LDS loads."""

from __future__ import annotations

from collections.abc import Sequence

from amdkernel.emulator.translate.calls import Call, model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.cross_lane import first_lane, shuffled
from amdkernel.emulator.translate.ir_types import LDS, PRIVATE, Type, Untranslatable

# These mirror runtime/memory.cpp and runtime/machine.h.
POLLS, SYNCHRONISES, SKIPS_COMPILERS_WAIT = 1, 2, 4
ATOMICS = ("xchg", "cmpxchg", "add", "sub", "and", "nand", "or", "xor", "max", "min", "umax", "umin")
ATOMICS += ("uinc_wrap", "udec_wrap", "fadd", "fsub", "fmax", "fmin")  # type: ignore[assignment]
OFFSET_BITS = 18
APERTURES = {LDS: 0xFFFF0003, PRIVATE: 0xFFFF0005}

_BUFFER = r"(raw|struct)(?:.ptr)?.buffer"
_BUFFER_ATOMICS = {
    "swap": "xchg",
    "cmpswap": "cmpxchg",
    "smin": "min",
    "smax": "max",
    "inc": "uinc_wrap",
    "dec": "udec_wrap",
}


def flat(code: Code, address: Register, kind: Type) -> Register:
    if kind.scalar.bits > 64:
        raise Untranslatable(f"pointers in address space {kind.scalar.space}")
    return code.with_number("add", address, APERTURES.get(kind.scalar.space, 0) << 32, 64)


def _in_memory(kind: Type) -> list[int]:
    """Equal pieces of whole bytes that cover a scalar or a vector."""
    width = kind.widths[0]
    if width % 8 or (kind.stored_bytes * 8) % width:
        width = 32 if kind.stored_bytes % 4 == 0 else 8
    return [width] * (kind.stored_bytes * 8 // width)


def load(
    code: Code, address: Register, kind: Type, flags: int = 0, limit: Register | None = None
) -> list[Register]:
    if kind.is_structure or kind.kind == "array":
        members = map(kind.member, range(kind.member_count))
        return [
            part
            for at, member in members
            for part in load(code, code.with_number("add", address, at, 64), member, flags)
        ]
    pieces = _in_memory(kind)
    limit = code.constant(kind.stored_bytes) if limit is None else limit
    return code.repack(
        code.emit("load", (address, limit), (pieces[0] // 8, flags), len(pieces)), pieces, kind.widths
    )


def store(
    code: Code, address: Register, kind: Type, value: Sequence[Register], limit: Register | None = None
) -> None:
    if kind.is_structure or kind.kind == "array":
        for at, member in map(kind.member, range(kind.member_count)):
            store(code, code.with_number("add", address, at, 64), member, value[: len(member.widths)])
            value = value[len(member.widths) :]
        return
    pieces = _in_memory(kind)
    limit = code.constant(kind.stored_bytes) if limit is None else limit
    code.emit("store", (address, limit, *code.repack(value, kind.widths, pieces)), (pieces[0] // 8,))


def atomic(
    code: Code,
    name: str,
    address: Register,
    kind: Type,
    operands: Sequence[Sequence[Register]],
    limit: Register | None = None,
) -> list[Register]:
    """`operands` are the new value and, for cmpxchg, the expected one."""
    if name not in ATOMICS or kind.scalar.bits > 64:
        raise Untranslatable(f"the {kind.scalar.bits}-bit atomic {name}")
    size = kind.scalar.stored_bytes
    immediates = (size, ATOMICS.index(name), kind.scalar.kind == "bfloat")
    results = []
    for index, (value, expected) in enumerate(zip(operands[0], operands[-1], strict=True)):
        inputs = (
            code.with_number("add", address, index * size, 64),
            code.constant(size) if limit is None else limit,
        )
        results += code.emit("atomic", (*inputs, value, expected), immediates, 1)
    return results


def _buffer_access(
    code: Code, call: Call, resource: int, offset: int, size: int, added: int = 0
) -> tuple[Register, Register]:
    """The address, and how many of `size` bytes are in range. The arguments at `resource` and `offset` are
    the buffer and the lane's offset, which an index may precede and the scalar offset follows.
    """
    if call.match[1] == "struct":
        raise Untranslatable("indexed (struct) buffer instructions")
    base, _stride, records, flags = code.repack(
        call.arguments[resource], call.types[resource].widths, (48, 16, 32, 32)
    )
    if (code.known(flags) or 0) & 1 << 23 or (code.known(_stride) or 0) >> 15:
        raise Untranslatable("swizzled buffers")
    start = code.with_number("add", call[offset], added)
    address = code.integer("add", code.integer("add", base, start, 64), call[offset + 1], 64)
    # The range check leaves the scalar offset out, and takes each dword by itself.
    room = code.integer("sub", code.integer("umax", records, start), start)
    return address, code.with_number("and", code.with_number("umin", room, size), -min(size, 4))


@model("make.buffer.rsrc")
def _make_buffer(code: Code, call: Call) -> list[Register]:
    parts = [code.field(call[0], 0, 48), call[1], code.field(call[2], 0, 32), call[3]]
    return code.repack(parts, (48, 16, 32, 32), call.type.widths)


@model(f"{_BUFFER}.load")
def _buffer_load(code: Code, call: Call) -> list[Register]:
    address, limit = _buffer_access(code, call, 0, 1, call.type.stored_bytes)
    return load(code, address, call.type, POLLS if code.immediate(call[-1]) & 0x80000011 else 0, limit)


@model(f"{_BUFFER}.store")
def _buffer_store(code: Code, call: Call) -> None:
    address, limit = _buffer_access(code, call, 1, 2, call.types[0].stored_bytes)
    store(code, address, call.types[0], call.arguments[0], limit)


@model(rf"{_BUFFER}.atomic.(\w+?)")
def _buffer_atomic(code: Code, call: Call) -> list[Register]:
    name = _BUFFER_ATOMICS.get(call.match[2], call.match[2])
    count = 2 if name == "cmpxchg" else 1
    address, limit = _buffer_access(code, call, count, count + 1, call.type.stored_bytes)
    return atomic(code, name, address, call.type, call.arguments[:count], limit)


@model("(?:global|flat).atomic.(fadd|fmin|fmax)(?:.num)?")
def _float_atomic(code: Code, call: Call) -> list[Register]:
    return atomic(code, call.match[1], flat(code, call[0], call.types[0]), call.type, call.arguments[1:2])


def load_to_lds(
    code: Code, source: Register, limit: Register, base: Register, size: int, is_tracked: bool
) -> None:
    """The LDS address is the wave's, and each lane writes at its own place after it."""
    places = code.per_lane(lambda lane: (APERTURES[LDS] << 32) + lane * (16 if size > 4 else 4))
    target = code.integer("add", first_lane(code, base), places, 64)
    # One and two bytes are extended to a dword.
    code.emit(
        "load_to_lds", (source, limit, target), (max(size, 4), 0 if is_tracked else SKIPS_COMPILERS_WAIT)
    )


@model(f"{_BUFFER}.load(.async)?.lds")
def _buffer_load_to_lds(code: Code, call: Call) -> None:
    size, added = code.immediate(call[2]), code.immediate(call[-2])
    address, limit = _buffer_access(code, call, 0, 3, size, added)
    load_to_lds(code, address, limit, code.with_number("add", call[1], added), size, not call.match[2])


@model("(?:global.)?load(.async)?(?:.to)?.lds")
def _global_load_to_lds(code: Code, call: Call) -> None:
    added = code.sign_extend(call[3], 32, 64)
    source = code.integer("add", flat(code, call[0], call.types[0]), added, 64)
    load_to_lds(
        code, source, call[2], code.integer("add", call[1], added), code.immediate(call[2]), not call.match[1]
    )


def read_flags(line: str) -> int:
    """The compiler waits for a direct-to-LDS load before a read, unless told that they do not alias."""
    return SKIPS_COMPILERS_WAIT if "!noalias" in line else 0


@model("ds.read.tr(4|8|16).b64")
def _transposed_read(code: Code, call: Call) -> list[Register]:
    """What 16 lanes read is a matrix with 16 columns, and each lane gets one column."""
    bits = int(call.match[1])
    count = 64 // bits
    code.stop("require_whole_wave", "a transposed LDS read")
    word = load(code, flat(code, call[0], call.types[0]), Type("int", 64), read_flags(call.line))[0]
    shifts = code.per_lane(lambda lane: lane % count * bits)
    column = []
    for row in range(count):
        sources = [lane - lane % 16 + (16 * row + lane % 16) // count for lane in range(64)]
        column.append(
            code.field(code.integer("lshr", shuffled(code, word, sources.__getitem__), shifts, 64), 0, bits)
        )
    return code.repack(column, [bits] * count, call.type.widths)


@model("masked.(load|store)")
def _masked(code: Code, call: Call) -> list[Register]:
    is_load = call.match[1] == "load"
    kind, place = (call.type.scalar, 0) if is_load else (call.types[0].scalar, 1)
    results = []
    for index, is_on in enumerate(call.arguments[-2 if is_load else -1]):
        address = code.with_number("add", flat(code, call[place], call.types[place]), index * kind.size, 64)
        limit = code.with_number("mul", is_on, kind.size)
        if is_load:
            results.append(
                code.select(is_on, load(code, address, kind, 0, limit)[0], call.arguments[-1][index])
            )
        else:
            store(code, address, kind, [call.arguments[0][index]], limit)
    return results


@model("mem(cpy|move|set)(?:.inline)?")
def _copy(code: Code, call: Call) -> None:
    is_copy = call.match[1] != "set"
    source = flat(code, call[1], call.types[1]) if is_copy else call[1]
    code.emit("copy", (flat(code, call[0], call.types[0]), call[2], source), (is_copy,))


@model("is.(shared|private)")
def _is_in_space(code: Code, call: Call) -> list[Register]:
    aperture = APERTURES[LDS if call.match[1] == "shared" else PRIVATE]
    return [code.with_number("eq", code.field(call[0], 32, 32), aperture)]


def cast_space(code: Code, address: Register, source: Type, target: Type) -> Register:
    """The null pointer of LDS and private memory is all ones."""
    if source.bits == target.bits:
        return address
    if source.bits == 32:
        return code.select(code.with_number("eq", address, -1), code.constant(0), flat(code, address, source))
    if target.bits != 32:
        raise Untranslatable(f"pointers in address space {target.space}")
    return code.select(
        code.with_number("eq", address, 0, 64), code.constant(2**32 - 1), code.field(address, 0, 32)
    )


@model("addrspacecast.nonnull")
def _cast_space(code: Code, call: Call) -> list[Register]:
    return [cast_space(code, call[0], call.types[0], call.type)]

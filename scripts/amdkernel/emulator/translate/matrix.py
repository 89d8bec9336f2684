"""Dense matrix instructions: CDNA's MFMA and RDNA's WMMA. Products are summed in fp64 and rounded once."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from amdkernel.emulator.translate import floats
from amdkernel.emulator.translate.calls import Call, model
from amdkernel.emulator.translate.code import LANES, Code, Register
from amdkernel.emulator.translate.cross_lane import shuffled
from amdkernel.emulator.translate.ir_types import Untranslatable

_SCALED_FORMATS = ("fp8", "bf8", "fp6", "bf6", "fp4")
# The quarter of the wave from which each quarter takes B, by the blgp operand.
_B_QUARTERS = ((0, 1, 2, 3), (0, 1, 0, 1), (2, 3, 2, 3), (1, 2, 3, 0), *((n,) * 4 for n in range(4)))
Table = tuple[int, ...]


@dataclass(frozen=True)
class _Shape:
    """Each of `blocks` products is `side` x `depth` times `depth` x `side`."""

    side: int
    depth: int
    blocks: int = 1

    def tables(self, a: Callable[..., int], b: Callable[..., int], d: Callable[..., int]) -> list[Table]:
        """a(block, row, k), b(block, column, k) and d(block, row, column) give `register * 64 + lane`."""
        blocks, side, depth = range(self.blocks), range(self.side), range(self.depth)
        return [
            tuple(a(*place) for place in itertools.product(blocks, side, depth)),
            tuple(b(block, column, k) for block, k, column in itertools.product(blocks, depth, side)),
            tuple(d(*place) for place in itertools.product(blocks, side, side)),
        ]


@functools.cache
def _mfma_tables(
    shape: _Shape, runs: tuple[int, int], is_double: bool, broadcast: tuple[int, int, int]
) -> list[Table]:
    """A lane holds `runs` consecutive values of K, and the next lanes of the same row hold the next ones."""
    side, groups = shape.side, LANES // (shape.side * shape.blocks)
    group_size, chosen_block, b_pattern = broadcast

    def operand(block: int, row: int, k: int, run: int) -> tuple[int, int]:
        return k // (run * groups) * run + k % run, (k // run % groups * shape.blocks + block) * side + row

    def a(block: int, row: int, k: int) -> int:
        register, lane = operand((block >> group_size << group_size) + chosen_block, row, k, runs[0])
        return register * LANES + lane

    def b(block: int, column: int, k: int) -> int:
        register, lane = operand(block, column, k, runs[1])
        return (
            (shape.depth // groups + register) * LANES + 16 * _B_QUARTERS[b_pattern][lane // 16] + lane % 16
        )

    def d(block: int, row: int, column: int) -> int:
        if is_double:
            return (row * shape.blocks + block) * side + column
        register, lane = divmod((block * side + row) // 4 * side + column, LANES)
        return (4 * register + row % 4) * LANES + lane

    return shape.tables(a, b, d)


def _doubles(code: Code, call: Call, index: int, kind: str, count: int) -> list[Register]:
    """`kind` is a floating-point format, or an integer such as i8 or u4."""
    bits = floats.BITS.get(kind) or (32 if kind == "xf32" else int(kind[1:]))
    values = code.repack(call.arguments[index], call.types[index].widths, [bits] * count)
    if kind == "xf32":  # the low 13 bits are ignored
        values, kind = [code.with_number("and", value, 0xFFFFE000) for value in values], "float"
    if kind in floats.BITS:
        return [floats.convert(code, value, kind, "double") for value in values]
    return [code.compute("sitofp" if kind[0] == "i" else "uitofp", (value,), 64, bits) for value in values]


def _multiply(
    code: Code, shape: _Shape, tables: Sequence[Table], operands: Sequence[Register], sums: Sequence[Register]
) -> list[Register]:
    code.stop("require_whole_wave", "an MFMA" if code.arch.startswith("gfx9") else "a WMMA")
    immediates = [shape.blocks, shape.side, shape.side, shape.depth, *map(code.pools.tables.number, tables)]
    return code.emit("matrix", [*operands, *sums], immediates, outputs=len(sums))


def _rounded(code: Code, sums: Sequence[Register], kind: str, clamps: bool = False) -> list[Register]:
    if kind != "i32":
        return [floats.convert(code, value, "double", kind) for value in sums]
    return [code.field(code.compute("fptosi", (value,), 64, 32 if clamps else 64), 0, 32) for value in sums]


@model(r"mfma.(f32|f64|i32).(\d+)x\d+x(\d+).?(xf32|b?f16|f32|f64|i8|[fb][pf]8)(?:.1k|.([fb][pf]8))?")
def _mfma(code: Code, call: Call) -> list[Register]:
    result, a_kind, b_kind = (floats.KINDS.get(name, name) for name in call.match.group(1, 4, 5))
    side, depth, count = int(call.match[2]), int(call.match[3]), len(call.type.widths)
    shape = _Shape(side, depth, count * LANES // side**2)
    run = side * depth * shape.blocks // LANES
    group_size, chosen_block, b_pattern = (code.immediate(call[index]) for index in (3, 4, 5))
    operands = [_doubles(code, call, 0, a_kind, run), _doubles(code, call, 1, b_kind or a_kind, run)]
    operands.append(_doubles(code, call, 2, result, count))
    if result == "double":  # blgp negates A, B and C
        for index in (index for index in range(3) if b_pattern >> index & 1 and code.arch != "gfx90a"):
            operands[index] = [code.with_number("xor", value, 1 << 63, 64) for value in operands[index]]
        group_size = chosen_block = b_pattern = 0
    if 1 << group_size > shape.blocks or chosen_block >> group_size:
        raise Untranslatable(
            f"cbsz {group_size} with abid {chosen_block} on an MFMA of {shape.blocks} blocks"
        )
    tables = _mfma_tables(shape, (run, run), result == "double", (group_size, chosen_block, b_pattern))
    return _rounded(code, _multiply(code, shape, tables, operands[0] + operands[1], operands[2]), result)


@model(r"mfma.scale.f32.(\d+)x\d+x(\d+).f8f6f4")
def _scaled_mfma(code: Code, call: Call) -> list[Register]:
    """A row's Nth lane has the scale of its Nth 32 values. FP8 lies in two runs of 16, the rest in one."""
    shape = _Shape(int(call.match[1]), int(call.match[2]))
    side, groups = shape.side, LANES // shape.side
    # With two scales that are the constant 0, the compiler picks the instruction that has no scales.
    is_scaled = any(code.known(call[index]) != 0 for index in (6, 8))
    operands, runs = [], []
    for index in (0, 1):
        kind = _SCALED_FORMATS[code.immediate(call[3 + index])]
        run = 16 if floats.BITS[kind] == 8 else 32
        scales = floats.power_of_two(
            code, code.field(call[6 + 2 * index], 8 * code.immediate(call[5 + 2 * index]), 8)
        )
        for position, value in enumerate(_doubles(code, call, index, kind, 32)):
            if position % run == 0:
                owners = [
                    (position * groups + lane // side * run) // 32 * side + lane % side
                    for lane in range(LANES)
                ]
                scale = shuffled(code, scales, owners.__getitem__)
            operands.append(code.compute("fmul", (value, scale), 64) if is_scaled else value)
        runs.append(run)
    tables = _mfma_tables(shape, (runs[0], runs[1]), False, (0, 0, 0))
    sums = _doubles(code, call, 2, "float", len(call.type.widths))
    return _rounded(code, _multiply(code, shape, tables, operands, sums), "float")


@functools.cache
def _wmma_tables(depth: int, is_rdna3: bool) -> list[Table]:
    """On RDNA3 every lane holds a whole row. On RDNA4 the wave's halves share K."""
    count = depth if is_rdna3 else depth // 2

    def a(_block: int, row: int, k: int) -> int:
        return k % count * LANES + k // count * 16 + row

    def d(_block: int, row: int, column: int) -> int:
        register, half = divmod(row, 2) if is_rdna3 else divmod(row, 8)[::-1]
        return register * LANES + 16 * half + column

    return _Shape(16, depth).tables(a, lambda *place: a(*place) + count * LANES, d)


@model(r"wmma.(f32|b?f16|i32).16x16x(16|32).(b?f16|iu[48]|[fb][pf]8)(?:.tied|.([fb][pf]8))?")
def _wmma(code: Code, call: Call) -> list[Register]:
    if code.wave_size != 32:
        raise Untranslatable("WMMA in waves of 64 lanes")
    result, a_kind, b_kind = (floats.KINDS.get(name, name) for name in call.match.group(1, 3, 4))
    depth, is_rdna3 = int(call.match[2]), code.arch.startswith("gfx11")
    kinds, places = [a_kind, b_kind or a_kind], (0, 1, 2)
    if result == "i32":
        kinds, places = [("i" if code.immediate(call[n]) else "u") + a_kind[2] for n in (0, 2)], (1, 3, 4)
    count = depth if is_rdna3 else depth // 2
    operands = [value for side in (0, 1) for value in _doubles(code, call, places[side], kinds[side], count)]
    results = list(call.arguments[places[2]])
    used = slice(code.immediate(call[3]), None, 2) if len(results) == 16 else slice(None)
    sums = _doubles(code, call, places[2], result, len(results))[used]
    sums = _multiply(code, _Shape(16, depth), _wmma_tables(depth, is_rdna3), operands, sums)
    results[used] = _rounded(code, sums, result, clamps=result == "i32" and bool(code.immediate(call[5])))
    return results

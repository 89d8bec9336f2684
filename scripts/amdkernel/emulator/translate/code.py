"""Collects one function's instructions, and assigns their registers."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from amdkernel.emulator.translate.ir_types import Untranslatable

LANES = 64
Register = int  # a constant's is negative
Item = TypeVar("Item", bound=Hashable)


class Pool(Generic[Item]):
    """Numbers distinct items in the order in which they are first seen."""

    def __init__(self, *first: Item) -> None:
        self.items: list[Item] = []
        self._numbers: dict[Item, int] = {}
        for item in first:
            self.number(item)

    def number(self, item: Item) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self.items)
            self.items.append(item)
        return self._numbers[item]


class Pools:
    """What a program's functions share."""

    def __init__(self, arch: str, wave_size: int) -> None:
        self.arch = arch
        self.wave_size = wave_size
        self.texts = Pool("")
        self.tables: Pool[tuple[int, ...]] = Pool()
        # A variable's number or 0, a value to add to its address, and a value to add in each lane.
        self.constants: Pool[tuple[int, int, tuple[int, ...]]] = Pool()


@dataclass
class Operation:
    name: str
    outputs: Sequence[Register]
    inputs: Sequence[Register]
    immediates: Sequence[int]
    site: int
    is_pure: bool = False


class Code:
    """Registers are written once, except those of `variable`, which only `move` writes."""

    def __init__(self, pools: Pools, parameter_count: int) -> None:
        self.pools = pools
        self.arch = pools.arch
        self.wave_size = pools.wave_size
        self.site = 0
        self.blocks: list[list[Operation]] = []
        self._fresh = itertools.count(parameter_count)
        self._variables = list(range(parameter_count))
        self._computed: dict[Hashable, Register] = {}
        self._pieces: dict[Register, dict[tuple[int, int], Register]] = {}

    def start_block(self) -> None:
        self.blocks.append([])
        self._computed.clear()

    def variable(self) -> Register:
        self._variables.append(next(self._fresh))
        return self._variables[-1]

    def constant(self, value: int, variable: int = 0) -> Register:
        return ~self.pools.constants.number((variable, value % (1 << 64), ()))

    def per_lane(self, value: Callable[[int], int]) -> Register:
        return ~self.pools.constants.number((0, 0, tuple(int(value(lane)) for lane in range(LANES))))

    def known(self, register: Register) -> int | None:
        """Its value, if that is one constant number."""
        variable, value, lanes = self.pools.constants.items[~register] if register < 0 else (1, 0, ())
        return None if variable or lanes else value

    def immediate(self, register: Register) -> int:
        value = self.known(register)
        if value is None:
            raise Untranslatable("a builtin whose control operand is not a constant")
        return value

    def emit(
        self, name: str, inputs: Sequence[Register] = (), immediates: Sequence[int] = (), outputs: int = 0
    ) -> list[Register]:
        """An instruction that has an effect, or whose result depends on more than its inputs."""
        registers = [next(self._fresh) for _ in range(outputs)]
        self.blocks[-1].append(Operation(name, registers, inputs, immediates, self.site))
        return registers

    def compute(self, name: str, inputs: Sequence[Register], *immediates: int) -> Register:
        key = (name, *inputs, None, *immediates)
        if key not in self._computed:
            self._computed[key] = result = next(self._fresh)
            self.blocks[-1].append(Operation(name, [result], inputs, immediates, self.site, is_pure=True))
        return self._computed[key]

    def move(self, variable: Register, value: Register) -> None:
        self.blocks[-1].append(Operation("move", [variable], [value], (), self.site))

    def stop(self, instruction: str, message: str) -> None:
        self.emit(instruction, immediates=[self.pools.texts.number(message)])

    def integer(self, name: str, a: Register, b: Register, bits: int = 32) -> Register:
        if self.known(b) == 0 and name in ("add", "or", "shl", "lshr", "xor"):
            return a
        return self.compute(name, (a, b), bits)

    def with_number(self, name: str, a: Register, number: int, bits: int = 32) -> Register:
        return self.integer(name, a, self.constant(number % (1 << bits)), bits)

    def select(self, condition: Register, yes: Register, no: Register) -> Register:
        if (known := self.known(condition)) is not None:
            return yes if known else no
        return yes if yes == no else self.compute("select", (condition, yes, no))

    def field(self, word: Register, shift: int, bits: int) -> Register:
        if (value := self.known(word)) is not None:
            return self.constant(value >> shift & (1 << bits) - 1)
        piece = self._pieces.get(word, {}).get((shift, bits))
        return self.compute("field", (word,), shift, bits) if piece is None else piece

    def sign_extend(self, value: Register, bits: int, to: int) -> Register:
        if (known := self.known(value)) is not None:
            return self.constant((known - (known >> bits - 1 << bits)) % (1 << to))
        return value if bits == to else self.compute("sext", (value,), bits, to)

    def repack(
        self, registers: Sequence[Register], widths: Sequence[int], to: Iterable[int]
    ) -> list[Register]:
        """The same bits, low ones first, in registers of other widths. Missing bits are zero."""
        starts = list(itertools.accumulate(widths, initial=0))
        results, low, index = [], 0, 0
        for width in to:
            pieces = {}
            while index < len(widths) and starts[index] < low + width:
                first, end = max(starts[index], low), min(starts[index + 1], low + width)
                piece = registers[index]
                if end - first < widths[index]:
                    piece = self.field(piece, first - starts[index], end - first)
                pieces[first - low, end - first] = piece
                if end < starts[index + 1]:
                    break
                index += 1
            results.append(self._join(pieces))
            low += width
        return results

    def pack(self, registers: Sequence[Register], bits: int) -> Register:
        return self.repack(registers, [bits] * len(registers), [bits * len(registers)])[0]

    def _join(self, pieces: dict[tuple[int, int], Register]) -> Register:
        known = sum((self.known(piece) or 0) << shift for (shift, _), piece in pieces.items())
        parts = [self.with_number("shl", r, at, 64) for (at, _), r in pieces.items() if self.known(r) is None]
        word = parts.pop() if parts else self.constant(known)
        for part in [*parts, self.constant(known)] if word >= 0 else parts:
            word = self.integer("or", word, part, 64)
        if word >= 0 and word not in pieces.values():
            self._pieces[word] = pieces
        return word

    def finish(self) -> tuple[int, list[Operation]]:
        """The number of registers, and the instructions with jumps resolved.

        Instructions write inactive lanes too. So a value that outlives its block is also moved, under the
        mask, to a register of its own, and all other registers are reused.
        """
        lasting = Pool(*self._variables)
        for block in self.blocks:
            local = {register for operation in block for register in operation.outputs}
            for operation in block:
                for register in operation.inputs:
                    if register >= 0 and register not in local:
                        lasting.number(register)
        slots = {register: slot for slot, register in enumerate(lasting.items)}
        blocks, counts = zip(*(_assign_registers(block, slots) for block in self.blocks), strict=True)
        starts = list(itertools.accumulate(map(len, blocks), initial=0))
        code = [operation for block in blocks for operation in block]
        next_jump = 0
        for position, operation in reversed(list(enumerate(code))):
            if operation.name == "jump":
                operation.immediates, next_jump = [starts[operation.immediates[0]]], position
            elif operation.name == "branch":
                operation.immediates = [next_jump - position]
        return max(counts), code


def _assign_registers(block: list[Operation], lasting: dict[Register, int]) -> tuple[list[Operation], int]:
    """Works backwards, so a register is taken at a value's last use and freed where the value is made."""
    made_here = {register for op in block if op.name != "move" for register in op.outputs}
    live: dict[Register, int] = {}
    free: list[int] = []
    count = len(lasting)

    def slot(register: Register) -> int:
        nonlocal count
        if register not in made_here:
            return lasting.get(register, register)
        if register not in live:
            live[register] = free.pop() if free else count
            count = max(count, live[register] + 1)
        return live[register]

    assigned = []
    for operation in reversed(block):
        made = [register for register in operation.outputs if register in made_here]
        kept = [register for register in made if register in lasting]
        if operation.is_pure and not kept and made[0] not in live:
            continue
        assigned += [Operation("move", [lasting[register]], [slot(register)], (), 0) for register in kept]
        operation.outputs = [slot(register) for register in operation.outputs]
        operation.inputs = [slot(register) for register in operation.inputs]
        free += [live.pop(register) for register in made]
        assigned.append(operation)
    return assigned[::-1], count

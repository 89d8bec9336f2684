"""Translates one function. A value becomes a list of registers, one for each of its scalars."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from amdkernel.emulator.translate import floats, flow, integers, memory
from amdkernel.emulator.translate.assembly import translate_assembly
from amdkernel.emulator.translate.calls import Call, find_model
from amdkernel.emulator.translate.code import Code, Register
from amdkernel.emulator.translate.ir import CASTS, Instruction, Value
from amdkernel.emulator.translate.ir_types import Type, Untranslatable

if TYPE_CHECKING:
    from amdkernel.emulator.translate.module import Definition, Module

_TERMINATORS = ("br", "switch", "ret", "unreachable")


class Function:
    def __init__(self, module: Module, definition: Definition) -> None:
        self.module = module
        self.blocks = definition.blocks
        self.is_kernel = definition.is_kernel
        self.symbols: set[str] = set()  # the variables and functions that it names
        self.values: dict[str, Sequence[Register]] = {}
        sizes = [0 if self.is_kernel else len(parameter.type.widths) for parameter in definition.parameters]
        self.code = Code(module.pools, sum(sizes))
        successors = {name: block[-1].labels for name, block in self.blocks.items()}
        order = flow.order_blocks(next(iter(self.blocks)), successors)
        self.positions = {name: position for position, name in enumerate(order)}
        for phi in (phi for block in self.blocks.values() for phi in block if phi.opcode == "phi"):
            self.values[phi.result] = [self.code.variable() for _ in phi.type.widths]
        for self.block in order:
            self.code.start_block()
            if self.block == order[0]:
                self._parameters(definition)
            if self.block in self.blocks:
                self._instructions()
            else:
                self.code.emit("jump", immediates=[self.positions[self.block.partition(" ")[2]]])

    def _parameters(self, definition: Definition) -> None:
        code, first = self.code, 0
        for parameter, (offset, _) in zip(definition.parameters, definition.argument_layout(), strict=True):
            if self.is_kernel:
                address = code.with_number("add", code.compute("packet", (), 1), offset, 64)
                value = [address] if parameter.pointee else memory.load(code, address, parameter.type)
            else:
                value = list(range(first, first := first + len(parameter.type.widths)))
            self.values[str(parameter.content)] = value

    def _instructions(self) -> None:
        for instruction in self.blocks[self.block]:
            self.code.site = self.module.site(instruction.line) or self.code.site
            try:
                if instruction.opcode in _TERMINATORS:
                    self._terminator(instruction)
                elif instruction.opcode != "phi":
                    self.values[instruction.result] = self._operation(instruction) or ()
            except Untranslatable as gap:
                self.code.stop("unsupported", str(gap))
                return

    def registers(self, value: Value) -> Sequence[Register]:
        content, code = value.content, self.code
        if isinstance(content, int):
            return [code.constant(content >> 64 * index) for index in range(len(value.type.widths))]
        if isinstance(content, list):
            return [register for member in content for register in self.registers(member)]
        if isinstance(content, Instruction):
            return self._operation(content) or ()
        if content[0] == "@":
            self.symbols.add(content)
            variable, offset = self.module.address(content)
            return [code.constant(offset, variable)]
        # A value is missing only after an instruction that stops the run.
        return self.values.get(content, [code.constant(0)] * len(value.type.widths))

    def _terminator(self, instruction: Instruction) -> None:
        code, labels = self.code, instruction.labels
        operands = [self.registers(operand) for operand in instruction.operands]
        if instruction.opcode == "unreachable":
            code.stop(
                "fault",
                "code that the compiler took to be unreachable, such as a function's end with no return",
            )
        elif instruction.opcode == "ret":
            code.emit("return", operands[0] if operands else ())
        elif instruction.opcode == "br":
            self._edges([*zip(labels, [*(operand[0] for operand in operands), None], strict=True)])
        else:
            tests = [code.integer("eq", operands[0][0], case[0], 64) for case in operands[1:]]
            self._edges([*zip(labels[1:], tests, strict=True), (labels[0], None)])

    def _edges(self, edges: Sequence[tuple[str, Register | None]]) -> None:
        """Lanes take the first edge whose condition holds, and set the target's phis on the way."""
        code = self.code
        all_moves = [self._moves(target) for target, _ in edges]
        for (target, condition), moves in zip(edges, all_moves, strict=True):
            if condition is not None:
                code.emit("branch", [condition])
            for variable, value in moves.items():
                code.move(variable, value)
            is_backward = self.positions[target] <= self.positions[self.block]
            code.emit("jump", immediates=[self.positions[flow.latch(target) if is_backward else target]])

    def _moves(self, target: str) -> dict[Register, Register]:
        moves: dict[Register, Register] = {}
        for phi in (phi for phi in self.blocks[target] if phi.opcode == "phi"):
            incoming = self.registers(phi.operands[phi.labels.index(self.block)])
            moves.update(
                pair for pair in zip(self.values[phi.result], incoming, strict=True) if pair[0] != pair[1]
            )
        # Phis change all at once, so one that another reads is copied first.
        return {
            phi: self.code.field(value, 0, 64) if value in moves else value for phi, value in moves.items()
        }

    def _operation(self, instruction: Instruction) -> Sequence[Register] | None:
        opcode = instruction.opcode
        if opcode == "call":
            return self._call(instruction)
        operands = [self.registers(operand) for operand in instruction.operands]
        if opcode == "asm":
            types = [operand.type for operand in instruction.operands]
            text, constraints = instruction.words
            return translate_assembly(self.code, text, constraints, instruction.type, types, operands)
        if opcode in CASTS:
            return _cast(self.code, opcode, operands[0], instruction.operands[0].type, instruction.type)
        if opcode in ("load", "store", "atomicrmw", "cmpxchg", "alloca", "fence"):
            return _access(self.code, instruction, operands)
        if opcode == "getelementptr":
            return _element_address(self.code, instruction, operands)
        if opcode.startswith(("extract", "insert", "shuffle")):
            return _rearrange(self.code, instruction, operands)
        return _arithmetic(self.code, instruction, operands)

    def _call(self, instruction: Instruction) -> Sequence[Register] | None:
        callee, *operands = instruction.operands
        arguments = [self.registers(operand) for operand in operands]
        if isinstance(callee.content, str) and (found := find_model(callee.content[1:].strip('"'))):
            match, translate = found
            types = [operand.type for operand in operands]
            return translate(self.code, Call(match, instruction.type, types, arguments, instruction.line))
        if re.search(r"\bbyval\(", instruction.line):
            raise Untranslatable("a call that passes a structure with byval")
        inputs = [*self.registers(callee), *(register for argument in arguments for register in argument)]
        return self.code.emit("call", inputs, outputs=len(instruction.type.widths))


def _elements(registers: Sequence[Register], kind: Type) -> list[Sequence[Register]]:
    size = len(kind.scalar.widths)
    return [registers[start : start + size] for start in range(0, len(registers), size)]


def _arithmetic(
    code: Code, instruction: Instruction, operands: Sequence[Sequence[Register]]
) -> Sequence[Register]:
    opcode, kind = instruction.opcode, instruction.type.scalar
    if opcode == "freeze":
        return operands[0]
    if opcode == "fneg":
        return [code.with_number("xor", value, 1 << kind.bits - 1, kind.bits) for value in operands[0]]
    if opcode == "select":
        share = len(operands[1]) // len(operands[0])
        pairs = enumerate(zip(operands[1], operands[2], strict=True))
        return [code.select(operands[0][index // share], yes, no) for index, (yes, no) in pairs]
    if len(operands) != 2:
        raise Untranslatable(f"the LLVM instruction {opcode}")
    name = instruction.words[-1] if opcode in ("icmp", "fcmp") else opcode
    results = []
    for a, b in zip(*(_elements(operand, kind) for operand in operands), strict=True):
        if opcode == "fcmp":
            results.append(floats.compare(code, name, kind.kind, a[0], b[0]))
        elif opcode[0] == "f":
            results.append(floats.arithmetic(code, name, kind.kind, a[0], b[0]))
        elif kind.bits > 64:
            results += integers.wide(code, name, a, b, kind)
        elif opcode == "icmp":
            results.append(integers.compare(code, name, a[0], b[0], kind.bits))
        else:
            results.append(code.integer(name, a[0], b[0], kind.bits))
    return results


def _cast(code: Code, opcode: str, value: Sequence[Register], source: Type, target: Type) -> list[Register]:
    if opcode == "bitcast":
        return code.repack(value, source.widths, target.widths)
    source, target = source.scalar, target.scalar
    if "fp" not in opcode and opcode != "addrspacecast":
        parts = (
            integers.resize(code, part, source, target, opcode == "sext") for part in _elements(value, source)
        )
        return [register for part in parts for register in part]
    if max(source.bits, target.bits) > 64:
        raise Untranslatable(f"{opcode} of a value with more than 64 bits")
    if opcode == "addrspacecast":
        return [memory.cast_space(code, address, source, target) for address in value]
    return [floats.cast(code, opcode, element, source, target) for element in value]


def _access(code: Code, instruction: Instruction, operands: Sequence[Sequence[Register]]) -> list[Register]:
    opcode, words = instruction.opcode, instruction.words
    if opcode == "fence":
        is_release = {"release", "acq_rel", "seq_cst"}.intersection(words)
        return code.emit("release_fence") if is_release and '"wavefront' not in instruction.line else []
    if opcode == "alloca":
        size = instruction.type.size * (code.immediate(operands[0][0]) if operands else 1)
        return code.emit("allocate", immediates=[size], outputs=1)
    place = int(opcode == "store")
    address = memory.flat(code, operands[place][0], instruction.operands[place].type)
    if opcode == "load":
        flags = memory.POLLS * bool(words) | memory.SYNCHRONISES * ("atomic" in words)
        return memory.load(code, address, instruction.type, flags | memory.read_flags(instruction.line))
    kind = instruction.operands[1 - place].type
    if opcode == "store":
        memory.store(code, address, kind, operands[0])
        return []
    if opcode == "atomicrmw":
        return memory.atomic(code, words[-1], address, kind, operands[1:])
    (old,) = memory.atomic(code, "cmpxchg", address, kind, operands[:0:-1])
    return [old, code.integer("eq", old, operands[1][0], 64)]


def _element_address(
    code: Code, instruction: Instruction, operands: Sequence[Sequence[Register]]
) -> list[Register]:
    bits = instruction.operands[0].type.scalar.bits
    if bits > 64:
        raise Untranslatable(f"pointers in address space {instruction.operands[0].type.scalar.space}")
    addresses = []
    for element in range(max(map(len, operands))):
        address, *indices = (operand[element % len(operand)] for operand in operands)
        kind, offset = Type("array", members=(instruction.type,)), 0
        for register, operand in zip(indices, instruction.operands[1:], strict=True):
            index = code.sign_extend(register, operand.type.scalar.bits, 64)
            step, kind = kind.member(1 if (known := code.known(index)) is None else known)
            if known is None:
                address = code.integer("add", address, code.with_number("mul", index, step, bits), bits)
            else:
                offset += step
        addresses.append(code.with_number("add", address, offset, bits))
    return addresses


def _rearrange(
    code: Code, instruction: Instruction, operands: Sequence[Sequence[Register]]
) -> Sequence[Register]:
    opcode, kind, whole = instruction.opcode, instruction.type, operands[0]
    if opcode.endswith("value"):
        start = 0
        for index in map(int, instruction.words):
            start += sum(len(kind.member(before)[1].widths) for before in range(index))
            kind = kind.member(index)[1]
        end = start + len(kind.widths)
        return whole[start:end] if opcode == "extractvalue" else [*whole[:start], *operands[1], *whole[end:]]
    elements = _elements(whole, kind)
    if opcode == "shufflevector":
        elements += _elements(operands[1], kind)
        return [register for index in operands[2] for register in elements[code.immediate(index)]]
    index, known = operands[-1][0], code.known(operands[-1][0])
    if known is not None and known < len(elements):
        if opcode == "extractelement":
            return elements[known]
        return [*whole[: known * len(operands[1])], *operands[1], *whole[(known + 1) * len(operands[1]) :]]
    tests = [code.with_number("eq", index, position, 64) for position in range(len(elements))]
    if opcode == "insertelement":
        pairs = zip(tests, elements, strict=True)
        return [
            code.select(test, *parts) for test, old in pairs for parts in zip(operands[1], old, strict=True)
        ]
    result = elements[0]
    for test, element in zip(tests, elements, strict=True):
        result = [code.select(test, *parts) for parts in zip(element, result, strict=True)]
    return result

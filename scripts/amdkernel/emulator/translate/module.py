"""Translates a module, and writes the program that `Reader` in runtime/host.cpp reads."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from amdkernel import hardware
from amdkernel.emulator.translate import conversions, matrix  # noqa: F401 (they register models)
from amdkernel.emulator.translate.code import Pool, Pools
from amdkernel.emulator.translate.function import Function
from amdkernel.emulator.translate.ir import Instruction, Parser, Value
from amdkernel.emulator.translate.ir_types import LDS, Type, Untranslatable, round_up
from amdkernel.emulator.translate.memory import OFFSET_BITS

_NAME = r'(?:"[^"]*"|[-\w.$]+)'
_DEFINITION = re.compile(rf"^define ([^@]*)(@{_NAME})\((.*)\{{\n((?s:.*?))^\}}", re.MULTILINE)
_VARIABLE = re.compile(rf"^(@{_NAME}) = ([^\n\"]*?)\b(?:global|constant) (.*)", re.MULTILINE)
_LIBRARY_FILE = re.compile(r"/include/(?:hip|ck|ck_tile|c\+\+|c10|ATen|torch|rocprim)/|/lib/clang/|/triton/")


@dataclass
class Definition:
    is_kernel: bool
    head: str  # from its first parameter on
    body: str
    types: dict[str, Any]

    @cached_property
    def parameters(self) -> list[Value]:
        parser = Parser(self.head, self.types)
        return parser.sequence(parser.parameter, ")")

    def argument_layout(self) -> list[tuple[int, int]]:
        """The offset and size of each of a kernel's arguments."""
        layout, end = [], 0
        for parameter in self.parameters:
            kind = parameter.pointee or parameter.type
            layout.append((round_up(end, kind.alignment), kind.size))
            end = sum(layout[-1])
        return layout

    @cached_property
    def blocks(self) -> dict[str, list[Instruction]]:
        unnamed = sum(str(parameter.content)[1:].isdigit() for parameter in self.parameters)
        blocks: dict[str, list[Instruction]] = {}
        name = f"%{unnamed}"
        for line in re.sub(r"\n(?=    |  \])", " ", re.sub(r"(?m)^ *#dbg_.*\n", "", self.body)).splitlines():
            if label := re.match(f"({_NAME}):", line):
                name = f"%{label[1]}"
            elif line.strip()[:1] not in ("", ";"):
                blocks.setdefault(name, []).append(Parser(line, self.types).instruction())
        return blocks


class Module:
    def __init__(self, text: str, arch: str, wave_size: int) -> None:
        self.text = text
        self.pools = Pools(arch, wave_size)
        self.types: dict[str, Any] = dict(re.findall(rf"(?m)^(%{_NAME}) = type (.*)", text))
        self.definitions = {
            name: Definition("amdgpu_kernel" in before, head, body, self.types)
            for before, name, head, body in _DEFINITION.findall(text)
        }
        self._declarations = {name: (before, rest) for name, before, rest in _VARIABLE.findall(text)}
        self._metadata = dict(re.findall(r"(?m)^!(\d+) = (.*)", text))
        self._sites: dict[str, int] = {}
        self._functions: Pool[str] = Pool()
        self._variables: Pool[str] = Pool()
        self._lds_arrays = Pool("dynamic")

    @property
    def kernels(self) -> dict[str, Definition]:
        return {name[1:].strip('"'): found for name, found in self.definitions.items() if found.is_kernel}

    def address(self, symbol: str) -> tuple[int, int]:
        """A variable's number, or 0, and what to add to its address."""
        if symbol in self.definitions:
            return 0, 1 + self._functions.number(symbol)
        if symbol not in self._declarations:
            raise Untranslatable(symbol[1:])
        before, _ = self._declarations[symbol]
        if f"addrspace({LDS})" not in before:
            return 1 + self._variables.number(symbol), 0
        is_dynamic = "external" in before and not self._variable_parser(symbol)[0].size
        return 0, self._lds_arrays.number("dynamic" if is_dynamic else symbol) << OFFSET_BITS

    def site(self, line: str) -> int:
        """The number of the text that gives an instruction's innermost position outside a library."""
        found = re.search(r"!dbg !(\d+)", line)
        if found and found[1] not in self._sites:
            positions = list(self._positions(found[1]))
            path, number = next((at for at in positions if not _LIBRARY_FILE.search(at[0])), positions[-1])
            self._sites[found[1]] = (
                self.pools.texts.number(f"{PurePath(path).name}:{number}") if number else 0
            )
        return self._sites[found[1]] if found else 0

    def _positions(self, location: str) -> Iterator[tuple[str, int]]:
        while location:
            file = self._field(self._field(location, "scope"), "file")
            path = f"{self._field(file, 'directory')}/{self._field(file, 'filename')}"
            yield path, int(self._field(location, "line") or 0)
            location = self._field(location, "inlinedAt")

    def _field(self, node: str, name: str) -> str:
        found = re.search(rf'\b{name}: (?:!?(\d+)|"([^"]*)")', self._metadata.get(node, ""))
        return (found[1] or found[2]) if found else ""

    def program(self) -> str:
        for name, definition in self.definitions.items():
            if definition.is_kernel:
                self.address(name)
        for name, (before, _) in self._declarations.items():
            if "externally_initialized" in before:  # the host may copy to it
                self.address(name)
        functions: list[Function] = []
        variables: list[str] = []
        relocations: list[str] = []
        while len(functions) < len(self._functions.items) or len(variables) < len(self._variables.items):
            functions += [
                Function(self, self.definitions[name]) for name in self._functions.items[len(functions) :]
            ]
            variables += [
                self._variable(name, relocations) for name in self._variables.items[len(variables) :]
            ]
        code = [_function_text(function) for function in functions]
        pools, target = self.pools, hardware.TARGETS[self.pools.arch]
        sections = [
            [_quoted(text) for text in pools.texts.items],
            [_counted(table) for table in pools.tables.items],
            variables,
            relocations,
            [f"{variable} {value} {_counted(lanes)}" for variable, value, lanes in pools.constants.items],
            code,
            [
                self._kernel(name, functions)
                for name in self._functions.items
                if self.definitions[name].is_kernel
            ],
        ]
        head = f"{target.name} {pools.wave_size} {target.lds_bytes}"
        return "\n".join([head, *(_counted(section, "\n") for section in sections), ""])

    def _variable_parser(self, symbol: str) -> tuple[Type, Parser]:
        parser = Parser(self._declarations[symbol][1], self.types)
        return parser.type(), parser

    def _variable(self, symbol: str, relocations: list[str]) -> str:
        kind, parser = self._variable_parser(symbol)
        data = bytearray()
        if "external " not in self._declarations[symbol][0]:
            for offset, value in _scalars(parser.value(kind), 0):
                variable, number = self._constant(value)
                if variable:
                    relocations.append(f"{self.address(symbol)[0]} {offset} {variable} {number % 2**64}")
                elif number:
                    data += bytes(offset - len(data)) + number.to_bytes(value.type.size, "little")
        return f"{_quoted(symbol[1:].strip(chr(34)))} {kind.size} {_counted(data)}"

    def _constant(self, value: Value) -> tuple[int, int]:
        content = value.content
        if isinstance(content, (int, str)):
            return (0, content) if isinstance(content, int) else self.address(content)
        if isinstance(content, Instruction) and content.opcode in (
            "addrspacecast",
            "getelementptr",
            "inttoptr",
            "ptrtoint",
        ):
            variable, offset = self._constant(content.operands[0])
            kind = Type("array", members=(content.type,))
            for index in content.operands[1:]:
                step, kind = kind.member(self._constant(index)[1])
                offset += step
            return variable, offset
        raise Untranslatable("a device variable whose initial value is an expression")

    def _kernel(self, symbol: str, functions: Sequence[Function]) -> str:
        definition, name = self.definitions[symbol], symbol[1:].strip('"')
        reached = Pool(symbol)
        for found in reached.items:
            # A function that a variable points to may be called from anywhere.
            named = (
                re.findall(f"@{_NAME}", self._declarations[found][1]) if found in self._declarations else ()
            )
            is_translated = found in self._functions.items
            for other in sorted(functions[self._functions.number(found)].symbols if is_translated else named):
                reached.number(other)
        arrays = [
            f"{number} {self._variable_parser(array)[0].size}"
            for number, array in enumerate(self._lds_arrays.items)
            if array in reached.items
        ]
        bodies = (self.definitions[found].body for found in reached.items if found in self.definitions)
        has_atomics = any(re.search(r"atomic|cmpxchg|load volatile|s\.sleep", body) for body in bodies)
        layout = definition.argument_layout()
        size = round_up(sum(layout[-1]) if layout else 0, 8)
        title = self._field((re.findall(r"!dbg !(\d+)", definition.head) or [""])[0], "name") or name
        head = f"{_quoted(name)} {_quoted(title.partition('<')[0])} {self._functions.number(symbol)}"
        parameters = _counted([f"{offset} {size}" for offset, size in layout])
        limits = f"{self._max_threads(definition)} {size} {int(has_atomics)}"
        return f"{head} {limits} {parameters} {_counted(arrays)}"

    def _max_threads(self, definition: Definition) -> int:
        group = (re.findall(r"#\d+", definition.head) or ["none"])[-1]
        found = re.search(
            rf'(?m)^attributes {group} = .*"amdgpu-flat-work-group-size"="\d+, ?(\d+)"', self.text
        )
        return int(found[1]) if found else hardware.MAX_WORKGROUP_SIZE


def _scalars(value: Value, offset: int) -> Iterator[tuple[int, Value]]:
    if not isinstance(value.content, list):
        yield offset, value
        return
    for index, member in enumerate(value.content):
        yield from _scalars(member, offset + value.type.member(index)[0])


def _function_text(function: Function) -> str:
    registers, code = function.code.finish()
    lines = []
    for op in code:
        words = _counted([*op.outputs, *op.inputs, *map(int, op.immediates)])
        lines.append(f"{op.name} {op.site} {len(op.outputs)} {len(op.inputs)} {words}")
    return f"{registers} " + _counted(lines, "\n")


def _counted(items: Collection[object], separator: str = " ") -> str:
    return separator.join([str(len(items)), *map(str, items)])


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

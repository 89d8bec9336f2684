"""Reads the text form of optimised LLVM IR. It skips attributes, so it is not tied to one LLVM version."""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, field
from typing import Any

from amdkernel.emulator.translate.ir_types import FLOAT_BITS, VOID, Type, Untranslatable, integer, pointer

_TOKEN = re.compile(r'[%@!c]?"[^"]*"|[%@!#]?[-+\w.$]+|;.*|\S')
_INTEGER_TYPE = re.compile(r"i\d+")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "<": ">"}
_LITERALS = {"true": 1, "false": 0, "null": 0, "zeroinitializer": 0, "undef": 0, "poison": 0}
CASTS = {"trunc", "zext", "sext", "fptrunc", "fpext", "fptoui", "fptosi", "uitofp", "sitofp"}
CASTS |= {"ptrtoint", "ptrtoaddr", "inttoptr", "bitcast", "addrspacecast"}
_EXPRESSIONS = {*CASTS, "getelementptr", "add", "sub", "mul", "xor", "shl"}
_VALUE_WORDS = {*_LITERALS, *_EXPRESSIONS, "splat", "asm", "inf", "nan", "qnan"}
_BINARY = {"add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"}
_BINARY |= {"fadd", "fsub", "fmul", "fdiv", "frem", "icmp", "fcmp"}


@dataclass
class Value:
    """`content` is a name, a scalar's bits, a list of members, or a constant expression."""

    type: Type
    content: str | int | list[Value] | Instruction
    pointee: Type | None = None  # of a parameter that is passed in memory


@dataclass
class Instruction:
    opcode: str
    type: Type = VOID  # of the result; for alloca and getelementptr, of the memory
    operands: list[Value] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # flags, a predicate, the callee, or indices
    labels: list[str] = field(default_factory=list)
    result: str = ""
    line: str = ""


def unescape(token: str) -> bytes:
    quoted = token[token.index('"') + 1 : -1].encode()
    return re.sub(rb"\\(\\|..)", lambda m: b"\\" if m[1] == b"\\" else bytes([int(m[1], 16)]), quoted)


class Parser:
    """Reads one line. `named_types` has the text of each named structure, and caches what was parsed."""

    def __init__(self, line: str, named_types: dict[str, Any]) -> None:
        self.line = line
        self.tokens = [*(token for token in _TOKEN.findall(line) if token[0] != ";"), "", ""]
        self.position = 0
        self.named_types = named_types

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.position + ahead]

    def take(self) -> str:
        if not self.peek():
            raise Untranslatable(f"this line of LLVM IR: {self.line.strip()[:200]}")
        self.position += 1
        return self.tokens[self.position - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.position += found
        return found

    def skip_group(self) -> None:
        depth = self.peek() == "("
        self.position += depth
        while depth:
            depth += {"(": 1, ")": -1}.get(self.take(), 0)  # type: ignore[assignment]

    def at_type(self) -> bool:
        token = self.peek()
        named = token in ("ptr", "void", "metadata", "token") or token in FLOAT_BITS
        return named or token[:1] in ("<", "[", "{", "%") or bool(_INTEGER_TYPE.fullmatch(token))

    def flags(self) -> list[str]:
        """The words up to the next type."""
        words: list[str] = []
        while self.peek() and not self.at_type() and not (self.peek() == "(" and words[-1:] != ["range"]):
            words.append(self.take())
            if self.peek() == "(" and words[-1] not in ("inbounds", "nuw", "nusw", "nsw"):
                self.skip_group()
        return words

    def type(self) -> Type:
        token = self.take()
        if token == "ptr":
            return pointer(self.address_space())
        if token in FLOAT_BITS:
            return Type(token, FLOAT_BITS[token])
        if _INTEGER_TYPE.fullmatch(token):
            return integer(int(token[1:]))
        if token in self.named_types:
            if isinstance(self.named_types[token], str):
                self.named_types[token] = Parser(self.named_types[token], self.named_types).type()
            return self.named_types[token]
        if token == "<" and self.peek() == "{":
            members = self.type().members
            self.take()
            return Type("packed", members=members)
        if token == "{":
            return Type("struct", members=tuple(self.sequence(self.type, "}")))
        if token in ("<", "["):
            count, _, element, _ = self.take(), self.take(), self.type(), self.take()
            return Type("vector" if token == "<" else "array", count=int(count), members=(element,))
        if token in ("void", "metadata", "token", "opaque"):
            return VOID
        raise Untranslatable(f"the LLVM type {token}")

    def address_space(self) -> int:
        if not self.accept("addrspace"):
            return 0
        _, space, _ = self.take(), self.take(), self.take()
        return int(space)

    def sequence(self, read: Any, closer: str) -> list[Any]:
        items = []
        while not self.accept(closer):
            items.append(read())
            self.accept(",")
        return items

    def typed_value(self) -> Value:
        return self.value(self.type())

    def parameter(self) -> Value:
        """A typed value with attributes. In a declaration the value may be missing."""
        kind, pointee = self.type(), None
        while kind is VOID and self.peek() not in (",", ")"):  # metadata
            self.take()
            self.skip_group()
        while re.match(r"(?!f0x|c\")[a-z]", self.peek()) and self.peek() not in _VALUE_WORDS:
            word = self.take()
            if word in ("byref", "byval"):
                _, pointee, _ = self.take(), self.type(), self.take()
            elif word == "align":
                self.take()
            elif self.peek() == "(":
                self.skip_group()
        value = Value(kind, 0) if self.peek() in (",", ")") else self.value(kind)
        value.pointee = pointee
        return value

    def value(self, kind: Type) -> Value:
        token = self.take()
        if token[0] in "%@":
            return Value(kind, token)
        if token in _LITERALS:
            return Value(kind, _LITERALS[token])
        if token in _EXPRESSIONS:
            return Value(kind, self.operation(token))
        if token == "splat":
            self.take()
            return Value(kind, self.sequence(self.typed_value, ")") * kind.count)
        if token.startswith('c"'):
            return Value(kind, [Value(kind.members[0], byte) for byte in unescape(token)])
        if token == "<" and kind.kind == "packed":
            members = self.value(Type("struct"))
            self.take()
            return Value(kind, members.content)
        if token in _CLOSERS:
            return Value(kind, self.sequence(self.typed_value, _CLOSERS[token]))
        if kind.kind in FLOAT_BITS:
            self.skip_group()  # a NaN's payload
            return Value(kind, _float_bits(token, kind))
        return Value(kind, int(token) % (1 << kind.bits))

    def instruction(self) -> Instruction:
        result = self.take() if self.peek(1) == "=" else ""
        self.accept("=")
        while self.peek() in ("tail", "musttail", "notail"):
            self.take()
        instruction = self.operation(self.take())
        instruction.result, instruction.line = result, self.line
        return instruction

    def operation(self, opcode: str) -> Instruction:
        if opcode in ("br", "switch"):
            return self._branch(opcode)
        found = Instruction(opcode, words=self.flags())
        is_expression = self.accept("(")
        if opcode == "call":
            self._call(found)
        elif opcode == "phi":
            found.type = self.type()
            while self.accept("["):
                found.operands.append(self.value(found.type))
                _, label, _, _ = self.take(), self.take(), self.take(), self.accept(",")
                found.labels.append(label)
        elif opcode in _BINARY and not is_expression:
            first, _ = self.typed_value(), self.take()
            found.type, found.operands = first.type, [first, self.value(first.type)]
        elif opcode not in ("fence", "unreachable") and not (opcode == "ret" and self.accept("void")):
            self._operands(found)
        if is_expression:
            self.take()
        return found

    def _operands(self, found: Instruction) -> None:
        if found.opcode in ("load", "alloca", "getelementptr"):
            found.type = self.type()
        else:
            found.operands.append(self.typed_value())
            found.type = self.type() if self.accept("to") else found.operands[0].type
        while self.accept(","):
            if self.at_type():
                found.operands.append(self.typed_value())
            elif self.peek().isdigit():
                found.words.append(self.take())

    def _branch(self, opcode: str) -> Instruction:
        found = Instruction(opcode)
        while self.peek() and self.peek()[0] != "!":
            if self.accept("label"):
                found.labels.append(self.take())
            elif self.peek() in (",", "[", "]"):
                self.take()
            else:
                found.operands.append(self.typed_value())
        return found

    def _call(self, found: Instruction) -> None:
        """The callee is the first operand. Inline assembly has its text and constraints in `words`."""
        found.type = self.type()
        self.skip_group()
        if self.accept("asm"):
            while self.peek()[0] != '"':
                self.take()
            text, _, constraints = self.take(), self.take(), self.take()
            found.opcode, found.words = "asm", [unescape(text).decode(errors="replace"), constraints[1:-1]]
        else:
            found.operands.append(self.value(pointer(0)))
        self.take()
        found.operands += self.sequence(self.parameter, ")")


def _float_bits(token: str, kind: Type) -> int:
    if token.startswith(("0xH", "0xR", "f0x")):
        return int(token[3:], 16)
    if token.startswith("0x"):  # a double's bits, whatever the type
        if kind.bits == 64:
            return int(token, 16)
        number = struct.unpack(">d", int(token, 16).to_bytes(8, "big"))[0]
    else:
        number = float(re.sub("[qs]nan", "nan", token))
    return float_bits(number, kind.kind)


def float_bits(number: float, kind: str) -> int:
    if kind == "bfloat":
        return (float_bits(number, "float") + 0x8000) >> 16
    return int.from_bytes(struct.pack({"half": "<e", "float": "<f", "double": "<d"}[kind], number), "little")

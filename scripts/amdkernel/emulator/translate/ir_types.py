"""LLVM's types, with AMDGPU's sizes and alignments."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

FLOAT_BITS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
LDS, PRIVATE, BUFFER = 3, 5, 8
_POINTER_BITS = {2: 32, LDS: 32, PRIVATE: 32, 6: 32, 7: 160, BUFFER: 128, 9: 192}


class Untranslatable(Exception):
    """Its message names something that the emulator does not model."""


@dataclass(frozen=True)
class Type:
    kind: str  # void, int, ptr, vector, array, struct, packed, or a key of FLOAT_BITS
    bits: int = 0  # of a scalar
    count: int = 0  # of a vector or an array
    members: tuple[Type, ...] = ()
    space: int = 0

    @property
    def scalar(self) -> Type:
        return self.members[0] if self.kind == "vector" else self

    @cached_property
    def alignment(self) -> int:
        if self.kind in ("array", "struct"):
            return max((member.alignment for member in self.members), default=1)
        if self.kind == "packed":
            return 1
        natural = 1 << (self.stored_bytes - 1).bit_length()
        return min(natural, 8) if self.kind == "int" else natural

    @cached_property
    def stored_bytes(self) -> int:
        return (self.scalar.bits * max(self.count, 1) + 7) // 8

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Of a structure's members, and then of its end."""
        offsets, end = [], 0
        for member in self.members:
            offsets.append(end if self.kind == "packed" else round_up(end, member.alignment))
            end = offsets[-1] + member.size
        return (*offsets, end)

    @cached_property
    def size(self) -> int:
        if self.kind == "array":
            return self.count * self.members[0].size
        return round_up(self.offsets[-1] if self.is_structure else self.stored_bytes, self.alignment)

    @property
    def is_structure(self) -> bool:
        return self.kind in ("struct", "packed")

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The bits in each register that holds a part of a value. A register holds at most 64."""
        if self.members or self.is_structure:
            parts = tuple(width for member in self.members for width in member.widths)
            return parts if self.is_structure else parts * self.count
        return tuple(min(self.bits - start, 64) for start in range(0, self.bits, 64))

    def member(self, index: int) -> tuple[int, Type]:
        """Its offset and type."""
        if self.is_structure:
            return self.offsets[index], self.members[index]
        return index * self.members[0].size, self.members[0]

    @property
    def member_count(self) -> int:
        return len(self.members) if self.is_structure else self.count


def integer(bits: int) -> Type:
    return Type("int", bits)


def pointer(space: int) -> Type:
    return Type("ptr", _POINTER_BITS.get(space, 64), space=space)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


VOID = Type("void")

"""What a compilation gives back: a `Build` of `Kernel`s, each with its resources and instructions."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

ACCESS_PATTERNS = {
    "load": re.compile(r"(?:global|buffer|flat)_load_(?:lds_)?(?P<size>.+)"),
    "store": re.compile(r"(?:global|buffer|flat)_store_(?P<size>.+)"),
    "lds_read": re.compile(r"ds_(?:read|load)(?P<pair>2|_2addr)?(?:st64|_stride64)?_[biu](?P<bits>\d+).*"),
    "lds_write": re.compile(r"ds_(?:write|store)(?P<pair>2|_2addr)?(?:st64|_stride64)?_b(?P<bits>\d+).*"),
}
_SIZE_BITS = {"byte": 8, "short": 16, "dwordx2": 64, "dwordx3": 96, "dwordx4": 128}
_RDNA_SIZE = re.compile(r"(?:d16_(?:hi_)?)?[biu](\d+)")
_ROCM_LIBRARY_MISSING = re.compile(
    r"fatal error: '((?:hip[a-z]+|roc[a-z]+|ck|ck_tile|thrust|miopen|rccl)/[^']+)' file not found"
)


@dataclass
class Build:
    """One file compiled for one target. A source that does not build is `ok=False`, never an exception."""

    ok: bool
    arch: str
    compiler: str
    command: list[str]
    log: str
    kernels: list[Kernel] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def missing_library_header(self) -> str | None:
        """The ROCm library header that this machine lacks: the failure then says nothing about the source."""
        match = _ROCM_LIBRARY_MISSING.search(self.log)
        return match[1] if match and not self.ok else None


@dataclass
class Kernel:
    """One compiled kernel. For Triton, one specialisation under one configuration."""

    name: str
    vgprs: int  # AGPRs included, as the hardware allocates them
    agprs: int
    sgprs: int
    lds_bytes: int  # for HIP, static only
    scratch_bytes: int  # per lane
    vgpr_spills: int
    sgpr_spills: int
    workgroup_size: int  # for HIP, the launch bound
    compiler_occupancy: int | None  # the compiler's own figure, blind to LDS that a launch adds
    assembly: str = field(repr=False)
    instructions: list[Instruction] = field(repr=False)
    config: dict[str, Any] = field(default_factory=dict)  # Triton's constexprs and launch options
    signature: dict[str, str] = field(default_factory=dict)  # Triton's argument types, such as *bf16
    autotuned: bool = False

    def mfma(self) -> Counter[str]:
        """Matrix instructions: MFMA, or WMMA on RDNA."""
        return self.count(r"v_s?(?:mfma|wmma).*")

    def count(self, mnemonic_pattern: str, in_loops: bool = False) -> Counter[str]:
        """How often each matching mnemonic stands in the code, not how often it runs."""
        pattern = re.compile(mnemonic_pattern)
        return Counter(
            instruction.mnemonic
            for instruction in self.instructions
            if pattern.fullmatch(instruction.mnemonic) and (instruction.loop_depth or not in_loops)
        )

    def widths(self, kind: str, hot: bool = False) -> Counter[int]:
        """Accesses of a kind in `ACCESS_PATTERNS`, counted by the bits that each moves per lane.

        `hot` keeps those inside loops, or all of them when no loop has any.
        """
        matching = [instruction for instruction in self.instructions if instruction.accesses(kind)]
        in_loops = [instruction for instruction in matching if instruction.loop_depth]
        chosen = in_loops if hot and in_loops else matching
        return Counter(bits for instruction in chosen for bits in instruction.accesses(kind))


@dataclass(frozen=True)
class Instruction:
    mnemonic: str
    operands: str
    loop_depth: int

    def accesses(self, kind: str) -> list[int]:
        """Bits per lane of each access of that kind. ds_read2_b64 is two narrow reads, not one wide one."""
        match = ACCESS_PATTERNS[kind].fullmatch(self.mnemonic)
        if not match:
            return []
        if "bits" in match.groupdict():
            return [int(match["bits"])] * (2 if match["pair"] else 1)
        if size := _RDNA_SIZE.fullmatch(match["size"]):
            return [int(size[1])]
        return [next((bits for size, bits in _SIZE_BITS.items() if size in match["size"]), 32)]

"""The rules that turn a compiled kernel into advice. An error means that the kernel cannot be launched."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from amdkernel import hardware
from amdkernel.toolchain.build import Kernel

WIDEST_ACCESS_BITS = 128
# Thresholds of judgment, not of the hardware.
_FEW_WAVES = 2
_MANY_MULTIPLY_ADDS = 64


@dataclass(frozen=True)
class Advice:
    rule: str
    severity: str  # error, warning or note
    message: str
    reference: str


@dataclass(frozen=True)
class Launch:
    kernel: Kernel
    target: hardware.Target
    workgroup_size: int

    def occupancy(self, vgprs: int | None = None, lds_bytes: int | None = None) -> hardware.Occupancy:
        """As it is, or as it would be with other figures."""
        vgprs = self.kernel.vgprs if vgprs is None else vgprs
        lds_bytes = self.kernel.lds_bytes if lds_bytes is None else lds_bytes
        size = min(self.workgroup_size, hardware.MAX_WORKGROUP_SIZE)
        return hardware.occupancy(self.target, vgprs, self.kernel.sgprs, lds_bytes, size)

    def remedy(self, triton: str, hip: str) -> str:
        return triton if self.kernel.config else hip


def advise(launch: Launch) -> list[Advice]:
    """The most serious first."""
    found = ((name, severity, rule(launch), reference) for name, severity, rule, reference in RULES)
    return [Advice(name, severity, text, reference) for name, severity, text, reference in found if text]


def _lds_overflow(launch: Launch) -> str | None:
    needed, limit = launch.kernel.lds_bytes, launch.target.lds_bytes
    if needed <= limit:
        return None
    remedy = launch.remedy("Lower num_stages, or halve a block size.", "Shrink the tile or its buffering.")
    return f"It needs {needed} bytes of LDS, and {launch.target.name} has {limit}. {remedy}"


def _workgroup_too_large(launch: Launch) -> str | None:
    limit = min(launch.kernel.workgroup_size, hardware.MAX_WORKGROUP_SIZE)
    if launch.workgroup_size <= limit:
        return None
    remedy = launch.remedy(
        f"A warp is {launch.target.wave_size} lanes here: lower num_warps.",
        "Launch fewer threads, or raise __launch_bounds__.",
    )
    return f"A workgroup of {launch.workgroup_size} threads exceeds the limit of {limit}. {remedy}"


def _registers_overflow(launch: Launch) -> str | None:
    if launch.occupancy(lds_bytes=0).workgroups_per_cu:
        return None
    return (
        f"{launch.workgroup_size} threads with {launch.kernel.vgprs} registers each exceed a CU's register "
        "file. Launch fewer threads."
    )


def _vgpr_spills(launch: Launch) -> str | None:
    kernel = launch.kernel
    if not kernel.vgpr_spills:
        return None
    in_loops = kernel.count("scratch_.*", in_loops=True).total()
    where = f"{in_loops} scratch accesses inside loops" if kernel.scratch_bytes else "into AGPRs, not memory"
    remedy = launch.remedy(
        "Shrink the block, raise num_warps, or lower waves_per_eu.",
        "Keep less per thread, unroll less, or lower the figures in __launch_bounds__.",
    )
    if not kernel.config and kernel.workgroup_size == hardware.MAX_WORKGROUP_SIZE:
        remedy = (
            f"It is compiled for {kernel.workgroup_size} threads, the default, which caps its registers: "
            "state the real size with __launch_bounds__."
        )
    return f"{kernel.vgpr_spills} vector registers are spilled ({where}). {remedy}"


def _scratch(launch: Launch) -> str | None:
    if launch.kernel.vgpr_spills or not launch.kernel.scratch_bytes:
        return None
    return (
        f"{launch.kernel.scratch_bytes} bytes a lane live in scratch memory, yet no vector register is "
        "spilled. Look for a local array with a run-time index, and unroll its loop; or for a call."
    )


def _sgpr_spills(launch: Launch) -> str | None:
    if not launch.kernel.sgpr_spills:
        return None
    return (
        f"{launch.kernel.sgpr_spills} scalar registers are spilled to vector lanes. Make sizes and strides "
        "compile-time constants, and keep fewer masks alive."
    )


def _low_occupancy(launch: Launch) -> str | None:
    """A matrix kernel trades waves for large tiles on purpose, so it is told only when one wave is left."""
    now = launch.occupancy()
    if not 0 < now.waves_per_simd <= (1 if launch.kernel.mfma() else _FEW_WAVES):
        return None
    registers = _largest_that_gains(
        launch, launch.kernel.vgprs, launch.target.register_granule, lambda vgprs: launch.occupancy(vgprs, 0)
    )
    lds = _largest_that_gains(
        launch, launch.kernel.lds_bytes, launch.target.lds_granule_bytes, lambda lds: launch.occupancy(1, lds)
    )
    needs = [f"at most {registers} registers"] if registers < launch.kernel.vgprs else []
    needs += [f"at most {lds} bytes of LDS"] if lds < launch.kernel.lds_bytes else []
    return (
        f"A SIMD holds {now.waves_per_simd} of a possible {launch.target.max_waves_per_simd} waves, so "
        f"little hides latency. One more workgroup on each CU needs {' and '.join(needs)}."
    )


def _largest_that_gains(
    launch: Launch, used: int, granule: int, occupancy_at: Callable[[int], hardware.Occupancy]
) -> int:
    resident = launch.occupancy().workgroups_per_cu
    amounts = (used, *range(used // granule * granule, 0, -granule))
    return next((amount for amount in amounts if occupancy_at(amount).workgroups_per_cu > resident), 0)


def _narrow(kind: str) -> Callable[[Launch], str | None]:
    """Judged by bytes, so that a scale or an index read beside wide accesses raises nothing."""

    def rule(launch: Launch) -> str | None:
        moved = {bits: bits * count for bits, count in launch.kernel.widths(kind, hot=True).items()}
        if 2 * moved.get(WIDEST_ACCESS_BITS, 0) >= sum(moved.values()):
            return None
        remedy = launch.remedy(
            "Give each lane 16 contiguous bytes (a larger block or fewer warps), and let the compiler see "
            "alignment: sizes and strides divisible by 16, or tl.multiple_of.",
            "Move 16 aligned bytes a thread through a vector type, such as float4.",
        )
        usual = max(moved, key=moved.__getitem__)
        return f"Its {kind}s are mostly {usual} bits a lane, of a possible {WIDEST_ACCESS_BITS}. {remedy}"

    return rule


def _emulated_fp8(launch: Launch) -> str | None:
    takes_fp8 = any("fp8" in kind for kind in launch.kernel.signature.values())
    mfma = launch.kernel.mfma()
    if not takes_fp8 or not mfma or any(part in name for name in mfma for part in ("fp8", "bf8", "f8f6f4")):
        return None
    if not launch.target.fp8:
        return (
            f"It takes FP8, for which {launch.target.name} has no instructions, so it converts in software."
        )
    native = f"torch.{launch.target.fp8_dtype}"
    return (
        f"It takes FP8 but multiplies with {next(iter(mfma))}, not at the FP8 rate. If both operands are "
        f"FP8, pass them as {native}, the format of {launch.target.name}."
    )


def _half_rate_mfma(launch: Launch) -> str | None:
    older = launch.kernel.count(
        r"v_mfma_\w32_(?:(?:16x16x16|32x32x8)_b?f16|(?:16x16x32|32x32x16)_(?:i8|[fb][pf]8_.*))"
    )
    if launch.target.name != "gfx950" or not older:
        return None
    remedy = launch.remedy(
        "Raise the dot's K block.", "Call the deeper builtin under #if defined(__gfx950__)."
    )
    return f"{next(iter(older))} is gfx942's shape; gfx950 reaches its peak only with a deeper K. {remedy}"


def _no_mfma(launch: Launch) -> str | None:
    kernel = launch.kernel
    products = kernel.count(r"v_(?:pk_)?fmac?_(?:mix_)?f(?:16|32).*|v_dot.*", in_loops=True).total()
    is_tiled = kernel.count("ds_(?:read|load).*", in_loops=True)
    if kernel.mfma() or products < _MANY_MULTIPLY_ADDS or not is_tiled:
        return None
    remedy = launch.remedy(
        "use tl.dot, on blocks of at least 16",
        f"use {launch.target.matrix_instructions.upper()} builtins, rocWMMA or CK",
    )
    return (
        f"Its loops read LDS and do {products} vector multiply-adds. If that is a matrix product, {remedy}."
    )


def _uses(pattern: str, message: str, in_loops: bool = False) -> Callable[[Launch], str | None]:
    def rule(launch: Launch) -> str | None:
        found = launch.kernel.count(pattern, in_loops)
        return f"{next(iter(found))}: {message}" if found else None

    return rule


_flat_access = _uses(
    "flat_(?:load|store).*",
    "the compiler cannot tell whether a pointer is to global memory or LDS, and so waits for both. Pass "
    "pointers as kernel arguments, not through memory, and do not choose between the two at run time.",
)
_double_precision = _uses(
    "v_cvt_f64_f32.*",
    "a float is widened to double. Unless that is meant, write 0.1f for 0.1, and expf for exp.",
)
_division = _uses(
    "v_div_fixup_f32",
    "each exact division in a loop is about ten instructions. Multiply by a reciprocal taken once.",
    in_loops=True,
)
_atomic_loop = _uses(
    "(?:global|flat|buffer)_atomic_cmpswap.*",
    "an atomic is a compare-and-swap loop. Reduce within the workgroup first, or use a type and operation "
    "that the hardware has, such as float addition.",
    in_loops=True,
)
_call = _uses(
    "s_swappc_b64", "a function is called, not inlined. Mark it __forceinline__, or remove the printf."
)

_REGISTERS = "references/isa/registers-and-occupancy.md"
_MEMORY = "references/isa/memory-instructions.md"
_MFMA = "references/isa/mfma.md"
_COMPILER = "references/toolchain/hipcc.md"
RULES: tuple[tuple[str, str, Callable[[Launch], str | None], str], ...] = (
    ("lds-overflow", "error", _lds_overflow, "references/isa/lds.md"),
    ("workgroup-too-large", "error", _workgroup_too_large, _REGISTERS),
    ("registers-overflow", "error", _registers_overflow, _REGISTERS),
    ("vgpr-spills", "warning", _vgpr_spills, _REGISTERS),
    ("scratch", "warning", _scratch, _REGISTERS),
    ("emulated-fp8", "warning", _emulated_fp8, "references/hardware/number-formats.md"),
    ("half-rate-mfma", "warning", _half_rate_mfma, _MFMA),
    ("narrow-loads", "warning", _narrow("load"), _MEMORY),
    ("flat-access", "warning", _flat_access, _MEMORY),
    ("narrow-stores", "note", _narrow("store"), _MEMORY),
    ("low-occupancy", "note", _low_occupancy, _REGISTERS),
    ("sgpr-spills", "note", _sgpr_spills, _REGISTERS),
    ("no-mfma", "note", _no_mfma, _MFMA),
    ("atomic-loop", "note", _atomic_loop, _COMPILER),
    ("double-precision", "note", _double_precision, _COMPILER),
    ("division-in-loop", "note", _division, _COMPILER),
    ("function-call", "note", _call, _COMPILER),
)

"""AMD GPU figures from hardware.json, and the occupancy that follows from them.

A `Target` is an instruction set (gfx942); a `Product` is a card (MI300X). Several products share a target, so
never take CU counts or peak rates from the target's name. Nothing here was measured on a GPU.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

MAX_WORKGROUP_SIZE = 1024
BARRIERS_PER_CU = 16


@dataclass(frozen=True)
class Target:
    """What every GPU of one LLVM target has in common."""

    name: str
    architecture: str
    support: str  # "tuned": recipes and references too; "checked": the kernel tools; "listed": figures only
    first_rocm: str  # the first release that AMD lists as supporting a card of this target
    features: str  # what the runtime appends to the name
    matrix_instructions: str  # "mfma" or "wmma"
    cus_per_processor: int  # CUs that share a workgroup and its LDS: an RDNA workgroup processor has two
    wave_size: int
    simds_per_cu: int
    max_waves_per_simd: int
    registers_per_lane: int  # of one SIMD, shared by its waves; includes AGPRs from gfx90a on
    register_granule: int
    sgprs_per_simd: int | None  # None where every wave gets a full set
    lds_kib: int  # the most for one workgroup, which on CDNA is also all that a CU has
    lds_granule_bytes: int
    lds_banks: int
    l1_kib: int
    fp8: str | None  # "fnuz", "ocp", or None without FP8 instructions
    matrix_flops_per_cu_clock: dict[str, int]
    vector_flops_per_cu_clock: dict[str, int]
    sources: dict[str, str]

    @property
    def lds_bytes(self) -> int:
        return self.lds_kib * 1024

    @property
    def fp8_dtype(self) -> str | None:
        """PyTorch's name for the E4M3 format that the target multiplies natively."""
        return {"fnuz": "float8_e4m3fnuz", "ocp": "float8_e4m3fn"}.get(self.fp8 or "")


@dataclass(frozen=True)
class Product:
    """One device as the runtime lists it: for MI250 and MI250X, one of the package's two dies."""

    name: str
    target: Target
    compute_units: int
    xcds: int
    clock_mhz: int
    memory_gib: int
    bandwidth_gb_s: int
    l2_mib: int  # summed over the XCDs
    infinity_cache_mib: int
    devices_per_package: int
    pci_ids: list[str]  # "device" or "device:revision", in hexadecimal
    sources: dict[str, str]

    def peak_tflops(self, dtype: str) -> float | None:
        """The dense peak at the boost clock, or None when no unit multiplies that type natively.

        Takes our names (bf16) and PyTorch's (torch.bfloat16). The faster unit, matrix or vector, counts.
        """
        key = dtype_key(dtype)
        units = (self.target.matrix_flops_per_cu_clock, self.target.vector_flops_per_cu_clock)
        per_clock = max(rates.get(key, 0) for rates in units)
        return per_clock * self.compute_units * self.clock_mhz / 1e6 or None

    def partition(self, compute_units: int) -> Product:
        """The compute partition with that many CUs, or the product itself if they are no share of its XCDs.

        Compute and L2 shrink. Memory figures stay the package's: they bound what one partition can reach.
        """
        xcds, rest = divmod(compute_units * self.xcds, self.compute_units)
        if rest or not 0 < xcds < self.xcds:
            return self
        return replace(self, compute_units=compute_units, xcds=xcds, l2_mib=self.l2_mib * xcds // self.xcds)


@dataclass(frozen=True)
class Occupancy:
    """How much of a kernel is resident at once."""

    waves_per_simd: int  # the tightest limit, as the compiler counts it; 0 when the kernel cannot launch
    # Whole workgroups, so it can be fewer waves than `waves_per_simd` suggests. On RDNA, per pair of CUs.
    workgroups_per_cu: int
    limited_by: str  # "waves" (the hardware's maximum), "vgprs", "sgprs", "lds" or "workgroup size"


def find_target(name: str) -> Target | None:
    """The target called `name`. Feature suffixes, as in gfx942:sramecc+:xnack-, are ignored."""
    return TARGETS.get(name.partition(":")[0].strip().lower())


def target_name(text: str) -> str:
    """For `--arch`: the target of a product such as MI300X, a target's plain name, or else `text` itself."""
    product = find_product(text)
    target = product.target if product else find_target(text)
    return target.name if target else text


def typical_product(target: str) -> Product:
    """The card that a machine with no GPU describes when code asks which GPU it is on."""
    return next(product for product in PRODUCTS.values() if product.target.name == target)


def find_product(device_name: str) -> Product | None:
    """The product named in text such as "AMD Instinct MI300X VF", or None when that is not exactly one."""
    named = {match.group().replace(" ", "") for match in _MODEL.finditer(_as_words(device_name))}
    if len(named) != 1:
        return None
    return next((product for product in PRODUCTS.values() if product.name.replace(" ", "") in named), None)


def find_product_by_pci_id(
    device_id: int, revision: int | None = None, compute_units: int | None = None
) -> Product | None:
    """The product with this PCI device id, or None when it is unknown or ambiguous.

    Radeon cards share an id, as do MI250 and MI250X. The revision or the CU count tells them apart.
    """
    device = f"{device_id:04x}"
    exact = {device} if revision is None else {device, f"{device}:{revision:02x}"}
    matches = [product for product in PRODUCTS.values() if exact.intersection(product.pci_ids)]
    if len(matches) == 1:
        return matches[0]
    same_size = (product for product in PRODUCTS.values() if product.compute_units == compute_units)
    return next(
        (product for product in same_size if any(i.startswith(device) for i in product.pci_ids)), None
    )


def occupancy(
    target: Target, vgprs: int, sgprs: int = 0, lds_bytes: int = 0, workgroup_size: int = 256
) -> Occupancy:
    """Occupancy of a kernel; on RDNA, of one compiled for workgroup processors, which is the default.

    `vgprs` is the code object's .vgpr_count, which includes AGPRs. `lds_bytes` is static plus dynamic.
    """
    if min(vgprs, sgprs, lds_bytes) < 0 or not 1 <= workgroup_size <= MAX_WORKGROUP_SIZE:
        raise ValueError(f"counts cannot be negative, and a workgroup has 1 to {MAX_WORKGROUP_SIZE} threads")

    group_waves = _ceil_div(workgroup_size, target.wave_size)
    cus = target.cus_per_processor
    simds = target.simds_per_cu * cus
    slots = target.max_waves_per_simd * simds
    groups_by_size = slots if group_waves == 1 else min(slots // group_waves, BARRIERS_PER_CU * cus)
    lds_pool = target.lds_bytes * cus if lds_bytes <= target.lds_bytes else 0
    groups_by_lds = lds_pool // _round_up(lds_bytes, target.lds_granule_bytes) if lds_bytes else slots
    limits = {
        "waves": target.max_waves_per_simd,
        "vgprs": target.registers_per_lane // _round_up(max(vgprs, 1), target.register_granule),
        "sgprs": target.sgprs_per_simd // max(sgprs, 1) if target.sgprs_per_simd else slots,
        "workgroup size": _ceil_div(groups_by_size * group_waves, simds),
        "lds": _ceil_div(groups_by_lds * group_waves, simds),
    }
    limited_by = min(limits, key=limits.__getitem__)
    waves = limits[limited_by]
    groups = min(groups_by_size, groups_by_lds, waves * simds // group_waves)
    return Occupancy(waves if groups else 0, groups, limited_by)


def dtype_key(dtype: str) -> str:
    """Our name for a type: torch.float8_e4m3fnuz is fp8, and bfloat16 is bf16."""
    name = dtype.lower().removeprefix("torch.").partition("_")[0]
    return name.replace("bfloat", "bf").replace("float", "fp")


# A whole model name, so that an unlisted RX 9070 GRE or RX 7900M is not taken for a listed card.
_MODEL = re.compile(r"\b(?:MI ?\d+[A-Z]*|RX ?\d+[A-Z]*(?: (?:XTX|XT|GRE)\b)?)")


def _as_words(text: str) -> str:
    return " ".join(re.findall(r"[A-Z0-9]+", text.upper()))


def _ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def _round_up(value: int, multiple: int) -> int:
    return _ceil_div(value, multiple) * multiple


_DATA = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))

SOURCES: dict[str, str] = _DATA["sources"]
TARGETS: dict[str, Target] = {name: Target(name=name, **row) for name, row in _DATA["targets"].items()}
# What inspect, verify and the scanner accept; and those of them that the recipes and references are about.
KERNEL_TARGETS = tuple(name for name, target in TARGETS.items() if target.support != "listed")
TUNED_TARGETS = tuple(name for name, target in TARGETS.items() if target.support == "tuned")
PRODUCTS: dict[str, Product] = {
    name: Product(name=name, **{**row, "target": TARGETS[row["target"]]})
    for name, row in _DATA["products"].items()
}

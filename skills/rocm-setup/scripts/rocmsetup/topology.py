"""AMD GPUs as the kernel lists them. This needs no group, and no variable changes what it says."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from amdkernel import hardware
from rocmsetup import targets
from rocmsetup.system import System

NODES = "/sys/class/kfd/kfd/topology/nodes"
PCI = Path("/sys/bus/pci/devices")
GIB = 1 << 30
_VRAM_HEAPS = (1, 2)  # the part that the CPU can address, and the rest
_PARTITION_MODES = {2: "DPX", 3: "TPX", 4: "QPX"}
# By PCI id. AMD publishes no clocks or peak rates for this card, so hardware.json has no row for it.
_NAMES_ONLY = {0x74A2: "MI308X"}


@dataclass
class Device:
    """One GPU or partition. None means that the source does not say."""

    arch: str
    source: str
    product: str | None = None
    compute_units: int | None = None
    memory_gib: float | None = None
    compute_partition: str | None = None
    memory_partition: str | None = None
    pci: str | None = None
    node: int | None = None
    render_node: str | None = None
    uuid: str | None = None
    integrated: bool = False
    accessible: bool = True
    index: int | None = None  # the number that a program sees; None when it is hidden

    @property
    def label(self) -> str:
        return f"{self.product} ({self.arch})" if self.product else self.arch


def read_devices(system: System) -> list[Device]:
    """In the runtime's order. A node that a device cgroup withholds reads as empty, and is left out."""
    nodes = ((node, _properties(system, node)) for node in system.children(NODES) if node.name.isdecimal())
    return [_device(system, node, values) for node, values in nodes if values.get("simd_count")]


def reachable(system: System, devices: list[Device]) -> list[Device]:
    """Those that the runtime numbers: it skips a GPU whose render node was not passed to the container."""
    return [device for device in devices if not device.render_node or system.exists(device.render_node)]


def amd_cards(system: System) -> list[str]:
    """The PCI addresses of AMD's display controllers and accelerators, with or without a driver."""
    cards = (card for card in system.children(PCI) if system.text(card / "vendor") == "0x1002")
    return [card.name for card in cards if system.text(card / "class").startswith(("0x03", "0x12"))]


def performance_level(system: System, card: str) -> str:
    """It is "auto" unless someone has fixed the clocks; empty where the driver does not say."""
    return system.text(PCI / card / "power_dpm_force_performance_level")


def _device(system: System, node: Path, values: dict[str, int]) -> Device:
    version = values.get("gfx_target_version", 0)
    arch = targets.target_name((version // 10000, version // 100 % 100, version % 100))
    units = values["simd_count"] // (values.get("simd_per_cu") or (2 if version >= 100000 else 4))
    address = _pci_address(system, values)
    card = PCI / address
    device_id = values.get("device_id", 0)
    product = hardware.find_product_by_pci_id(device_id, system.number(card / "revision"), units)
    mode = _partition_mode(product, units)
    minor = values.get("drm_render_minor")
    render_node = f"/dev/dri/renderD{minor}" if minor else None
    memory = _memory_bytes(system, node)
    if not memory and not mode:
        memory = system.number(card / "mem_info_vram_total") or (product.memory_gib * GIB if product else 0)
    return Device(
        arch=arch if version else product.target.name if product else "unknown",
        source="kfd",
        product=product.name
        if product
        else _NAMES_ONLY.get(device_id) or system.text(card / "product_name") or None,
        compute_units=units,
        memory_gib=round(memory / GIB, 1) or None,
        compute_partition=system.text(card / "current_compute_partition") or mode,
        memory_partition=system.text(card / "current_memory_partition") or None,
        pci=address if "location_id" in values else None,
        node=int(node.name),
        render_node=render_node,
        uuid=f"GPU-{values['unique_id']:016x}" if values.get("unique_id") else None,
        integrated=targets.is_integrated(arch),
        accessible=all(system.may_use(path) for path in ("/dev/kfd", render_node) if path),
    )


def _properties(system: System, folder: Path) -> dict[str, int]:
    pairs = (line.split() for line in system.text(folder / "properties").splitlines())
    return {pair[0]: int(pair[1]) for pair in pairs if len(pair) == 2 and pair[1].isdecimal()}


def _pci_address(system: System, values: dict[str, int]) -> str:
    """A partition's number stands where the PCI function would, though only function 0 exists."""
    location = values.get("location_id", 0)
    slot = f"{values.get('domain', 0):04x}:{location >> 8 & 255:02x}:{location >> 3 & 31:02x}"
    exact = f"{slot}.{location & 7}"
    is_card = system.text(PCI / exact / "class").startswith(("0x03", "0x12"))
    return exact if is_card else f"{slot}.0"


def _memory_bytes(system: System, node: Path) -> int:
    banks = (_properties(system, bank) for bank in system.children(node / "mem_banks"))
    return sum(bank.get("size_in_bytes", 0) for bank in banks if bank.get("heap_type", 1) in _VRAM_HEAPS)


def _partition_mode(product: hardware.Product | None, units: int) -> str | None:
    if product is None or (part := product.partition(units)) is product:
        return None
    return "CPX" if part.xcds == 1 else _PARTITION_MODES.get(product.xcds // part.xcds)

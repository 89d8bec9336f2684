"""Settle which GPU a profile came from."""

from __future__ import annotations

from dataclasses import dataclass

from amdkernel import hardware
from amdkernel.cli import CouldNotRunError
from amdkernel.triage.records import Device, Recording


@dataclass(frozen=True)
class Gpu:
    """Each figure is None when neither the profile nor the hardware table gives it."""

    name: str | None = None
    target: str | None = None
    compute_units: int | None = None
    xcds: int | None = None
    peak_gb_s: int | None = None
    clock_mhz: int | None = None

    @property
    def unsupported(self) -> bool:
        """Other targets name and scale their counters differently."""
        return self.target is not None and self.target not in hardware.TUNED_TARGETS


def identify(recordings: list[Recording], named: str | None) -> Gpu:
    """`named` picks the product. CU and XCD counts stay the profile's, because it may be of a partition."""
    devices = {device for recording in recordings for device in recording.devices}
    if named is None:
        # An integrated or display GPU beside the accelerators is not where the kernels ran.
        accelerators = {device for device in devices if cdna_target(device.target)} or devices
        kinds = {_describe(device, _product_of(device)) for device in accelerators}
        return kinds.pop() if len(kinds) == 1 else Gpu()

    product = hardware.find_product(named)
    if product is None:
        raise CouldNotRunError(f"unknown GPU {named!r}; choose from {', '.join(hardware.PRODUCTS)}")
    matching = [device for device in devices if hardware.find_target(device.target) == product.target]
    if devices and not matching:
        targets = ", ".join(sorted({device.target for device in devices}))
        raise CouldNotRunError(
            f"the profile is from {targets}, but {product.name} is {product.target.name}; correct --gpu"
        )
    unspecified = Device(product.name, product.target.name, None, None)
    return _describe(max(matching, key=lambda each: each.compute_units or 0, default=unspecified), product)


def cdna_target(name: str) -> hardware.Target | None:
    target = hardware.find_target(name)
    return target if target and target.architecture.startswith("CDNA") else None


def _product_of(device: Device) -> hardware.Product | None:
    by_id = hardware.find_product_by_pci_id(device.pci_id or 0, compute_units=device.compute_units)
    return hardware.find_product(device.name) or by_id


def _describe(device: Device, product: hardware.Product | None) -> Gpu:
    if product is None:
        return Gpu(device.name, device.target, device.compute_units, device.xcds)
    compute_units = device.compute_units or product.compute_units
    xcds = device.xcds or product.partition(compute_units).xcds
    return Gpu(
        product.name, product.target.name, compute_units, xcds, product.bandwidth_gb_s, product.clock_mhz
    )

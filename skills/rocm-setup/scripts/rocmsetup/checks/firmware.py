"""Kernel and firmware versions that are known to break a GPU that otherwise starts, and its clocks."""

from __future__ import annotations

from collections.abc import Iterator

from rocmsetup.checks.findings import Finding, Machine, known
from rocmsetup.system import numbers_in
from rocmsetup.topology import GIB, PCI, Device, performance_level

_BROKEN_MES = 0x83
_LOW_LEVELS = ("low", "profile_min_sclk", "profile_min_mclk")
_SHOWS_ALL_MEMORY = (6, 16, 9)


def check(machine: Machine) -> Iterator[Finding]:
    cards = {device.pci: device for device in machine.workers if device.pci}
    for device in cards.values():
        if device.arch.startswith("gfx115"):
            yield from _mes(machine, device)
        if device.integrated:
            yield from _hidden_memory(machine, device)
    low = [card for card in cards if performance_level(machine.system, card) in _LOW_LEVELS]
    if low:
        evidence = [
            f"{card}: the performance level is {performance_level(machine.system, card)}" for card in low
        ]
        yield known("warning", "clocks-held-low", evidence)


def _mes(machine: Machine, device: Device) -> Iterator[Finding]:
    version = machine.system.number(PCI / str(device.pci) / "fw_version/mes_fw_version")
    if version == _BROKEN_MES:
        yield known(
            "error", "mes-firmware", [f"{device.label} at {device.pci}: mes_fw_version is {version:#x}"]
        )


def _hidden_memory(machine: Machine, device: Device) -> Iterator[Finding]:
    kernel = machine.system.text("/proc/sys/kernel/osrelease")
    reserved = (machine.system.number(PCI / str(device.pci) / "mem_info_vram_total") or 0) / GIB
    if (
        kernel
        and numbers_in(kernel)[:3] < _SHOWS_ALL_MEMORY
        and (device.memory_gib or reserved) < reserved / 2
    ):
        seen = f"ROCm sees {device.memory_gib:g} GiB of the {reserved:.0f} GiB in mem_info_vram_total"
        yield known("warning", "apu-memory-hidden", [f"{device.label}: {seen}", f"the kernel is {kernel}"])

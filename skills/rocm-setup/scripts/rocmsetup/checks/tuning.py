"""Settings with which the GPU works, but slowly or not together with others."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rocmsetup.checks.findings import Finding, Machine, known
from rocmsetup.topology import PCI

_DEFAULT_SHM_KIB = 64 * 1024
_AITER_SWITCHES = ("SGLANG_USE_AITER", "VLLM_ROCM_USE_AITER")


def check(machine: Machine) -> Iterator[Finding]:
    cards = sorted({device.pci for device in machine.workers if device.pci and not device.integrated})
    yield from _small_bar(machine, cards)
    if len(cards) > 1 and machine.workers[0].arch.startswith("gfx9"):
        yield from _iommu(machine, cards)
        yield from _numa_balancing(machine)
    yield from _aiter(machine)
    if machine.in_container:
        yield from _shared_memory(machine)


def _aiter(machine: Machine) -> Iterator[Finding]:
    """Serving images are made for Instinct cards, and turn AITER on."""
    enabled = [name for name in _AITER_SWITCHES if machine.environment.get(name, "").lower() in ("1", "true")]
    radeons = sorted({device.arch for device in machine.workers if device.arch.startswith("gfx1")})
    if enabled and radeons:
        evidence = [*map(machine.setting, enabled), f"the GPU is {' and '.join(radeons)}"]
        yield known("warning", "aiter-on-radeon", evidence)


def _small_bar(machine: Machine, cards: list[str]) -> Iterator[Finding]:
    evidence = []
    for card in cards:
        window, total = (
            machine.system.number(PCI / card / f"mem_info_{name}_total") for name in ("vis_vram", "vram")
        )
        if window and total and window < total / 2:
            evidence.append(f"{card}: the CPU can address {window >> 20} MiB of {total >> 20}")
    if evidence:
        summary = "The GPU's memory window is small, which rules out direct copies between GPUs over PCIe."
        fix = [
            "# In the firmware, enable Above 4G Decoding and Resizable BAR, and disable CSM (legacy boot)."
        ]
        yield Finding("warning" if len(cards) > 1 else "note", "small-bar", summary, evidence, fix)


def _iommu(machine: Machine, cards: list[str]) -> Iterator[Finding]:
    mode = machine.system.text(PCI / cards[0] / "iommu_group/type")
    if mode.startswith("DMA"):
        summary = "The IOMMU translates the GPUs' addresses, which can hang jobs that use several."
        fix = [
            "# On the host, add iommu=pt to GRUB_CMDLINE_LINUX in /etc/default/grub, run this, and reboot:"
        ]
        evidence = [f"the IOMMU group of {cards[0]} is of type {mode}, not identity"]
        yield Finding("warning", "iommu-translating", summary, evidence, [*fix, "sudo update-grub"])


def _numa_balancing(machine: Machine) -> Iterator[Finding]:
    if machine.system.number("/proc/sys/kernel/numa_balancing"):
        summary = "Automatic NUMA balancing is on. AMD advises turning it off on Instinct servers."
        fix = ["sudo sysctl kernel.numa_balancing=0"]
        yield Finding("note", "numa-balancing", summary, ["/proc/sys/kernel/numa_balancing is not 0"], fix)


def _shared_memory(machine: Machine) -> Iterator[Finding]:
    mounts = re.findall(r"^\S+ /dev/shm .*", machine.system.text("/proc/mounts"), re.MULTILINE)
    size = re.search(r"size=(\d+)k", mounts[-1]) if mounts else None
    if size and int(size[1]) <= _DEFAULT_SHM_KIB:
        summary = "The container's shared memory is too small for data loaders and RCCL."
        fix = ["# Start the container again with: --shm-size 16g"]
        yield Finding("warning", "container-shm", summary, [f"/dev/shm holds {int(size[1]) >> 10} MiB"], fix)

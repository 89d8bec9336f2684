"""Words that describe a machine and its log, for the `when` key of causes.ini."""

from __future__ import annotations

import re

from rocmsetup import targets
from rocmsetup.checks.findings import Machine
from rocmsetup.topology import PCI


def traits(machine: Machine, log: str) -> set[str]:
    """The targets (gfx942), the variables that are set ($NAME), and the words below."""
    devices = machine.visible or machine.devices
    arches = {device.arch for device in machine.workers}
    variables = set(machine.environment) | set(re.findall(r"\b(HSA_\w+)=\S", log))
    if not devices:
        # The log comes from another machine. It may name its target, but a list of them says nothing.
        named = set(re.findall(r"\bgfx[0-9]{2,3}[0-9a-f]\b", log))
        arches = named if len(named) <= 2 else set()
    holds = {
        "integrated": bool(arches) and all(map(targets.is_integrated, arches)),
        "several-gpus": len(machine.workers) != 1,
        "mixed-gpus": len({device.arch for device in devices}) > 1,
        "partitioned": any(device.compute_partition not in (None, "SPX") for device in devices),
        "memory-in-use": any(_is_mostly_used(machine, device.pci) for device in machine.workers),
        "python-log": bool(re.search(r"torch|python|Traceback|ImportError|OSError", log)),
        "space-in-python-path": bool(machine.torch and " " in machine.torch.python),
        "fp8": bool(re.search(r"float8|fp8|_scaled_mm", log, re.IGNORECASE)),
    }
    return arches | {f"${name}" for name in variables} | {name for name, is_true in holds.items() if is_true}


def _is_mostly_used(machine: Machine, card: str | None) -> bool:
    used, total = (
        machine.system.number(PCI / str(card) / f"mem_info_vram_{name}") for name in ("used", "total")
    )
    return bool(used and total and used > total / 2)

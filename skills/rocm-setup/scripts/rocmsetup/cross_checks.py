"""Ask PyTorch, rocminfo and nvidia-smi what they see. Each runs in a child process with a time limit."""

from __future__ import annotations

import json
import re
import shutil
from dataclasses import dataclass, field
from typing import Any

from amdkernel import hardware
from amdkernel.processes import Finished
from rocmsetup import targets, torch_probe
from rocmsetup.system import ask
from rocmsetup.topology import GIB, Device

TOOL_SECONDS = 8
_NVIDIA_FIELDS = "name,compute_cap,memory.total,pci.bus_id,uuid,driver_version"


@dataclass
class Torch:
    python: str
    missing: bool = False
    hung: bool = False
    error: str | None = None
    version: str | None = None
    hip: str | None = None
    cuda: str | None = None
    built_for: list[str] = field(default_factory=list)
    count: int = 0
    devices: list[dict[str, Any]] = field(default_factory=list)
    companions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def build(self) -> str:
        return f"HIP {self.hip}" if self.hip else f"CUDA {self.cuda}" if self.cuda else "CPU only"

    def as_devices(self) -> list[Device]:
        # On Radeon cards HIP counts pairs of CUs, so its count is not one of CUs.
        return [
            _device(
                gpu["arch"],
                "pytorch",
                gpu["name"],
                None if re.match(r"gfx1\w{3}", gpu["arch"]) else gpu["units"],
                gpu["bytes"],
            )
            for gpu in self.devices
        ]


@dataclass
class Sighting:
    devices: list[Device] = field(default_factory=list)
    driver: str | None = None
    failure: str | None = None


def ask_torch(python: str, timeout: float, with_companions: bool = False) -> Torch:
    answer = ask([python, "-B", torch_probe.__file__, *["--companions"] * with_companions], timeout)
    values = {key: value for record in records(answer) for key, value in record.items()}
    companions = {found["name"]: found for record in records(answer) if (found := record.get("companion"))}
    values.pop("companion", None)
    if companions:
        # PyTorch itself had answered in full, so a crash or a hang is that of the last package imported.
        if answer.returncode != 0 and not (last := [*companions.values()][-1]).get("done"):
            last["error"] = answer.failure
        return Torch(python, companions=[*companions.values()], **values)
    if answer.returncode != 0 or not values:
        values.setdefault("error", answer.failure)
    return Torch(python, hung=answer.returncode is None, **values)


def records(answer: Finished) -> list[dict[str, Any]]:
    """What a child said through torch_probe.say, without whatever the libraries printed around it."""
    return [
        json.loads(text) for text in re.findall(rf"^{torch_probe.MARK}({{.*}})$", answer.stdout, re.MULTILINE)
    ]


def ask_rocminfo(timeout: float, search_path: str | None = None) -> Sighting:
    """It shows the target that HSA_OVERRIDE_GFX_VERSION names, and what ROCR_VISIBLE_DEVICES leaves."""
    if not (tool := shutil.which("rocminfo") or shutil.which("rocminfo", path=search_path)):
        return Sighting()
    answer = ask([tool], min(timeout, TOOL_SECONDS))
    if answer.returncode != 0:
        # It gives its reason on stdout, and goes on to guess about groups.
        reason = re.search(
            r"^(?:Unable to|ROCk module is NOT|.*HSA_STATUS_ERROR).*", answer.stdout, re.MULTILINE
        )
        return Sighting(failure=f"rocminfo failed: {reason[0] if reason else answer.failure}")
    devices = []
    for agent in re.split(r"^Agent \d+", answer.stdout, flags=re.MULTILINE)[1:]:
        # Pools and ISAs repeat some labels further down; the first is the agent's own.
        values = dict(reversed(re.findall(r"^ *(\w[\w ]*): +(\S.*?) *$", agent, re.MULTILINE)))
        if targets.version_of(values.get("Name", "")):
            units = values.get("Compute Unit", "")
            pool = re.search(r"Size: +(\d+)\(\w+\) KB\s+Allocatable", agent)
            name, size = values.get("Marketing Name", ""), int(pool[1]) * 1024 if pool else 0
            devices.append(
                _device(values["Name"], "rocminfo", name, int(units) if units.isdecimal() else None, size)
            )
            devices[-1].uuid = values.get("Uuid") if values.get("Uuid") != "GPU-XX" else None
    return Sighting(devices)


def ask_nvidia_smi(timeout: float) -> Sighting:
    if not (tool := shutil.which("nvidia-smi")):
        return Sighting()
    query = [tool, f"--query-gpu={_NVIDIA_FIELDS}", "--format=csv,noheader,nounits"]
    answer = ask(query, min(timeout, TOOL_SECONDS))
    if answer.returncode != 0:
        return Sighting(failure=f"nvidia-smi failed: {answer.failure}")
    sighting = Sighting()
    for line in answer.stdout.splitlines():
        row = [cell.strip() for cell in line.rsplit(",", _NVIDIA_FIELDS.count(","))]
        if len(row) > _NVIDIA_FIELDS.count(",") and re.fullmatch(r"\d+\.\d+", row[1]):
            name, capability, mib, address, uuid, sighting.driver = row
            size = int(mib) << 20 if mib.isdecimal() else 0
            device = _device(f"sm_{capability.replace('.', '')}", "nvidia-smi", name, None, size)
            device.pci, device.uuid = address[-12:].lower(), uuid
            sighting.devices.append(device)
    return sighting


def _device(arch: str, source: str, name: str, units: int | None, size: int) -> Device:
    product = hardware.find_product(name)
    return Device(
        arch=arch,
        source=source,
        product=product.name if product else name or None,
        compute_units=units,
        memory_gib=round(size / GIB, 1) or None,
        integrated=targets.is_integrated(arch),
    )

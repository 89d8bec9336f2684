"""Combine the sources into one answer. The kernel's topology wins, since no variable can alter it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rocmsetup import cross_checks, masks, topology
from rocmsetup.cross_checks import Sighting, Torch
from rocmsetup.installations import find_installations
from rocmsetup.system import System
from rocmsetup.topology import Device


@dataclass(frozen=True)
class Detection:
    backend: str
    devices: list[Device]
    versions: dict[str, str]
    notes: list[str]


def detect(system: System, environment: Mapping[str, str], timeout: float, with_torch: bool) -> Detection:
    amd = topology.read_devices(system)
    installations = find_installations(system, environment, sys.executable)
    tools = os.pathsep.join(str(system.locate(rocm.path / "bin")) for rocm in installations if system.is_live)
    needs_rocminfo = not amd or not all(device.product for device in amd)
    with ThreadPoolExecutor() as pool:
        torch_job = pool.submit(cross_checks.ask_torch, sys.executable, timeout) if with_torch else None
        nvidia_job = pool.submit(cross_checks.ask_nvidia_smi, timeout)
        rocminfo = cross_checks.ask_rocminfo(timeout, tools) if needs_rocminfo else Sighting()
        nvidia = nvidia_job.result()
        torch = torch_job.result() if torch_job else Torch(sys.executable, missing=True)

    _number(masks.visible(topology.reachable(system, amd), environment))
    _fill_in(amd, rocminfo.devices)
    if not amd and (amd := rocminfo.devices):
        _number(masks.visible(amd, {name: text for name, text in environment.items() if name != masks.ROCR}))
    if nvidia.devices:
        _number(masks.visible(nvidia.devices, {k: v for k, v in environment.items() if k == masks.CUDA}))
    backend, devices = _choose(amd, nvidia.devices, torch)
    if backend == "cuda":
        _fill_in(devices, torch.as_devices())

    versions = {
        "kernel": system.text("/proc/sys/kernel/osrelease"),
        "amdgpu": system.text("/sys/module/amdgpu/version"),
        "rocm": installations[0].version if installations else None,
        "hip": installations[0].hip_version if installations else None,
        "nvidia_driver": nvidia.driver,
        "pytorch": torch.version,
        "pytorch_hip": torch.hip,
        "pytorch_cuda": torch.cuda,
    }
    notes = [failure for failure in (rocminfo.failure, nvidia.failure) if failure]
    if amd and nvidia.devices:
        notes.append("this machine has both AMD and NVIDIA GPUs")
    if not amd and (cards := topology.amd_cards(system)):
        notes.append(f"the AMD GPU at {', '.join(cards)} is not usable: run check-rocm.sh")
    notes += _doubts(backend, devices, torch, environment)
    return Detection(backend, devices, {name: text for name, text in versions.items() if text}, notes)


def _choose(amd: list[Device], nvidia: list[Device], torch: Torch) -> tuple[str, list[Device]]:
    """With both makes, a discrete card beats a Ryzen's graphics, and then a working PyTorch decides."""
    prefers_nvidia = all(device.integrated for device in amd) or (torch.cuda and torch.count)
    if nvidia and (not amd or (prefers_nvidia and not (torch.hip and torch.count))):
        return "cuda", nvidia
    if amd:
        return "rocm", amd
    devices = torch.as_devices()
    _number(devices)
    return ("cpu" if not devices else "rocm" if torch.hip else "cuda"), devices


def _number(devices: list[Device]) -> None:
    for index, device in enumerate(devices):
        device.index = index


def _fill_in(devices: list[Device], others: list[Device]) -> None:
    """Sources may order GPUs differently, so take only what every GPU of that target agrees on."""
    for device in devices:
        alike = {(other.product, other.compute_units) for other in others if other.arch == device.arch}
        if len(alike) == 1:
            product, units = alike.pop()
            device.product, device.compute_units = device.product or product, device.compute_units or units


def _doubts(
    backend: str, devices: list[Device], torch: Torch, environment: Mapping[str, str]
) -> Iterator[str]:
    shown = [device for device in devices if device.index is not None]
    if devices and not any(device.accessible for device in devices):
        yield "this process may not open the GPUs: run check-rocm.sh"
    elif len(shown) < len(devices):
        yield f"programs see {len(shown)} of {len(devices)} GPUs, because of a mask or a missing device node"
    if backend == "rocm" and (override := environment.get("HSA_OVERRIDE_GFX_VERSION")):
        truth = "arch is the true target" if devices[0].source == "kfd" else "arch may be the override's"
        yield f"HSA_OVERRIDE_GFX_VERSION={override} changes what rocminfo and PyTorch report; {truth}"
    if torch.error and not torch.missing:
        yield f"PyTorch failed: {torch.error}"
    elif torch.version and shown and not (torch.hip if backend == "rocm" else torch.cuda):
        yield f"PyTorch {torch.version} is built for {torch.build}, and cannot use these GPUs"
    elif torch.version and torch.count != len(shown):
        yield f"PyTorch sees {torch.count} GPUs, not {len(shown)}"

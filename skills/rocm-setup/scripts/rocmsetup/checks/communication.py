"""Settings that stop processes on several GPUs from reaching each other."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rocmsetup.checks.findings import Finding, Machine, known

_LEGACY_IPC = "HSA_ENABLE_IPC_MODE_LEGACY"
_LEAST_LOCKED_BYTES = 128 << 20


def check(machine: Machine) -> Iterator[Finding]:
    if len(machine.workers) > 1:
        yield from _legacy_ipc(machine)
    yield from _interfaces(machine)
    yield from _locked_memory(machine)


def _legacy_ipc(machine: Machine) -> Iterator[Finding]:
    """vLLM's images set it. It works with AMD's DKMS driver, which alone has the ioctls that it needs."""
    if machine.environment.get(_LEGACY_IPC) != "1":
        return
    dkms = machine.system.text("/sys/module/amdgpu/version")
    driver = f"the driver is amdgpu-dkms {dkms}" if dkms else "the driver is the kernel's own"
    evidence = [machine.setting(_LEGACY_IPC), f"{len(machine.workers)} GPUs; {driver}"]
    if not dkms:
        yield known("warning", "ipc-legacy-mode", evidence)
        return
    summary = f"{_LEGACY_IPC}=1 usually works with this driver, but suspect it if IPC between ranks fails."
    fix = ["# Only if RCCL fails in hipIpcGetMemHandle:", f"export {_LEGACY_IPC}=0"]
    yield Finding("note", "ipc-legacy-mode", summary, evidence, fix)


def _interfaces(machine: Machine) -> Iterator[Finding]:
    """RCCL takes a list of prefixes. A leading ^ excludes them, and a leading = asks for whole names."""
    names = [path.name for path in machine.system.children("/sys/class/net")]
    evidence = []
    for variable in ("NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"):
        value = machine.environment.get(variable, "")
        wanted = tuple(entry.partition(":")[0] for entry in value.lstrip("=").split(","))
        if names and value and value[0] != "^" and not any(name.startswith(wanted) for name in names):
            evidence.append(machine.setting(variable))
    if evidence:
        yield known("warning", "rccl-interface-missing", [*evidence, f"interfaces: {' '.join(names)}"])


def _locked_memory(machine: Machine) -> Iterator[Finding]:
    cards = machine.system.children("/dev/infiniband", "uverbs*")
    limit = re.search(r"^Max locked memory +(\d+)", machine.system.text("/proc/self/limits"), re.MULTILINE)
    if cards and limit and int(limit[1]) < _LEAST_LOCKED_BYTES:
        evidence = [f"{len(cards)} RDMA devices; this process may lock {int(limit[1]) >> 10} KiB"]
        yield known("warning", "memlock-small", evidence)

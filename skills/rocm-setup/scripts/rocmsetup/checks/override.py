"""HSA_OVERRIDE_GFX_VERSION makes the runtime load another target's code. It translates nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from rocmsetup import targets
from rocmsetup.checks.findings import Finding, Machine
from rocmsetup.topology import Device

VARIABLE = "HSA_OVERRIDE_GFX_VERSION"
_LIMITS = (63, 255, 255)


def check(machine: Machine) -> Iterator[Finding]:
    cases = {(_variable(machine, device), device.arch): device for device in machine.workers}
    for (variable, arch), device in cases.items():
        if variable not in machine.environment or arch == "unknown":
            continue
        posing_as = _parse(machine.environment[variable])
        evidence = [machine.setting(variable), f"the kernel's topology says {device.label}"]
        unset = [f"unset {variable}", "# Remove it from your shell's start-up files, image or service too."]
        if posing_as is None:
            summary = f"{variable} is not three numbers such as 10.3.0, so the runtime refuses to start."
            yield Finding("error", "override-malformed", summary, evidence, unset)
        elif posing_as == arch:
            yield Finding(
                "note", "override-needless", f"{variable} names the GPU's own target.", evidence, unset
            )
        elif not targets.can_pose_as(arch, posing_as):
            summary = f"{variable} makes a {arch} load {posing_as} code, which it cannot run."
            yield Finding("error", "override-wrong", summary, evidence, unset)
        else:
            summary = f"This {arch} runs {posing_as} code through {variable}, an unsupported workaround."
            fix = [f"# Keep it until you have a build for {arch}."]
            yield Finding("note", "override-workaround", summary, evidence, fix)


def effective_target(machine: Machine, device: Device) -> str:
    """The target whose code the GPU will be given, once an override that cannot work is removed."""
    posing_as = _parse(machine.environment.get(_variable(machine, device), ""))
    return posing_as if posing_as and targets.can_pose_as(device.arch, posing_as) else device.arch


def workaround(arch: str, built_for: Iterable[str]) -> list[str]:
    """The lines that make a Radeon run a close relative's code, if `built_for` has one."""
    kin = next((name for name in built_for if targets.can_pose_as(arch, name)), None)
    version = targets.version_of(kin) if kin else None
    return (
        ["# An unsupported workaround:", f"export {VARIABLE}={'.'.join(map(str, version))}"]
        if version
        else []
    )


def _variable(machine: Machine, device: Device) -> str:
    for_node = f"{VARIABLE}_{device.node}"
    return for_node if for_node in machine.environment else VARIABLE


def _parse(value: str) -> str | None:
    match = re.fullmatch(r"\s*([0-9]{1,9})\.([0-9]{1,9})\.([0-9]{1,9})", value)
    if not match:
        return None
    version = (int(match[1]), int(match[2]), int(match[3]))
    return targets.target_name(version) if all(map(int.__le__, version, _LIMITS)) else None

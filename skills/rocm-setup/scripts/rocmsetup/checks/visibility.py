"""Which GPUs the masks leave, and in what order."""

from __future__ import annotations

from collections.abc import Iterator

from rocmsetup import masks
from rocmsetup.checks.findings import Finding, Machine
from rocmsetup.masks import CUDA, HIP, ROCR, Mask


def check(machine: Machine) -> Iterator[Finding]:
    applied = masks.apply_masks(machine.devices, machine.environment)
    for mask in applied:
        if not mask.value.strip():
            summary = f"{mask.variable} is set but empty, which hides every GPU."
            yield Finding(
                "error", "mask-empty", summary, [machine.setting(mask.variable)], [f"unset {mask.variable}"]
            )
        elif mask.offered and (mask.stopped_at is not None or not mask.kept):
            yield _cut_short(machine, mask)
    if not machine.visible:
        return
    yield from _disagreement(machine)
    yield from _integrated_first(machine)


def _cut_short(machine: Machine, mask: Mask) -> Finding:
    severity = "warning" if mask.kept else "error"
    effect = f"leaves {len(mask.kept)} of {len(mask.offered)} GPUs" if mask.kept else "hides every GPU"
    evidence = [machine.setting(mask.variable), f"the runtime stops reading at {mask.stopped_at!r}"]
    valid = ",".join(map(str, range(len(mask.offered))))
    alone = masks.apply_mask(mask.variable, mask.value, machine.devices)
    if mask.variable != ROCR and alone.kept and alone.stopped_at is None:
        summary = f"{mask.variable} {effect}: {ROCR} has already renumbered them from 0."
        fix = [f"unset {mask.variable}", f"# Or choose among those that are left: {valid}"]
        return Finding(severity, "masks-stacked", summary, [machine.setting(ROCR), *evidence], fix)
    summary = f"{mask.variable} has an entry that names no further GPU, and so {effect}."
    fix = [f"unset {mask.variable}", f"# Or list some of {valid}, once each and with no spaces."]
    return Finding(severity, "mask-invalid", summary, evidence, fix)


def _disagreement(machine: Machine) -> Iterator[Finding]:
    environment = machine.environment
    if HIP in environment and environment.get(CUDA, environment[HIP]) != environment[HIP]:
        summary = (
            f"{HIP} and {CUDA} differ. HIP obeys the first, while many launchers set and read the second."
        )
        evidence = [machine.setting(HIP), machine.setting(CUDA)]
        yield Finding("warning", "masks-disagree", summary, evidence, [f"unset {CUDA}"])


def _integrated_first(machine: Machine) -> Iterator[Finding]:
    offered = masks.visible(machine.devices, {k: v for k, v in machine.environment.items() if k == ROCR})
    discrete = [str(index) for index, device in enumerate(offered) if not device.integrated]
    if machine.visible[0].integrated and discrete:
        summary = "Device 0 is the integrated GPU, so programs take it instead of the discrete card."
        evidence = [f"GPU {index}: {device.label}" for index, device in enumerate(offered)]
        yield Finding(
            "warning", "integrated-first", summary, evidence, [f"export {HIP}={','.join(discrete)}"]
        )

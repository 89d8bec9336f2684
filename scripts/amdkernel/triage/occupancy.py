"""The occupancy that a kernel's registers and LDS allow, as far as a profile's figures can be trusted.

- Only rocprofv3's database and JSON give all of a launch's LDS. Its CSV gives the static part, and Triton's
  LDS is dynamic. rocprof-compute copies one or the other, depending on its release.
- Until May 2026 rocprofv3 halved gfx950's register count and gave no AGPRs, and its files carry no version.
- SGPRs are rounded up to 16.
"""

from __future__ import annotations

from dataclasses import dataclass

from amdkernel import hardware
from amdkernel.triage.kernels import Kernel

_SGPR_GRANULE = 16
_MOST_SGPRS = 112


@dataclass(frozen=True)
class Waves:
    """For each SIMD. The true figure lies between these two."""

    least: int
    most: int

    @property
    def exact(self) -> int | None:
        return self.most if self.least == self.most else None


def allowed_waves(target: hardware.Target | None, kernel: Kernel) -> Waves | None:
    size = kernel.launch.workgroup_size
    used = {name: int(value) for name, value in kernel.resources.items()}
    if target is None or size is None or size > hardware.MAX_WORKGROUP_SIZE or "arch_vgprs" not in used:
        return None
    registers = _registers(target, used["arch_vgprs"], used.get("agprs"))
    sgprs = min(used.get("sgprs", 0), _MOST_SGPRS)
    lds = (used.get("all_lds_bytes", used.get("lds_bytes", 0)), used.get("all_lds_bytes", target.lds_bytes))
    most = hardware.occupancy(target, registers[0], max(sgprs - _SGPR_GRANULE + 1, 0), lds[0], size)
    least = hardware.occupancy(target, registers[1], sgprs, lds[1], size)
    return Waves(least.waves_per_simd, most.waves_per_simd) if most.waves_per_simd else None


def _registers(target: hardware.Target, vgprs: int, agprs: int | None) -> tuple[int, int]:
    """The fewest and the most that the kernel can have."""
    if agprs:
        return vgprs + agprs, vgprs + agprs
    is_whole = vgprs % target.register_granule == 0
    if target.name == "gfx950":
        doubled = min(2 * vgprs, target.registers_per_lane)
        return vgprs if is_whole else doubled, doubled
    # The sum of both kinds is a whole number of granules, so otherwise the AGPRs were left out.
    return vgprs, vgprs if is_whole and agprs is not None else target.registers_per_lane

"""What a check is given, and what it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rocmsetup import masks
from rocmsetup.checks import catalogue
from rocmsetup.cross_checks import Torch
from rocmsetup.installations import Installation
from rocmsetup.system import System
from rocmsetup.topology import Device


@dataclass(frozen=True)
class Finding:
    severity: str  # "error", "warning" or "note"
    id: str
    summary: str
    evidence: Sequence[str]
    fix: Sequence[str]  # shell commands, and comments for the rest
    cause: str | None = None  # the entry of causes.ini that explains it, when that is not its own


def known(severity: str, id: str, evidence: Sequence[str]) -> Finding:
    """A finding whose wording and fix are those of causes.ini."""
    cause = catalogue.causes()[id]
    return Finding(severity, id, cause.why, evidence, cause.shell_lines)


@dataclass(frozen=True)
class Machine:
    system: System
    environment: Mapping[str, str]
    gpu_state: str  # "usable", "blocked", "wsl" or "absent"
    in_container: bool
    devices: list[Device]
    installations: list[Installation]
    torch: Torch | None  # None when it was not asked

    @property
    def visible(self) -> list[Device]:
        return masks.visible(self.devices, self.environment)

    @property
    def workers(self) -> list[Device]:
        """The GPUs that the user means to compute on: an integrated one counts only when it is alone."""
        devices = self.visible or self.devices
        return [device for device in devices if not device.integrated] or devices

    def setting(self, variable: str) -> str:
        return f"{variable}={self.environment[variable]!r}"

"""What a gfx name says: its version numbers, its generation, and which code it can run."""

from __future__ import annotations

import re
from collections.abc import Iterable

Version = tuple[int, int, int]

_INTEGRATED = re.compile(r"gfx(90[29c]|1013|103[3567]|1103|115.)")
_GENERIC = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(42|50)",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11[05].",
    "gfx12-generic": r"gfx120.",
}


def target_name(version: Version) -> str:
    """The last two numbers are hexadecimal digits: 9.0.10 is gfx90a."""
    return "gfx{}{:x}{:x}".format(*version)


def version_of(target: str) -> Version | None:
    match = re.fullmatch(r"gfx([0-9]{1,2})([0-9a-f])([0-9a-f])", target)
    return (int(match[1]), int(match[2], 16), int(match[3], 16)) if match else None


def is_integrated(target: str) -> bool:
    return bool(_INTEGRATED.fullmatch(target))


def is_covered(target: str, built_for: Iterable[str]) -> bool:
    names = (name.partition(":")[0] for name in built_for)
    return any(
        name == "amdgcnspirv" or re.fullmatch(_GENERIC.get(name, re.escape(name)), target) for name in names
    )


def can_pose_as(target: str, other: str) -> bool:
    """Whether an override can work: within a Radeon generation, and never for an Instinct card."""
    families = (pattern for name, pattern in _GENERIC.items() if name != "gfx9-4-generic")
    return any(re.fullmatch(family, target) and re.fullmatch(family, other) for family in families)

"""What sweep_configs.py asks and gets back. It needs no PyTorch, which a machine that uses --via may lack."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Problem:
    task: Path
    kernel: Path
    arch: str
    dtype: str | None


@dataclass
class Trial:
    config: dict[str, Any]
    dropped: str = ""
    resources: list[str] = field(default_factory=list)  # a line for each kernel launched
    ms: float | None = None
    speedup: float | None = None  # over the kernel's own configuration, on the same machine
    machine: int | None = None  # which --via, from 1


@dataclass
class Sweep:
    where: str
    trials: list[Trial]  # the kernel's own configuration comes first
    baseline_ms: float | None = None
    machines: list[Sweep] = field(default_factory=list)  # for each --via, without its trials

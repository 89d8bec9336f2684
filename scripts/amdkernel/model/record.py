"""What the model tools return, and model-comparison.json, which the report shows."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amdkernel import cli, records
from amdkernel.harness.results import RIGHT, Speedup, describe
from amdkernel.report.blocks import Block, Heading, Items, Table, Text
from amdkernel.text import read_text

RECORD = "model-comparison.json"
_HOST_BOUND = 0.8


@dataclass
class ExtractedTask:
    name: str  # of its folder
    source: str  # the operator or module that it stands for
    text: str  # empty when no task could be written
    is_ready: bool = False
    summary: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Request:
    model: Path
    patch: Path
    device: str | None = None
    expect: tuple[str, ...] = ()
    tolerance: float | None = None
    compile: bool = False


@dataclass
class NewKernel:
    name: str
    calls: int  # in one step
    launched: list[str]  # the GPU kernels under an operator


@dataclass
class OutputCheck:
    """Errors are relative norms: over the whole output, and in its worst row."""

    name: str
    matches: bool
    detail: str


@dataclass
class Race:
    baseline: str
    candidate: str
    baseline_ms: float
    candidate_ms: float
    speedup: Speedup

    def host_notes(self, baseline_gpu_ms: float, candidate_gpu_ms: float) -> list[str]:
        """The times are those for which the GPU was busy in one step."""
        if not 0 < candidate_gpu_ms < _HOST_BOUND * self.candidate_ms:
            return []
        return [
            f"The host limits the {self.candidate} model: its kernels take {candidate_gpu_ms:.4g} ms of a "
            f"{self.candidate_ms:.4g} ms step, and the {self.baseline}'s take {baseline_gpu_ms:.4g} ms. "
            "Faster kernels will not shorten it. Replay a graph, or use a larger batch."
        ]


@dataclass
class Comparison:
    model: str
    patch: str
    environment: dict[str, Any]
    verdict: str = RIGHT
    failure: str | None = None  # "did-not-run", "outputs", "crash" or "not-undone"
    reason: str = ""
    kernels: list[NewKernel] = field(default_factory=list)
    outputs: list[OutputCheck] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)  # the first is the patched model against the original
    not_measured: str = ""
    notes: list[str] = field(default_factory=list)
    time: str = ""

    def headline(self) -> str:
        if self.verdict != RIGHT:
            return f"WRONG ({self.failure}): {self.reason}"
        passed = "RIGHT: the new kernels ran, and the model's outputs match."
        if not self.races:
            return f"{passed} NOT MEASURED: {self.not_measured}"
        speedup = self.races[0].speedup
        meaning = " The model got SLOWER." * (speedup.high < 1)
        meaning += " That is no measurable difference." * (speedup.low <= 1 <= speedup.high)
        return f"{passed} End to end: {speedup}.{meaning}"

    def details(self) -> list[str]:
        lines = [
            f"Ran {kernel.calls} times a step: {kernel.name}"
            + (f", which launched {', '.join(kernel.launched)}" if kernel.launched else "")
            for kernel in self.kernels
        ]
        shown = sorted(self.outputs, key=lambda output: output.matches)[:6]
        lines += [f"{'Matches' if each.matches else 'DIFFERS'}: {each.name}, {each.detail}" for each in shown]
        if len(self.outputs) > len(shown):
            lines.append(f"{len(self.outputs) - len(shown)} more outputs were compared; --json lists them.")
        lines += [f"Note: {note}" for note in self.notes]
        return [*lines, f"Ran {self.model} and {self.patch} with {describe(self.environment)}."]

    def text(self) -> str:
        races = [
            f"  {race.candidate} {race.candidate_ms:.4g} ms, {race.baseline} {race.baseline_ms:.4g} ms: "
            f"{race.speedup}"
            for race in self.races
        ]
        return "\n".join([self.headline(), *races, *self.details()])


def save(out: Path, comparison: Comparison) -> Path:
    out.mkdir(parents=True, exist_ok=True)
    partial = out / f".{RECORD}.partial"
    partial.write_text(cli.to_json(comparison) + "\n", encoding="utf-8")
    return partial.replace(out / RECORD)


def report_blocks(out: Path) -> list[Block]:
    """The latest comparison in an output folder. It concerns the whole model, so every operator shows it."""
    if not (out / RECORD).exists():
        return []
    try:
        comparison: Comparison = records.from_json(Comparison, json.loads(read_text(out / RECORD)))
        details = Items([*comparison.details(), f"Compared at {comparison.time}."])
    except (cli.CouldNotRunError, ValueError, TypeError, KeyError) as error:
        print(f"warning: left out {out / RECORD}, which is damaged: {error}", file=sys.stderr)
        return []
    rows = [
        [
            each.candidate,
            f"{each.candidate_ms:.4g}",
            each.baseline,
            f"{each.baseline_ms:.4g}",
            str(each.speedup),
        ]
        for each in comparison.races
    ]
    table = [Table(("Model", "Step (ms)", "Against", "Step (ms)", "Speed-up"), rows)] if rows else []
    return [Heading("The whole model"), Text(comparison.headline(), comparison.verdict), *table, details]

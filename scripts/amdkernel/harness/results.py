"""What the judge concludes, as values and as text."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass, field
from typing import Any

from amdkernel.cli import EXIT_COULD_NOT_RUN, EXIT_FAILED, EXIT_OK

RIGHT, WRONG, COULD_NOT_RUN = "right", "wrong", "could-not-run"
EXIT_CODES = {RIGHT: EXIT_OK, WRONG: EXIT_FAILED, COULD_NOT_RUN: EXIT_COULD_NOT_RUN}
# Where a kernel ran. The keys are stored in round.json.
MODES = {
    "gpu": "on {device}",
    "triton-interpreter": "in Triton's interpreter on the CPU, not on a GPU",
    "triton-compiled": "as compiled code in the CPU emulator, not on a GPU",
    "hip-stand-in": "in the CPU emulator for HIP, not on a GPU",
    "rocjitsu": "emulated by AMD's rocjitsu, not on a GPU",
    "cpu": "on the CPU, not on a GPU",
}
TIMED_MODES = ("gpu", "cpu")  # the others' times would be those of an emulator
NOT_COMPILED = "whether it compiles for and fits"
_FAILURES_SHOWN = 3


class KernelError(Exception):
    """The kernel is wrong. `kind` is one word for scripts and for choosing advice."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class UnsupportedError(Exception):
    """This machine cannot run the kernel. That says nothing about whether it is right."""


class InterpreterGapError(UnsupportedError):
    """Triton's interpreter cannot run the kernel, though its compiled code may run."""


@dataclass
class Status:
    """What a back end has seen of the kernel so far."""

    mode: str = "cpu"  # a key of MODES
    launches: int | None = None  # None where they are not counted, or none is expected
    configurations: list[str] = field(default_factory=list)  # the autotune configurations of the last call
    untried: int = 0  # autotune configurations
    not_checked: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # the user's, that loading and calling the kernel read


@dataclass
class CaseResult:
    case: str
    dtype: str
    origin: str  # "listed", "repeat", "unseen", "extreme", "benchmark", "ordering" or "timed"
    worst: float | None = None  # the largest error, as a multiple of its tolerance
    failure: str | None = None  # a KernelError's kind
    detail: str = ""
    shape: str = ""


@dataclass
class Verification:
    seed: int
    environment: dict[str, Any]
    dtypes: list[str]
    verdict: str = RIGHT
    failure: str | None = None
    reason: str = ""
    mode: str = "cpu"
    quick: bool = False
    cases: list[CaseResult] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    not_checked: list[str] = field(default_factory=list)  # what a right verdict says nothing about
    files: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def reject(self, kind: str, reason: str) -> None:
        """The first failure stays the headline."""
        if self.verdict != WRONG:
            self.verdict, self.failure, self.reason = WRONG, kind, reason

    def give_up(self, reason: str) -> None:
        if self.verdict == RIGHT:
            self.verdict, self.reason = COULD_NOT_RUN, reason

    def where(self) -> str:
        return MODES[self.mode].format(device=self.environment["device"])

    def text(self) -> str:
        lines = [self.headline()]
        if self.reason:
            lines.append(textwrap.indent(self.reason, "  "))
        others = [case for case in self.cases if case.failure][1:]
        for case in others[:_FAILURES_SHOWN]:
            lines.append(f"Also {case.case}: {case.detail.splitlines()[0]}")
        if len(others) > _FAILURES_SHOWN:
            lines.append(f"{len(others) - _FAILURES_SHOWN} more cases failed; --json lists them.")
        lines += [f"Note: {note}" for note in self.notes]
        if self.verdict == RIGHT and self.not_checked:
            lines += ["Not checked:", *(f"  - {gap}" for gap in self.not_checked)]
        return "\n".join([*lines, f"Ran with {describe(self.environment)}; --seed {self.seed} repeats it."])

    def table(self) -> str:
        """A line for each case: its worst error in tolerances, or how it failed."""
        return "\n".join(f"{case.failure or format(case.worst, '.2f'):<14}{case.case}" for case in self.cases)

    def headline(self) -> str:
        failed = sum(bool(case.failure) for case in self.cases)
        if self.verdict == COULD_NOT_RUN:
            return "COULD NOT RUN: no verdict on the kernel."
        if self.verdict == WRONG:
            count = f": {failed} of {len(self.cases)} cases failed {self.where()}" if failed else ""
            return f"WRONG ({self.failure}){count}."
        worst = max((case.worst or 0 for case in self.cases), default=0)
        passed = f"{len(self.cases)} cases passed {self.where()}"
        return f"RIGHT: {passed}. Worst error: {worst:.2f} of the tolerance."


@dataclass
class Times:
    """Of one call, in milliseconds."""

    median_ms: float
    p10_ms: float
    p90_ms: float
    host_ms: float  # how long the call took to return, which a GPU's clock does not see
    runs: int


@dataclass
class Speedup:
    """Baseline time over kernel time, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.3f}x (95% interval {self.low:.3f} to {self.high:.3f})"


@dataclass
class Throughput:
    gb_s: float
    tflops: float | None
    roofline_share: float | None
    bound: str | None  # "memory" or "compute"
    ceiling: str | None  # where the roofline comes from


@dataclass
class ShapeTiming:
    case: str
    weight: float
    kernel: Times
    baseline: Times
    speedup: Speedup
    throughput: Throughput

    @property
    def is_slower(self) -> bool:
        """Than the baseline, by more than noise."""
        return self.speedup.high < 1


@dataclass
class Timing:
    """Over all the benchmark shapes. Times are weighted means, and the speed-up is their ratio."""

    case: str
    baseline_name: str
    kernel: Times
    baseline: Times
    speedup: Speedup
    throughput: Throughput
    method: str = "launch"
    shapes: list[ShapeTiming] = field(default_factory=list)

    def slower_shapes(self) -> str:
        """Those that the weighted total would hide, or ""."""
        slower = [one for one in self.shapes if one.is_slower and len(self.shapes) > 1]
        return "; ".join(f"{one.case} ({one.speedup.value:.2f}x)" for one in slower)


@dataclass
class Benchmark:
    verification: Verification
    timing: Timing | None = None
    not_measured: str = ""  # why there is no timing
    notes: list[str] = field(default_factory=list)
    method: str = "launch"  # how it was timed, or would have been

    @property
    def verdict(self) -> str:
        unmeasured = self.verification.verdict == RIGHT and not self.timing
        return COULD_NOT_RUN if unmeasured else self.verification.verdict

    def text(self) -> str:
        if not self.timing:
            return f"NOT MEASURED: {self.not_measured}"
        timing, rates = self.timing, self.timing.throughput
        lines = [f"Speed-up over {timing.baseline_name}: {timing.speedup}"]
        if timing.speedup.low <= 1 <= timing.speedup.high:
            lines.append("  That is no measurable difference.")
        if slower := timing.slower_shapes():
            lines.append(f"  SLOWER than the baseline at {slower}")
        how = "by graph replay, with" if timing.method == "graph" else "with"
        lines.append(f"Timed {timing.case} {self.verification.where()}, {how} cold caches:")
        for name, times in (("kernel", timing.kernel), ("baseline", timing.baseline)):
            spread = f"p10 {times.p10_ms:.4g}, p90 {times.p90_ms:.4g}, {times.runs} runs"
            lines.append(f"  {name:<9}{times.median_ms:.4g} ms median ({spread})")
        lines.append(f"  {rates.gb_s:.4g} GB/s" + (f", {rates.tflops:.4g} TFLOPS" if rates.tflops else ""))
        if rates.roofline_share:
            lines.append(f"  {rates.roofline_share:.0%} of the {rates.bound} roofline ({rates.ceiling})")
        for one in timing.shapes if len(timing.shapes) > 1 else ():
            pair = f"{one.kernel.median_ms:.4g} ms against {one.baseline.median_ms:.4g} ms"
            lines.append(f"  {one.case}, weight {one.weight:g}: {pair}, {one.speedup}")
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join([*lines, f"Ran with {describe(self.verification.environment)}."])


def describe(environment: dict[str, Any]) -> str:
    versions = [f"{name} {version}" for name, version in environment["versions"].items()]
    via = f" on {environment.get('host')}, through `{environment['via']}`" if environment.get("via") else ""
    return ", ".join([f"{environment['device']} ({environment['arch']}){via}", *versions])

"""Say where a thread trace's waves stalled: by kind of wait, by instruction and by source line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from amdkernel.triage.records import Instruction, Recording, Trace
from amdkernel.triage.rows import Row, kernel_name, number

_SHOWN = 5
_LEAST_PERCENT = 5
_FEWEST_INSTRUCTIONS = 20
_PIPELINING = "references/optimization/pipelining.md"
_MEMORY = "references/optimization/memory-bound.md"
_COMPUTE = "references/optimization/compute-bound.md"
_BANKS = "references/optimization/bank-conflicts.md"


@dataclass(frozen=True)
class Kind:
    id: str
    pattern: str  # of the instruction; the first kind that matches has it
    cause: str
    action: str
    reference: str


KINDS = (
    Kind(
        "global-wait",
        r"s_waitcnt.*vmcnt|s_wait_(load|store)cnt",
        "Waiting for global memory",
        "Issue the loads earlier, and wait only for those that are needed: vmcnt(0) waits for all of them.",
        _PIPELINING,
    ),
    Kind(
        "lds-wait",
        r"s_waitcnt|s_wait_(ds|km)cnt",
        "Waiting for LDS or scalar loads",
        "Read the next operands during this step's arithmetic, and check for bank conflicts.",
        _BANKS,
    ),
    Kind(
        "barrier",
        r"s_barrier",
        "Waiting at a barrier for other waves",
        "Look at what the late waves do just before it. Double-buffer LDS to need fewer barriers.",
        _PIPELINING,
    ),
    Kind(
        "matrix",
        r"v_(mfma|smfmac|wmma)",
        "The matrix core is busy, or an MFMA needs the last one's result",
        "This is the best place to stall. If mfma_util is low, alternate between independent accumulators.",
        "references/isa/scheduling.md",
    ),
    Kind(
        "scratch",
        r"scratch_",
        "Scratch accesses: spilled registers or a private array",
        "Shrink the tile or the unrolling until inspect_kernel.py shows no scratch.",
        "references/isa/registers-and-occupancy.md",
    ),
    Kind(
        "global-issue",
        r"(global|buffer|flat)_",
        "The memory pipeline is full, so loads and stores cannot issue",
        "Use fewer, wider and contiguous accesses, and spread them between the arithmetic.",
        _MEMORY,
    ),
    Kind(
        "lds-issue",
        r"ds_",
        "LDS is busy, so its instructions cannot issue",
        "Remove bank conflicts and unaligned accesses, and use wider reads.",
        _BANKS,
    ),
    Kind(
        "arithmetic",
        r"",
        "Vector or scalar instructions wait for their unit",
        "Move address and mask arithmetic out of the loop.",
        _COMPUTE,
    ),
)


@dataclass(frozen=True)
class Stall:
    id: str
    percent: float  # of the kernel's stall cycles, here and below
    cause: str
    action: str
    reference: str


@dataclass(frozen=True)
class HotInstruction:
    percent: float
    stall_cycles: float
    hits: float
    address: int
    instruction: str
    source: str | None


@dataclass(frozen=True)
class HotLine:
    percent: float
    source: str


@dataclass(frozen=True)
class TraceReport:
    kernel: str
    file: str
    cycles: float  # of all traced waves together
    stalled_percent: float
    stalls: list[Stall]
    instructions: list[HotInstruction]
    source_lines: list[HotLine]
    notes: list[str]


def read_traces(recording: Recording, rows: Iterable[Row]) -> None:
    """A row that starts with a semicolon names the function that follows it."""
    traces = [Trace("(unnamed kernel)")]
    for row in rows:
        text, source = row["instruction"].strip(), row.get("source", "")
        if text.startswith(";"):
            traces.append(Trace(kernel_name(source or text[1:])))  # the source column holds it demangled
            continue
        address, hits, latency, stall, idle = (
            number(row.get(column, "")) or 0 for column in ("vaddr", "hitcount", "latency", "stall", "idle")
        )
        if hits:
            traces[-1].instructions.append(
                Instruction(int(address), text, source, hits, latency + idle, stall)
            )
    recording.traces = [trace for trace in traces if trace.instructions]
    if not recording.traces:
        recording.notes.append(
            f"{recording.path} is a thread trace in which no wave ran on the traced CU: "
            "launch more workgroups, or change --att-target-cu."
        )


def report_traces(recordings: list[Recording]) -> list[TraceReport]:
    """The longest first. A run writes each trace both as CSV and as JSON, and it is reported once."""
    unique: dict[tuple[tuple[int, float], ...], TraceReport] = {}
    for recording in recordings:
        for trace in recording.traces:
            key = tuple((each.address, each.cycles) for each in trace.instructions)
            if key not in unique:
                unique[key] = _report(trace, str(recording.path))
    return sorted(unique.values(), key=lambda report: report.cycles, reverse=True)


def _report(trace: Trace, file: str) -> TraceReport:
    cycles = sum(each.cycles for each in trace.instructions)
    stalled = sum(each.stall for each in trace.instructions)
    by_kind: Counter[Kind] = Counter()
    by_line: Counter[str] = Counter()
    for each in trace.instructions:
        by_kind[next(kind for kind in KINDS if re.match(kind.pattern, each.text))] += int(each.stall)
        by_line[each.source] += int(each.stall)

    def percent(part: float) -> float:
        return 100 * part / stalled if stalled else 0.0

    hottest = sorted(trace.instructions, key=lambda each: each.stall, reverse=True)[:_SHOWN]
    return TraceReport(
        kernel=trace.kernel,
        file=file,
        cycles=cycles,
        stalled_percent=100 * stalled / cycles if cycles else 0.0,
        stalls=[
            Stall(kind.id, percent(total), kind.cause, kind.action, kind.reference)
            for kind, total in by_kind.most_common()
            if percent(total) >= _LEAST_PERCENT
        ],
        instructions=[
            HotInstruction(
                percent(each.stall), each.stall, each.hits, each.address, each.text, each.source or None
            )
            for each in hottest
            if each.stall
        ],
        source_lines=[
            HotLine(percent(total), line) for line, total in by_line.most_common() if line and total
        ][:_SHOWN],
        notes=list(_about_sources(trace)),
    )


def _about_sources(trace: Trace) -> Iterator[str]:
    lines = Counter(each.source for each in trace.instructions if each.source)
    if not lines:
        yield "It has no source lines. Compile the kernel with -g or -gline-tables-only."
        return
    line, count = lines.most_common(1)[0]
    if count > max(len(trace.instructions) / 2, _FEWEST_INSTRUCTIONS):
        yield f"Most instructions are attributed to {line}, so its share says little: go by the instructions."

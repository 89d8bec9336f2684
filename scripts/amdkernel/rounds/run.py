"""Run one round: verify, time, compile for the AMD target, decide, and write it all down."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from amdkernel import remote
from amdkernel.cli import to_json
from amdkernel.harness.options import BUILT_IN_BASELINES, Options
from amdkernel.harness.results import RIGHT, Benchmark
from amdkernel.report import as_markdown
from amdkernel.rounds import decide, lessons, record, summary
from amdkernel.rounds.measure import Measurement
from amdkernel.rounds.record import Round, Setting
from amdkernel.rounds.snapshot import Snapshot
from amdkernel.text import decode, read_text


@dataclass(frozen=True)
class Request:
    out: Path
    op: str
    backend: str
    goal: float | None
    note: str
    lessons: list[str]

    @property
    def parent(self) -> Path:
        return self.out / self.op / self.backend


def run_round(options: Options, request: Request, vias: Sequence[remote.Via] = ()) -> list[Round]:
    """The rounds so far, ending with the new one. A task that cannot be used leaves no round behind."""
    record.read_rounds(request.parent)  # refuse a newer format before the slow part
    snapshot = Snapshot(options)
    measured: Measurement = remote.call(vias, "amdkernel.rounds.measure:measure", options)
    result, verification = measured.benchmark, measured.benchmark.verification
    snapshot.complete(verification.files)

    earlier = record.read_rounds(request.parent)
    new = Round(
        op=request.op,
        backend=request.backend,
        number=record.claim_folder(request.parent),
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        kernel=f"kernel{options.kernel.suffix}",
        kernel_sha256=_digest(snapshot.kernel_text()),
        setting=_setting(options, decode(snapshot.task), result),
        versions=verification.environment["versions"],
        goal=request.goal or (earlier[-1].goal if earlier else record.DEFAULT_GOAL),
        verdict=verification.verdict,
        failure=verification.failure,
        reason=verification.reason,
        mode=verification.mode,
        where=verification.where(),
        timing=result.timing,
        not_measured=result.not_measured,
        compiled=measured.compiled,
        note=" ".join(request.note.split()),
        headline=verification.headline(),
        cases=verification.cases,
        notes=[*verification.notes, *result.notes],
        not_checked=verification.not_checked if verification.verdict == RIGHT else [],
        files=snapshot.names(),
        build_arguments=snapshot.build_arguments(),
        via=verification.environment.get("via", ""),
    )
    rounds = [*earlier, new]
    leader = decide.best(rounds)
    new.best_round, new.next = leader.number if leader else None, decide.next_step(rounds)
    _write(record.folder_of(request.parent, new.number), rounds, measured, snapshot)
    lessons.add(request.out, new, [*request.lessons, *lessons.taught_by(rounds)])
    return rounds


def _setting(options: Options, task: str, result: Benchmark) -> Setting:
    baseline = options.baseline
    if baseline not in BUILT_IN_BASELINES:
        baseline = f"sha256:{_digest(read_text(baseline))}"
    environment, dtype = result.verification.environment, result.verification.dtypes[0]
    return Setting(_digest(task), environment["device"], environment["arch"], baseline, dtype, result.method)


def _write(folder: Path, rounds: list[Round], measured: Measurement, snapshot: Snapshot) -> None:
    """The record comes last, so a folder that has one is complete."""
    (folder / rounds[-1].kernel).write_bytes(snapshot.kernel)
    (folder / "task.py").write_bytes(snapshot.task)
    snapshot.save(folder / record.FILES)
    verification = measured.benchmark.verification
    texts = {
        "correctness.log": verification.text() + "\n\n" + verification.table(),
        "benchmark.log": measured.benchmark.text(),
        "compile.log": measured.compile_log,
        "summary.md": as_markdown.render(summary.title(rounds[-1]), summary.blocks(rounds)),
        record.RECORD: to_json(rounds[-1]),
    }
    for name, text in texts.items():
        if text:
            (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8", errors="replace")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

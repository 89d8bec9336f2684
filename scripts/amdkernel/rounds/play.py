"""Run one round: verify, time, compile for the AMD target, decide, and write it all down."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

from amdkernel.cli import CouldNotRunError, to_json
from amdkernel.hardware import KERNEL_TARGETS
from amdkernel.harness.benchmark import benchmark
from amdkernel.harness.options import BUILT_IN_BASELINES, Options, is_hip
from amdkernel.harness.results import WRONG, Benchmark, Verification
from amdkernel.inspection import KernelReport, Report, inspect_file
from amdkernel.inspection.render import render
from amdkernel.report import as_markdown
from amdkernel.rounds import decide, lessons, record, summary
from amdkernel.rounds.record import Compiled, Round, Setting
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


def play(options: Options, request: Request) -> list[Round]:
    """The rounds so far, ending with the new one. A task that cannot be used leaves no round behind."""
    record.read_rounds(request.parent)  # refuse a newer format before the slow part
    kernel, task = options.kernel.read_bytes(), options.task.read_bytes()
    result = benchmark(options)
    verification = result.verification
    compiled, compile_log = _compile(options, verification)
    if options.kernel.read_bytes() != kernel:
        raise CouldNotRunError(f"{options.kernel} changed while it was being checked; run the round again")

    earlier = record.read_rounds(request.parent)
    new = Round(
        op=request.op,
        backend=request.backend,
        number=record.claim_folder(request.parent),
        time=datetime.now(timezone.utc).isoformat(timespec="seconds"),
        kernel=f"kernel{options.kernel.suffix}",
        kernel_sha256=_digest(decode(kernel)),
        setting=_setting(options, decode(task), verification),
        versions=verification.environment["versions"],
        goal=request.goal or (earlier[-1].goal if earlier else record.DEFAULT_GOAL),
        verdict=verification.verdict,
        failure=verification.failure,
        reason=verification.reason,
        mode=verification.mode,
        where=verification.where(),
        timing=result.timing,
        not_measured=result.not_measured,
        compiled=compiled,
        note=" ".join(request.note.split()),
    )
    rounds = [*earlier, new]
    leader = decide.best(rounds)
    new.best_round, new.next = leader.number if leader else None, decide.next_step(rounds)
    _write(record.folder_of(request.parent, new.number), rounds, result, kernel, task, compile_log)
    lessons.add(request.out, new, [*request.lessons, *lessons.taught_by(rounds)])
    return rounds


def _compile(options: Options, verification: Verification) -> tuple[Compiled | None, str]:
    """With no GPU, a kernel that does not build or fit is wrong, however well its logic checked out."""
    if verification.verdict == WRONG or not (is_hip(options.kernel) or "triton" in read_text(options.kernel)):
        return None, ""
    on_target = verification.environment["arch"] in KERNEL_TARGETS
    arch = verification.environment["arch"] if on_target else options.arch
    task, dtype = (
        (None, None) if is_hip(options.kernel) else (options.task, options.dtype and verification.dtypes[0])
    )
    try:
        report = inspect_file(options.kernel, arch, task=task, dtype=dtype)
    except CouldNotRunError as error:
        return Compiled(arch, None, f"not for {arch}: {' '.join(str(error).split())}"), str(error)
    if not report.ok and verification.mode != "gpu":
        errors = [
            item.message for kernel in report.kernels for item in kernel.advice if item.severity == "error"
        ]
        detail = "\n".join(list(dict.fromkeys(errors)) or report.log.strip().splitlines()[:30])
        verification.reject(
            "build", f"It does not {'fit' if report.builds else 'compile for'} {arch}:\n{detail}"
        )
    return _condense(report), render(report)


def _condense(report: Report) -> Compiled:
    if not report.builds:
        return Compiled(report.arch, False, f"fails for {report.arch} with {report.compiler}")
    kernels = report.kernels
    figures = (
        f"for {report.arch} with {report.compiler}. Worst of {len(kernels)}: "
        f"{max(k.vgprs for k in kernels)} VGPRs, {max(k.lds_bytes for k in kernels)} B of LDS, "
        f"{max(k.scratch_bytes for k in kernels)} B of scratch, "
        f"{min(k.occupancy.waves_per_simd for k in kernels)} waves per SIMD"
    )
    serious = {
        item.rule: item
        for kernel in kernels
        for item in kernel.advice
        if item.severity != "note" and all(item.rule in other.rules for other in _variants(kernel, kernels))
    }
    warnings = [f"{rule}: {item.message}" for rule, item in serious.items()]
    references = list(dict.fromkeys(item.reference for item in serious.values()))
    return Compiled(report.arch, report.ok, figures, warnings, references)


def _variants(kernel: KernelReport, kernels: list[KernelReport]) -> list[KernelReport]:
    """A warning that only some of these have belongs to a fall-back or to a configuration that will lose."""
    return [other for other in kernels if other.name.partition("<")[0] == kernel.name.partition("<")[0]]


def _setting(options: Options, task: str, verification: Verification) -> Setting:
    baseline = options.baseline
    if baseline not in BUILT_IN_BASELINES:
        baseline = f"sha256:{_digest(read_text(baseline))}"
    environment = verification.environment
    return Setting(
        _digest(task), environment["device"], environment["arch"], baseline, verification.dtypes[0]
    )


def _write(
    folder: Path, rounds: list[Round], result: Benchmark, kernel: bytes, task: bytes, compile_log: str
) -> None:
    """The record comes last, so a folder that has one is complete."""
    (folder / rounds[-1].kernel).write_bytes(kernel)
    (folder / "task.py").write_bytes(task)
    texts = {
        "correctness.log": result.verification.text() + "\n\n" + result.verification.table(),
        "benchmark.log": result.text(),
        "compile.log": compile_log,
        "summary.md": as_markdown.render(summary.title(rounds[-1]), summary.blocks(rounds)),
        record.RECORD: to_json(rounds[-1]),
    }
    for name, text in texts.items():
        if text:
            (folder / name).write_text(text.rstrip() + "\n", encoding="utf-8", errors="replace")


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()

"""Whether a tree that compiles gives right answers: by a task, a program, or the user's own tests."""

from __future__ import annotations

import dataclasses
import itertools
import json
import re
import shlex
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from amdkernel import emulator, hardware, processes
from amdkernel.cli import CouldNotRunError
from amdkernel.harness.results import COULD_NOT_RUN, MODES, RIGHT, WRONG
from amdkernel.rounds import record, summary
from cudaport import SHARED_SCRIPTS

ROUNDS = "rounds"
DOES_NOT_COMPILE, UNTESTED = "does-not-compile", "untested"
WORDS = {
    RIGHT: "right",
    WRONG: "wrong",
    COULD_NOT_RUN: "no verdict",
    DOES_NOT_COMPILE: "does not compile",
    UNTESTED: "compiles, untested",
}
_EMULATED = MODES["hip-stand-in"]
# Many programs print it, and the two wave sizes are run as different cards.
_DEVICE_NAME = re.compile(r"AMD [\w ]+? \(emulated\)")
_OUTPUT_KEPT = 2000
_COMMAND_SECONDS = 3600
PROGRAM_SECONDS = 60


@dataclass(frozen=True)
class Test:
    """`files` are relative to the tree: a task's kernel and its other sources, or those of programs."""

    kind: str  # "task", "program", "programs" (each file is one) or "command"
    files: list[str]
    given: str  # the task's absolute path, the program's arguments, or the command
    seconds: float = PROGRAM_SECONDS  # for each run of a program


@dataclass(frozen=True)
class Build:
    arch: str
    include_dirs: list[Path]
    defines: list[str]


@dataclass(frozen=True)
class Verdict:
    verdict: str
    reason: str
    where: str = ""
    facts: list[tuple[str, str]] = field(default_factory=list)  # for the report: sizes, versions, timing
    round: dict[str, Any] | None = None
    programs: list[dict[str, str]] = field(default_factory=list)  # each one's file, verdict and reason


def run_task(test: Test, tree: Path, build: Build, note: str, baseline: Path | None) -> Verdict:
    """A round of the verification loop, which also times the kernel when there is a GPU."""
    command = [sys.executable, str(SHARED_SCRIPTS / "run_round.py"), "--json", "--task", test.given]
    command += ["--kernel", str(tree / test.files[0]), "--arch", build.arch, f"--note={note}"]
    command += ["--out", str(tree.parent / ROUNDS), "--op", "port", "--backend", "hip"]
    command += ["--baseline", str(baseline or "eager")]
    command += [f"--source={tree / file}" for file in test.files[1:]]
    command += [*(f"-I{folder}" for folder in build.include_dirs), *(f"-D{name}" for name in build.defines)]
    done = processes.run(command, timeout=None)
    try:
        result = json.loads(done.stdout)
    except ValueError:
        result = {"error": done.stderr[-_OUTPUT_KEPT:]}
    if "error" in result:
        return Verdict(COULD_NOT_RUN, result["error"])
    return read_round(Path(result["folder"]).parent, result["number"], against_baseline=bool(baseline))


def read_round(parent: Path, number: int, against_baseline: bool) -> Verdict:
    rounds = [one for one in record.read_rounds(parent) if one.number <= number]
    last, loop = rounds[-1], dict(summary.facts(rounds))
    versions = ", ".join(f"{name} {version}" for name, version in last.versions.items())
    sizes = dict.fromkeys(f"{case.shape} in {case.dtype}" for case in last.cases if case.shape)
    facts = [("Device", f"{last.setting.device} ({last.setting.arch}), {versions}")]
    facts += [("Cases", last.headline), ("Sizes", "; ".join(sizes)), ("Timing", loop["Timing"])]
    facts.append(("Not checked", "; ".join(last.not_checked)))
    if last.timing:
        facts.append(("Runs", f"{last.timing.kernel.runs}, against {last.timing.baseline.runs}"))
    kept = {
        "number": number,
        "timing": last.timing,
        "setting": last.setting,
        "against_baseline": against_baseline,
    }
    known = [(label, text) for label, text in [*facts, ("Tuning", loop["Next"])] if text]
    return Verdict(last.verdict, last.reason, last.where, known, kept)


def run_program(test: Test, tree: Path, build: Build) -> Verdict:
    """Right means exit 0. On 64 lanes it must also print what it prints on 32."""

    def run(wave_size: int) -> tuple[int | None, str]:
        sources = [tree / file for file in test.files]
        try:
            done = emulator.run_program(
                sources, shlex.split(test.given), wave_size=wave_size, timeout=test.seconds, **vars(build)
            )
        except (emulator.KernelFault, emulator.BuildFailed) as fault:
            return None, str(fault)
        return done.returncode, _DEVICE_NAME.sub("(the emulated GPU)", done.stdout + done.stderr).strip()

    try:
        return _compare_widths(run, build.arch)
    except emulator.CannotRun as gap:
        return Verdict(COULD_NOT_RUN, str(gap))


def _compare_widths(run: Callable[[int], tuple[int | None, str]], arch: str) -> Verdict:
    lanes = hardware.TARGETS[arch].wave_size
    status, output = run(lanes)
    try:
        narrow_status, narrow_output = run(32) if lanes == 64 else (None, "")
    except emulator.CannotRun:
        narrow_status, narrow_output = None, ""
    shown = output[-_OUTPUT_KEPT:]
    facts = [("Device", f"CPU (emulating {arch})"), ("Timing", "not measured"), ("Output", shown)]
    if status != 0:
        cause = " On 32 lanes it passes, so the wave's size is the cause." if narrow_status == 0 else ""
        ending = f"is killed by signal {-status}" if status and status < 0 else f"exits {status}"
        ending = "faults" if status is None else ending
        return Verdict(WRONG, f"The program {ending} on {lanes} lanes.{cause}\n{shown}", _EMULATED, facts)
    if narrow_status == 0 and output != narrow_output:
        # A line that changes from run to run, such as a time, says nothing about the wave's size.
        runs = (text.splitlines() for text in (output, run(lanes)[1], narrow_output))
        lines = list(itertools.zip_longest(*runs, fillvalue=""))
        stable = [(first, narrow) for first, again, narrow in lines if first == again]
        if len(stable) < len(lines):
            facts.append(
                ("Not checked", f"{len(lines) - len(stable)} lines of output that change from run to run")
            )
        wide, narrow = next((pair for pair in stable if pair[0] != pair[1]), ("", ""))
        if wide == narrow:
            return Verdict(RIGHT, "", _EMULATED, facts)
        reason = (
            "It exits 0, but its output depends on the wave's size. Make it print only what "
            f"must not change, and exit 1 on a wrong answer.\nOn 64 lanes: {wide}\nOn 32 lanes: {narrow}"
        )
        return Verdict(COULD_NOT_RUN, reason, _EMULATED, facts)
    if lanes == 64 and narrow_status != 0:
        facts.append(("Not checked", "that it prints the same on 32 lanes, where it does not run to its end"))
    return Verdict(RIGHT, "", _EMULATED, facts)


def run_programs(test: Test, tree: Path, build: Build, unbuilt: dict[str, Verdict]) -> Verdict:
    """Each file is a program, and one that does not compile does not stop the others."""
    results = {
        file: unbuilt.get(file) or run_program(dataclasses.replace(test, files=[file]), tree, build)
        for file in test.files
    }
    counts = Counter(result.verdict for result in results.values())
    worst = next(verdict for verdict in (DOES_NOT_COMPILE, WRONG, COULD_NOT_RUN, RIGHT) if counts[verdict])
    reasons = (f"{file}: {result.reason}" for file, result in results.items() if result.reason)
    tally = ", ".join(f"{WORDS[verdict]}: {count}" for verdict, count in counts.most_common())
    facts = [("Device", f"CPU (emulating {build.arch})"), ("Programs", f"{len(results)} ({tally})")]
    programs = [{"file": file, "verdict": one.verdict, "reason": one.reason} for file, one in results.items()]
    return Verdict(worst, "\n".join(reasons), _EMULATED, facts, programs=programs)


def run_command(test: Test, tree: Path) -> Verdict:
    """The user's own build and tests. Their status is the verdict; what they ran on is theirs to say."""
    where = f"by the command {test.given}"
    done = processes.run(shlex.split(test.given), cwd=tree, timeout=_COMMAND_SECONDS)
    if not done.started or done.returncode is None:
        return Verdict(COULD_NOT_RUN, f"The command did not run to its end: {done.failure}")
    output = (done.stdout + done.stderr)[-_OUTPUT_KEPT:].strip()
    if done.returncode:
        return Verdict(WRONG, f"The command exits {done.returncode}.\n{output}", where)
    return Verdict(RIGHT, "", where, [("Output", output)])


def validate(test: Test, names: set[str]) -> None:
    for file in test.files:
        if file not in names:
            some = ", ".join(sorted(names)[:10])
            raise CouldNotRunError(
                f"the port has no {file}; name a file by its path inside the port, such as {some}"
            )
    if test.kind == "task":
        if not Path(test.given).is_file():
            raise CouldNotRunError(f"the task {test.given} is no file; give --task again")
        return
    try:
        words = shlex.split(test.given)
    except ValueError as error:
        raise CouldNotRunError(f"cannot split {test.given!r} into words: {error}") from None
    if test.kind == "command" and not words:
        raise CouldNotRunError("--command is empty; give the command that builds and tests the port")

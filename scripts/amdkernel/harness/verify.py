"""The judge: plan the cases, have the kernel's process run them, and compare with the reference."""

from __future__ import annotations

import os
import random
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from amdkernel.cli import CouldNotRunError
from amdkernel.harness import backends
from amdkernel.harness.cases import Case, elements
from amdkernel.harness.expectation import Expectation, expect, refuse_unfit_task
from amdkernel.harness.locate import check_outputs
from amdkernel.harness.machine import find_machine
from amdkernel.harness.options import KernelFiles, Options
from amdkernel.harness.process import KernelProcess
from amdkernel.harness.results import (
    COULD_NOT_RUN,
    RIGHT,
    WRONG,
    CaseResult,
    InterpreterGapError,
    KernelError,
    UnsupportedError,
    Verification,
)
from amdkernel.harness.task import TaskError, load_task
from amdkernel.harness.tensors import DType, name_of
from amdkernel.text import read_text

_CPU_TIMEOUT, _GPU_TIMEOUT, _IMPORT_TIMEOUT, _BUILD_TIMEOUT = 60, 600, 300, 1800
# Failures that the interpreter cannot cause by computing something wrongly.
_BEYOND_DOUBT = (
    "contract",
    "mutation",
    "in-place",
    "escape",
    "tampering",
    "out-of-bounds",
    "overflow",
)
_HINTS = {
    "repeat": "It fails only when called again with new values: it replays a result or keeps state.",
    "unseen": "It passes every listed shape and fails on unseen ones. Mask the tails. If a dimension truly "
    "cannot vary, name it in the task's FIXED_DIMS.",
    "extreme": "It passes on ordinary values. Look at overflow, epsilon, and what masked lanes hold.",
    "benchmark": "It fails only at a benchmark shape. Look for 32-bit offsets, a fixed block size or a race.",
}


def verify(options: Options) -> Verification:
    with judging(options) as judge:
        return judge.verify()


@contextmanager
def judging(options: Options) -> Iterator[Judge]:
    """What the task prints goes to stderr, and a task that changes the working folder does no harm."""
    start = Path.cwd()
    try:
        with (
            closing(KernelProcess()) as kernel,
            closing(KernelProcess()) as spare,
            redirect_stdout(sys.stderr),
        ):
            yield Judge(options.with_absolute_paths(), kernel, spare)
    except torch.cuda.OutOfMemoryError:
        raise CouldNotRunError(
            "the GPU has too little memory to compare in float64; use a smaller shape"
        ) from None
    finally:
        os.chdir(start)


class Judge:
    def __init__(self, options: Options, kernel: KernelProcess, spare: KernelProcess) -> None:
        """`spare` is for running the compiled code when Triton's interpreter is in doubt."""
        self.options, self.kernel, self._spare = options, kernel, spare
        self.machine = find_machine(options)
        self.machine.prepare()
        self.timeout = options.timeout or (_GPU_TIMEOUT if self.machine.is_gpu else _CPU_TIMEOUT)
        self.task = load_task(options.task, self.machine, self.timeout, options.includes)
        self.dtypes = self.task.choose_dtypes(options.dtype)
        # An edited kernel meets new shapes, and the same kernel gets the same verdict.
        text = "".join(map(read_text, [options.kernel, *options.sources]))
        seed = zlib.crc32(text.encode()) if options.seed is None else options.seed
        self.rng = random.Random(seed)
        names = [name_of(dtype) for dtype in self.dtypes]
        self.result = Verification(seed, self.machine.environment(), names, quick=options.quick)
        self._first_failed: Case | None = None
        self._met_ties = False

    def verify(self) -> Verification:
        unseen = [] if self.options.quick else self.task.unseen_shapes(self.rng)
        for shape in [*self.task.shapes, *unseen]:
            self.task.refuse_if_too_large(Case(shape, self.dtypes[0], 0))
        plans = [self._plan(dtype, unseen) for dtype in self.dtypes]
        for plan in plans:
            refuse_unfit_task(self.task, [case for case in plan if case.origin == "listed"])
        cases = [case for plan in plans for case in plan]
        backend = backends.choose(self.machine, self.options.kernel_files, self.options.triton)
        has_gap = self._run(backend, cases)
        is_doubtful = self.result.verdict == WRONG and self.result.failure not in _BEYOND_DOUBT
        if backend == backends.INTERPRETER and self.options.triton == "auto":
            if has_gap and self.result.verdict != WRONG:
                self._run_compiled_instead(cases)
            elif is_doubtful and self.result.mode != "cpu":
                self._confirm_with_compiled_code(cases)
        return self.result

    def load(self, process: KernelProcess, kernel: KernelFiles | str, backend: str | None = None) -> None:
        backend = backend or backends.choose(self.machine, kernel)
        patience = (
            self.options.timeout or _IMPORT_TIMEOUT if backend == backends.INTERPRETER else _BUILD_TIMEOUT
        )
        process.request(
            "load", self.machine, backend, self.options, kernel, timeout=max(self.timeout, patience)
        )

    def new_case(self, shape: Any, dtype: DType, origin: str, extreme: str | None = None) -> Case:
        return Case(shape, dtype, self.rng.getrandbits(31), origin, extreme)

    def expect(self, case: Case) -> Expectation:
        return expect(self.task, case, self.result.note)

    def check(self, process: KernelProcess, answer: dict[str, Any], expectation: Expectation) -> float:
        """The worst error of the outputs that the process just delivered, or `KernelError`."""
        if answer.get("given", expectation.fingerprints) != expectation.fingerprints:
            raise KernelError("tampering", "loading the kernel changed which inputs the task makes")
        for number, (left, made) in enumerate(zip(answer["left"], expectation.fingerprints, strict=True)):
            if left != made and number not in self.task.mutates:
                raise KernelError(
                    "mutation",
                    f"run changed input {number}. Write to a new tensor; if it is meant to work in "
                    "place, list the input in the task's MUTATES or IN_PLACE.",
                )
        return check_outputs(process.outputs(self.machine.device), expectation.outputs)

    def record(self, case: Case, outcome: float | KernelError) -> None:
        entry = CaseResult(str(case), name_of(case.dtype), case.origin, shape=str(case.shape))
        self.result.cases.append(entry)
        if not isinstance(outcome, KernelError):
            entry.worst = outcome
            return
        self._first_failed = self._first_failed or case
        entry.failure, entry.detail = outcome.kind, str(outcome)
        if configurations := self.kernel.status.configurations:
            entry.detail += f"\nAutotune configuration: {'; '.join(dict.fromkeys(configurations))}"
        self.result.reject(outcome.kind, f"At {case}: {entry.detail}")

    def _plan(self, dtype: DType, unseen: list[Any]) -> list[Case]:
        seeds = 1 if self.options.quick else self.options.seeds
        shapes = self.task.shapes
        origins = ["listed", *["repeat"] * (seeds - 1)]
        cases = [self.new_case(shape, dtype, origin) for shape in shapes for origin in origins]
        if self.options.quick:
            return cases
        cases += [self.new_case(shape, dtype, "unseen") for shape in unseen]
        # An odd shape has masked lanes, which is where extreme values do their harm.
        probe = min(
            (shape for shape in unseen if self._accepts(shape, dtype)), key=elements, default=shapes[-1]
        )
        cases += [self.new_case(probe, dtype, "extreme", extreme) for extreme in self.task.extremes]
        if self.machine.runs_large_shapes and dtype == self.dtypes[0]:
            cases += [self.new_case(shape, dtype, "benchmark") for shape, _ in self.task.bench_shapes]
            cases.append(self.new_case(self.task.bench_shape, dtype, "ordering"))
        return cases

    def _accepts(self, shape: Any, dtype: DType) -> bool:
        try:
            return bool(self.expect(Case(shape, dtype, 0)))
        except TaskError:
            return False

    def _run(self, backend: str, cases: Sequence[Case], until_wrong: bool = False) -> bool:
        """Fill in `self.result`. Returns whether a gap in Triton's interpreter stopped the run."""
        has_gap = False
        try:
            self.load(self.kernel, self.options.kernel_files, backend)
            for case in cases:
                if self.kernel.is_usable and not (until_wrong and self.result.verdict == WRONG):
                    self._try(case)
        except KernelError as error:
            self.result.reject(error.kind, str(error))
        except UnsupportedError as error:
            self.result.give_up(str(error))
            has_gap = isinstance(error, InterpreterGapError)
        self._conclude()
        if self.result.verdict == RIGHT and not self.machine.is_gpu and self.kernel.status.launches:
            self._dry_run_large_shapes()
        return has_gap

    def _start_again(self) -> Verification:
        """Switch to the spare process, and return the result so far."""
        first, self.kernel = self.result, self._spare
        self.result = Verification(first.seed, first.environment, first.dtypes, quick=first.quick)
        return first

    def _run_compiled_instead(self, cases: Sequence[Case]) -> None:
        interpreted = self._start_again()
        self._run(backends.COMPILED, cases)
        if self.result.verdict == COULD_NOT_RUN:
            self.result.reason += f"\nBefore that: {interpreted.reason}"

    def _confirm_with_compiled_code(self, cases: Sequence[Case]) -> None:
        """The interpreter's "wrong" may be its own mistake. The compiled code has the last word."""
        suspect, takes_turns = self._first_failed, bool(self.kernel.status.configurations)
        interpreted = self._start_again()
        # The failed case goes first, unless that would pair it with another autotune configuration.
        self._run(
            backends.COMPILED, [suspect, *cases] if suspect and not takes_turns else cases, until_wrong=True
        )
        compiled, said = self.result, interpreted.reason.splitlines()[0]
        if compiled.verdict == RIGHT:
            compiled.note(
                f"Triton's interpreter gets this kernel wrong, but its compiled code is right. {said}"
            )
        elif compiled.verdict == COULD_NOT_RUN and interpreted.failure != "crash":
            interpreted.note(f"The compiled code could not be run to confirm this: {compiled.reason}")
            self.result = interpreted
        elif compiled.verdict == COULD_NOT_RUN:
            compiled.reason += f"\nBefore that, with Triton's interpreter: {interpreted.reason}"
        elif (
            compiled.failure == interpreted.failure
            and compiled.reason.partition(": ")[0] == said.partition(": ")[0]
        ):
            self.result = interpreted  # they fail on the same case, and this one went on to the others

    def _try(self, case: Case) -> None:
        if case.origin == "ordering" and self.result.verdict != RIGHT:
            return
        try:
            expectation = self.expect(case)
        except TaskError:
            if case.origin not in ("unseen", "extreme"):
                raise
            what = f"the {case.extreme} values" if case.extreme else f"the unseen shape {case.shape}"
            setting = "EXTREMES" if case.extreme else "unseen_shapes or FIXED_DIMS"
            self.result.note(f"Skipped {what}, which the task cannot take. Set {setting} in the task.")
            return
        if case.extreme and not expectation.is_representable:
            self.result.note(
                f"Skipped {case.extreme} values in {name_of(case.dtype)}: the reference is not finite."
            )
            return
        self._met_ties |= any(
            one.undecided is not None and bool(one.undecided.any()) for one in expectation.outputs
        )
        try:
            answer = self.kernel.request("call", case, timeout=self.timeout)
            self.record(case, self.check(self.kernel, answer, expectation))
        except KernelError as error:
            message = (
                "the kernel is right on its own, and wrong when its inputs are still being produced on the "
                "current stream: it works on another stream without waiting. Launch on the current stream."
            )
            self.record(case, KernelError("escape", message) if case.origin == "ordering" else error)

    def _dry_run_large_shapes(self) -> None:
        for shape in self._unrun_shapes():
            case, status = Case(shape, self.dtypes[0], 0, "benchmark"), self.kernel.status
            try:
                for note in self.kernel.request("dry_run", case, timeout=self.timeout):
                    self.result.note(note)
            except (KernelError, UnsupportedError) as error:
                if getattr(error, "kind", "") == "overflow":
                    self.record(case, KernelError("overflow", str(error)))
                return
            finally:
                self.kernel.status = replace(status, configurations=[])

    def _unrun_shapes(self) -> list[Any]:
        ran = [case.shape for case in self.result.cases]
        return [shape for shape, _ in self.task.bench_shapes if str(shape) not in ran]

    def _conclude(self) -> None:
        result, status = self.result, self.kernel.status
        result.mode, result.files = status.mode, status.files
        if status.launches == 0:
            result.give_up("run launched none of its kernels here, so only its fall-back was checked")
        failed = {case.origin for case in result.cases if case.failure}
        if status.configurations:
            failed = {"listed" if origin == "repeat" else origin for origin in failed}  # another one's turn
        hint = next((hint for origin, hint in _HINTS.items() if origin in failed), None)
        if hint and "listed" not in failed and result.failure not in ("escape", "hang", "build"):
            result.note(hint)
        if result.verdict == RIGHT:
            result.not_checked = [*status.not_checked, *self._gaps_in_the_plan()]

    def _gaps_in_the_plan(self) -> Iterator[str]:
        task, result = self.task, self.result
        if shapes := self._unrun_shapes():
            is_huge = any(task.count_elements(Case(shape, self.dtypes[0], 0)) >= 2**31 for shape in shapes)
            beware = (
                ", where the inputs have 2**31 elements or more, so 32-bit offsets wrap" if is_huge else ""
            )
            listed = ", ".join(map(str, shapes))
            yield f"results at the benchmark shape{'s' * (len(shapes) > 1)} {listed}{beware}"
        if self._met_ties:
            yield "elements that depend on the order of equal values in topk or an unstable sort"
        if untried := self.kernel.status.untried:
            remedy = "leave out --quick" if result.quick else "raise --seeds"
            yield f"{untried} of the autotune configurations ({remedy} to reach more)"
        if others := [name_of(dtype) for dtype in task.dtypes if dtype not in self.dtypes]:
            yield f"the dtypes that --dtype left out: {', '.join(others)}"
        if result.quick:
            yield "further seeds, unseen shapes and extreme values, which --quick left out"
        elif not any(case.origin == "unseen" for case in result.cases):
            yield "any shape that the task does not list"
        if unbound := [str(position) for position in task.mutates if position not in task.in_place.values()]:
            yield f"what run leaves in input {', '.join(unbound)} (IN_PLACE in the task would check it)"

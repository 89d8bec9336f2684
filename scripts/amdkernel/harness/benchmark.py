"""Verify a kernel, then time it against a baseline. In separate processes, neither can slow the other."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from amdkernel.harness import roofline, summarise
from amdkernel.harness.cases import Case, elements
from amdkernel.harness.clock import Sample
from amdkernel.harness.expectation import Expectation
from amdkernel.harness.options import BUILT_IN_BASELINES, TIMING_METHODS, Options
from amdkernel.harness.process import KernelProcess
from amdkernel.harness.results import (
    RIGHT,
    TIMED_MODES,
    WRONG,
    Benchmark,
    KernelError,
    ShapeTiming,
    Throughput,
    Times,
    Timing,
    UnsupportedError,
)
from amdkernel.harness.tensors import name_of
from amdkernel.harness.verify import Judge, judging

_RUNS_PER_BLOCK = 8
_NOISY = 0.05  # an interval wider than this share of the speed-up


def benchmark(options: Options) -> Benchmark:
    with closing(KernelProcess()) as baseline, judging(options) as judge:
        method = (options.timing or judge.task.timing) if judge.machine.is_gpu else TIMING_METHODS[0]
        result = Benchmark(judge.verify(), method=method)
        result.not_measured = _obstacle(judge)
        if result.not_measured:
            return result
        race = _Race(judge, baseline, result)
        try:
            result.timing = race.run()
        except KernelError as error:
            how = (
                "timed by graph replay, which keeps only work on the current stream"
                if method == "graph"
                else "timed"
            )
            judge.record(race.case, KernelError(error.kind, f"while it was being {how}, {error}"))
            result.not_measured = _obstacle(judge)
        except UnsupportedError as error:
            result.not_measured = str(error)
        return result


def _obstacle(judge: Judge) -> str:
    verification = judge.result
    if verification.verdict != RIGHT:
        return "a wrong kernel gets no time." if verification.verdict == WRONG else "the kernel did not run."
    if verification.mode not in TIMED_MODES:
        return "there is no GPU, and the time that an emulator takes says nothing about one."
    if not judge.machine.is_gpu and judge.options.device != "cpu":
        return "there is no GPU. To time plain PyTorch code on the CPU, pass --device cpu."
    return ""


class _Race:
    """The kernel against the baseline, one benchmark shape after another."""

    def __init__(self, judge: Judge, baseline: KernelProcess, result: Benchmark) -> None:
        self.judge, self.baseline, self.method, self.notes = judge, baseline, result.method, result.notes
        self.shapes = self._shapes()
        self.case = judge.new_case(self.shapes[0][0], judge.dtypes[0], "timed")

    def run(self) -> Timing:
        judge, weights = self.judge, [weight for _, weight in self.shapes]
        with self._baseline_at_fault():
            judge.load(self.baseline, judge.options.baseline_files)
        shapes, ours, theirs = zip(*(self._time_shape(*pair) for pair in self.shapes), strict=True)
        kernel = summarise.weighted_times([one.kernel for one in shapes], weights)
        baseline = summarise.weighted_times([one.baseline for one in shapes], weights)
        speedup = summarise.weighted_speedup(ours, theirs, weights)
        if not judge.machine.is_gpu:
            self.notes.append("These are CPU times. They say nothing about a GPU.")
        elif kernel.host_ms > kernel.median_ms * 1.5 and self.method != "graph":
            self.notes.append(
                f"The call takes {kernel.host_ms:.3g} ms on the host, so launching limits a loop. "
                "If it will run in a captured graph, time it with --timing graph."
            )
        if speedup.high - speedup.low > _NOISY * speedup.value:
            self.notes.append("The times are noisy. Check that nothing else uses the device.")
        self.notes[:] = dict.fromkeys(self.notes)
        label = (
            shapes[0].case
            if len(shapes) == 1
            else f"{len(shapes)} weighted shapes in {name_of(self.case.dtype)}"
        )
        rates = summarise.weighted_throughput(shapes)
        return Timing(
            label, self._baseline_name(), kernel, baseline, speedup, rates, self.method, list(shapes)
        )

    def _shapes(self) -> list[tuple[Any, float]]:
        """The CPU takes a task's weighted shapes when they are small, and else the largest listed one."""
        task, dtype = self.judge.task, self.judge.dtypes[0]
        is_small = hasattr(task.module, "BENCH_SHAPES") and not any(
            task.is_too_large(Case(shape, dtype, 0)) for shape, _ in task.bench_shapes
        )
        return (
            task.bench_shapes
            if self.judge.machine.is_gpu or is_small
            else [(max(task.shapes, key=elements), 1)]
        )

    def _baseline_name(self) -> str:
        chosen = self.judge.options.baseline
        return {"eager": self.judge.task.baseline_name, "compile": "torch.compile"}.get(
            chosen, Path(chosen).name
        )

    def _time_shape(
        self, shape: Any, weight: float
    ) -> tuple[ShapeTiming, summarise.Blocks, summarise.Blocks]:
        judge = self.judge
        self.case = judge.new_case(shape, judge.dtypes[0], "timed")
        expectation = judge.expect(self.case)
        if any(output.gradient_of is not None for output in expectation.outputs):
            self.notes.append("The inputs require gradients, so the times include the backward pass.")
        with self._baseline_at_fault():
            self._check_baseline(expectation)
            self.baseline.request("warm_up", self.case, self.method, timeout=judge.timeout)
        judge.kernel.request("warm_up", self.case, self.method, timeout=judge.timeout)
        ours, theirs = self._interleave()
        with self._baseline_at_fault():
            _refuse_escape(theirs, ours)
        _refuse_escape(ours, theirs)
        kernel, baseline = summarise.times(ours), summarise.times(theirs)
        rates = self._throughput(expectation, kernel, baseline)
        return (
            ShapeTiming(str(self.case), weight, kernel, baseline, summarise.speedup(ours, theirs), rates),
            ours,
            theirs,
        )

    def _check_baseline(self, expectation: Expectation) -> None:
        """A file must be right before it is timed. The task's own baseline is taken on trust."""
        judge = self.judge
        if judge.options.baseline in BUILT_IN_BASELINES:
            return
        for case in [self.case, *([replace(self.case, origin="ordering")] if judge.machine.is_gpu else [])]:
            judge.check(
                self.baseline, self.baseline.request("call", case, timeout=judge.timeout), expectation
            )
        if self.baseline.status.mode not in TIMED_MODES:
            raise UnsupportedError("it is a GPU kernel, and there is no GPU")

    def _interleave(self) -> tuple[list[list[Sample]], list[list[Sample]]]:
        """In the order ABBA. The outputs of the first, the last and one random block are checked."""
        checked = {0, self.judge.rng.randrange(1, summarise.BLOCKS - 1), summarise.BLOCKS - 1}
        ours, theirs = [], []
        for block in range(summarise.BLOCKS):
            case = self.judge.new_case(self.case.shape, self.case.dtype, "timed")
            for is_ours in (True, False) if block % 2 else (False, True):
                if is_ours:
                    ours.append(self._block(self.judge.kernel, case, block in checked))
                    continue
                with self._baseline_at_fault():
                    theirs.append(self._block(self.baseline, case, check=False))
        return ours, theirs

    def _block(self, process: KernelProcess, case: Case, check: bool) -> list[Sample]:
        judge = self.judge
        answer = process.request("time_block", case, _RUNS_PER_BLOCK, check, timeout=judge.timeout)
        if check:
            judge.record(case, judge.check(process, answer, judge.expect(replace(case, seed=answer["seed"]))))
            judge.machine.synchronize()
        return [Sample(*sample) for sample in answer["samples"]]

    def _throughput(self, expectation: Expectation, kernel: Times, baseline: Times) -> Throughput:
        task, dtype = self.judge.task, expectation.narrowest_input
        written = sum(output.exact.numel() * output.dtypes[0].itemsize for output in expectation.outputs)
        moved = (
            task.declared("bytes_moved", self.case.shape, self.case.dtype)
            or expectation.input_bytes + written
        )
        work = roofline.Work(moved, written, task.declared("flops", self.case.shape))
        if not self.judge.machine.is_gpu:
            return roofline.throughput(work, kernel.median_ms, None)
        if not work.flops:
            self.notes.append("The task has no flops(shape), so the roofline leaves out arithmetic.")
        if isinstance(task.precision, torch.dtype) and task.precision.itemsize < dtype.itemsize:
            dtype = task.precision
        ceiling = roofline.from_data_sheet(self.judge.result.environment, dtype, task.precision == "tf32")
        ceiling = ceiling or roofline.from_measurement(dtype)
        overcount = "correct flops(shape) or define bytes_moved(shape, dtype) in the task."
        if ceiling.is_beaten(work, baseline.median_ms):
            self.notes.append(
                f"Even the baseline beats the roofline, so the work is overcounted: {overcount}"
            )
            return roofline.throughput(work, kernel.median_ms, None)
        if ceiling.is_beaten(work, kernel.median_ms):
            raise UnsupportedError(
                f"{kernel.median_ms:.4g} ms is faster than the hardware allows ({ceiling.source}), so some "
                f"work escaped the clock. If the kernel truly needs less work than was counted, {overcount}"
            )
        return roofline.throughput(work, kernel.median_ms, ceiling)

    @contextmanager
    def _baseline_at_fault(self) -> Iterator[None]:
        try:
            yield
        except (KernelError, UnsupportedError) as error:
            raise UnsupportedError(
                f"the baseline {self.judge.options.baseline} is unusable: {error}"
            ) from None


def _refuse_escape(blocks: summarise.Blocks, control: summarise.Blocks) -> None:
    if ms := summarise.escaped_ms(blocks, control):
        raise KernelError(
            "escape",
            f"the GPU stayed busy for {ms:.3g} ms after the current stream had finished. Work on another "
            "stream must be joined before run returns.",
        )

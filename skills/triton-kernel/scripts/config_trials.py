"""The trials of sweep_configs.py. Each starts in its own process, as a bad one can abort LLVM or fault."""

from __future__ import annotations

import inspect
import multiprocessing
import os
import statistics
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import Any

import torch
from sweep_records import Problem, Sweep, Trial

from amdkernel.cli import CouldNotRunError
from amdkernel.harness.clock import GpuClock, GraphClock
from amdkernel.harness.machine import Machine
from amdkernel.harness.task import Task
from amdkernel.harness.tensors import as_outputs
from amdkernel.inspection import KernelReport, inspect_kernel
from amdkernel.modules import load_module
from amdkernel.toolchain.triton_capture import capture

PASSES, RUNS_PER_PASS = 4, 5
MOST_DIFFERENCE = 0.02  # of the output's norm; a new order of summation moves bf16 by far less


def sweep(problem: Problem, configs: list[dict[str, Any]], jobs: int) -> Sweep:
    """Try the kernel's own configuration, and then each of `configs`."""
    os.environ.pop("TRITON_INTERPRET", None)
    on_gpu, configs = torch.cuda.is_available(), [{}, *configs]
    multiprocessing.set_forkserver_preload(["torch", "triton"])
    with ThreadPoolExecutor(jobs) as threads:
        trials = list(threads.map(partial(_isolated, _launch if on_gpu else _compile, problem), configs))
    if not on_gpu:
        return Sweep(
            f"Compiled for {problem.arch}. NOT MEASURED: there is no GPU, so none is ranked.", trials
        )
    if trials[0].dropped:
        raise CouldNotRunError(f"the kernel's own configuration must run first: {trials[0].dropped}")
    baseline_ms = _time(problem, [trial for trial in trials if not trial.dropped])
    method = f"medians of {PASSES * RUNS_PER_PASS} runs with cold caches"
    return Sweep(f"Timed on {torch.cuda.get_device_name()}: {method}.", trials, baseline_ms)


def _isolated(attempt: Callable[[Problem, Trial], None], problem: Problem, config: dict[str, Any]) -> Trial:
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
        try:
            return process.submit(_attempt, attempt, problem, Trial(config)).result()
        except BrokenProcessPool:
            return Trial(config, "its process crashed")


def _attempt(attempt: Callable[[Problem, Trial], None], problem: Problem, trial: Trial) -> Trial:
    try:
        attempt(problem, trial)
    except CouldNotRunError:
        raise
    except NotImplementedError as error:  # as from a recipe that does not suit the target
        raise CouldNotRunError(f"{problem.kernel.name} cannot be swept here: {error}") from None
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        last_line = str(cause).strip().rpartition("\n")[2]
        trial.dropped = f"{type(cause).__name__}: {last_line}"
    return trial


def _compile(problem: Problem, trial: Trial) -> None:
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION")  # said of every kernel
    with capture(problem.arch) as kernels:
        _, run, inputs = _load(problem, "meta")
        run(*inputs, config=trial.config)
    if not kernels:
        raise CouldNotRunError(f"run() of {problem.kernel.name} launches no Triton kernel")
    reports = [inspect_kernel(kernel, problem.arch) for kernel in kernels]
    trial.resources = list(map(_resources, reports))
    if faults := [report for report in reports if report.spills or not report.fits]:
        trial.dropped = f"{'spills' if faults[0].fits else 'does not fit'}, with {_resources(faults[0])}"


def _resources(report: KernelReport) -> str:
    waves = report.occupancy.waves_per_simd
    facts = [f"{report.vgprs} VGPRs", f"{report.lds_bytes} bytes of LDS"]
    facts += [f"{waves} wave{'s' * (waves != 1)} a SIMD", *report.mfma]
    facts += [f"{bits}-bit loads" for bits in sorted(report.hot_loads)[-1:]]
    return ", ".join(facts)


def _launch(problem: Problem, trial: Trial) -> None:
    """This also fills Triton's cache, so the process that times has nothing to compile."""
    _, run, inputs = _load(problem, "cuda")
    run(*inputs, config=trial.config)
    torch.cuda.synchronize()


def _time(problem: Problem, trials: list[Trial]) -> float:
    """Set each trial's time, and return the baseline's. They take turns, so that heat touches all alike."""
    task, run, inputs = _load(problem, "cuda")

    def outputs(trial: Trial) -> Sequence[Any]:
        copies = [x.clone() if at in task.mutates else x for at, x in enumerate(inputs)]
        return as_outputs(run(*copies, config=trial.config))

    expected = outputs(trials[0])
    for trial in trials[1:]:
        if not all(map(agrees, outputs(trial), expected)):
            trial.dropped = "its output differs from that of the kernel's own configuration"
    trials = [trial for trial in trials if not trial.dropped]
    functions: list[Callable[..., Any]] = [partial(run, config=trial.config) for trial in trials]
    functions.append(task.baseline)
    task.baseline(*inputs)  # a graph cannot capture a library's first call
    clock = GraphClock() if task.timing == "graph" else GpuClock()
    samples: list[list[float]] = [[] for _ in functions]
    for _ in range(PASSES):
        for function, times in zip(functions, samples, strict=True):
            times += [clock.measure(function, inputs)[1].ms for _ in range(RUNS_PER_PASS)]
    *medians, baseline_ms = map(statistics.median, samples)
    for trial, median in zip(trials, medians, strict=True):
        trial.ms, trial.speedup = median, medians[0] / median
    return baseline_ms


def agrees(output: torch.Tensor, expected: torch.Tensor) -> bool:
    """Infinities and NaN must be in the same places, and the rest close."""
    output, expected = output.float(), expected.float()
    finite = expected.isfinite()
    if not torch.equal(output.isfinite(), finite):
        return False
    return bool(
        (output - expected).where(finite, 0).norm() <= MOST_DIFFERENCE * expected.where(finite, 0).norm()
    )


def _load(problem: Problem, device: str) -> tuple[Task, Callable[..., Any], Sequence[Any]]:
    torch.set_grad_enabled(False)
    try:
        task = Task(problem.task, load_module(problem.task), Machine(device, problem.arch))
        run = load_module(problem.kernel).run
        inputs = task.module.make_inputs(task.bench_shape, task.choose_dtypes(problem.dtype)[0], device)
    except CouldNotRunError:
        raise
    except Exception as error:
        raise CouldNotRunError(
            f"cannot load the task and the kernel ({type(error).__name__}: {error}); "
            "pass verify_correctness.py first"
        ) from None
    if "config" not in inspect.signature(run).parameters:
        raise CouldNotRunError(
            f"run() of {problem.kernel.name} takes no `config`. Add `config=None`, and lay it over the "
            "launch's settings as the recipes do."
        )
    return task, run, as_outputs(inputs)

"""A task file or a KernelBench problem, behind one interface."""

from __future__ import annotations

import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from amdkernel.cli import CouldNotRunError
from amdkernel.hardware import dtype_key
from amdkernel.harness.cases import EXTREMES, Case, elements, make_extreme, odd_shapes, weighted_shapes
from amdkernel.harness.gradients import WithGradients, inputs_that_need_gradients
from amdkernel.harness.machine import Machine
from amdkernel.harness.options import TIMING_METHODS
from amdkernel.harness.tensors import DType, as_outputs, is_float, name_of, only_tensors, roundoff
from amdkernel.harness.tracebacks import explain
from amdkernel.modules import load_module

_TEMPLATE = "see task_template.py"
_MOST_CPU_ELEMENTS = 1 << 26
_LEAST_IMPORT_SECONDS = 30
_TF32_ROUNDOFF = 2.0**-11


class TaskError(CouldNotRunError):
    """The task is at fault, so no kernel can be judged by it."""


class TaskTimeoutError(CouldNotRunError):
    """The task's own code ran past --timeout. Unlike a `TaskError`, it is never retried or skipped."""


class Inputs(list[Any]):
    """One call's arguments, detached. `need_gradients` has the positions of those that required them."""

    need_gradients: Sequence[int] = ()


class Task:
    def __init__(self, path: Path, module: ModuleType, machine: Machine, timeout: float = 0) -> None:
        """`timeout` limits each call of the task's own code."""
        self.path, self.module, self.machine, self.timeout = path, module, machine, timeout
        self.shapes = self._list("SHAPES")
        self.dtypes = self._list("DTYPES")
        self.in_place = getattr(module, "IN_PLACE", {})
        if not isinstance(self.in_place, dict) or not all(
            type(n) is int for pair in self.in_place.items() for n in pair
        ):
            raise TaskError(
                f"{path}: IN_PLACE must map the position of an output to that of an input, as {{0: 0}}"
            )
        self.mutates = [*self._list("MUTATES", ()), *self.in_place.values()]
        self.extremes = self._list("EXTREMES", EXTREMES)
        self.fixed_dims = self._list("FIXED_DIMS", ())
        self.integer_slack = getattr(module, "INTEGER_SLACK", 0)
        self.bench_shapes = self._bench_shapes()
        self.bench_shape = max(self.bench_shapes, key=lambda pair: elements(pair[0]) * pair[1])[0]
        self.baseline_name = str(getattr(module, "BASELINE_NAME", "eager PyTorch"))
        self.timing = getattr(module, "TIMING", TIMING_METHODS[0])
        if self.timing not in TIMING_METHODS:
            raise TaskError(f"{path}: TIMING must be {' or '.join(map(repr, TIMING_METHODS))}")
        self.precision = getattr(module, "PRECISION", None)
        self.roundoff = self._declared_roundoff()
        if wrong := [dtype for dtype in self.dtypes if not isinstance(dtype, torch.dtype)]:
            raise TaskError(
                f"{path}: DTYPES holds {wrong[0]!r}; write PyTorch dtypes, such as torch.bfloat16"
            )
        if wrong := [name for name in self.extremes if name not in EXTREMES]:
            raise TaskError(f"{path}: EXTREMES holds {wrong[0]!r}; choose from {', '.join(EXTREMES)}")

    def choose_dtypes(self, name: str | None) -> list[DType]:
        wanted = (name or "").lower().removeprefix("torch.")
        chosen = [dtype for dtype in self.dtypes if wanted in ("", name_of(dtype), dtype_key(str(dtype)))]
        if not chosen:
            raise TaskError(f"{self.path} has no dtype {name}, only {', '.join(map(name_of, self.dtypes))}")
        return chosen

    def unseen_shapes(self, rng: random.Random) -> list[Any]:
        if hasattr(self.module, "unseen_shapes"):
            with self.blamed("unseen_shapes"):
                return list(self.module.unseen_shapes(rng))
        shapes = odd_shapes(self.shapes, self.fixed_dims, rng)
        return [shape for at, shape in enumerate(shapes) if shape not in [*self.shapes, *shapes[:at]]]

    def inputs(self, case: Case) -> Inputs:
        """The same values in every process."""
        seed_everything(case.seed)
        with self.blamed(f"making the inputs for {case}"):
            with self.machine.for_user_code():
                inputs = self._inputs_on(self.machine.device, case)
            if case.extreme:
                make_extreme(list(filter(is_float, inputs)), case.extreme)
        return inputs

    def meta_inputs(self, case: Case) -> Inputs:
        """Shapes with no memory behind them. It raises whatever make_inputs does when it needs a value."""
        return self._inputs_on("meta", case)

    def judged(self, function: Callable[..., Any], inputs: Inputs) -> Callable[..., Any]:
        """`function`, made to return all that is compared: what it updates in place, and gradients."""
        if self.in_place:
            function = partial(_in_place_results, function, self.in_place)
        return (
            WithGradients(function, inputs.need_gradients, self.mutates)
            if inputs.need_gradients
            else function
        )

    def count_elements(self, case: Case) -> int:
        """Of all the inputs together, or 0 when that cannot be told without making them."""
        with suppress(Exception), _time_limit(self.timeout, f"{self.path}: making the inputs for {case}"):
            return sum(x.numel() for x in only_tensors(self.meta_inputs(case)))
        return 0

    def is_too_large(self, case: Case) -> bool:
        return not self.machine.is_gpu and self.count_elements(case) > _MOST_CPU_ELEMENTS

    def refuse_if_too_large(self, case: Case) -> None:
        """So that a problem made for a GPU cannot exhaust the host's memory."""
        if self.is_too_large(case):
            raise TaskError(
                f"{case} has {self.count_elements(case):,} input elements, and the limit with no GPU is "
                f"{_MOST_CPU_ELEMENTS:,}. Use small sizes here; in a task file, put the "
                "large one in BENCH_SHAPE."
            )

    @property
    def reference(self) -> Callable[..., Any]:
        return self.module.reference

    @property
    def baseline(self) -> Callable[..., Any]:
        return getattr(self.module, "baseline", self.reference)

    def declared(self, function: str, *arguments: Any) -> float | None:
        """The result of the optional `flops` or `bytes_moved`."""
        with self.blamed(function):
            return (
                float(getattr(self.module, function)(*arguments)) if hasattr(self.module, function) else None
            )

    def build_model(self, model_class: Any) -> Any:
        """Under one seed, two models that declare the same layers get the same weights."""
        seed_everything(0)
        with self.blamed("get_init_inputs"):
            arguments: Any = getattr(self.module, "get_init_inputs", list)()
        seed_everything(0)
        return model_class(*arguments).to(self.machine.device)

    @contextmanager
    def blamed(self, activity: str) -> Iterator[None]:
        try:
            with _time_limit(self.timeout, f"{self.path}: {activity}"):
                yield
        except TaskTimeoutError:
            raise
        except (Exception, SystemExit) as error:
            raise TaskError(f"{self.path}: {activity} failed: {explain(error)}") from None

    def _inputs_on(self, device: str, case: Case) -> Inputs:
        with torch.enable_grad():
            made = as_outputs(self._make_inputs(case, device))
        inputs = Inputs(x.detach().to(device) if isinstance(x, torch.Tensor) else x for x in made)
        # At extreme values, such as zeros, a derivative often has more than one right answer.
        inputs.need_gradients = [] if case.extreme else inputs_that_need_gradients(made)
        return inputs

    def _bench_shapes(self) -> list[tuple[Any, float]]:
        try:
            return weighted_shapes(self.module)
        except ValueError as error:
            raise TaskError(f"{self.path}: {error}") from None

    def _make_inputs(self, case: Case, device: str) -> Any:
        return self.module.make_inputs(case.shape, case.dtype, device)

    def _list(self, name: str, default: Any = None) -> list[Any]:
        value = getattr(self.module, name, default)
        if not isinstance(value, (list, tuple, dict, range)) or (default is None and not value):
            raise TaskError(f"{self.path}: {name} must be a list{'' if value else ' with something in it'}")
        return list(value)

    def _declared_roundoff(self) -> float:
        precision = self.precision or torch.float32
        if precision == "tf32":
            torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
            return _TF32_ROUNDOFF
        if not isinstance(precision, torch.dtype) or not precision.is_floating_point:
            raise TaskError(f'{self.path}: PRECISION must be "tf32" or a floating-point dtype of PyTorch')
        return roundoff(precision) if precision.itemsize < 4 else 0


class KernelBenchProblem(Task):
    """It has one shape and one dtype, both decided by its get_inputs()."""

    @cached_property
    def reference(self) -> Callable[..., Any]:
        with self.blamed("Model()"):
            return self.build_model(self.module.Model)

    def _make_inputs(self, case: Case, device: str) -> Any:
        with torch.device(device):
            return self.module.get_inputs()

    def _bench_shapes(self) -> list[tuple[Any, float]]:
        return [(self.shapes[0], 1)]

    def _list(self, name: str, default: Any = None) -> list[Any]:
        own: dict[str, Sequence[Any]] = {"SHAPES": ["of get_inputs()"], "DTYPES": [torch.get_default_dtype()]}
        return list(own[name]) if name in own else super()._list(name, default)


def load_task(path: Path, machine: Machine, timeout: float = 0, import_dirs: Sequence[Path] = ()) -> Task:
    try:
        with (
            machine.for_user_code(),
            _time_limit(timeout and max(timeout, _LEAST_IMPORT_SECONDS), "its import"),
        ):
            module = load_module(path, import_dirs)
    except (Exception, SystemExit) as error:
        raise TaskError(f"cannot import the task {path}: {explain(error)}") from None
    if hasattr(module, "Model") and hasattr(module, "get_inputs") and not hasattr(module, "make_inputs"):
        return KernelBenchProblem(path, module, machine, timeout)
    if missing := [
        name for name in ("SHAPES", "DTYPES", "make_inputs", "reference") if name not in vars(module)
    ]:
        raise TaskError(
            f"{path} lacks {', '.join(missing)} ({_TEMPLATE}), and is no KernelBench problem, "
            "which has Model and get_inputs"
        )
    return Task(path, module, machine, timeout)


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if torch.cuda.device_count():
        torch.cuda.manual_seed_all(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _in_place_results(function: Callable[..., Any], in_place: dict[int, int], *inputs: Any) -> Any:
    """A function that works in place need return nothing."""
    result = function(*inputs)
    return [inputs[in_place[output]] for output in sorted(in_place)] if result is None else result


@contextmanager
def _time_limit(seconds: float, activity: str) -> Iterator[None]:
    def expire(*_details: object) -> None:
        raise TaskTimeoutError(
            f"{activity} took more than {seconds:g} seconds. Use smaller SHAPES, or raise --timeout."
        )

    can_interrupt = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    if not seconds or not can_interrupt or signal.getitimer(signal.ITIMER_REAL)[0]:
        yield
        return
    handler = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)

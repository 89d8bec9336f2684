"""Run the task's reference for one case: natively, in float64, and once more to see how sensitive it is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from amdkernel.harness.cases import Case
from amdkernel.harness.task import Inputs, Task, TaskError, seed_everything
from amdkernel.harness.tensors import (
    DType,
    Tensor,
    as_outputs,
    clone_all,
    fingerprints,
    is_float,
    is_fp8,
    only_tensors,
    roundoff,
)
from amdkernel.harness.ties import ORDERS, Ties
from amdkernel.harness.tolerance import LONGEST_CHAIN, Expected, compare, row_rms, staging_factor
from amdkernel.harness.widen import Float64

_NUDGE = 2.0**-40
_STEEPEST = 2.0**20  # a steeper response to the nudge is a jump, such as a tie in a sort
_SAME = 2.0**-19  # of the largest value: two results that are this close do not depend on a tie
_LEAST_DEPENDENCE = 2  # in tolerances

_Reference = Callable[[Sequence[Any]], list[Tensor]]


@dataclass
class Expectation:
    outputs: list[Expected]
    fingerprints: list[int | None]  # of the inputs
    input_bytes: int
    narrowest_input: DType

    @property
    def is_representable(self) -> bool:
        """False when an extreme value is outside the operation's domain or the format's range."""
        return all(_is_representable(output) for output in self.outputs if is_float(output.exact))


def _is_representable(output: Expected) -> bool:
    fits = output.exact.abs() <= torch.finfo(output.dtypes[0]).max
    if output.native is not None:
        fits &= output.native.double().isfinite()
    is_mask = output.exact == -torch.inf  # as in masked attention scores
    return bool((fits | is_mask).all())


def expect(task: Task, case: Case, note: Callable[[str], None]) -> Expectation:
    inputs = task.inputs(case)
    reference = partial(_run, task, case, inputs)
    native = _attempt(lambda: reference(clone_all(inputs)))
    with Ties() as ties:
        widened = _attempt(lambda: _run_widened(reference, clone_all(inputs)))
    if isinstance(widened, TaskError):
        if isinstance(native, TaskError):
            raise native
        why = str(widened).partition(" failed: ")[2]  # without the case, so that it is said once
        note(f"The reference ran at its own precision only, as it fails in float64: {why}")
        exact = [output.double() if is_float(output) else output for output in native]
        length = min(max((max(x.shape, default=1) for x in only_tensors(inputs)), default=1), LONGEST_CHAIN)
        sensitivities: Sequence[Any] = [0.0] * len(exact)
        depth = 1
    else:
        exact, length, depth = widened
        sensitivities = _sensitivities(reference, inputs, exact)

    if inputs.need_gradients:  # the backward pass's sums, such as a weight's over all rows, go unseen
        sizes = [x.numel() or 1 for x in exact]
        length = max(length, max(sizes) // min(sizes), *(max(x.shape, default=1) for x in exact))
    natives = [None] * len(exact) if isinstance(native, TaskError) else native
    dtypes = [x.dtype for x in inputs if is_float(x)] or [case.dtype]
    outputs = []
    for value, own, sensitivity in zip(exact, natives, sensitivities, strict=True):
        allowed = _output_dtypes(value, own, case.dtype)
        working = max(task.roundoff, _working_roundoff(case.dtype), _working_roundoff(allowed[0], fp8=False))
        working *= staging_factor(depth)
        alike = own if own is not None and own.shape == value.shape else None
        outputs.append(
            Expected(value, allowed, alike, sensitivity, working, length, case.extreme, task.integer_slack)
        )
    if ties.found and not isinstance(widened, TaskError):
        _mark_what_ties_decide(outputs, reference, inputs)
    for output, position in zip(reversed(outputs), reversed(inputs.need_gradients), strict=False):
        output.gradient_of = position
    size = sum(x.numel() * x.element_size() for x in only_tensors(inputs))
    return Expectation(outputs, fingerprints(inputs), size, min(dtypes, key=lambda dtype: dtype.itemsize))


def refuse_unfit_task(task: Task, cases: Sequence[Case]) -> None:
    """For the listed cases of a dtype, inputs must repeat under a seed, and the answer must follow them."""
    for case in cases:
        first, second = (expect(task, replace(case, seed=case.seed + n), lambda _: None) for n in (0, 1))
        if first.fingerprints != fingerprints(task.inputs(case)):
            raise TaskError(
                f"{task.path} makes different inputs under one seed. Draw them from the global generators of "
                "torch, random or numpy.random, and keep no state between calls."
            )
        if any(_differs(one, other) for one, other in zip(first.outputs, second.outputs, strict=True)):
            return
    raise TaskError(
        f"{task.path} is refused: its output barely depends on its inputs. For {cases[-1]}, the answer for "
        "one seed is close to passing for another, so a kernel that returns a constant could pass. Make the "
        "inputs vary more (zero-mean values, a random scale per row), and set no seed in the task."
    )


def _differs(one: Expected, other: Expected) -> bool:
    if one.exact.shape != other.exact.shape:
        return True
    return compare(one.exact.to(other.dtypes[0]), other).worst > _LEAST_DEPENDENCE


def _attempt(action: Callable[[], Any]) -> Any:
    try:
        return action()
    except TaskError as error:
        return error


def _run(task: Task, case: Case, original: Inputs, inputs: Sequence[Any]) -> list[Tensor]:
    reference = task.judged(task.reference, original)
    seed_everything(case.seed)
    with task.blamed(f"the reference for {case}"), task.machine.for_user_code():
        outputs = as_outputs(reference(*inputs))
    if not outputs or len(only_tensors(outputs)) < len(outputs):
        raise TaskError(f"{task.path}: the reference must return a tensor or a tuple of tensors")
    if any(output.is_complex() for output in outputs):
        raise TaskError(f"{task.path}: complex outputs are not compared; return torch.view_as_real(output)")
    return [output.detach() if output.requires_grad else output for output in outputs]


def _run_widened(reference: _Reference, inputs: Sequence[Any]) -> tuple[list[Tensor], int, int]:
    with Float64() as mode:
        outputs = reference(inputs)
    return [mode.result(output).detach() for output in outputs], mode.reduction_length, mode.reduction_depth


def _mark_what_ties_decide(outputs: Sequence[Expected], reference: _Reference, inputs: Sequence[Any]) -> None:
    for order in ORDERS:
        with Ties(order):
            others, *_ = _run_widened(reference, clone_all(inputs))
        for output, other in zip(outputs, others, strict=True):
            if other.shape != output.exact.shape or not other.numel():
                continue
            slack = _SAME * float(other.nan_to_num(0, 0, 0).abs().max()) if is_float(other) else 0
            moved = ~torch.isclose(other, output.exact, rtol=0, atol=slack, equal_nan=True)
            output.undecided = moved if output.undecided is None else moved | output.undecided


def _sensitivities(reference: _Reference, inputs: Sequence[Any], exact: Sequence[Tensor]) -> list[Any]:
    """A sum that cancels is small, but its rounding errors are not. Nudging the inputs shows their size."""
    nudged = [_nudged(x) if is_float(x) else x for x in clone_all(inputs)]
    result = _attempt(lambda: _run_widened(reference, nudged))
    if isinstance(result, TaskError):
        return [0.0] * len(exact)
    return [_slope(before, after) for before, after in zip(exact, result[0], strict=True)]


def _nudged(tensor: Tensor) -> Tensor:
    wide = tensor.double()
    return wide * torch.randn_like(wide).mul_(_NUDGE).add_(1)


def _slope(before: Tensor, after: Tensor) -> Any:
    if not is_float(before) or before.shape != after.shape or not before.numel():
        return 0.0
    slope = ((after - before).abs_() / _NUDGE).nan_to_num_(0, 0, 0)
    return row_rms(torch.where(slope > _STEEPEST * before.nan_to_num(0, 0, 0).abs().max(), 0, slope))


def _output_dtypes(exact: Tensor, native: Tensor | None, dtype: DType) -> list[DType]:
    """The reference's own. One that leaves its result wider than the task's dtype allows that dtype too."""
    if not is_float(exact):
        return [exact.dtype]
    if native is not None and native.dtype.itemsize < 4:
        return [native.dtype]
    own = [dtype] if dtype.is_floating_point else []
    if native is not None and native.dtype == torch.float32:
        return [torch.float32, *(narrow for narrow in own if narrow.itemsize == 2)]
    halves = [torch.bfloat16, torch.float16] if is_fp8(dtype) else []
    return list(dict.fromkeys([*halves, *own, torch.float32, torch.float64]))


def _working_roundoff(dtype: DType, fp8: bool = True) -> float:
    """Nothing computes in FP8, so its intermediates are held to bf16. Those of fp32 count as summing."""
    if not dtype.is_floating_point or dtype.itemsize > 2 or (is_fp8(dtype) and not fp8):
        return 0.0
    return roundoff(torch.bfloat16 if is_fp8(dtype) else dtype)

"""Decide whether a changed model's outputs match the original's.

Rounding differences grow from layer to layer, so no fixed tolerance fits every model. The yardstick is the
original's own error against a run of itself in a wider dtype.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from amdkernel.harness.tensors import Tensor, roundoff
from amdkernel.model.record import OutputCheck

Outputs = dict[str, Tensor]
_TIMES_THE_ORIGINAL = 2.0
_ROUNDOFFS = 16  # the tolerance when there is no wider run
_ROW_ALLOWANCE = 4.0  # with a fixed tolerance, one row may be this much worse than the whole


def collect(result: Any) -> Outputs:
    """Copies, on the CPU, of every tensor and number in nested containers."""
    return {
        name: torch.as_tensor(value).detach().to("cpu", copy=True)
        for name, value in _leaves(result, "output")
    }


def check(
    new: Outputs, original: Outputs, exact: Outputs | None, tolerance: float | None
) -> list[OutputCheck]:
    if new.keys() != original.keys():
        return [OutputCheck(min(new.keys() ^ original.keys()), False, "only one of the models returns it")]
    return [_check(name, new[name], original[name], (exact or {}).get(name), tolerance) for name in original]


def _check(
    name: str, new: Tensor, original: Tensor, exact: Tensor | None, tolerance: float | None
) -> OutputCheck:
    if (new.shape, new.dtype) != (original.shape, original.dtype):
        kinds = f"{new.dtype} {list(new.shape)}, not {original.dtype} {list(original.shape)}"
        return OutputCheck(name, False, f"which is {kinds}")
    if not original.is_floating_point():
        differing = int((new != original).sum())
        advice = " (sampled or greedy tokens flip on rounding alone, so return the logits)" * bool(differing)
        return OutputCheck(name, not differing, f"with {differing} of {new.numel()} values different{advice}")
    finite = original.double().isfinite()
    if not torch.equal(new.double().isfinite(), finite) or not torch.equal(
        new.isposinf(), original.isposinf()
    ):
        return OutputCheck(name, False, "with NaN or infinity in other places")
    unit = roundoff(original.dtype)
    if tolerance is None and exact is not None and exact.shape == original.shape:
        errors, own = _errors(new, exact, finite), _errors(original, exact, finite)
        limits = [_TIMES_THE_ORIGINAL * error + unit for error in own]
        against = (
            f"against the model in {str(exact.dtype).removeprefix('torch.')}; the original's is {own[0]:.2e}"
        )
    else:
        errors, limit = _errors(new, original, finite), tolerance or _ROUNDOFFS * unit
        limits, against = (
            [limit, _ROW_ALLOWANCE * limit],
            f"against the original; the tolerance is {limit:.2e}",
        )
    matches = errors[0] <= limits[0] and errors[1] <= limits[1]
    row = f", and its worst row has {errors[1]:.2e} where {limits[1]:.2e} is allowed" * (
        errors[1] > limits[1]
    )
    return OutputCheck(name, matches, f"with relative error {errors[0]:.2e} {against}{row}")


def _errors(values: Tensor, expected: Tensor, finite: Tensor) -> tuple[float, float]:
    """Over the whole output, and in its worst row, so that a fault in a few tokens is not averaged away."""
    if not values.numel():
        return 0.0, 0.0
    width = values.shape[-1] if values.dim() else 1
    difference = (values.double() - expected.double()).where(finite, 0).reshape(-1, width).norm(dim=1)
    size = expected.double().where(finite, 0).reshape(-1, width).norm(dim=1)
    typical = size.square().mean().sqrt().clamp(min=1e-300)
    return float(difference.square().mean().sqrt() / typical), float(
        (difference / size.clamp(min=typical)).max()
    )


def _leaves(value: Any, name: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, (torch.Tensor, int, float)):
        yield name, torch.view_as_real(value) if getattr(value, "is_complex", bool)() else value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}.{key}")
    elif isinstance(value, (tuple, list)):
        for at, item in enumerate(value):
            yield from _leaves(item, f"{name}[{at}]")
    elif dataclasses.is_dataclass(value):
        yield from _leaves(vars(value), name)

"""How far from the exact value an honest kernel can land. verification-loop.md gives the rule in words."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch

from amdkernel.harness.tensors import DType, Tensor, is_float, roundoff

FP32_ROUNDOFF = 2.0**-24
# No GPU kernel adds more terms than this one after another; longer sums are trees.
LONGEST_CHAIN = 1 << 16
# Extreme values look for gross faults, and saturate functions so that errors have long tails.
_EXTREME_HEADROOM = 8
# Near zero, honest formulas such as 2 * sigmoid(2x) - 1 keep only their absolute accuracy.
_FLOOR_NEAR_ZERO = 1e-6
# Reductions that feed one another. Attention has three, and a recurrence runs in fewer than it shows.
_USUAL_DEPTH, _MOST_DEPTH = 3, 12
_SHORTEST_ROW = 16
_FEWEST_FOR_AVERAGE = 256


@dataclass
class Expected:
    """One output of the reference, with all that its tolerance depends on."""

    exact: Tensor
    dtypes: list[DType]  # those that the kernel may return
    native: Tensor | None = None  # what PyTorch itself gets at the task's precision
    sensitivity: Tensor | float = 0.0  # per row: the change in the output per relative change in the inputs
    working_roundoff: float = 0.0  # of the format that intermediates may be rounded to
    reduction_length: int = 1
    extreme: str | None = None
    integer_slack: int = 0
    gradient_of: int | None = None  # the input, when this is its gradient
    undecided: Tensor | None = None  # True for each element that depends on the order of a tie


@dataclass
class Comparison:
    ratio: Tensor  # per element: error over tolerance
    allowed: Tensor
    average: float = 0.0  # the root-mean-square error over its own, tighter tolerance

    @property
    def worst(self) -> float:
        return max(float(self.ratio.max()) if self.ratio.numel() else 0.0, self.average)


def compare(got: Tensor, expected: Expected) -> Comparison:
    """Every element must be close, and the errors together must be no more than rounding explains."""
    if not is_float(expected.exact):
        return _compare_integers(got, expected)
    out = torch.finfo(got.dtype)
    exact, values = expected.exact, got.double()
    if expected.undecided is not None:
        values = torch.where(expected.undecided & values.isfinite(), exact, values)
    in_range = exact.abs() <= out.max
    size = torch.where(in_range, exact.abs(), 0)
    scale = row_rms(size).clamp(min=expected.sensitivity)
    native_error = torch.zeros_like(size)
    if expected.native is not None:
        native_error = (expected.native.double() - exact).abs_().nan_to_num_(0, 0, 0)

    chain = min(expected.reduction_length, LONGEST_CHAIN)
    accumulator = 2.0**-53 if got.dtype == torch.float64 else FP32_ROUNDOFF
    summing = accumulator * (16 + 4 * math.sqrt(chain)) * (_EXTREME_HEADROOM if expected.extreme else 1)
    storing, working = roundoff(got.dtype), expected.working_roundoff
    floor = out.tiny * storing * 4  # two steps between subnormal numbers
    floor += _FLOOR_NEAR_ZERO if expected.extreme in ("small", "zeros") else 0
    allowed = (2 * storing + 3 * working + summing) * size + (3 * working + summing) * scale + floor
    # An FP8 output's own rounding is large and already counted.
    allowed += 2 * (_by_row(native_error, torch.amax) if got.dtype.itemsize > 1 else 0)

    error = torch.where(in_range, (values - exact).abs_(), 0).nan_to_num_(math.inf, math.inf)
    ratio = torch.where(in_range | _same_overflow(values, exact, out.max), error / allowed, math.inf)
    if got.numel() < _FEWEST_FOR_AVERAGE:
        return Comparison(ratio, allowed)
    rounding = storing * _rms(size) + (working + summing) / 2 * _rms(scale) + floor
    return Comparison(ratio, allowed, _rms(error) / max(rounding, 2 * _rms(native_error)))


def staging_factor(depth: int) -> float:
    """Each reduction that feeds another is a place to round to 16 bits, and such errors add in quadrature."""
    return math.sqrt(min(max(depth, _USUAL_DEPTH), _MOST_DEPTH) / _USUAL_DEPTH)


def row_rms(values: Tensor) -> Tensor:
    return _by_row(values.square(), torch.mean).sqrt()


def _by_row(values: Tensor, reduce: Tensor) -> Tensor:
    """Rows too short to say much are judged with the whole tensor."""
    if not values.numel():
        return values
    has_rows = values.dim() and values.shape[-1] >= _SHORTEST_ROW
    return reduce(values, dim=-1, keepdim=True) if has_rows else reduce(values)


def _rms(values: Tensor) -> float:
    return float(torch.linalg.vector_norm(values)) / math.sqrt(values.numel())


def _same_overflow(values: Tensor, exact: Tensor, largest: float) -> Tensor:
    """NaN and infinities must match. A finite value past the format's range may saturate or overflow."""
    saturated = values * exact.sign() >= largest
    return torch.where(exact.isfinite(), saturated | values.isnan(), values == exact) | (
        values.isnan() & exact.isnan()
    )


def _compare_integers(got: Tensor, expected: Expected) -> Comparison:
    """Where rounding decides the answer, as in a near tie of argmax, PyTorch's own is right too."""
    if got.is_floating_point():  # block scales and packed FP4
        answers = [
            answer.view(torch.uint8) for answer in (expected.exact, expected.native) if answer is not None
        ]
        got = got.view(torch.uint8)
    else:
        answers = [answer for answer in (expected.exact, expected.native) if answer is not None]
    distance = torch.stack([(got.long() - answer.long()).double().abs() for answer in answers]).amin(dim=0)
    if expected.undecided is not None:  # any index will do, but not the -1 of memory that was never written
        distance = distance.masked_fill(expected.undecided & (got.long() >= 0), 0)
    ratio = torch.where(distance > expected.integer_slack, math.inf, 0.0)
    return Comparison(ratio, torch.full_like(distance, expected.integer_slack))

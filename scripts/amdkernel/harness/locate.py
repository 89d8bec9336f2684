"""Hold outputs against the expectation, and say where in them the errors are."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from amdkernel.harness.memory import poison_byte
from amdkernel.harness.results import KernelError
from amdkernel.harness.tensors import Tensor, bytes_of, is_float, name_of
from amdkernel.harness.tolerance import Comparison, Expected, compare

_TILES = (256, 128, 64, 32, 16, 8, 4, 2)
_SLIGHT = 0.03  # a relative error that a coarser format explains, rather than a wrong formula
_PRECISION = (
    "The errors are small and everywhere. Something may be rounded more coarsely than allowed. Accumulate "
    'in fp32, cast once at the store, and give an fp32 tl.dot input_precision="ieee". If it already does, a '
    "small term of the formula is wrong, such as an epsilon or N - 1 for N."
)


def check_outputs(outputs: Sequence[Tensor], expected: Sequence[Expected]) -> float:
    """The worst error in tolerances, or `KernelError` with a description."""
    gradients = sum(wanted.gradient_of is not None for wanted in expected)
    returned, due = len(outputs) - gradients, len(expected) - gradients
    if returned != due:
        raise KernelError("contract", f"run returned {returned} tensors, and the reference {due}")
    worst = 0.0
    for number, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if wanted.gradient_of is None:
            worst = max(worst, _check(f"output {number}" if due > 1 else "the output", got, wanted))
            continue
        try:
            worst = max(worst, _check(f"the gradient of input {wanted.gradient_of}", got, wanted))
        except KernelError as error:
            raise KernelError("gradient", f"the forward pass is right, but {error}") from None
    return worst


def _check(name: str, got: Tensor, wanted: Expected) -> float:
    if got.shape != wanted.exact.shape:
        raise KernelError("contract", f"{name} has shape {list(got.shape)}, not {list(wanted.exact.shape)}")
    if got.dtype not in wanted.dtypes:
        dtypes = " or ".join(map(name_of, wanted.dtypes))
        raise KernelError("contract", f"{name} is {name_of(got.dtype)}, not {dtypes}")
    comparison = compare(got, wanted)
    if not comparison.worst <= 1:
        raise _describe(name, got, wanted.exact, comparison)
    return comparison.worst


def _describe(name: str, got: Tensor, exact: Tensor, comparison: Comparison) -> KernelError:
    bad = comparison.ratio > 1
    count = int(bad.sum())
    if not count:
        summary = f"the root-mean-square error of {name} is {comparison.average:.1f} times its tolerance."
        return KernelError("precision", f"{summary}\n{_PRECISION}")
    values, exact = got.double(), exact.double()
    index = (
        tuple(int(i) for i in torch.unravel_index(comparison.ratio.argmax(), got.shape)) if got.dim() else ()
    )
    lines = [
        f"{count:,} of {got.numel():,} elements of {name} {list(got.shape)} are wrong.",
        f"Worst at {list(index)}: got {float(values[index]):.7g}, expected {float(exact[index]):.7g}, "
        f"tolerance {float(comparison.allowed[index]):.2g}.",
    ]
    places = [place for axis in range(bad.dim()) if (place := _along(bad, axis))]
    lines += [f"Where: {text}" for _, text in places]
    kind, cause = _cause(got, values[bad], exact[bad], bad)
    slight = (values - exact).abs().max() < _SLIGHT * exact.abs().max()
    if not places and not kind and slight and is_float(got) and count > got.numel() / 100:
        kind, cause = "precision", _PRECISION
    kind = next((place for place, _ in places if place != "values"), None) or kind or "values"
    return KernelError(kind, "\n".join(filter(None, [*lines, cause])))


def _cause(got: Tensor, values: Tensor, exact: Tensor, bad: Tensor) -> tuple[str | None, str]:
    """What the wrong values themselves give away."""
    is_poison = (bytes_of(got).view(got.numel(), -1) == poison_byte(got.dtype)).all(dim=1)
    unwritten = int((is_poison.view(got.shape) & bad).sum())
    is_chance = got.dtype.itemsize == 1 and unwritten < len(values) / 2  # one byte in 256 looks like it
    if unwritten and not is_chance:
        return "unwritten", (
            f"{unwritten:,} hold the NaN pattern that fills fresh memory: they were never written, or "
            "come from memory that was not. Check the grid's size and the masks."
        )
    nans, infinities = int(values.isnan().sum()), int(values.isinf().sum())
    if nans or infinities:
        return "nan", (
            f"{nans:,} are NaN and {infinities:,} infinite. Look for exp without the maximum subtracted, "
            "0/0, a 16-bit accumulator, or memory that was never written."
        )
    if not values.any():
        return None, "All the wrong values are zero."
    factor = values / exact
    if len(values) > 8 and factor.std() < abs(factor.mean() - 1) / 8:
        return "values", f"The wrong values are all about {float(factor.mean()):.4g} times the right ones."
    return None, ""


def _along(bad: Tensor, axis: int) -> tuple[str, str] | None:
    """The pattern, if any, in the indices along one dimension that hold errors."""
    size = bad.shape[axis]
    hit = bad.movedim(axis, 0).reshape(size, -1).any(dim=1).nonzero()[:, 0]
    first, last = int(hit[0]), int(hit[-1])
    solid = len(hit) > 0.8 * (last - first + 1)
    if solid and last - first + 1 > 0.9 * size:
        return None
    span = f"index {first}" if first == last else f"indices {first} to {last}"
    if solid and last == size - 1:
        tile = next((tile for tile in _TILES[:-2] if first % tile == 0 and size - first < tile), None)
        after = f", which follows the last whole tile of {tile}" if tile else ""
        return "tail", f"only in the tail of dimension {axis} ({span} of {size}){after}."
    for tile in _TILES:
        edges = (hit % tile).unique().tolist()
        if (
            len(hit) > 2
            and len(hit) >= size // tile
            and edges in ([0], [tile - 1], [0, tile - 1])
            and (len(edges) < tile / 2 or len(edges) == 1)
        ):
            position = " or ".join(map(str, edges))
            return "tile-edge", f"only at tile edges of dimension {axis}, where index % {tile} is {position}."
    return ("values", f"only at {span} of {size} in dimension {axis}.") if solid else None

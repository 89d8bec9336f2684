"""PyTorch leaves the order of equal values in topk and in an unstable sort open, and so must the judge."""

from __future__ import annotations

from typing import Any

import torch

from amdkernel.harness.tensors import Tensor

# Between them, these orders put another value at every place of a tie.
ORDERS = ("stable", "rotated", "reversed")
_PARAMETERS = {
    "topk": ("input", "k", "dim", "largest"),
    "sort": ("input", "dim", "descending"),
    "argsort": ("input", "dim", "descending"),
}
_NEARLY_EQUAL = 2.0**-21  # a few roundings of fp32, in which a kernel computes what it sorts


class Ties(torch.overrides.TorchFunctionMode):
    """Inside, `found` records whether a sort met a tie. Given one of ORDERS, ties are put in that order."""

    def __init__(self, order: str | None = None) -> None:
        super().__init__()
        self.order, self.found = order, False

    def __torch_function__(self, function: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, result = getattr(function, "__name__", ""), function(*args, **(kwargs or {}))
        given = {**dict(zip(_PARAMETERS.get(name, ()), args, strict=False)), **(kwargs or {})}
        if name not in _PARAMETERS or given.get("stable") or not given["input"].dim():
            return result
        keys, dim = given["input"], given.get("dim", given.get("axis", -1))
        descending = given.get("largest", True) if name == "topk" else given.get("descending", False)
        values, indices = keys.movedim(dim, -1).sort(dim=-1, descending=descending, stable=True)
        kept = given.get("k", values.shape[-1])
        before, after = values[..., :-1].double(), values[..., 1:].double()
        is_tied = torch.isclose(before, after, rtol=_NEARLY_EQUAL * keys.is_floating_point(), atol=0)
        self.found |= bool(is_tied[..., :kept].any())
        if not self.order or not values.numel():
            return result
        indices = indices.gather(-1, _places(is_tied, self.order))[..., :kept].movedim(-1, dim).contiguous()
        return indices if name == "argsort" else type(result)((keys.gather(dim, indices), indices))


def _places(is_tied: Tensor, order: str) -> Tensor:
    """For each place in a sorted row, the place within its tie that its value now comes from."""
    size = is_tied.shape[-1] + 1
    at = torch.arange(size, device=is_tied.device).expand(*is_tied.shape[:-1], size)
    edge = is_tied.new_zeros(*is_tied.shape[:-1], 1)
    first = at.masked_fill(torch.cat([edge, is_tied], -1), 0).cummax(-1).values
    last = at.masked_fill(torch.cat([is_tied, edge], -1), size).flip(-1).cummin(-1).values.flip(-1)
    return {"stable": at, "rotated": torch.where(at == last, first, at + 1), "reversed": first + last - at}[
        order
    ]

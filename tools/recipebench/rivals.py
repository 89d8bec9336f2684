"""What each recipe races. A rival is prepared from the task and the recipe's inputs, outside the timing."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclass(frozen=True)
class Rival:
    name: str
    function: Callable[..., Any]
    inputs: Sequence[Any]
    same_result: bool = True  # if so, the recipe's result is checked against this one
    share: float = 1.0  # of its time that counts


def library_gemm(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    return [Rival("F.linear", F.linear, inputs)]


def compiled(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """Compiled afresh for each shape, so that it is specialised and never meets the limit on recompiling."""
    torch.compiler.reset()
    return [Rival("torch.compile", torch.compile(task.reference, dynamic=False), inputs)]


def attention_back_ends(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    def attend(back_end: Any, *tensors: Any) -> Any:
        with sdpa_kernel(back_end), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a back end that refuses also warns about all the others
            return task.attend(*tensors)

    back_ends = (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION)
    return [Rival(back_end.name, partial(attend, back_end), inputs) for back_end in back_ends]


def device_copy(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """A copy of the cache that decoding reads. It also writes those bytes, so half of its time counts."""
    caches = [x for x in inputs[1:3] if x.is_floating_point()]
    lengths, window = inputs[len(caches) + 2], inputs[-1] if isinstance(inputs[-1], int) else 0
    tokens = int((lengths.clamp(max=window) if window else lengths).sum())
    source = caches[0].new_empty(tokens * sum(cache[0, 0].numel() for cache in caches)).normal_()
    # In a graph, the driver's own copy can be slower than an element-wise kernel that moves the same bytes.
    return [
        Rival(f"torch.{copy.__name__} of {source.nbytes / 1e6:.0f} MB", copy, [source], False, share=0.5)
        for copy in (torch.clone, torch.neg)
    ]


def scaled_mm(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """With the recipe's block scales. The library wants a multiple of 4 rows, so A is padded."""
    a, w, a_scale, w_scale = inputs
    (m, steps), padding = a_scale.shape, -a.shape[0] % 4
    if steps % 4:  # it takes no block scales at such a K, so the faster operation is the rival
        return scaled_mm_per_tensor(task, inputs)
    a = F.pad(a.view(torch.uint8), (0, 0, 0, padding)).view(a.dtype)
    a_scale = F.pad(a_scale.T, (0, padding)).contiguous().T

    def multiply(a: Any, w: Any, a_scale: Any, w_scale: Any) -> Any:
        return torch._scaled_mm(a, w.T, a_scale, w_scale.T, out_dtype=torch.bfloat16)[:m]

    return [Rival("torch._scaled_mm", multiply, (a, w, a_scale, w_scale))]


def scaled_mm_per_tensor(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """An easier operation, with no scaling in its loop: the ceiling of an FP8 GEMM."""

    def multiply(a: Any, w: Any, scale: Any) -> Any:
        return torch._scaled_mm(a, w.T, scale, scale, out_dtype=torch.bfloat16)

    return [Rival("torch._scaled_mm, per tensor", multiply, (*inputs[:2], inputs[2].new_ones(())), False)]


def grouped_mm(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """It is handed the routing, already sorted. It only gathers, multiplies, and sums with the gates."""
    x, logits, w, top_k = inputs
    ranked, experts = (part[:, :top_k] for part in logits.sort(dim=1, descending=True, stable=True))
    order = experts.flatten().argsort(stable=True)
    ends = experts.flatten().bincount(minlength=len(w)).cumsum(0).int()
    routing = order // top_k, ends, order.argsort().view(-1, top_k), ranked.softmax(dim=1).to(x.dtype)

    def multiply(x: Any, w: Any, tokens: Any, ends: Any, places: Any, gates: Any) -> Any:
        products = torch._grouped_mm(x.index_select(0, tokens), w.mT, offs=ends)
        return F.embedding_bag(places, products, mode="sum", per_sample_weights=gates)

    return [Rival("torch._grouped_mm", multiply, (x, w, *routing))]


def grouped_mm_alone(task: ModuleType, inputs: Sequence[Any]) -> list[Rival]:
    """Less work than the recipe does: its rows are gathered beforehand, and its products are not summed."""
    x, w, tokens, ends, *_ = grouped_mm(task, inputs)[0].inputs

    def multiply(rows: Any, w: Any, ends: Any) -> Any:
        return torch._grouped_mm(rows, w.mT, offs=ends)

    return [Rival("torch._grouped_mm", multiply, (x[tokens], w, ends), False)]

"""An MoE layer with MXFP4 weights. A shape is (tokens, experts, top k, hidden, inner)."""

import math
import random

import torch
import torch.nn.functional as F

E2M1 = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)
SHAPES = [(9, 4, 2, 256, 128), (1, 5, 3, 352, 96), (70, 2, 1, 64, 288)]
BENCH_SHAPE = (64, 256, 8, 7168, 256)
DTYPES = [torch.bfloat16]
# The middle of the layer is rounded to FP8. A value near a tie may honestly round either way.
PRECISION = torch.float8_e4m3fn


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor | int, ...]:
    tokens, experts, top_k, hidden, inner = shape
    x = torch.randn(tokens, hidden, dtype=dtype, device=device)
    # Real routers are uneven: some experts overflow a tile while others get nothing.
    logits = torch.randn(tokens, experts, device=device) + torch.randn(experts, device=device)
    up, down = random_mxfp4(experts, 2 * inner, hidden, device), random_mxfp4(experts, hidden, inner, device)
    return x, logits, *up, *down, top_k


def reference(
    x: torch.Tensor,
    logits: torch.Tensor,
    w_up: torch.Tensor,
    w_up_scale: torch.Tensor,
    w_down: torch.Tensor,
    w_down_scale: torch.Tensor,
    top_k: int,
) -> torch.Tensor:
    """It loops over the experts, so it is no rival: race AITER's `fused_moe`."""
    # A stable sort gives a tie to the lower expert, as the kernel does; torch.topk promises no order.
    ranked, experts = logits.sort(dim=1, descending=True, stable=True)
    gates, rounded = ranked[:, :top_k].float().softmax(dim=1), round_to_mxfp8(x.float())
    out = gates.new_zeros(x.shape)
    for expert in experts[:, :top_k].unique().tolist():
        token, choice = torch.where(experts[:, :top_k] == expert)
        both = rounded[token] @ dequantize(w_up[expert], w_up_scale[expert]).T
        middle = round_to_mxfp8(F.silu(both[:, 0::2]) * both[:, 1::2])
        product = middle @ dequantize(w_down[expert], w_down_scale[expert]).T
        out.index_add_(0, token, gates[token, choice, None] * product)
    return out.to(x.dtype)


def random_mxfp4(experts: int, n: int, k: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
    """Every byte is a valid pair of values. Scales differ, and keep a product about as large as its input."""
    least = 124 - round(math.log2(k) / 2)
    values = torch.randint(256, (experts, n, k // 2), dtype=torch.uint8, device=device)
    return values, torch.randint(least, least + 3, (experts, n, k // 32), dtype=torch.uint8, device=device)


def dequantize(packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    table = torch.tensor([*E2M1, *(-value for value in E2M1)], device=packed.device)
    codes = torch.stack([packed & 15, packed >> 4], dim=-1).flatten(-2)
    return table[codes.long()] * torch.exp2(scales.float() - 127).repeat_interleave(32, dim=-1)


def round_to_mxfp8(values: torch.Tensor) -> torch.Tensor:
    groups = values.unflatten(-1, (-1, 32))
    scales = torch.exp2(groups.abs().amax(dim=-1, keepdim=True).clamp(min=2.0**-119).log2().floor() - 7)
    return ((groups / scales).to(torch.float8_e4m3fn).float() * scales).flatten(-2)


def flops(shape: tuple[int, ...]) -> int:
    tokens, _, top_k, hidden, inner = shape
    return 6 * tokens * top_k * hidden * inner


def bytes_moved(shape: tuple[int, ...], dtype: torch.dtype) -> int:
    """The least that must move: if every token picks the same experts, only their weights are read."""
    tokens, _, top_k, hidden, inner = shape
    return 2 * tokens * hidden * dtype.itemsize + top_k * 3 * hidden * inner * 17 // 32


def unseen_shapes(rng: random.Random) -> list[tuple[int, ...]]:
    return [(rng.randrange(3, 40, 2), 3, 2, 32 * rng.randrange(1, 12), 32 * rng.randrange(1, 6))]

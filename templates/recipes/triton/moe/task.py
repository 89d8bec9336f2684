"""Top-k routing into one linear layer per expert. A shape is (tokens, experts, N, K, top k)."""

import torch

SHAPES = [(16, 8, 128, 128, 2), (1, 5, 72, 200, 3), (300, 3, 260, 128, 1)]
BENCH_SHAPE = (8192, 8, 4096, 4096, 2)
DTYPES = [torch.bfloat16, torch.float16]
FIXED_DIMS = (1, 4)


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor | int, ...]:
    tokens, experts, n, k, top_k = shape
    x = torch.randn(tokens, k, dtype=dtype, device=device)
    # Real routers are uneven: some experts overflow a tile while others get nothing.
    logits = torch.randn(tokens, experts, device=device) + torch.randn(experts, device=device)
    w = torch.randn(experts, n, k, dtype=dtype, device=device) * k**-0.5
    return x, logits, w, top_k


def reference(x: torch.Tensor, logits: torch.Tensor, w: torch.Tensor, top_k: int) -> torch.Tensor:
    """It loops over the experts, so it is no rival: race AITER's `fused_moe`, or `torch._grouped_mm`."""
    # A stable sort gives a tie to the lower expert, as the kernel does; torch.topk promises no order.
    ranked, experts = logits.sort(dim=1, descending=True, stable=True)
    gates = ranked[:, :top_k].float().softmax(dim=1)
    out = gates.new_zeros(x.shape[0], w.shape[1])
    for expert, weights in enumerate(w):
        token, choice = torch.where(experts[:, :top_k] == expert)
        out.index_add_(0, token, gates[token, choice, None] * (x[token] @ weights.T))
    return out.to(x.dtype)


def flops(shape: tuple[int, ...]) -> int:
    tokens, _, n, k, top_k = shape
    return 2 * tokens * top_k * n * k


def bytes_moved(shape: tuple[int, ...], dtype: torch.dtype) -> int:
    """The least that must move: if every token picks the same experts, only their weights are read."""
    tokens, _, n, k, top_k = shape
    return (tokens * (k + n) + top_k * n * k) * dtype.itemsize

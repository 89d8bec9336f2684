"""Paged decode attention. A shape is (batch, heads, key and value heads, head size, context, window)."""

import torch

PAGE_SIZE = 16
SHAPES = [(2, 8, 2, 128, 300, 0), (3, 8, 1, 64, 200, 128), (1, 5, 1, 128, 9, 0)]
BENCH_SHAPE = (64, 32, 8, 128, 4096, 0)
DTYPES = [torch.bfloat16, torch.float16]
FIXED_DIMS = (1, 2, 3)


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor | int, ...]:
    batch, heads, kv_heads, head_size, context, window = shape
    pages = -(-context // PAGE_SIZE)
    q = torch.randn(batch, heads, head_size, dtype=dtype, device=device)
    cache_shape = (batch * pages, PAGE_SIZE, kv_heads, head_size)
    k_cache, v_cache = (torch.randn(cache_shape, dtype=dtype, device=device) for _ in range(2))
    # A server's pages are scattered, and its sequences differ in length.
    table = torch.randperm(batch * pages, device=device).view(batch, pages).int()
    lengths = torch.randint(context // 2 + 1, context + 1, (batch,), device=device).int()
    # Sinks this large take a real share of the softmax, so that leaving them out shows.
    sinks = torch.randn(heads, device=device) + 4
    return q, k_cache, v_cache, table, lengths, sinks, window


def reference(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    sinks: torch.Tensor,
    window: int,
) -> torch.Tensor:
    """It gathers the whole cache, so it is no rival: race AITER's paged attention, or the bandwidth."""
    k, v = (cache[table.long()].flatten(1, 2).float() for cache in (k_cache, v_cache))
    grouped = q.float().unflatten(1, (k.shape[2], -1))
    scores = torch.einsum("bhgd,bnhd->bhgn", grouped, k) * q.shape[2] ** -0.5
    age = lengths[:, None, None, None] - 1 - torch.arange(k.shape[1], device=q.device)
    scores = scores.masked_fill((age < 0) | (age >= (window or k.shape[1])), -torch.inf)
    sink_scores = sinks.float().view(1, k.shape[2], -1, 1).expand(q.shape[0], -1, -1, -1)
    weights = torch.cat([scores, sink_scores], dim=3).softmax(dim=3)[..., :-1]
    return torch.einsum("bhgn,bnhd->bhgd", weights, v).flatten(1, 2).to(q.dtype)


def flops(shape: tuple[int, ...]) -> int:
    batch, heads, _, head_size, *_ = shape
    return 4 * batch * heads * keys_seen(shape) * head_size


def bytes_moved(shape: tuple[int, ...], dtype: torch.dtype) -> int:
    batch, _, kv_heads, head_size, *_ = shape
    return 2 * batch * kv_heads * keys_seen(shape) * head_size * dtype.itemsize


def keys_seen(shape: tuple[int, ...]) -> int:
    """By the average sequence, which fills three quarters of the context."""
    *_, context, window = shape
    return min(context * 3 // 4, window or context)

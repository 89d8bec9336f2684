"""The decode step of multi-head latent attention. A shape is (batch, heads, context)."""

import torch

LATENT, ROPE, PAGE_SIZE = 512, 64, 16
SCALE = 192**-0.5
SHAPES = [(2, 16, 280), (1, 20, 70), (3, 8, 5)]
BENCH_SHAPE = (64, 16, 8192)
DTYPES = [torch.bfloat16, torch.float16]


def make_inputs(shape: tuple[int, ...], dtype: torch.dtype, device: str) -> tuple[torch.Tensor, ...]:
    batch, heads, context = shape
    pages = -(-context // PAGE_SIZE)
    q = torch.randn(batch, heads, LATENT + ROPE, dtype=dtype, device=device)
    cache = torch.randn(batch * pages, PAGE_SIZE, LATENT + ROPE, dtype=dtype, device=device)
    # A server's pages are scattered, and its sequences differ in length.
    table = torch.randperm(batch * pages, device=device).view(batch, pages).int()
    lengths = torch.randint(context // 2 + 1, context + 1, (batch,), device=device).int()
    return q, cache, table, lengths


def reference(
    q: torch.Tensor, cache: torch.Tensor, table: torch.Tensor, lengths: torch.Tensor
) -> torch.Tensor:
    """It gathers the whole cache, so it is no rival: race AITER's `mla_decode_fwd`, or the bandwidth."""
    keys = cache[table.long()].flatten(1, 2).float()
    unused = torch.arange(keys.shape[1], device=q.device) >= lengths[:, None, None]
    weights = (q.float() @ keys.mT * SCALE).masked_fill(unused, -torch.inf).softmax(dim=2)
    return (weights @ keys[..., :LATENT]).to(q.dtype)


def flops(shape: tuple[int, ...]) -> int:
    """The average sequence fills three quarters of the context."""
    batch, heads, context = shape
    return 2 * batch * heads * (context * 3 // 4) * (2 * LATENT + ROPE)


def bytes_moved(shape: tuple[int, ...], dtype: torch.dtype) -> int:
    batch, _, context = shape
    return batch * (context * 3 // 4) * (LATENT + ROPE) * dtype.itemsize

"""Decode step of multi-head latent attention (MLA), as in DeepSeek's models, over a paged cache.

Q is [batch, heads, 576], with the keys' up-projection already absorbed. The cache is [pages, page size, 576]
and serves every head. A token's 576 numbers are its key, and the first 512 of them are also its value.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

LATENT, ROPE = tl.constexpr(512), tl.constexpr(64)
SCALE = 192**-0.5  # of the model's own head size, 128 + 64, and not of 576
MFMA_16 = {"matrix_instr_nonkdim": 16}
# PER_UNIT is how many workgroups each compute unit should get. Sequences are split until it does.
CONFIGS: dict[str, dict[str, Any]] = {
    "gfx942": {"BLOCK_H": 16, "BLOCK_N": 32, "PER_UNIT": 2, "num_warps": 4, "num_stages": 1, **MFMA_16},
    "gfx950": {"BLOCK_H": 16, "BLOCK_N": 32, "PER_UNIT": 2, "num_warps": 4, "num_stages": 2, **MFMA_16},
    "cuda": {"BLOCK_H": 16, "BLOCK_N": 64, "PER_UNIT": 2, "num_warps": 4, "num_stages": 3},
}
FEWEST_KEYS, MOST_SPLITS = 128, 64  # of a part, and of a sequence
LOWEST = tl.constexpr(-1e30)  # a running maximum of -inf would give NaN for a part that has no keys


def run(
    q: torch.Tensor,
    cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    scale: float = SCALE,
    *,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Return [batch, heads, 512]. Row b of `table` lists the pages that hold `lengths[b]` tokens.

    `config` overrides values of the target's entry in CONFIGS.
    """
    config = CONFIGS[target_name()] | (config or {})
    check_inputs(q, cache, table, lengths)
    (batch, heads, _), page_size = q.shape, cache.shape[1]
    workgroups = batch * triton.cdiv(heads, config["BLOCK_H"])
    # The lengths stay on the GPU, so the split is chosen from the longest that the table could hold.
    wanted = config.pop("PER_UNIT") * torch.cuda.get_device_properties(q.device).multi_processor_count
    splits = max(min(wanted // max(workgroups, 1), table.shape[1] * page_size // FEWEST_KEYS, MOST_SPLITS), 1)
    out = q.new_empty((batch, heads, LATENT.value))
    parts = out if splits == 1 else q.new_empty((batch, heads, splits, LATENT.value), dtype=torch.float32)
    log_sums = q.new_empty((batch, heads, splits), dtype=torch.float32)
    mla_kernel[(workgroups, splits)](
        *(q.contiguous(), cache, table.contiguous(), lengths.contiguous(), parts, log_sums, table.shape[1]),
        SCALE=scale * math.log2(math.e),
        PAGE_SIZE=page_size,
        HEADS=heads,
        **config,
    )
    if splits > 1:
        block_parts = max(triton.next_power_of_2(splits), 16)
        merge_kernel[(batch * heads, LATENT.value // 128)](
            parts, log_sums, out, splits, LATENT, block_parts, BLOCK=128, num_warps=block_parts // 16
        )
    return out


def check_inputs(q: torch.Tensor, cache: torch.Tensor, table: torch.Tensor, lengths: torch.Tensor) -> None:
    width = LATENT.value + ROPE.value
    if q.shape[2:] != (width,) or cache.shape[2:] != (width,):
        raise ValueError(f"want q [B, H, {width}] and a cache [P, S, {width}]: {q.shape}, {cache.shape}")
    if q.dtype != cache.dtype or q.dtype not in (torch.bfloat16, torch.float16):
        raise ValueError(f"want q and the cache both in bf16 or both in fp16: {q.dtype}, {cache.dtype}")
    if not cache.is_contiguous():
        raise ValueError("the cache is never copied, so it must be contiguous")
    if table.dim() != 2 or table.shape[0] != q.shape[0] or lengths.shape != q.shape[:1]:
        raise ValueError(f"want a table row and a length for each sequence: {table.shape}, {lengths.shape}")


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["table_width"])
def mla_kernel(
    q_ptr: tl.tensor,
    cache_ptr: tl.tensor,
    table_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    log_sums_ptr: tl.tensor,
    table_width: tl.tensor,
    SCALE: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
    HEADS: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """576 is no power of two, so a key is loaded in two pieces. The first is used again as the value."""
    groups = tl.cdiv(HEADS, BLOCK_H)
    sequence, group = (tl.program_id(0) // groups).to(tl.int64), tl.program_id(0) % groups
    part, parts = tl.program_id(1), tl.num_programs(1)
    length = tl.load(lengths_ptr + sequence).to(tl.int32)
    share = tl.cdiv(length, parts * BLOCK_N) * BLOCK_N
    end = tl.minimum((part + 1) * share, length)

    members = group * BLOCK_H + tl.arange(0, BLOCK_H)
    heads = sequence * HEADS + tl.minimum(members, HEADS - 1)
    latent_dims, rope_dims = tl.arange(0, LATENT)[None, :], LATENT + tl.arange(0, ROPE)[None, :]
    q_latent = tl.load(q_ptr + heads[:, None] * (LATENT + ROPE) + latent_dims)
    q_rope = tl.load(q_ptr + heads[:, None] * (LATENT + ROPE) + rope_dims)
    table_ptr += sequence * table_width

    acc = tl.zeros((BLOCK_H, LATENT), tl.float32)
    row_max, row_sum = tl.full((BLOCK_H,), LOWEST, tl.float32), tl.zeros((BLOCK_H,), tl.float32)
    for start in range(part * share, end, BLOCK_N):
        keys = start + tl.arange(0, BLOCK_N)
        # Keys past the end re-read the last one. The rest of its page may hold anything, even NaN.
        read = tl.minimum(keys, end - 1)
        slots = tl.load(table_ptr + read // PAGE_SIZE).to(tl.int64) * PAGE_SIZE + read % PAGE_SIZE
        latent = tl.load(cache_ptr + slots[:, None] * (LATENT + ROPE) + latent_dims)
        rope = tl.load(cache_ptr + slots[:, None] * (LATENT + ROPE) + rope_dims)
        scores = tl.dot(q_latent, latent.T, tl.dot(q_rope, rope.T))
        scores = tl.where(keys[None, :] < end, scores * SCALE, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_max[:, None]), tl.exp2(row_max - new_max)
        acc = tl.dot(weights.to(latent.dtype), latent, acc * decay[:, None])
        row_max, row_sum = new_max, row_sum * decay + tl.sum(weights, 1)

    # The largest weight is 1, so the sum is under 1 only for a part with no keys, whose output is 0.
    out = (acc / tl.maximum(row_sum, 1.0)[:, None]).to(parts_ptr.dtype.element_ty)
    at, real = heads * parts + part, members < HEADS
    tl.store(parts_ptr + at[:, None] * LATENT + latent_dims, out, mask=real[:, None])
    tl.store(log_sums_ptr + at, row_max + tl.log2(row_sum), mask=real)


@triton.jit
def merge_kernel(
    parts_ptr: tl.tensor,
    log_sums_ptr: tl.tensor,
    out_ptr: tl.tensor,
    parts: tl.tensor,
    WIDTH: tl.constexpr,
    BLOCK_PARTS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Average one head's parts, each weighted by its share of the softmax's sum."""
    head, part = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_PARTS)
    dims = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    at, real = head * parts + part, part < parts
    values = tl.load(parts_ptr + at[:, None] * WIDTH + dims[None, :], mask=real[:, None], other=0.0)
    log_sums = tl.load(log_sums_ptr + at, mask=real, other=float("-inf"))
    shares = tl.exp2(log_sums - tl.maximum(tl.max(log_sums), LOWEST))
    out = tl.sum(values * shares[:, None], 0) / tl.maximum(tl.sum(shares), 1.0)
    tl.store(out_ptr + head * WIDTH + dims, out.to(out_ptr.dtype.element_ty))

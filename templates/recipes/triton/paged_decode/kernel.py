"""Decode attention over a paged cache, with grouped heads, a sliding window and sinks.

Q is [batch, heads, head size]: one new token for each sequence. Each cache is [pages, page size, key and
value heads, head size]. Row b of `table` lists sequence b's pages, which hold `lengths[b]` tokens.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

HEAD_SIZES = (64, 128)
MFMA_16 = {"matrix_instr_nonkdim": 16}
# PER_UNIT is how many workgroups each compute unit should get. Sequences are split until it does.
CONFIGS: dict[str, dict[str, Any]] = {
    "gfx942": {"BLOCK_N": 64, "PER_UNIT": 4, "num_warps": 4, "num_stages": 2, **MFMA_16},
    "gfx950": {"BLOCK_N": 64, "PER_UNIT": 4, "num_warps": 4, "num_stages": 2, **MFMA_16},
    "cuda": {"BLOCK_N": 64, "PER_UNIT": 4, "num_warps": 2, "num_stages": 3},
}
FEWEST_KEYS, MOST_SPLITS = 128, 64  # of a part, and of a sequence
LOG2_E = tl.constexpr(math.log2(math.e))
LOWEST = tl.constexpr(-1e30)  # a running maximum of -inf would give NaN for a part that has no keys


def run(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    sinks: torch.Tensor | None = None,
    window: int = 0,
    *,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Attend to the last `window` tokens, or to all if it is 0. `config` overrides values in CONFIGS.

    `sinks` has a logit for each head, which joins the softmax's sum but has no value.
    """
    config = CONFIGS[target_name()] | (config or {})
    check_inputs(q, k_cache, v_cache, table, lengths, sinks, window)
    (batch, heads, head_size), (_, page_size, kv_heads, _) = q.shape, k_cache.shape
    # The lengths stay on the GPU, so the split is chosen from the longest that the table could hold.
    longest = min(table.shape[1] * page_size, window or math.inf)
    wanted = config.pop("PER_UNIT") * torch.cuda.get_device_properties(q.device).multi_processor_count
    splits = max(min(wanted // max(batch * kv_heads, 1), int(longest) // FEWEST_KEYS, MOST_SPLITS), 1)
    out = q.new_empty(q.shape)
    parts = out if splits == 1 else q.new_empty((batch, heads, splits, head_size), dtype=torch.float32)
    log_sums = q.new_empty((batch, heads, splits), dtype=torch.float32)
    decode_kernel[(batch * kv_heads, splits)](
        *(q.contiguous(), k_cache, v_cache, table.contiguous(), lengths.contiguous()),
        *(sinks if sinks is None else sinks.contiguous(), parts, log_sums, table.shape[1]),
        STRIDES=k_cache.stride()[:3],
        SCALE=head_size**-0.5 * LOG2_E.value,
        WINDOW=window,
        PAGE_SIZE=page_size,
        KV_HEADS=kv_heads,
        GROUP=heads // kv_heads,
        HEAD_SIZE=head_size,
        BLOCK_H=max(triton.next_power_of_2(heads // kv_heads), 16),
        **config,
    )
    if splits > 1:
        block_parts = max(triton.next_power_of_2(splits), 16)
        merge_kernel[(batch * heads, 1)](
            parts, log_sums, out, splits, head_size, block_parts, BLOCK=head_size, num_warps=block_parts // 16
        )
    return out


def check_inputs(
    q: torch.Tensor,
    k_cache: torch.Tensor,
    v_cache: torch.Tensor,
    table: torch.Tensor,
    lengths: torch.Tensor,
    sinks: torch.Tensor | None,
    window: int,
) -> None:
    if q.dim() != 3 or k_cache.dim() != 4 or k_cache.shape != v_cache.shape or q.shape[2] != k_cache.shape[3]:
        raise ValueError(f"want q [B, H, D] and caches [P, S, KV, D]: {q.shape}, {k_cache.shape}")
    batch, heads, head_size = q.shape
    if heads % k_cache.shape[2] or head_size not in HEAD_SIZES:
        raise ValueError(
            f"the cache's heads must divide q's, and have a size in {HEAD_SIZES}: {k_cache.shape}"
        )
    if {q.dtype, k_cache.dtype, v_cache.dtype} not in ({torch.bfloat16}, {torch.float16}):
        raise ValueError(f"want all in bf16 or all in fp16, got {q.dtype}, {k_cache.dtype}, {v_cache.dtype}")
    if k_cache.stride() != v_cache.stride() or k_cache.stride(3) != 1:
        raise ValueError("the caches are never copied: they need equal strides, and 1 as the last")
    if table.dim() != 2 or table.shape[0] != batch or lengths.shape != (batch,):
        raise ValueError(f"want a table row and a length for each sequence: {table.shape}, {lengths.shape}")
    if window < 0 or (sinks is not None and sinks.shape != (heads,)):
        raise ValueError(f"want a window of 0 or more, and one sink for each of the {heads} heads")


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["table_width"])
def decode_kernel(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    table_ptr: tl.tensor,
    lengths_ptr: tl.tensor,
    sinks_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    log_sums_ptr: tl.tensor,
    table_width: tl.tensor,
    STRIDES: tl.constexpr,
    SCALE: tl.constexpr,
    WINDOW: tl.constexpr,
    PAGE_SIZE: tl.constexpr,
    KV_HEADS: tl.constexpr,
    GROUP: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    BLOCK_H: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """One workgroup takes all the query heads that share a key head, so the cache is read once."""
    sequence, kv_head = tl.program_id(0) // KV_HEADS, tl.program_id(0) % KV_HEADS
    part, parts = tl.program_id(1), tl.num_programs(1)
    length = tl.load(lengths_ptr + sequence).to(tl.int32)
    oldest = tl.maximum(length - WINDOW, 0) if WINDOW else 0
    share = tl.cdiv(length - oldest, parts * BLOCK_N) * BLOCK_N
    first = oldest + part * share
    end = tl.minimum(first + share, length)

    # The group is padded to an MFMA's 16 rows by repeating its last head.
    members, dims = tl.arange(0, BLOCK_H), tl.arange(0, HEAD_SIZE)
    heads = tl.program_id(0) * GROUP + tl.minimum(members, GROUP - 1)
    q = tl.load(q_ptr + heads[:, None] * HEAD_SIZE + dims[None, :])
    table_ptr += sequence.to(tl.int64) * table_width
    k_ptr += kv_head.to(tl.int64) * STRIDES[2]
    v_ptr += kv_head.to(tl.int64) * STRIDES[2]

    acc = tl.zeros((BLOCK_H, HEAD_SIZE), tl.float32)
    row_max, row_sum = tl.full((BLOCK_H,), LOWEST, tl.float32), tl.zeros((BLOCK_H,), tl.float32)
    if sinks_ptr is not None:  # a sink is a key with no value, counted by the first part only
        sinks = tl.load(sinks_ptr + heads % (KV_HEADS * GROUP)).to(tl.float32) * LOG2_E
        row_max = tl.where(part == 0, tl.maximum(sinks, LOWEST), row_max)
        row_sum = tl.where(part == 0, tl.exp2(sinks - row_max), row_sum)

    for start in range(first, end, BLOCK_N):
        keys = start + tl.arange(0, BLOCK_N)
        # Keys past the end re-read the last one. The rest of its page may hold anything, even NaN.
        read = tl.minimum(keys, end - 1)
        pages = tl.load(table_ptr + read // PAGE_SIZE).to(tl.int64)
        offsets = (pages * STRIDES[0] + read % PAGE_SIZE * STRIDES[1])[:, None] + dims[None, :]
        k, v = tl.load(k_ptr + offsets, cache_modifier=".cg"), tl.load(v_ptr + offsets, cache_modifier=".cg")
        scores = tl.where(keys[None, :] < end, tl.dot(q, k.T) * SCALE, float("-inf"))
        new_max = tl.maximum(row_max, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_max[:, None]), tl.exp2(row_max - new_max)
        acc = tl.dot(weights.to(v.dtype), v, acc * decay[:, None])
        row_max, row_sum = new_max, row_sum * decay + tl.sum(weights, 1)

    # The largest weight is 1, so the sum is under 1 only for a part with no keys, whose output is 0.
    out = (acc / tl.maximum(row_sum, 1.0)[:, None]).to(parts_ptr.dtype.element_ty)
    at, real = heads * parts + part, members < GROUP
    tl.store(parts_ptr + at[:, None] * HEAD_SIZE + dims[None, :], out, mask=real[:, None])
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

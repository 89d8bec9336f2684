"""Attention forward with an online softmax, causal by default, with grouped-query heads.

Q is [batch, heads, length, head size]. K and V may have fewer heads. Transposed views are read in place.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

HEAD_SIZES = (64, 128)
CONFIGS: dict[str, dict[str, Any]] = {
    "gfx942": {"BLOCK_M": 128, "BLOCK_N": 64, "num_warps": 4, "num_stages": 1, "waves_per_eu": 2},
    "gfx950": {"BLOCK_M": 128, "BLOCK_N": 64, "num_warps": 4, "num_stages": 2, "waves_per_eu": 2},
    "cuda": {"BLOCK_M": 64, "BLOCK_N": 64, "num_warps": 4, "num_stages": 3},
}
# At a head size of 128, gfx942's tile would spill out of its 256 registers.
ROOMY = {"BLOCK_N": 32, "num_stages": 2}
XCDS = tl.constexpr(8)


def run(
    q: torch.Tensor,
    k: torch.Tensor,
    v: torch.Tensor,
    *,
    causal: bool = True,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Attend. `config` overrides values of the target's entry in CONFIGS."""
    check_inputs(q, k, v)
    batch, heads, length, head_size = q.shape
    target = target_name()
    config = CONFIGS[target] | (ROOMY if (target, head_size) == ("gfx942", 128) else {}) | (config or {})
    q, k, v = (x if x.stride(3) == 1 else x.contiguous() for x in (q, k, v))
    out = torch.empty_like(q)
    attention_kernel[(batch * heads * triton.cdiv(length, config["BLOCK_M"]),)](
        *(q, k, v, out, q.stride()[:2], k.stride()[:2], v.stride()[:2], out.stride()[:2], batch, length),
        *(q.stride(2), k.stride(2), v.stride(2), out.stride(2)),
        SCALE=math.log2(math.e) / math.sqrt(head_size),
        HEADS=heads,
        HEADS_PER_KV=heads // k.shape[1],
        HEAD_SIZE=head_size,
        CAUSAL=causal,
        ROUND_BY_HAND=target == "gfx942" and q.dtype == torch.bfloat16,
        enable_fp_fusion=True,  # off by default from Triton 3.10
        **config,
    )
    return out


def check_inputs(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> None:
    if q.dim() != 4 or k.shape != v.shape or (k.shape[0], *k.shape[2:]) != (q.shape[0], *q.shape[2:]):
        raise ValueError(
            f"want q, k and v of one batch, length and head size: {q.shape}, {k.shape}, {v.shape}"
        )
    _, heads, length, head_size = q.shape
    if heads % k.shape[1]:
        raise ValueError(f"the {k.shape[1]} heads of k and v must divide the {heads} of q")
    if head_size not in HEAD_SIZES:
        raise ValueError(f"the tiles are chosen for head sizes {HEAD_SIZES}, not {head_size}")
    if {q.dtype, k.dtype, v.dtype} not in ({torch.bfloat16}, {torch.float16}):
        raise ValueError(f"want all in bf16 or all in fp16, got {q.dtype}, {k.dtype} and {v.dtype}")
    if length * max(x.stride(2) for x in (q, k, v)) >= 2**31:
        raise ValueError("offsets within a head have 32 bits: pass contiguous tensors")


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit
def attention_kernel(
    q_ptr: tl.tensor,
    k_ptr: tl.tensor,
    v_ptr: tl.tensor,
    out_ptr: tl.tensor,
    q_strides: tl.tuple,
    k_strides: tl.tuple,
    v_strides: tl.tuple,
    out_strides: tl.tuple,
    batch: tl.tensor,
    length: tl.tensor,
    Q_ROW: tl.constexpr,
    K_ROW: tl.constexpr,
    V_ROW: tl.constexpr,
    OUT_ROW: tl.constexpr,
    SCALE: tl.constexpr,
    HEADS: tl.constexpr,
    HEADS_PER_KV: tl.constexpr,
    HEAD_SIZE: tl.constexpr,
    CAUSAL: tl.constexpr,
    ROUND_BY_HAND: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
) -> None:
    """Row strides are constants: a model has few of them, and as variables they would cost registers."""
    head, block = choose_block(batch * (HEADS // HEADS_PER_KV), tl.cdiv(length, BLOCK_M), HEADS_PER_KV)
    sequence, head = (head // HEADS).to(tl.int64), (head % HEADS).to(tl.int64)
    q_ptr += sequence * q_strides[0] + head * q_strides[1]
    k_ptr += sequence * k_strides[0] + head // HEADS_PER_KV * k_strides[1]
    v_ptr += sequence * v_strides[0] + head // HEADS_PER_KV * v_strides[1]
    out_ptr += sequence * out_strides[0] + head * out_strides[1]
    rows = block * BLOCK_M + tl.arange(0, BLOCK_M)
    dims = tl.arange(0, HEAD_SIZE)[None, :]
    k_offsets = tl.arange(0, BLOCK_N)[:, None] * K_ROW + dims
    v_offsets = tl.arange(0, BLOCK_N)[:, None] * V_ROW + dims
    q = tl.load(q_ptr + rows[:, None] * Q_ROW + dims, mask=rows[:, None] < length, other=0.0)

    acc = tl.zeros((BLOCK_M, HEAD_SIZE), tl.float32)
    row_max = tl.full((BLOCK_M,), float("-inf"), tl.float32)
    row_sum = tl.zeros((BLOCK_M,), tl.float32)
    if CAUSAL:
        unmasked_end, end = block * BLOCK_M // BLOCK_N * BLOCK_N, tl.minimum((block + 1) * BLOCK_M, length)
    else:
        unmasked_end, end = length // BLOCK_N * BLOCK_N, length

    # The hot loop: every query sees all of these keys, so nothing is compared or selected.
    for start in range(0, unmasked_end, BLOCK_N):
        k = tl.load(k_ptr + start * K_ROW + k_offsets)
        weights, decay, row_max, row_sum = softmax_step(tl.dot(q, k.T), row_max, row_sum, SCALE)
        v = tl.load(v_ptr + start * V_ROW + v_offsets)
        acc = tl.dot(narrow(weights, v.dtype, ROUND_BY_HAND), v, acc * decay[:, None])

    # The diagonal and the ragged end: a few steps, too few to repay a pipeline's buffers.
    for start in tl.range(unmasked_end, end, BLOCK_N, num_stages=1):
        keys = start + tl.arange(0, BLOCK_N)
        k = tl.load(k_ptr + start * K_ROW + k_offsets, mask=keys[:, None] < length, other=0.0)
        visible = keys[None, :] <= rows[:, None] if CAUSAL else keys[None, :] < length
        scores = tl.where(visible, tl.dot(q, k.T), float("-inf"))
        weights, decay, row_max, row_sum = softmax_step(scores, row_max, row_sum, SCALE)
        v = tl.load(v_ptr + start * V_ROW + v_offsets, mask=keys[:, None] < length, other=0.0)
        acc = tl.dot(narrow(weights, v.dtype, ROUND_BY_HAND), v, acc * decay[:, None])

    out = acc * (1.0 / row_sum)[:, None]
    tl.store(out_ptr + rows[:, None] * OUT_ROW + dims, out.to(q.dtype), mask=rows[:, None] < length)


@triton.jit
def softmax_step(
    scores: tl.tensor, row_max: tl.tensor, row_sum: tl.tensor, SCALE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Return one block's weights, the factor for all that came before, and the new maximum and sum.

    SCALE holds log2(e), since the hardware's exponential is base 2. Scaling after the maximum
    leaves one fused multiply-add per score.
    """
    new_max = tl.maximum(row_max, tl.max(scores, 1) * SCALE)
    weights = tl.exp2(scores * SCALE - new_max[:, None])
    decay = tl.exp2(row_max - new_max)
    return weights, decay, new_max, row_sum * decay + tl.sum(weights, 1)


@triton.jit
def narrow(weights: tl.tensor, DTYPE: tl.constexpr, ROUND_BY_HAND: tl.constexpr) -> tl.tensor:
    """Round fp32 weights for the second product.

    gfx942 has no instruction for bf16, and the compiler's sequence also handles ties and NaN.
    Here adding half a unit and truncating is enough: a NaN reaches the output through the row's sum.
    """
    if ROUND_BY_HAND:
        nudged = (weights.to(tl.int32, bitcast=True) + 0x8000).to(tl.float32, bitcast=True)
        weights = nudged.to(DTYPE, fp_downcast_rounding="rtz")
    return weights.to(DTYPE)


@triton.jit
def choose_block(all_kv_heads: tl.tensor, blocks: tl.tensor, HEADS_PER_KV: tl.constexpr) -> Any:
    """Keep a head's K and V in one L2, and start the longest causal rows first.

    The hardware deals workgroups to XCDs in turn. So taking XCDS heads of K and V at a time, in
    rotation, sends every block of queries that reads one of them to the same XCD.
    """
    group_size = XCDS * HEADS_PER_KV * blocks
    first, in_group = tl.program_id(0) // group_size * XCDS, tl.program_id(0) % group_size
    rotation = tl.minimum(XCDS, all_kv_heads - first)
    kv_head, turn = first + in_group % rotation, in_group // rotation
    return kv_head * HEADS_PER_KV + turn % HEADS_PER_KV, blocks - 1 - turn // HEADS_PER_KV

"""A whole mixture-of-experts layer with MXFP4 weights: route, project up, SwiGLU, project down, and add.

x is [tokens, hidden] and the router's logits are [tokens, experts]. In values, w_up is [experts, 2 * inner,
hidden], with gate and up rows in turn, and w_down is [experts, hidden, inner]. Both are bytes: two E2M1
values in each, the even k in the low half, with an E8M0 scale byte for 32 values. Activations are MXFP8.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

TOP_K = 2
ROUTE_BLOCK = 512  # logits for each routing wave: eight a lane, so 128-bit loads in bf16 and in fp32
TILE_FIELDS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_warps", "num_stages")
# Each tile serves up to that many rows for the average expert. gfx942 has no FP4 instruction.
# NVIDIA's Hopper has none either: its entry is there to test the kernel on.
CONFIGS = {
    "gfx950": {24: (32, 128, 256, 4, 2), math.inf: (128, 256, 256, 8, 2)},
    "cuda": {24: (16, 128, 128, 4, 3), math.inf: (64, 128, 128, 4, 3)},
}


def run(
    x: torch.Tensor,
    logits: torch.Tensor,
    w_up: torch.Tensor,
    w_up_scale: torch.Tensor,
    w_down: torch.Tensor,
    w_down_scale: torch.Tensor,
    top_k: int = TOP_K,
    *,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Run the layer. `config` overrides values of the target's entry in CONFIGS, for both products."""
    check_inputs(x, logits, (w_up, w_up_scale, w_down, w_down_scale), top_k)
    (tokens, hidden), experts, inner = x.shape, logits.shape[1], w_up.shape[1] // 2
    slots = tokens * top_k
    config = choose_config(slots / experts) | (config or {})
    config |= {"EXPERTS": experts, "BLOCK_E": triton.next_power_of_2(experts)}
    routing = (*route(logits, top_k), tokens)
    # The counts stay on the GPU, so launch for the worst case: a part-filled tile for each expert in use.
    tiles_m = slots // config["BLOCK_M"] + min(experts, slots)

    x8, middle = empty_mxfp8(x, tokens, hidden), empty_mxfp8(x, slots, inner)
    quantize_kernel[(triton.cdiv(x.numel(), 2048),)](x.contiguous(), *x8, x.numel() // 32, BLOCK=2048 // 32)
    expert_kernel[(tiles_m * triton.cdiv(2 * inner, config["BLOCK_N"]),)](
        *x8, w_up, w_up_scale, *middle, *routing, N=2 * inner, K=hidden, SLOTS_PER_ROW=top_k, **config
    )
    products = x.new_empty((tokens, top_k, hidden))
    expert_kernel[(tiles_m * triton.cdiv(hidden, config["BLOCK_N"]),)](
        *middle, w_down, w_down_scale, products, None, *routing, N=hidden, K=inner, SLOTS_PER_ROW=1, **config
    )
    return combine(products)


def check_inputs(
    x: torch.Tensor, logits: torch.Tensor, weights: tuple[torch.Tensor, ...], top_k: int
) -> None:
    (tokens, hidden), experts, inner = x.shape, logits.shape[1], weights[0].shape[1] // 2
    if hidden % 32 or inner % 32:
        raise ValueError(f"the hidden and inner sizes must be multiples of 32, got {hidden} and {inner}")
    wanted = [(experts, n, k // per) for n, k in ((2 * inner, hidden), (hidden, inner)) for per in (2, 32)]
    if [w.shape for w in weights] != wanted or logits.shape[0] != tokens:
        raise ValueError(f"want logits for {tokens} tokens, and weights and scales of shapes {wanted}")
    if any(w.dtype != torch.uint8 or not w.is_contiguous() for w in weights):
        raise ValueError("want contiguous bytes: pass packed weights and scales as .view(torch.uint8)")
    if tokens * max(hidden, top_k * inner, experts) >= 2**31:
        raise ValueError(f"offsets have 32 bits: pass these {tokens} tokens in smaller batches")


def empty_mxfp8(like: torch.Tensor, rows: int, width: int) -> tuple[torch.Tensor, torch.Tensor]:
    values = like.new_empty((rows, width), dtype=torch.float8_e4m3fn)
    return values, like.new_empty((rows, width // 32), dtype=torch.uint8)


def choose_config(rows_per_expert: float) -> dict[str, Any]:
    target = target_name()
    tile = next(tile for most, tile in CONFIGS[target].items() if rows_per_expert <= most)
    options = {} if target == "cuda" else {"matrix_instr_nonkdim": 16}
    return dict(zip(TILE_FIELDS, tile, strict=True), **options)


def route(logits: torch.Tensor, top_k: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Return each expert's count, its list of slots, and each slot's gate.

    A slot is `token * top_k + choice`. Gates are a softmax over the chosen logits.
    """
    tokens, experts = logits.shape
    if not 1 <= top_k <= experts:
        raise ValueError(f"top_k must be between 1 and the {experts} experts, got {top_k}")
    counts = torch.zeros(experts, dtype=torch.int32, device=logits.device)
    members = torch.empty((experts, tokens), dtype=torch.int32, device=logits.device)
    gates = torch.empty(tokens * top_k, dtype=torch.float32, device=logits.device)
    block_e = triton.next_power_of_2(experts)
    block_t = max(ROUTE_BLOCK // block_e, 1)
    route_kernel[(triton.cdiv(tokens, block_t),)](
        *(logits.contiguous(), counts, members, gates, tokens),
        EXPERTS=experts,
        TOP_K=top_k,
        BLOCK_T=block_t,
        BLOCK_E=block_e,
        BLOCK_TOP=triton.next_power_of_2(top_k),
        num_warps=1,  # so that no maximum has to cross waves
    )
    return counts, members, gates


def combine(products: torch.Tensor) -> torch.Tensor:
    """Add each token's products."""
    tokens, top_k, n = products.shape
    if top_k == 1:
        return products.view(tokens, n)
    out = products.new_empty((tokens, n))
    combine_kernel[(tokens, triton.cdiv(n, 1024))](products, out, n, top_k, BLOCK=1024, num_warps=2)
    return out


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["tokens"])
def expert_kernel(
    x_ptr: tl.tensor,
    x_scale_ptr: tl.tensor,
    w_ptr: tl.tensor,
    w_scale_ptr: tl.tensor,
    out_ptr: tl.tensor,
    out_scale_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    members_ptr: tl.tensor,
    gates_ptr: tl.tensor,
    tokens: tl.tensor,
    N: tl.constexpr,
    K: tl.constexpr,
    SLOTS_PER_ROW: tl.constexpr,
    EXPERTS: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    """Both products. The first, which has an `out_scale_ptr`, ends in SwiGLU; the second applies the gate."""
    tiles_n = tl.cdiv(N, BLOCK_N)
    tile_m, first_col = tl.program_id(0) // tiles_n, tl.program_id(0) % tiles_n * BLOCK_N
    expert, first_row = find_expert(counts_ptr, tile_m, EXPERTS, BLOCK_E, BLOCK_M)
    if expert >= EXPERTS:
        return
    count = tl.load(counts_ptr + expert)
    rows, cols = first_row + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N)
    depth, pairs, groups = tl.arange(0, BLOCK_K), tl.arange(0, BLOCK_K // 2), tl.arange(0, BLOCK_K // 32)

    # Rows and columns past the last re-read it and are dropped at the store. x is gathered, never copied.
    slots = tl.load(members_ptr + expert * tokens + tl.minimum(rows, count - 1))
    x_rows, w_rows = slots // SLOTS_PER_ROW, tl.minimum(cols, N - 1 - first_col)
    w_ptr += (expert.to(tl.int64) * N + first_col) * (K // 2)
    w_scale_ptr += (expert.to(tl.int64) * N + first_col) * (K // 32)
    x_offsets, w_offsets = x_rows[:, None] * K + depth[None, :], w_rows[None, :] * (K // 2) + pairs[:, None]
    x_scale_offsets = x_rows[:, None] * (K // 32) + groups[None, :]
    w_scale_offsets = w_rows[:, None] * (K // 32) + groups[None, :]

    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    if K % BLOCK_K:
        end, left = K // BLOCK_K * BLOCK_K, K % BLOCK_K
        x = tl.load(x_ptr + end + x_offsets, mask=depth[None, :] < left, other=0.0)
        w = tl.load(w_ptr + end // 2 + w_offsets, mask=pairs[:, None] < left // 2, other=0)
        x_scale = tl.load(
            x_scale_ptr + end // 32 + x_scale_offsets, mask=groups[None, :] < left // 32, other=0
        )
        w_scale = tl.load(
            w_scale_ptr + end // 32 + w_scale_offsets, mask=groups[None, :] < left // 32, other=0
        )
        acc = tl.dot_scaled(x, x_scale, "e4m3", w, w_scale, "e2m1", acc)
    for step in range(K // BLOCK_K):
        x_scale = tl.load(x_scale_ptr + step * (BLOCK_K // 32) + x_scale_offsets)
        w_scale = tl.load(w_scale_ptr + step * (BLOCK_K // 32) + w_scale_offsets)
        x = tl.load(x_ptr + step * BLOCK_K + x_offsets)
        w = tl.load(w_ptr + step * (BLOCK_K // 2) + w_offsets)
        acc = tl.dot_scaled(x, x_scale, "e4m3", w, w_scale, "e2m1", acc)

    real, out_rows = rows[:, None] < count, slots.to(tl.int64)[:, None]
    if out_scale_ptr is not None:
        gate, up = tl.split(tl.reshape(acc, (BLOCK_M, BLOCK_N // 2, 2)))
        values, scales = to_mxfp8(tl.reshape(gate * tl.sigmoid(gate) * up, (BLOCK_M * BLOCK_N // 64, 32)))
        at = first_col // 2 + tl.arange(0, BLOCK_N // 2)[None, :]
        values = tl.reshape(values, (BLOCK_M, BLOCK_N // 2))
        tl.store(out_ptr + out_rows * (N // 2) + at, values, mask=real & (at < N // 2))
        at = first_col // 64 + tl.arange(0, BLOCK_N // 64)[None, :]
        scales = tl.reshape(scales, (BLOCK_M, BLOCK_N // 64))
        tl.store(out_scale_ptr + out_rows * (N // 64) + at, scales, mask=real & (at < N // 64))
    else:
        products = (acc * tl.load(gates_ptr + slots)[:, None]).to(out_ptr.dtype.element_ty)
        at = first_col + cols[None, :]
        tl.store(out_ptr + out_rows * N + at, products, mask=real & (at < N))


@triton.jit
def quantize_kernel(
    x_ptr: tl.tensor, values_ptr: tl.tensor, scales_ptr: tl.tensor, groups: tl.tensor, BLOCK: tl.constexpr
) -> None:
    group = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at, real = group[:, None] * 32 + tl.arange(0, 32)[None, :], group < groups
    values, scales = to_mxfp8(tl.load(x_ptr + at, mask=real[:, None], other=0.0).to(tl.float32))
    tl.store(values_ptr + at, values, mask=real[:, None])
    tl.store(scales_ptr + group, scales, mask=real)


@triton.jit
def to_mxfp8(groups: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Scale each row of 32 values so that its largest is in [128, 256), well inside E4M3's 448.

    An E8M0 scale is the exponent field of an fp32 number, so both the scale and its inverse are shifts.
    """
    exponent = tl.maximum((tl.max(tl.abs(groups), 1).to(tl.int32, bitcast=True) >> 23) - 7, 1)
    inverse = ((254 - exponent) << 23).to(tl.float32, bitcast=True)
    return (groups * inverse[:, None]).to(tl.float8e4nv), exponent.to(tl.uint8)


@triton.jit(do_not_specialize=["tokens"])
def route_kernel(
    logits_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    members_ptr: tl.tensor,
    gates_ptr: tl.tensor,
    tokens: tl.tensor,
    EXPERTS: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK_T: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_TOP: tl.constexpr,
) -> None:
    token = tl.program_id(0) * BLOCK_T + tl.arange(0, BLOCK_T)[:, None]
    expert, choice = tl.arange(0, BLOCK_E)[None, :], tl.arange(0, BLOCK_TOP)[None, :]
    free = (token < tokens) & (expert < EXPERTS)
    logits = tl.load(logits_ptr + token * EXPERTS + expert, mask=free, other=0.0).to(tl.float32)
    # -inf and NaN rank last but stay eligible, so a token always takes TOP_K different, real experts.
    logits = tl.where(logits > -3.0e38, logits, -3.0e38)
    logits = tl.where(expert < EXPERTS, logits, float("-inf"))

    top_logits = tl.full((BLOCK_T, BLOCK_TOP), float("-inf"), tl.float32)
    top_experts = tl.zeros((BLOCK_T, BLOCK_TOP), tl.int32)
    for rank in tl.static_range(TOP_K):
        best, winner = tl.max(logits, 1, return_indices=True, keep_dims=True)
        top_logits = tl.where(choice == rank, best, top_logits)
        top_experts = tl.where(choice == rank, winner, top_experts)
        logits = tl.where(expert == winner, float("-inf"), logits)

    weights = tl.exp(top_logits - tl.max(top_logits, 1, keep_dims=True))
    slot = token * TOP_K + choice
    real = (token < tokens) & (choice < TOP_K)
    tl.store(gates_ptr + slot, weights / tl.sum(weights, 1, keep_dims=True), mask=real)
    # Relaxed: only the ticket matters, and the default ordering adds cache write-backs and invalidations.
    position = tl.atomic_add(counts_ptr + top_experts, 1, mask=real, sem="relaxed")
    tl.store(members_ptr + top_experts * tokens + position, slot, mask=real)


@triton.jit
def find_expert(
    counts_ptr: tl.tensor,
    tile_m: tl.tensor,
    EXPERTS: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_M: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor]:
    """Return the expert that owns this row of tiles, and the tile's first row in that expert's list.

    Past the last tile, the expert is EXPERTS or more.
    """
    experts = tl.arange(0, BLOCK_E)
    tiles = tl.cdiv(tl.load(counts_ptr + experts, mask=experts < EXPERTS, other=0), BLOCK_M)
    earlier = tl.cumsum(tiles, 0) <= tile_m
    return tl.sum(earlier.to(tl.int32)), (tile_m - tl.sum(tl.where(earlier, tiles, 0))) * BLOCK_M


@triton.jit
def combine_kernel(
    products_ptr: tl.tensor, out_ptr: tl.tensor, N: tl.constexpr, TOP_K: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    token, cols = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for choice in tl.static_range(TOP_K):
        total += tl.load(products_ptr + (token * TOP_K + choice) * N + cols, mask=cols < N).to(tl.float32)
    tl.store(out_ptr + token * N + cols, total.to(out_ptr.dtype.element_ty), mask=cols < N)

"""Top-k routing and one grouped GEMM: out[t] = sum over chosen experts e of gate[t, e] * x[t] @ w[e].T.

x is [tokens, K], the router's logits are [tokens, experts] and w is [experts, N, K]. No count is
read back to the host, so the launches never wait for the GPU.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl

TOP_K = 2
ROUTE_BLOCK = 512  # logits for each routing wave: eight a lane, so 128-bit loads in bf16 and in fp32
TILE_FIELDS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_warps", "num_stages")
# Each tile serves up to that many rows for the average expert. In a larger tile they would be mostly padding.
CONFIGS = {
    "gfx942": {8: (16, 64, 256, 4, 2), 64: (64, 128, 128, 4, 2), math.inf: (128, 256, 64, 8, 2)},
    "gfx950": {8: (16, 64, 256, 4, 3), 64: (64, 128, 128, 4, 2), math.inf: (128, 256, 64, 8, 3)},
    "cuda": {
        0.25: (16, 64, 128, 4, 5),
        8: (32, 128, 128, 4, 3),
        64: (64, 128, 64, 4, 4),
        math.inf: (128, 256, 64, 8, 4),
    },
}


def run(
    x: torch.Tensor,
    logits: torch.Tensor,
    w: torch.Tensor,
    top_k: int = TOP_K,
    *,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Route and multiply. `config` overrides values of the target's entry in CONFIGS."""
    (tokens, k), (experts, n, _) = x.shape, w.shape
    if logits.shape != (tokens, experts) or w.shape[2] != k:
        raise ValueError(f"shapes do not fit together: x {x.shape}, logits {logits.shape}, w {w.shape}")
    if x.dtype != w.dtype or x.dtype not in (torch.bfloat16, torch.float16):
        raise ValueError(f"want x and w both in bf16 or both in fp16, got {x.dtype} and {w.dtype}")
    if tokens * max(k, experts) >= 2**31:
        raise ValueError(f"offsets have 32 bits: pass these {tokens} tokens in smaller batches")
    slots = tokens * top_k
    config = choose_config(slots / experts) | (config or {})
    counts, members, gates = route(logits, top_k)
    products = torch.empty((tokens, top_k, n), dtype=x.dtype, device=x.device)
    # The counts stay on the GPU, so launch for the worst case: a part-filled tile for each expert in use.
    tiles_m = slots // config["BLOCK_M"] + min(experts, slots)
    grouped_gemm_kernel[(tiles_m * triton.cdiv(n, config["BLOCK_N"]),)](
        *(x.contiguous(), w.contiguous(), products, counts, members, gates, tokens, n, k),
        EXPERTS=experts,
        BLOCK_E=triton.next_power_of_2(experts),
        TOP_K=top_k,
        **config,
    )
    return combine(products)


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


@triton.jit(do_not_specialize=["tokens"])
def grouped_gemm_kernel(
    x_ptr: tl.tensor,
    w_ptr: tl.tensor,
    products_ptr: tl.tensor,
    counts_ptr: tl.tensor,
    members_ptr: tl.tensor,
    gates_ptr: tl.tensor,
    tokens: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    EXPERTS: tl.constexpr,
    BLOCK_E: tl.constexpr,
    TOP_K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
) -> None:
    tiles_n = tl.cdiv(n, BLOCK_N)
    # Columns vary fastest: when tiles_n is a multiple of 8, each XCD's L2 sees an eighth of the weights.
    tile_m, first_col = tl.program_id(0) // tiles_n, tl.program_id(0) % tiles_n * BLOCK_N
    expert, first_row = find_expert(counts_ptr, tile_m, EXPERTS, BLOCK_E, BLOCK_M)
    if expert >= EXPERTS:
        return
    count = tl.load(counts_ptr + expert)
    rows, cols, depth = first_row + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)

    # Rows past the expert's last re-read it and are dropped at the store. x is gathered, never copied.
    slots = tl.load(members_ptr + expert * tokens + tl.minimum(rows, count - 1))
    x_offsets = (slots // TOP_K)[:, None] * K + depth[None, :]
    w_ptr += (expert.to(tl.int64) * n + first_col) * K
    w_offsets = tl.minimum(cols, n - 1 - first_col)[None, :] * K + depth[:, None]

    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    # The ragged end of K goes first: after the loop, its operands would overlap the pipeline's registers.
    if K % BLOCK_K:
        end, real = K // BLOCK_K * BLOCK_K, depth < K % BLOCK_K
        x = tl.load(x_ptr + end + x_offsets, mask=real[None, :], other=0.0)
        w = tl.load(w_ptr + end + w_offsets, mask=real[:, None], other=0.0)
        acc = tl.dot(x, w, acc)
    for _ in range(K // BLOCK_K):
        acc = tl.dot(tl.load(x_ptr + x_offsets), tl.load(w_ptr + w_offsets), acc)
        x_ptr += BLOCK_K
        w_ptr += BLOCK_K

    products = (acc * tl.load(gates_ptr + slots)[:, None]).to(products_ptr.dtype.element_ty)
    inside = (rows[:, None] < count) & (cols[None, :] < n - first_col)
    tl.store(
        products_ptr + first_col + slots.to(tl.int64)[:, None] * n + cols[None, :], products, mask=inside
    )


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

"""C = A @ W.T for bf16 or fp16, as in a linear layer: A is [M, K] and W is [N, K]."""

import functools
from typing import Any

import torch
import triton
import triton.language as tl

TILE_FIELDS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_warps", "num_stages")
CONFIGS = {
    "gfx942": [(256, 256, 64, 8, 2), (128, 128, 64, 4, 2), (64, 64, 128, 4, 2), (16, 64, 256, 4, 2)],
    "gfx950": [(256, 128, 64, 8, 3), (128, 128, 64, 4, 2), (64, 64, 128, 4, 3), (16, 64, 256, 4, 3)],
    "cuda": [
        *((128, 256, 64, 8, 4), (128, 128, 64, 8, 6), (64, 64, 64, 4, 6), (64, 32, 128, 4, 8)),
        *((32, 128, 128, 4, 5), (16, 128, 128, 4, 5), (16, 64, 256, 4, 4)),
    ],
}
# In multiply-adds of one compute unit: loading a value, any step, launching the sum, and passing it a value.
LOAD_COST, STEP_COST, LAUNCH_COST, PART_COST = 100, 60_000, 10_000_000, 2000
MOST_SPLITS = 16
XCDS = tl.constexpr(8)


def run(a: torch.Tensor, w: torch.Tensor, *, config: dict[str, Any] | None = None) -> torch.Tensor:
    """Multiply. `config` overrides values of what `plan` chooses."""
    if a.dim() != 2 or w.dim() != 2 or a.shape[1] != w.shape[1]:
        raise ValueError(f"want a [M, K] and w [N, K], got {a.shape} and {w.shape}")
    if a.dtype != w.dtype or a.dtype not in (torch.bfloat16, torch.float16):
        raise ValueError(f"want a and w both in bf16 or both in fp16, got {a.dtype} and {w.dtype}")
    (m, k), n = a.shape, w.shape[0]
    units = torch.cuda.get_device_properties(a.device).multi_processor_count
    config = plan(target_name(), units, m, n, k) | (config or {})
    splits, block_m, block_n = config.pop("SPLITS"), config["BLOCK_M"], config["BLOCK_N"]
    tiles = triton.cdiv(m, block_m) * triton.cdiv(n, block_n)
    # Tiles that fill a round of the compute units are computed whole. Only those left over are split along K.
    left = tiles % units if splits > 1 else 0
    c = a.new_empty((m, n))
    parts = a.new_empty((left, splits, block_m, block_n), dtype=torch.float32) if left else None
    gemm_kernel[(tiles - left + left * splits,)](
        a.contiguous(), w.contiguous(), c, parts, m, n, tiles - left, splits, k, **config
    )
    if left:
        order, rows = (config["GROUP_M"], config["RUN"]), min(512 // block_n, block_m)
        sum_kernel[(left, triton.cdiv(min(m, block_m), rows))](
            parts, c, m, n, tiles - left, splits, block_m, block_n, *order, ROWS=rows, num_warps=2
        )
    return c


@functools.lru_cache(maxsize=4096)
def plan(target: str, units: int, m: int, n: int, k: int) -> dict[str, Any]:
    """Choose the tile, and the number of parts to split a left-over tile into, that should finish first."""
    choices = []
    for tile in CONFIGS[target]:
        block_m, block_n, block_k = tile[:3]
        rounds, left = divmod(triton.cdiv(m, block_m) * triton.cdiv(n, block_n), units)
        steps = triton.cdiv(k, block_k)
        step_cost = block_k * (block_m * block_n + LOAD_COST * (block_m + block_n)) + STEP_COST
        for splits in (1, max(min(units // (left or units), steps // 2, MOST_SPLITS), 1)):
            cost = (rounds * steps + (triton.cdiv(steps, splits) if left else 0)) * step_cost
            if splits > 1:
                cost += LAUNCH_COST + PART_COST * splits * left * min(m, block_m) * block_n // units
            choices.append((cost, splits, tile))
    _, splits, tile = min(choices)
    if target == "gfx950" and n % 16:  # each store then has its own mask, and a third stage would spill SGPRs
        tile = (*tile[:4], 2)
    options = {} if target == "cuda" else {"matrix_instr_nonkdim": 16}
    return dict(zip(TILE_FIELDS, tile, strict=True), SPLITS=splits, GROUP_M=8, RUN=32, **options)


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["m", "whole_tiles", "splits"])
def gemm_kernel(
    a_ptr: tl.tensor,
    w_ptr: tl.tensor,
    c_ptr: tl.tensor,
    parts_ptr: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    whole_tiles: tl.tensor,
    splits: tl.tensor,
    K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """K is a constant, as a layer's is. With no split, the pipeline then needs no guards for a short loop."""
    tile, part, parts = tl.program_id(0), 0, 1
    if parts_ptr is not None:
        past = tl.maximum(tile - whole_tiles, 0)
        parts = tl.where(tile < whole_tiles, 1, splits)
        tile, part = tile - past + past // splits, past % splits
    first_row, first_col = place_tile(tile, m, n, BLOCK_M, BLOCK_N, GROUP_M, RUN)
    rows, cols, depth = tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)

    # Only the scalar base is 64 bits wide, so the per-lane offsets take one register each.
    a_ptr += first_row.to(tl.int64) * K
    w_ptr += first_col.to(tl.int64) * K
    # Rows past the edge re-read the last one and are dropped at the store, so the loop needs no mask.
    a_offsets = tl.minimum(rows, m - 1 - first_row)[:, None] * K + depth[None, :]
    w_offsets = tl.minimum(cols, n - 1 - first_col)[None, :] * K + depth[:, None]
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)

    # The ragged end of K goes first: after the loop, its operands would overlap the pipeline's registers.
    if K % BLOCK_K:
        end, real = K // BLOCK_K * BLOCK_K, depth < K % BLOCK_K * (part == 0)
        a = tl.load(a_ptr + end + a_offsets, mask=real[None, :], other=0.0)
        acc = tl.dot(a, tl.load(w_ptr + end + w_offsets, mask=real[:, None], other=0.0), acc)
    first_step, end_step = K // BLOCK_K * part // parts, K // BLOCK_K * (part + 1) // parts
    a_ptr += first_step * BLOCK_K
    w_ptr += first_step * BLOCK_K
    # The smallest tile is mostly padding. Re-reading one row for all of it would queue on one cache line.
    a_mask = rows[:, None] < m - first_row if BLOCK_M == 16 else None
    for _ in range(end_step - first_step):
        acc = tl.dot(tl.load(a_ptr + a_offsets, mask=a_mask), tl.load(w_ptr + w_offsets), acc)
        a_ptr += BLOCK_K
        w_ptr += BLOCK_K

    if parts_ptr is not None and parts > 1:
        parts_ptr += past * BLOCK_M * BLOCK_N
        tl.store(parts_ptr + rows[:, None] * BLOCK_N + cols[None, :], acc, mask=rows[:, None] < m - first_row)
    else:
        store_result(c_ptr, acc, first_row, first_col, m, n)


@triton.jit(do_not_specialize=["m", "whole_tiles"])
def sum_kernel(
    parts_ptr: tl.tensor,
    c_ptr: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    whole_tiles: tl.tensor,
    SPLITS: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    GROUP_M: tl.constexpr,
    RUN: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:
    """Add a few rows of a tile's parts, in a fixed order. Atomic adds would give other bits on every run."""
    first_row, first_col = place_tile(whole_tiles + tl.program_id(0), m, n, BLOCK_M, BLOCK_N, GROUP_M, RUN)
    rows = tl.program_id(1) * ROWS + tl.arange(0, ROWS)[:, None]
    parts_ptr += (tl.program_id(0) * SPLITS * BLOCK_M + rows) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :]
    total = tl.zeros((ROWS, BLOCK_N), tl.float32)
    for part in tl.static_range(SPLITS):
        total += tl.load(parts_ptr + part * BLOCK_M * BLOCK_N, mask=rows < m - first_row)
    store_result(c_ptr, total, first_row + tl.program_id(1) * ROWS, first_col, m, n)


@triton.jit
def store_result(
    c_ptr: tl.tensor, sums: tl.tensor, first_row: tl.tensor, first_col: tl.tensor, m: tl.tensor, n: tl.tensor
) -> None:
    """Every finished sum passes through here in fp32, so this is the place for a bias or an activation."""
    rows, cols = tl.arange(0, sums.shape[0])[:, None], tl.arange(0, sums.shape[1])[None, :]
    c_ptr += first_row.to(tl.int64) * n + first_col
    inside = (rows < m - first_row) & (cols < n - first_col)
    tl.store(c_ptr + rows * n + cols, sums.to(c_ptr.dtype.element_ty), mask=inside)


@triton.jit
def place_tile(
    tile: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    GROUP_M: tl.constexpr,
    RUN: tl.constexpr,
) -> Any:
    """Return a tile's first row and column, so that each XCD, and so each L2, gets a compact patch of C.

    The hardware deals workgroups to XCDs in turn. Undo that, so that an XCD gets RUN consecutive
    tiles at a time, and lay the tiles out in bands of GROUP_M rows.
    """
    tiles_m, tiles_n, turn = tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N), tile % (XCDS * RUN)
    first, xcd = tile - turn, turn % XCDS
    count = tl.minimum(XCDS * RUN, tiles_m * tiles_n - first)
    tile = first + xcd * (count // XCDS) + tl.minimum(xcd, count % XCDS) + turn // XCDS
    band_start = tile // (GROUP_M * tiles_n) * GROUP_M
    band_rows = tl.minimum(GROUP_M, tiles_m - band_start)
    in_band = tile % (GROUP_M * tiles_n)
    return (band_start + in_band % band_rows) * BLOCK_M, in_band // band_rows * BLOCK_N

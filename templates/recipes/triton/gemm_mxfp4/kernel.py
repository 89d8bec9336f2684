"""MXFP4 GEMM: C = A @ W.T in bf16, where A is [M, K] and W is [N, K], both in MXFP4.

All four inputs are bytes. A value byte holds two E2M1 numbers, the even k in its low half. A scale byte is
the E8M0 exponent of 32 values along K.
"""

import functools
from typing import Any

import torch
import triton
import triton.language as tl

TILE_FIELDS = ("BLOCK_M", "BLOCK_N", "BLOCK_K", "num_warps", "num_stages")
# gfx942 has no FP4 instruction. NVIDIA's Hopper has none either: its entry is there to test the kernel on.
CONFIGS = {
    "gfx950": [(256, 128, 256, 8, 2), (128, 128, 256, 4, 2), (32, 64, 512, 4, 2)],
    "cuda": [(128, 128, 128, 8, 3), (16, 64, 256, 4, 3)],
}
# In multiply-adds of one compute unit: loading a value, launching the sum, and passing it one fp32 value.
LOAD_COST, LAUNCH_COST, PART_COST = 100, 4_000_000, 3000
MOST_SPLITS = 16
XCDS = tl.constexpr(8)


def run(
    a: torch.Tensor,
    w: torch.Tensor,
    a_scale: torch.Tensor,
    w_scale: torch.Tensor,
    *,
    config: dict[str, Any] | None = None,
) -> torch.Tensor:
    """Multiply. `config` overrides values of what `plan` chooses."""
    target = target_name()
    check_inputs(a, w, a_scale, w_scale)
    m, n, k = a.shape[0], w.shape[0], a.shape[1] * 2
    units = torch.cuda.get_device_properties(a.device).multi_processor_count
    config = plan(target, units, m, n, k) | (config or {})
    splits = config.pop("SPLITS")
    c = a.new_empty((m, n), dtype=torch.bfloat16)
    parts = c if splits == 1 else a.new_empty((splits, m, n), dtype=torch.float32)
    tiles = triton.cdiv(m, config["BLOCK_M"]) * triton.cdiv(n, config["BLOCK_N"])
    tensors = [tensor.contiguous() for tensor in (a, w, a_scale, w_scale)]
    gemm_mxfp4_kernel[(tiles, splits)](*tensors, parts, m, n, k, SPLIT=splits > 1, **config)
    if splits > 1:
        sum_kernel[(triton.cdiv(m * n, 512),)](parts, c, m * n, splits, BLOCK=512, num_warps=2)
    return c


@functools.lru_cache(maxsize=4096)
def plan(target: str, units: int, m: int, n: int, k: int) -> dict[str, Any]:
    """Choose the tile, and the number of parts to split K into, that should finish first."""
    choices = []
    for tile in CONFIGS[target]:
        block_m, block_n, steps = tile[0], tile[1], triton.cdiv(k, tile[2])
        tiles = max(triton.cdiv(m, block_m) * triton.cdiv(n, block_n), 1)
        step_cost = tile[2] * (block_m * block_n + LOAD_COST * (block_m + block_n))
        # Split only to give each compute unit one workgroup, or two.
        for wanted in (1, units // tiles, 2 * units // tiles):
            splits = max(min(wanted, steps // 2, MOST_SPLITS), 1)
            cost = triton.cdiv(tiles * splits, units) * triton.cdiv(steps, splits) * step_cost
            if splits > 1:
                cost += LAUNCH_COST + PART_COST * splits * m * n // units
            choices.append((cost, splits, tile))
    _, splits, tile = min(choices)
    options = {} if target == "cuda" else {"matrix_instr_nonkdim": 16}
    return dict(zip(TILE_FIELDS, tile, strict=True), SPLITS=splits, GROUP_M=8, RUN=32, **options)


def check_inputs(a: torch.Tensor, w: torch.Tensor, a_scale: torch.Tensor, w_scale: torch.Tensor) -> None:
    if any(tensor.dtype != torch.uint8 or tensor.dim() != 2 for tensor in (a, w, a_scale, w_scale)):
        raise ValueError("want four matrices of bytes: pass packed values and scales as .view(torch.uint8)")
    if a.shape[1] != w.shape[1] or a.shape[1] % 16:
        raise ValueError(f"K must match and be a multiple of 32, which is 16 bytes: {a.shape}, {w.shape}")
    wanted = (a.shape[0], a.shape[1] // 16), (w.shape[0], a.shape[1] // 16)
    if (a_scale.shape, w_scale.shape) != wanted:
        raise ValueError(f"want scales of shapes {wanted}, got {a_scale.shape} and {w_scale.shape}")


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["m"])
def gemm_mxfp4_kernel(
    a_ptr: tl.tensor,
    w_ptr: tl.tensor,
    a_scale_ptr: tl.tensor,
    w_scale_ptr: tl.tensor,
    c_ptr: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    K: tl.constexpr,
    SPLIT: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    BLOCK_K: tl.constexpr,
    GROUP_M: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """K and BLOCK_K count values. A row has K / 2 bytes of values and K / 32 of scales."""
    tile_m, tile_n = choose_tile(tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N), GROUP_M, RUN)
    first_row, first_col = tile_m * BLOCK_M, tile_n * BLOCK_N
    rows, cols = tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N)
    pairs, groups = tl.arange(0, BLOCK_K // 2), tl.arange(0, BLOCK_K // 32)
    part, parts = (tl.program_id(1), tl.num_programs(1)) if SPLIT else (0, 1)

    a_ptr += first_row.to(tl.int64) * (K // 2)
    w_ptr += first_col.to(tl.int64) * (K // 2)
    a_scale_ptr += first_row.to(tl.int64) * (K // 32)
    w_scale_ptr += first_col.to(tl.int64) * (K // 32)
    # Rows past the edge re-read the last one and are dropped at the store, so the loop needs no mask.
    read_rows, read_cols = tl.minimum(rows, m - 1 - first_row), tl.minimum(cols, n - 1 - first_col)
    a_offsets = read_rows[:, None] * (K // 2) + pairs[None, :]
    w_offsets = read_cols[None, :] * (K // 2) + pairs[:, None]
    # W's values are given to the product as [K, N], but its scales stay [N, K / 32].
    a_scale_offsets = read_rows[:, None] * (K // 32) + groups[None, :]
    w_scale_offsets = read_cols[:, None] * (K // 32) + groups[None, :]

    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)
    if K % BLOCK_K:
        end, left = K // BLOCK_K * BLOCK_K, K % BLOCK_K
        real, scaled = pairs < left // 2 * (part == 0), groups[None, :] < left // 32
        a = tl.load(a_ptr + end // 2 + a_offsets, mask=real[None, :], other=0)
        w = tl.load(w_ptr + end // 2 + w_offsets, mask=real[:, None], other=0)
        # A scale of 255 is NaN, even on a value of zero, so masked scales must be set too.
        a_scale = tl.load(a_scale_ptr + end // 32 + a_scale_offsets, mask=scaled, other=0)
        w_scale = tl.load(w_scale_ptr + end // 32 + w_scale_offsets, mask=scaled, other=0)
        acc = tl.dot_scaled(a, a_scale, "e2m1", w, w_scale, "e2m1", acc)
    for step in range(K // BLOCK_K * part // parts, K // BLOCK_K * (part + 1) // parts):
        a_scale = tl.load(a_scale_ptr + step * (BLOCK_K // 32) + a_scale_offsets)
        w_scale = tl.load(w_scale_ptr + step * (BLOCK_K // 32) + w_scale_offsets)
        a = tl.load(a_ptr + step * (BLOCK_K // 2) + a_offsets)
        w = tl.load(w_ptr + step * (BLOCK_K // 2) + w_offsets)
        acc = tl.dot_scaled(a, a_scale, "e2m1", w, w_scale, "e2m1", acc)

    c_ptr += (part * m + first_row).to(tl.int64) * n + first_col
    inside = (rows[:, None] < m - first_row) & (cols[None, :] < n - first_col)
    tl.store(c_ptr + rows[:, None] * n + cols[None, :], acc.to(c_ptr.dtype.element_ty), mask=inside)


@triton.jit
def sum_kernel(
    parts_ptr: tl.tensor, c_ptr: tl.tensor, size: tl.tensor, PARTS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    """Add the parts in a fixed order. Atomic adds would give other bits on every run."""
    at = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    for _ in tl.static_range(PARTS):
        total += tl.load(parts_ptr + at, mask=at < size)
        parts_ptr += size
    tl.store(c_ptr + at, total.to(c_ptr.dtype.element_ty), mask=at < size)


@triton.jit
def choose_tile(tiles_m: tl.tensor, tiles_n: tl.tensor, GROUP_M: tl.constexpr, RUN: tl.constexpr) -> Any:
    """Give each XCD, and so each L2, a compact patch of the output.

    The hardware deals workgroups to XCDs in turn. Undo that, so that an XCD gets RUN consecutive
    tiles at a time, and lay the tiles out in bands of GROUP_M rows.
    """
    turn = tl.program_id(0) % (XCDS * RUN)
    first, xcd = tl.program_id(0) - turn, turn % XCDS
    count = tl.minimum(XCDS * RUN, tiles_m * tiles_n - first)
    tile = first + xcd * (count // XCDS) + tl.minimum(xcd, count % XCDS) + turn // XCDS
    band_start = tile // (GROUP_M * tiles_n) * GROUP_M
    band_rows = tl.minimum(GROUP_M, tiles_m - band_start)
    in_band = tile % (GROUP_M * tiles_n)
    return band_start + in_band % band_rows, in_band // band_rows

"""Block-scaled FP8 GEMM: C = (A * a_scale) @ (W * w_scale).T, in bf16.

A is [M, K] with a scale per 1 x 128 values; W is [N, K] with a scale per 128 x 128.
"""

import functools
from typing import Any

import torch
import triton
import triton.language as tl

SCALE_BLOCK = 128
# Triton compiles the other E4M3 format too, but through fp16 MFMA at half the rate.
NATIVE_FP8 = {"gfx942": torch.float8_e4m3fnuz, "gfx950": torch.float8_e4m3fn, "cuda": torch.float8_e4m3fn}
TILE_FIELDS = ("BLOCK_M", "BLOCK_N", "num_warps", "num_stages")
CONFIGS = {
    "gfx942": [(128, 128, 4, 2), (64, 64, 4, 2), (16, 64, 2, 2)],
    "gfx950": [(128, 128, 4, 2), (64, 64, 4, 3), (16, 64, 2, 3)],
    "cuda": [(64, 128, 4, 4), (64, 64, 4, 4), (32, 64, 4, 6), (16, 128, 4, 6), (16, 64, 4, 6)],
}
# In multiply-adds of one compute unit: loading a value, any step, launching the sum, and passing it a value.
LOAD_COST, STEP_COST, LAUNCH_COST, PART_COST = 100, 500_000, 7_000_000, 2000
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
    check_inputs(a, w, a_scale, w_scale, target)
    (m, k), n = a.shape, w.shape[0]
    units = torch.cuda.get_device_properties(a.device).multi_processor_count
    config = plan(target, units, m, n, k) | (config or {})
    splits = config.pop("SPLITS")
    c = a.new_empty((m, n), dtype=torch.bfloat16)
    parts = c if splits == 1 else a.new_empty((splits, m, n), dtype=torch.float32)
    tiles = triton.cdiv(m, config["BLOCK_M"]) * triton.cdiv(n, config["BLOCK_N"])
    # One step reads a column of a_scale. Stored that way already, it is not copied.
    tensors = [tensor.contiguous() for tensor in (a, w, a_scale.T, w_scale)]
    gemm_fp8_kernel[(tiles, splits)](
        *tensors, parts, m, n, k, SCALE_BLOCK, STAGES=config["num_stages"], enable_fp_fusion=True, **config
    )
    if splits > 1:
        sum_kernel[(triton.cdiv(m * n, 512),)](parts, c, m * n, splits, BLOCK=512, num_warps=2)
    return c


@functools.lru_cache(maxsize=4096)
def plan(target: str, units: int, m: int, n: int, k: int) -> dict[str, Any]:
    """Choose the tile, and the number of parts to split K into, that should finish first."""
    choices = []
    for tile in CONFIGS[target]:
        block_m, block_n, steps = tile[0], tile[1], triton.cdiv(k, SCALE_BLOCK)
        tiles = max(triton.cdiv(m, block_m) * triton.cdiv(n, block_n), 1)
        step_cost = SCALE_BLOCK * (block_m * block_n + LOAD_COST * (block_m + block_n)) + STEP_COST
        # Split only to give each compute unit one workgroup, or two.
        for wanted in (1, units // tiles, 2 * units // tiles):
            splits = max(min(wanted, steps // 2, MOST_SPLITS), 1)
            cost = triton.cdiv(tiles * splits, units) * triton.cdiv(steps, splits) * step_cost
            if splits > 1:
                cost += LAUNCH_COST + PART_COST * splits * m * n // units
            choices.append((cost, splits, tile))
    _, splits, tile = min(choices)
    options = {"RUN": 1} if target == "cuda" else {"RUN": 32, "matrix_instr_nonkdim": 16}
    return dict(zip(TILE_FIELDS, tile, strict=True), SPLITS=splits, GROUP_M=16, **options)


def check_inputs(
    a: torch.Tensor, w: torch.Tensor, a_scale: torch.Tensor, w_scale: torch.Tensor, target: str
) -> None:
    native = NATIVE_FP8[target]
    if (a.dtype, w.dtype) != (native, native):
        raise ValueError(
            f"{target} multiplies {native} natively, not {a.dtype} and {w.dtype}: quantise to it"
        )
    (m, k), n = a.shape, w.shape[0]
    if w.shape[1] != k or k % SCALE_BLOCK:
        raise ValueError(f"K must match and be a multiple of {SCALE_BLOCK}: pad {a.shape} and {w.shape}")
    wanted = (m, k // SCALE_BLOCK), (triton.cdiv(n, SCALE_BLOCK), k // SCALE_BLOCK)
    if (a_scale.shape, w_scale.shape) != wanted:
        raise ValueError(f"want scales of shapes {wanted}, got {a_scale.shape} and {w_scale.shape}")


def target_name() -> str:
    target = triton.runtime.driver.active.get_current_target()
    name = "cuda" if target.backend == "cuda" else target.arch
    if name not in CONFIGS:
        raise NotImplementedError(f"this recipe has no tiles for {name}, only for {', '.join(CONFIGS)}")
    return name


@triton.jit(do_not_specialize=["m"])
def gemm_fp8_kernel(
    a_ptr: tl.tensor,
    w_ptr: tl.tensor,
    a_scale_ptr: tl.tensor,
    w_scale_ptr: tl.tensor,
    c_ptr: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BLOCK_K: tl.constexpr,
    BLOCK_M: tl.constexpr,
    BLOCK_N: tl.constexpr,
    STAGES: tl.constexpr,
    GROUP_M: tl.constexpr,
    RUN: tl.constexpr,
) -> None:
    """A step is one scale block deep, so a tile has one scalar of W's scales for each step."""
    tl.static_assert(BLOCK_N <= BLOCK_K, "BLOCK_N must be at most 128")
    tile_m, tile_n = choose_tile(tl.cdiv(m, BLOCK_M), tl.cdiv(n, BLOCK_N), GROUP_M, RUN)
    first_row, first_col = tile_m * BLOCK_M, tile_n * BLOCK_N
    rows, cols, depth = tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)
    part, parts, steps = tl.program_id(1), tl.num_programs(1), k // BLOCK_K
    first_step, end_step = steps * part // parts, steps * (part + 1) // parts

    a_ptr += first_row.to(tl.int64) * k + first_step * BLOCK_K
    w_ptr += first_col.to(tl.int64) * k + first_step * BLOCK_K
    a_scale_ptr += first_row
    # Rows past the edge re-read the last one and are dropped at the store, so the loop needs no mask.
    read_rows = tl.minimum(rows, m - 1 - first_row)
    a_offsets = read_rows[:, None] * k + depth[None, :]
    w_offsets = tl.minimum(cols, n - 1 - first_col)[None, :] * k + depth[:, None]
    w_scales = w_scale_ptr + first_col // BLOCK_K * steps
    acc = tl.zeros((BLOCK_M, BLOCK_N), tl.float32)

    # Stages on the loop itself also prefetch the scales. The launch option covers only a product's operands.
    for step in tl.range(first_step, end_step, num_stages=STAGES):
        a, a_scale = tl.load(a_ptr + a_offsets), tl.load(a_scale_ptr + step * m + read_rows)
        # Scale the fp32 product. Scaling the operands would take them out of FP8, and off its MFMA.
        acc += tl.dot(a, tl.load(w_ptr + w_offsets)) * (a_scale * tl.load(w_scales + step))[:, None]
        a_ptr += BLOCK_K
        w_ptr += BLOCK_K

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

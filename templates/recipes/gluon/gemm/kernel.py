"""C = A @ W.T in Gluon, for bf16 or fp16: A is [M, K] and W is [N, K]."""

from typing import Any

import torch
import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd import cdna3, cdna4

CONFIGS = {
    "gfx942": {"CDNA": 3, "BLOCK_M": 256, "BLOCK_N": 128},
    "gfx950": {"CDNA": 4, "BLOCK_M": 256, "BLOCK_N": 128},
}
BLOCK_K, WAVES = gl.constexpr(64), gl.constexpr(8)
# For copies, a lane holds 8 adjacent values, which is 128 bits, and a wave covers 8 whole rows of a step.
COPY = gl.constexpr(gl.BlockedLayout([1, 8], [8, 8], [WAVES.value, 1], order=[1, 0]))
# In LDS, the place of those 8 values in their row is XORed with row / 2, to spread a column over the banks.
SWIZZLED = gl.constexpr(gl.SwizzledSharedLayout(vec=8, per_phase=2, max_phase=8, order=[1, 0]))


def run(a: torch.Tensor, w: torch.Tensor, *, config: dict[str, Any] | None = None) -> torch.Tensor:
    """Multiply. `config` overrides values of the target's entry in CONFIGS."""
    target = triton.runtime.driver.active.get_current_target().arch
    if target not in CONFIGS:
        raise NotImplementedError(f"this recipe has no layouts for {target}, only for {', '.join(CONFIGS)}")
    if a.dim() != 2 or w.dim() != 2 or a.shape[1] != w.shape[1]:
        raise ValueError(f"want a [M, K] and w [N, K], got {a.shape} and {w.shape}")
    if a.dtype != w.dtype or a.dtype not in (torch.bfloat16, torch.float16):
        raise ValueError(f"want a and w both in bf16 or both in fp16, got {a.dtype} and {w.dtype}")
    (m, k), n = a.shape, w.shape[0]
    if k == 0 or k % BLOCK_K.value:
        raise ValueError(f"K must be a positive multiple of {BLOCK_K.value}, got {k}: pad it with zeros")
    config = CONFIGS[target] | (config or {})
    c = a.new_empty((m, n))
    grid = triton.cdiv(n, config["BLOCK_N"]), triton.cdiv(m, config["BLOCK_M"])
    gemm_kernel[grid](a.contiguous(), w.contiguous(), c, m, n, k, **config, num_warps=WAVES.value)
    return c


@gluon.jit(do_not_specialize=["m"])
def gemm_kernel(
    a_ptr: gl.tensor,
    w_ptr: gl.tensor,
    c_ptr: gl.tensor,
    m: gl.tensor,
    n: gl.tensor,
    K: gl.constexpr,
    CDNA: gl.constexpr,
    BLOCK_M: gl.constexpr,
    BLOCK_N: gl.constexpr,
) -> None:
    # Transposed, so that a lane holds four adjacent columns of C and stores them at once.
    SUMS: gl.constexpr = gl.amd.AMDMFMALayout(
        CDNA, instr_shape=[16, 16, 32 if CDNA == 4 else 16], transposed=True, warps_per_cta=[4, 2]
    )
    first_row, first_col = gl.program_id(1) * BLOCK_M, gl.program_id(0) * BLOCK_N
    a_ptr += first_row.to(gl.int64) * K
    w_ptr += first_col.to(gl.int64) * K
    a_offsets, w_offsets = step_offsets(m - first_row, BLOCK_M, K), step_offsets(n - first_col, BLOCK_N, K)
    STAGES: gl.constexpr = 2 if CDNA == 4 else 1
    a_lds = gl.allocate_shared_memory(a_ptr.dtype.element_ty, [STAGES, BLOCK_M, BLOCK_K], SWIZZLED)
    w_lds = gl.allocate_shared_memory(w_ptr.dtype.element_ty, [STAGES, BLOCK_N, BLOCK_K], SWIZZLED)
    acc = gl.zeros((BLOCK_M, BLOCK_N), gl.float32, SUMS)

    # Both loops start the loads of one step, and then multiply the step before it.
    if CDNA == 4:  # gfx950 loads 128 bits a lane straight into LDS
        start_copy(a_lds.index(0), a_ptr, a_offsets, w_lds.index(0), w_ptr, w_offsets)
        for step in range(1, K // BLOCK_K):
            cdna4.async_copy.wait_group(0)
            a_ptr += BLOCK_K
            w_ptr += BLOCK_K
            a, w = read_operands(a_lds.index((step - 1) % 2), w_lds.index((step - 1) % 2), SUMS)
            start_copy(a_lds.index(step % 2), a_ptr, a_offsets, w_lds.index(step % 2), w_ptr, w_offsets)
            acc = cdna3.mfma(a, w, acc)
        cdna4.async_copy.wait_group(0)
    else:  # gfx942 holds the step in flight in registers
        a_lds.index(0).store(cdna3.buffer_load(a_ptr, a_offsets))
        w_lds.index(0).store(cdna3.buffer_load(w_ptr, w_offsets))
        for _ in range(1, K // BLOCK_K):
            a_ptr += BLOCK_K
            w_ptr += BLOCK_K
            next_a, next_w = cdna3.buffer_load(a_ptr, a_offsets), cdna3.buffer_load(w_ptr, w_offsets)
            a, w = read_operands(a_lds.index(0), w_lds.index(0), SUMS)
            acc = cdna3.mfma(a, w, acc)
            a_lds.index(0).store(next_a)
            w_lds.index(0).store(next_w)
    LAST: gl.constexpr = (K // BLOCK_K - 1) % STAGES
    a, w = read_operands(a_lds.index(LAST), w_lds.index(LAST), SUMS)
    acc = cdna3.mfma(a, w, acc)

    rows = gl.arange(0, BLOCK_M, gl.SliceLayout(1, SUMS))[:, None]
    cols = gl.arange(0, BLOCK_N, gl.SliceLayout(0, SUMS))[None, :]
    c_ptr += first_row.to(gl.int64) * n + first_col
    inside = (rows < m - first_row) & (cols < n - first_col)
    gl.store(c_ptr + rows * n + cols, acc.to(c_ptr.dtype.element_ty), mask=inside)


@gluon.jit
def step_offsets(rows_left: gl.tensor, ROWS: gl.constexpr, K: gl.constexpr) -> gl.tensor:
    """Rows past the edge re-read the last one and are dropped at the store, so the loop needs no mask."""
    rows = gl.minimum(gl.arange(0, ROWS, gl.SliceLayout(1, COPY)), rows_left - 1)
    return rows[:, None] * K + gl.arange(0, BLOCK_K, gl.SliceLayout(0, COPY))[None, :]


@gluon.jit
def start_copy(
    a_stage: gl.shared_memory_descriptor,
    a_ptr: gl.tensor,
    a_offsets: gl.tensor,
    w_stage: gl.shared_memory_descriptor,
    w_ptr: gl.tensor,
    w_offsets: gl.tensor,
) -> None:
    cdna4.async_copy.buffer_load_to_shared(a_stage, a_ptr, a_offsets)
    cdna4.async_copy.buffer_load_to_shared(w_stage, w_ptr, w_offsets)
    cdna4.async_copy.commit_group()


@gluon.jit
def read_operands(
    a_stage: gl.shared_memory_descriptor, w_stage: gl.shared_memory_descriptor, SUMS: gl.constexpr
) -> tuple[gl.tensor, gl.tensor]:
    """A k_width of 8 gives 128-bit reads. On gfx942, each feeds two MFMAs."""
    a = a_stage.load(gl.DotOperandLayout(0, SUMS, k_width=8))
    return a, w_stage.permute((1, 0)).load(gl.DotOperandLayout(1, SUMS, k_width=8))

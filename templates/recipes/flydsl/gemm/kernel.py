"""C = A @ W.T in FlyDSL, for bf16: A is [M, K] and W is [N, K].

Run as a script, it only compiles, for the target in ARCH: see README.md.
"""

import os
import runpy
from pathlib import Path

import flydsl.compiler as flyc
import flydsl.expr as fx
import torch
from flydsl.runtime.device import get_rocm_arch

TILE, DEPTH, THREADS = 128, 64, 256  # a workgroup's share of C, and its step along K
MFMA_DEPTHS = {"gfx942": 16, "gfx950": 32}  # of the target's 16 x 16 MFMA
VECTOR = 8  # values in 128 bits


def run(a: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
    target = get_rocm_arch()
    if target not in MFMA_DEPTHS:
        raise NotImplementedError(f"this recipe has no MFMA for {target}, only for {', '.join(MFMA_DEPTHS)}")
    if a.dim() != 2 or w.dim() != 2 or a.shape[1] != w.shape[1] or {a.dtype, w.dtype} != {torch.bfloat16}:
        raise ValueError(f"want a [M, K] and w [N, K] in bf16, got {a.shape} and {w.shape}")
    (m, k), n = a.shape, w.shape[0]
    if n % TILE or k % DEPTH or not m * n * k:
        raise ValueError(f"M must be positive, N a multiple of {TILE} and K of {DEPTH}: got {m}, {n} and {k}")
    if max((m + TILE) * max(n, k), n * k) >= 2**30:
        raise ValueError("each matrix must be under 2 GiB, since a buffer's offsets have 32 bits")
    c = a.new_empty((m, n))
    stream = fx.Stream(torch.cuda.current_stream(a.device) if a.is_cuda else None)
    launch(a.contiguous(), w.contiguous(), c, m, n, k, MFMA_DEPTHS[target], stream)
    return c


@flyc.jit
def launch(
    a: fx.Tensor,
    w: fx.Tensor,
    c: fx.Tensor,
    m: fx.Int32,
    N: fx.Constexpr[int],
    K: fx.Constexpr[int],
    MFMA_DEPTH: fx.Constexpr[int],
    stream: fx.Stream,
) -> None:
    gemm_kernel(fx.get_iter(a), fx.get_iter(w), fx.get_iter(c), m, N, K, MFMA_DEPTH).launch(
        grid=(N // TILE, (m + TILE - 1) // TILE, 1), block=(THREADS, 1, 1), stream=stream
    )


@flyc.kernel(known_block_size=[THREADS, 1, 1])
def gemm_kernel(
    a: fx.Pointer,
    w: fx.Pointer,
    c: fx.Pointer,
    m: fx.Int32,
    N: fx.Constexpr[int],
    K: fx.Constexpr[int],
    MFMA_DEPTH: fx.Constexpr[int],
) -> None:
    thread, tile_m, tile_n = fx.thread_idx.x, fx.block_idx.y, fx.block_idx.x
    a_steps = tiles_of(a, m, K, DEPTH)[None, None, tile_m, None]  # [TILE, DEPTH, steps]
    w_steps = tiles_of(w, N, K, DEPTH)[None, None, tile_n, None]
    c_tile = tiles_of(c, m, N, TILE)[None, None, tile_m, tile_n]
    a_lds, w_lds = lds_tiles()

    # An atom is one instruction. A tiled copy or product lays an atom over the workgroup's threads.
    load = fx.make_copy_atom(fx.rocdl.BufferCopy128b(), fx.BFloat16)
    move = fx.make_copy_atom(fx.UniversalCopy128b(), fx.BFloat16)
    store = fx.make_copy_atom(fx.rocdl.BufferCopy16b(), fx.BFloat16)
    across = DEPTH // VECTOR
    threads = fx.make_layout((THREADS // across, across), (across, 1))
    rows, thread_values = fx.make_layout_tv(threads, fx.make_layout((1, VECTOR), (1, 1)))
    copier = fx.make_tiled_copy(load, thread_values, rows).get_slice(thread)
    # gfx942's MFMA takes 4 values a lane. Reordering K gives a lane 8 adjacent ones, for two of them.
    order_of_k = fx.make_layout((4, 4, 2), (1, 8, 4)) if MFMA_DEPTH == 16 else fx.make_layout(32, 1)
    mfma = fx.make_mma_atom(fx.rocdl.MFMA(16, 16, MFMA_DEPTH, fx.BFloat16))
    product = fx.make_tiled_mma(
        mfma, fx.make_layout((2, 2, 1), (1, 2, 0)), fx.make_tile(None, None, order_of_k)
    )
    a_reader = fx.make_tiled_copy_A(move, product).get_slice(thread)
    w_reader = fx.make_tiled_copy_B(move, product).get_slice(thread)
    writer = fx.make_tiled_copy_C(store, product).get_slice(thread)

    # Fragments are this thread's registers.
    a_held, w_held = (
        fx.make_fragment_like(copier.partition_D(a_lds)),
        fx.make_fragment_like(copier.partition_D(w_lds)),
    )
    share = product.thr_slice(thread)
    a_operand, w_operand = share.make_fragment_A(a_lds), share.make_fragment_B(w_lds)
    sums = share.make_fragment_C(c_tile)
    sums.fill(0)

    def fetch(step: fx.Int32) -> None:
        fx.copy(load, copier.partition_S(a_steps)[None, None, None, step], a_held)
        fx.copy(load, copier.partition_S(w_steps)[None, None, None, step], w_held)

    def publish() -> None:
        fx.copy(move, a_held, copier.partition_D(a_lds))
        fx.copy(move, w_held, copier.partition_D(w_lds))
        fx.gpu.barrier()

    def multiply() -> None:
        fx.copy(move, a_reader.partition_S(a_lds), a_reader.retile(a_operand))
        fx.copy(move, w_reader.partition_S(w_lds), w_reader.retile(w_operand))
        fx.gemm(product, sums, a_operand, w_operand, sums)

    fetch(0)
    for step in range(1, K // DEPTH):  # `range` is a loop on the GPU; fx.range_constexpr would unroll
        publish()
        fetch(step)  # in flight during the MFMAs
        multiply()
        fx.gpu.barrier()
    publish()
    multiply()

    rounded = fx.make_fragment_like(sums, fx.BFloat16)
    rounded.store(sums.load().to(fx.BFloat16))
    fx.copy(store, writer.retile(rounded), writer.partition_D(c_tile))


def tiles_of(pointer: fx.Pointer, rows: fx.Int32, width: int, tile_width: int) -> fx.Tensor:
    """The buffer knows its size, so rows past the last read as zeros and their stores are dropped."""
    matrix = fx.make_view(pointer, fx.make_layout((rows, width), (width, 1)))
    return fx.flat_divide(fx.rocdl.make_buffer_tensor(matrix, max_size=False), (TILE, tile_width))


def lds_tiles() -> list[fx.Tensor]:
    """The swizzle XORs a row's index into the place of its chunks, to spread a column over the banks."""
    allocator, swizzle = fx.SharedAllocator(), fx.static(fx.SwizzleType.get(3, 3, 3))
    layout = fx.make_composed_layout(swizzle, fx.make_layout((TILE, DEPTH), (DEPTH, 1)))
    arrays = [allocator.allocate(fx.Array[fx.BFloat16, TILE * DEPTH, 16]).peek() for _ in range(2)]
    return [fx.make_view(array.ptr, layout) for array in arrays]


if __name__ == "__main__":
    task = runpy.run_path(str(Path(__file__).with_name("task.py")))
    os.environ["COMPILE_ONLY"] = "1"
    run(*task["make_inputs"](task["BENCH_SHAPE"], torch.bfloat16, "meta"))

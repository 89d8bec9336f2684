"""Triton's and Gluon's own generated code, which checks our lane layouts against another source."""

import re

import pytest
import torch
import triton.language as tl
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.runtime.jit import JITFunction

from amdkernel import emulator
from amdkernel.toolchain.fake_device import fake_gpu
from emulator import formats


def run(arch, kernel, *arguments, grid=1, **options):
    """Launches the compiled kernel, and returns its assembly."""
    with fake_gpu(arch, "cpu", emulator.launch_triton):
        return kernel[(grid,)](*arguments, **options).asm["amdgcn"]


@pytest.fixture(autouse=True)
def compiled_and_seeded(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    torch.manual_seed(0)


@JITFunction
def product(a, b, c, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr = "ieee"):
    n, k = tl.arange(0, N), tl.arange(0, K)
    x, y = tl.load(a + n[:, None] * K + k), tl.load(b + k[:, None] * N + n)
    tl.store(c + n[:, None] * N + n, tl.dot(x, y, input_precision=PRECISION, out_dtype=c.dtype.element_ty))


@pytest.mark.parametrize(
    ("target", "dtype", "side", "instruction"),
    [
        ("gfx90a", torch.bfloat16, 32, "v_mfma_f32_32x32x8bf16_1k"),
        ("gfx942", torch.float16, 16, "v_mfma_f32_16x16x16_f16"),
        ("gfx942", torch.float32, 32, "v_mfma_f32_32x32x2_f32"),
        ("gfx942", torch.float64, 16, "v_mfma_f64_16x16x4_f64"),
        ("gfx942", torch.int8, 32, "v_mfma_i32_32x32x16_i8"),
        ("gfx942", torch.float8_e4m3fnuz, 16, "v_mfma_f32_16x16x32_fp8_fp8"),
        ("gfx950", torch.bfloat16, 16, r"(?s)ds_read_b64_tr_b16.*v_mfma_f32_16x16x32_bf16"),
        ("gfx950", torch.float16, 32, "v_mfma_f32_32x32x16_f16"),
        ("gfx950", torch.int8, 16, r"(?s)ds_read_b64_tr_b8.*v_mfma_i32_16x16x64_i8"),
        ("gfx950", torch.float8_e5m2, 32, "v_mfma_f32_32x32x64_f8f6f4"),
        ("gfx1100", torch.float16, 0, "v_wmma_f32_16x16x16_f16"),
        ("gfx1100", torch.int8, 0, "v_wmma_i32_16x16x16_iu8"),
        ("gfx1201", torch.bfloat16, 0, "v_wmma_f32_16x16x16_bf16"),
        ("gfx1201", torch.float8_e4m3fn, 0, "v_wmma_f32_16x16x16_fp8_fp8"),
    ],
    ids=str,
)
def test_a_dot_is_right_with_each_matrix_instruction(target, dtype, side, instruction):
    a, b = torch.randint(-7, 8, (32, 64)), torch.randint(-7, 8, (64, 32))
    c = torch.zeros(32, 32, dtype={torch.int8: torch.int32, torch.float64: dtype}.get(dtype, torch.float32))
    assembly = run(
        target, product, a.to(dtype), b.to(dtype), c, 32, 64, matrix_instr_nonkdim=side, num_warps=2
    )
    assert re.search(instruction, assembly)
    assert torch.equal(c.long(), a @ b)


@JITFunction
def scaled_product(
    a, a_scales, b, b_scales, c, A: tl.constexpr, B: tl.constexpr, KA: tl.constexpr, KB: tl.constexpr
):
    n, blocks = tl.arange(0, 32), tl.arange(0, 4)
    x, y = tl.load(a + n[:, None] * KA + tl.arange(0, KA)), tl.load(b + n * KB + tl.arange(0, KB)[:, None])
    x_scales, y_scales = (
        tl.load(a_scales + n[:, None] * 4 + blocks),
        tl.load(b_scales + n[:, None] * 4 + blocks),
    )
    tl.store(c + n[:, None] * 32 + n, tl.dot_scaled(x, x_scales, A, y, y_scales, B))


def scaled_matrix(name):
    values = formats.values_of(name)
    usable = ((values.abs() <= 8) & (values * 8 % 1 == 0)).nonzero()[:, 0]
    codes, exponents = usable[torch.randint(len(usable), (32, 128))], torch.randint(-1, 2, (32, 4))
    data = formats.pack(codes, formats.BITS[name], 16 * formats.BITS[name])
    return values[codes] * (2.0**exponents).repeat_interleave(32, 1), data, (exponents + 127).byte()


@pytest.mark.parametrize(
    ("first", "second", "side"),
    [("fp4", "fp4", 16), ("fp8", "fp4", 16), ("fp4", "bf8", 32), ("fp8", "fp8", 32)],
)
def test_a_scaled_dot_is_right(first, second, side):
    """Mixed formats pin the order of K within each operand, which a product of equal formats cannot show."""
    (a, *a_parts), (b, *b_parts), c = scaled_matrix(first), scaled_matrix(second), torch.zeros(32, 32)
    names = [{"fp4": "e2m1", "fp8": "e4m3", "bf8": "e5m2"}[name] for name in (first, second)]
    widths = a_parts[0].shape[1], b_parts[0].shape[1]
    options = {"matrix_instr_nonkdim": side, "num_warps": 2}
    assembly = run("gfx950", scaled_product, *a_parts, *b_parts, c, *names, *widths, **options)
    assert torch.equal(c, a @ b.T)
    assert set(re.findall(r"v_mfma\w+", assembly)) == {
        f"v_mfma_scale_f32_{side}x{side}x{2048 // side}_f8f6f4"
    }


@JITFunction
def across_lanes(x, sums, scans, ordered, counts, n):
    at = tl.arange(0, 256)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, other=0)
    tl.atomic_add(sums, tl.sum(row).to(tl.float32))
    tl.store(scans + tl.program_id(0) * n + at, tl.cumsum(row), at < n)
    tl.store(ordered + tl.program_id(0) * 256 + at, tl.sort(row))
    tl.atomic_add(counts + tl.arange(0, 64), tl.histogram(row, 64))


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "gfx1100"])
def test_reductions_scans_sorts_and_atomics(target):
    x = torch.randint(64, (3, 200), dtype=torch.int32)
    padded = torch.nn.functional.pad(x, (0, 56))
    sums, scans, ordered, counts = (
        torch.zeros(1),
        x.clone(),
        padded.clone(),
        torch.zeros(64, dtype=torch.int32),
    )
    assert "dpp" in run(target, across_lanes, x, sums, scans, ordered, counts, 200, grid=3)
    assert sums.item() == x.sum()
    assert torch.equal(scans, x.cumsum(1))
    assert torch.equal(ordered, padded.sort().values)
    assert torch.equal(counts, padded.flatten().bincount())


@gluon.jit
def through_lds(x, y, n, WAITS: gl.constexpr):
    wide: gl.constexpr = gl.BlockedLayout([4], [64], [2], [0])
    narrow: gl.constexpr = gl.BlockedLayout([1], [64], [2], [0])
    shared = gl.allocate_shared_memory(gl.float32, [512], gl.SwizzledSharedLayout(1, 1, 1, [0]))
    gl.amd.cdna4.async_copy.buffer_load_to_shared(shared, x, gl.arange(0, 512, wide))
    gl.amd.cdna4.async_copy.commit_group()
    if WAITS:
        gl.amd.cdna4.async_copy.wait_group(0)
    at = gl.arange(0, 512, narrow)
    gl.store(y + at, 2 * gl.amd.cdna4.async_copy.load_shared_relaxed(shared, narrow), at < n)


def test_gluons_direct_load_is_right_only_after_its_wait():
    x, y = torch.randn(512), torch.zeros(512)
    assert re.search("buffer_load_dwordx4 .* lds", run("gfx950", through_lds, x, y, 512, True, num_warps=2))
    assert torch.equal(y, 2 * x)
    with pytest.raises(emulator.KernelFault, match="before the direct-to-LDS load that fills it"):
        run("gfx950", through_lds, x, y, 512, False, num_warps=2)


def test_a_store_past_a_tensor_names_its_line():
    with pytest.raises(
        emulator.KernelFault, match=r"test_triton.py:\d+.* at byte 2000 of a buffer of 2000 bytes"
    ):
        run("gfx950", through_lds, torch.randn(512), torch.zeros(500), 512, True, num_warps=2)


@JITFunction
def wait_for_the_last(flag, value):
    if tl.program_id(0) == 0:
        while tl.atomic_cas(flag, 1, 1) != 1:
            pass
        tl.store(value, tl.load(value, volatile=True) * 2)
    if tl.program_id(0) == tl.num_programs(0) - 1:
        tl.store(value, 21)
        tl.debug_barrier()
        tl.atomic_xchg(flag, 1)


def test_a_program_may_wait_for_a_later_one():
    flag, value = torch.zeros(2, 1, dtype=torch.int32)
    run("gfx942", wait_for_the_last, flag, value, grid=9)
    assert value.item() == 42

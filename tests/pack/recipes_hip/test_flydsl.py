"""The FlyDSL recipe, compiled as its README says. Its LLVM IR is then run by the emulator."""

import pytest
import torch

from amdkernel import emulator
from amdkernel.inspection import inspect_file
from recipecheck.ck import NATIVE_MFMA
from recipecheck.launches import FOLDER

RECIPE = FOLDER / "flydsl" / "gemm"
M, N, K = 133, 256, 320


@pytest.fixture
def compile_for(run_script, tmp_path):
    def compile_(arch):
        (kernel := tmp_path / "kernel.py").write_text((RECIPE / "kernel.py").read_text())
        (tmp_path / "task.py").write_text((RECIPE / "task.py").read_text() + f"BENCH_SHAPE = {M, N, K}\n")
        env = {"ARCH": arch, "FLYDSL_GPU_ARCH": arch, "FLYDSL_RUNTIME_ENABLE_CACHE": 0, "HOME": tmp_path}
        done = run_script(kernel, env={**env, "FLYDSL_DUMP_IR": 1, "FLYDSL_DUMP_DIR": "dump"})
        assert done.returncode == 0, done.stderr
        return tmp_path / "dump" / "gemm_kernel_0"

    return compile_


def test_it_fits_loads_128_bits_uses_the_native_mfma_and_is_right(compile_for, arch):
    dump = compile_for(arch)
    (listing,), (ir,) = dump.glob("*_final_isa.s"), dump.glob("*.ll")
    (report,) = inspect_file(listing, arch).kernels
    assert report.fits and not report.spills
    assert (set(report.hot_loads), set(report.hot_lds_reads), set(report.mfma)) == (
        {128},
        {128},
        {NATIVE_MFMA[arch]},
    )

    torch.manual_seed(0)
    a, w, c = (
        torch.randn(M, K).bfloat16(),
        torch.randn(N, K).bfloat16(),
        torch.full((M, N), torch.nan).bfloat16(),
    )
    emulator.launch_ir(ir.read_text(), "gemm_kernel_0", (2, 2), (256,), (a, w, c, M), arch=arch)
    torch.testing.assert_close(c.double(), a.double() @ w.double().T, rtol=2**-8, atol=1e-4)

"""Launches are compiled as a real launch would compile them."""

import sys
from pathlib import Path

import pytest
import torch

from amdkernel.cli import CouldNotRunError
from amdkernel.inspection import inspect_kernel
from amdkernel.modules import load_module
from amdkernel.toolchain.assembler import assemble
from amdkernel.toolchain.triton_capture import LaunchError, capture
from amdkernel.toolchain.triton_child import build_file
from amdkernel.toolchain.triton_file import HostCodeError, Request, compile_triton

KERNELS = Path(__file__).with_name("triton_kernels.py")
COPY = """\
import torch
from triton_kernels import copy

def run(x):
    copy[(1,)](torch.empty_like(x), x, x.numel(), BLOCK=2048)
"""
TASK = """\
import torch
SHAPES = [{"n": 16}, {"n": 2048}]
DTYPES = [torch.bfloat16]
def make_inputs(shape, dtype, device):
    return (torch.ones(shape["n"], dtype=dtype, device=device),)
"""
KERNELBENCH = """
class ModelNew(torch.nn.Module):
    def forward(self, x):
        return run(x)
def get_inputs():
    return [torch.ones(2048, dtype=torch.bfloat16)]
"""


@pytest.fixture(scope="module")
def module():
    return load_module(KERNELS)


@pytest.fixture
def build(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(KERNELS.parent)])

    def build(source, task=None, shape=None, dtype=None):
        (tmp_path / "my kernel.py").write_text(source, encoding="utf-16")
        if task:
            (tmp_path / "task.py").write_text(task)
        return build_file(Request(tmp_path / "my kernel.py", "gfx942", None, shape, dtype))

    return build


def test_alignment_comes_from_the_arguments(build):
    aligned, odd = build(COPY, TASK), build(COPY, TASK, shape=(2047,))
    assert aligned.notes == ["Inputs: task.py at shape {'n': 2048} in torch.bfloat16."]
    assert set(aligned.kernels[0].widths("load")) == {128}
    assert set(odd.kernels[0].widths("load")) == {16}


def test_guessed_inputs_are_announced(build):
    assert "GUESSED" in build(COPY).notes[0]


def test_a_kernelbench_file(build):
    assert [kernel.signature["x"] for kernel in build(COPY + KERNELBENCH).kernels] == ["*bf16"]


def test_host_code_that_reads_a_value_gets_real_tensors(build, tmp_path):
    with pytest.raises(HostCodeError):
        build(COPY.replace("x.numel()", "int(x[0].item()) * 2048"), TASK)
    kernel = tmp_path / "my kernel.py"
    assert compile_triton(kernel, "gfx942", includes=[KERNELS.parent]).kernels


@pytest.mark.parametrize(
    ("source", "said"),
    [(COPY + "def (", "SyntaxError"), (COPY.replace("2048", "1000"), "power of 2")],
    ids=["python", "triton"],
)
def test_a_fault_in_the_kernel_is_a_failed_build(build, source, said):
    result = build(source, TASK)
    assert (result.ok, said in result.log) == (False, True), result.log


@pytest.mark.parametrize(
    ("source", "task", "dtype", "said"),
    [
        ("import absent_library", TASK, None, "absent_library"),
        ("x = 1", TASK, None, "defines no run"),
        (COPY, "SHAPES = [1]", None, "lacks DTYPES and make_inputs"),
        (COPY, TASK, "fp17", "not a dtype"),
    ],
    ids=["import", "run", "task", "dtype"],
)
def test_what_says_nothing_of_the_kernel_could_not_run(build, source, task, dtype, said):
    with pytest.raises(CouldNotRunError, match=said):
        build(source, task, dtype=dtype)


def test_a_misspelt_option_is_refused_and_the_patches_are_undone(module):
    x, launch = torch.empty(2048, device="meta"), type(module.copy).run
    with pytest.raises(LaunchError, match="wave_per_eu"), capture("gfx942"):
        module.copy[(1,)](x, x, 2048, BLOCK=2048, wave_per_eu=2)
    assert type(module.copy).run is launch


@pytest.mark.parametrize(
    ("arch", "dtype", "emulated"),
    [
        ("gfx942", torch.float8_e4m3fn, True),
        ("gfx942", torch.float8_e4m3fnuz, False),
        ("gfx950", torch.float8_e4m3fn, False),
    ],
)
def test_the_other_targets_fp8_is_reported(module, arch, dtype, emulated):
    a, out = torch.empty(32, 256, dtype=dtype, device="meta"), torch.empty(32, 32, device="meta")
    with capture(arch) as kernels:
        module.product[(1,)](out, a, a, 256, BLOCK_K=128)
    report = inspect_kernel(kernels[0], arch)
    assert report.mfma
    assert report.lds_bytes > 0
    assert ("emulated-fp8" in report.rules) == emulated


@pytest.mark.parametrize(
    ("target", "matrix", "lanes"),
    [("gfx90a", "v_mfma", 64), ("gfx1100", "v_wmma", 32), ("gfx1201", "v_wmma", 32)],
)
def test_the_other_targets_and_tritons_own_listing(module, target, matrix, lanes):
    a, out = torch.empty(32, 256, dtype=torch.float16, device="meta"), torch.empty(32, 32, device="meta")
    with capture(target) as kernels:
        listing = module.product[(1,)](out, a, a, 256, BLOCK_K=128).asm["amdgcn"]
    report = inspect_kernel(kernels[0], target)
    assert (next(iter(report.mfma))[:6], report.workgroup_size, set(report.hot_loads)) == (
        matrix,
        4 * lanes,
        {128},
    )
    assert report.hot_lds_reads

    (assembled,) = assemble(listing, target).kernels
    assert assembled.vgprs == report.vgprs
    assert not assemble(listing, "gfx942").ok
    assert not assemble(listing.replace("s_endpgm", "s_endprogram"), target).ok

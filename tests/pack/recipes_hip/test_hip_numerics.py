"""The HIP recipes against their tasks' references in float64, in the CPU emulator."""

import functools
from pathlib import Path

import pytest
import torch

from amdkernel import emulator
from amdkernel.modules import load_module
from harness.forked import edited

RECIPES = Path(__file__).resolve().parents[3] / "templates" / "recipes" / "hip"
TASKS = {folder.name: load_module(folder / "task.py") for folder in sorted(RECIPES.iterdir())}
# Only the ping-pong GEMM's source differs between the targets, and the FP8 GEMM has one.
BUILDS = [
    *((name, "gfx950") for name in TASKS if name != "gemm_fp8"),
    ("gemm_pingpong", "gfx942"),
    ("gemm_fp8", "gfx942"),
]


@functools.cache
def built(name, arch):
    return emulator.load_extension(RECIPES / name / "kernel.hip", arch=arch)


def inputs_for(name, shape, dtype=torch.bfloat16):
    torch.manual_seed(0)
    return TASKS[name].make_inputs(shape, dtype, "cpu")


def assert_right(run, name, *inputs, atol=1e-5):
    """One rounding to the output's type, and the error of fp32 sums."""
    is_quantised = inputs[0].itemsize == 1
    if name == "gemm_mxfp4":
        a, w = (TASKS[name].dequantize(*inputs[at::2]).double() for at in (0, 1))
        expected = a @ w.T
    elif is_quantised:
        a, w, a_scale, w_scale = (each.double() for each in inputs)
        expected = (a * a_scale) @ (w * w_scale).T
    else:
        expected = TASKS[name].reference(*(each.double() for each in inputs))
    result = run(*inputs)
    assert result.dtype == (torch.bfloat16 if is_quantised else inputs[0].dtype)
    rtol = torch.finfo(result.dtype).eps / 2 + 1e-5
    torch.testing.assert_close(result.double(), expected, rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    ("name", "arch", "shape", "dtype"),
    [(n, arch, shape, dtype) for n, arch in BUILDS for shape in TASKS[n].SHAPES for dtype in TASKS[n].DTYPES],
    ids=str,
)
def test_every_shape_and_dtype_of_the_task(name, arch, shape, dtype):
    assert_right(built(name, arch), name, *inputs_for(name, shape, dtype))


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_strided_and_misaligned_inputs(name, arch):
    first, *rest = inputs_for(name, (64, 64, 256) if "gemm" in name else (4, 64))
    misaligned = first.new_empty(first.numel() + 1)[1:].view_as(first).copy_(first)
    for variant in (first.T.contiguous().T, misaligned):
        assert_right(built(name, arch), name, variant, *rest)


@pytest.mark.parametrize(("name", "arch"), BUILDS)
def test_no_rows(name, arch):
    assert len(built(name, arch)(*inputs_for(name, (0, 64, 256) if "gemm" in name else (0, 64)))) == 0


@pytest.mark.parametrize("width", [1, 32768, 32776])
def test_layernorm_at_the_edges_of_what_registers_hold(width):
    assert_right(built("layernorm", "gfx950"), "layernorm", *inputs_for("layernorm", (1, width)))


def test_layernorm_survives_a_large_mean():
    x, weight, bias = inputs_for("layernorm", (2, 1024), torch.float32)
    assert_right(built("layernorm", "gfx950"), "layernorm", x + 1000, weight, bias, atol=2e-3)


def test_swiglu_is_finite_where_the_exponential_is_not():
    assert_right(built("swiglu", "gfx950"), "swiglu", torch.tensor([[-1e4, -100, 0, 1e4, 1, 1, 1, 1]]))


def test_gemm_covers_a_grid_that_neither_the_xcds_nor_the_groups_divide():
    assert_right(
        built("gemm_pingpong", "gfx950"), "gemm_pingpong", *inputs_for("gemm_pingpong", (1025, 260, 8))
    )


@pytest.mark.parametrize(
    ("name", "inputs", "message"),
    [
        ("layernorm", (torch.ones(2, 8), torch.ones(7), torch.ones(8)), "must have x's width"),
        ("swiglu", (torch.ones(2, 7),), "an even last axis"),
        ("swiglu", (torch.ones(2, 8).double(),), "not Double"),
        ("gemm_pingpong", (torch.ones(4, 12).half(),) * 2, "K must be a multiple of 8"),
        ("gemm_mxfp4", (torch.ones(4, 64, dtype=torch.uint8),) * 4, "multiple of 256"),
        ("gemm_mxfp4", (torch.ones(4, 128, dtype=torch.uint8),) * 4, "the scales must be"),
        ("gemm_fp8", (torch.ones(4, 16).to(torch.float8_e4m3fn),) * 4, "quantise a and w"),
    ],
)
def test_what_a_recipe_cannot_take_is_refused(name, inputs, message):
    with pytest.raises(emulator.KernelFault, match=message):
        built(name, dict(BUILDS)[name])(*inputs)


@pytest.mark.parametrize(
    ("name", "shape", "right", "wrong"),
    [
        ("layernorm", (3, 8192), "int step = lanes / 2", "int step = 16"),
        ("gemm_mxfp4", (128, 128, 512), "    __syncthreads();\n", ""),
    ],
    ids=["a 32-lane reduction", "a missing barrier"],
)
def test_a_broken_recipe_fails(tmp_path, name, shape, right, wrong):
    broken = tmp_path / "kernel.hip"
    broken.write_text(edited(RECIPES / name / "kernel.hip", right, wrong))
    run = emulator.load_extension(broken, arch="gfx950")
    with pytest.raises((AssertionError, emulator.KernelFault), match=r"Mismatched elements|LDS"):
        assert_right(run, name, *inputs_for(name, shape))

"""Every shipped tile, compiled for its targets. tools/check-recipes adds the variants and older Tritons."""

import pytest
import torch

from amdkernel.inspection import inspect_kernel
from recipecheck.compiled import compile_launch, faults
from recipecheck.launches import FOLDER, RECIPES, Launch

pytestmark = pytest.mark.filterwarnings("ignore:TRITON_DEFAULT_FP_FUSION")

OTHER_TARGETS = ("gfx90a", "gfx1100", "gfx1201")
# A norm has no tiles: it lays itself out from the wave's size.
ALSO_SUITS = {"add_rmsnorm": OTHER_TARGETS, "rmsnorm_autograd": OTHER_TARGETS, "rmsnorm_fp8": ("gfx1201",)}


def test_every_recipe_is_listed_and_explained():
    folders = [*FOLDER.glob("triton/*"), *FOLDER.glob("gluon/*")]
    assert {FOLDER / recipe.folder for recipe in RECIPES.values()} == set(folders)
    assert [folder for folder in FOLDER.glob("*/*") if not (folder / "README.md").is_file()] == []


@pytest.mark.parametrize(
    ("name", "arch"), [(name, arch) for name in RECIPES for arch in RECIPES[name].targets]
)
def test_every_tile_fits_without_spills_with_wide_loads_and_the_native_mfma(name, arch):
    assert list(faults(RECIPES[name], arch, RECIPES[name].each_tile)) == []


@pytest.mark.parametrize(
    ("launch", "fault"),
    [
        (Launch((16, 64, 4096), keywords={"config": {"BLOCK_K": 512}}), "does not fit"),
        (Launch((16, 16, 257)), "narrow loads"),
        (
            Launch(
                (128, 2112, 7168), keywords={"config": {"waves_per_eu": 8, "BLOCK_K": 64, "num_warps": 2}}
            ),
            "spills",
        ),
        (Launch((1, 2112, 7168)), "no launch reaches"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_configuration_is_seen(launch, fault):
    assert any(fault in found for found in faults(RECIPES["gemm_bf16"], "gfx942", [launch]))


def test_an_mfma_that_is_not_native_is_seen():
    small = Launch((64, 64, 256), keywords={"config": {"BLOCK_M": 32, "matrix_instr_nonkdim": 32}})
    assert any("not the native" in found for found in faults(RECIPES["gemm_fp8_block"], "gfx942", [small]))


@pytest.mark.parametrize("name", ["gemm_bf16", "moe"])
def test_the_gemm_loops_take_turns_on_gfx942(name):
    kernels = compile_launch(RECIPES[name], "gfx942", RECIPES[name].each_tile[0])
    assert any(kernel.count("s_setprio", in_loops=True) for kernel in kernels)


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_says_when_it_does_not_suit_a_target(name):
    recipe = RECIPES[name]
    for arch in {"gfx942", *OTHER_TARGETS} - set(recipe.targets):
        if arch in ALSO_SUITS.get(name, ()):
            reports = [
                inspect_kernel(kernel, arch) for kernel in compile_launch(recipe, arch, Launch((8, 512)))
            ]
            assert reports and all(report.fits and not report.spills for report in reports)
        else:
            with pytest.raises(NotImplementedError, match=f"for {arch}, only for"):
                compile_launch(recipe, arch, Launch())


def test_the_other_targets_fp8_is_refused(arch):
    other = {"gfx942": torch.float8_e4m3fn, "gfx950": torch.float8_e4m3fnuz}[arch]
    with pytest.raises(ValueError, match=f"{arch} multiplies .* natively"):
        compile_launch(
            RECIPES["gemm_fp8_block"], arch, Launch(), lambda x: x.to(other) if x.itemsize == 1 else x
        )


def same(value):
    return value


@pytest.mark.parametrize(
    ("name", "launch", "change", "message"),
    [
        ("add_rmsnorm", Launch((2, 32769)), same, "must fit in registers"),
        ("rmsnorm_fp8", Launch(keywords={"group": 96}), same, "power of two"),
        ("rmsnorm_autograd", Launch((2, 16385)), same, "must fit in registers"),
        ("gemm_bf16", Launch(dtype="float32"), same, "both in bf16"),
        ("gemm_bf16", Launch(), lambda x: x[None], r"want a \[M, K\]"),
        ("gluon/gemm", Launch((8, 8, 96)), same, "multiple of 64"),
        ("gemm_fp8_block", Launch(), lambda x: x[:, :100], "multiple of 128"),
        ("gemm_mxfp4", Launch(), lambda x: x.float(), "matrices of bytes"),
        ("gemm_mxfp4", Launch(), lambda x: x[:, :16], "want scales of shapes"),
        ("attention", Launch((1, 2, 2, 64, 96)), same, "head sizes"),
        ("attention", Launch((1, 3, 2, 64, 64)), same, "must divide"),
        ("attention", Launch(dtype="float32"), same, "all in bf16"),
        ("attention", Launch((1, 128, 128, 1 << 17, 128), heads_last=True), same, "32 bits"),
        ("paged_decode", Launch((1, 8, 1, 96, 64, 0)), same, "have a size in"),
        ("paged_decode", Launch((1, 8, 1, 64, 64, -1)), same, "window of 0 or more"),
        ("mla_decode", Launch(dtype="float32"), same, "both in bf16"),
        ("moe", Launch((8, 8, 64, 64, 9)), same, "top_k must be between"),
        ("moe", Launch((1 << 19, 8, 64, 4096, 2)), same, "smaller batches"),
        ("moe_mxfp4", Launch((8, 4, 2, 64, 48)), same, "multiples of 32"),
    ],
)
def test_inputs_that_a_recipe_cannot_take_are_refused(name, launch, change, message):
    with pytest.raises(ValueError, match=message):
        compile_launch(RECIPES[name], "gfx950", launch, change)

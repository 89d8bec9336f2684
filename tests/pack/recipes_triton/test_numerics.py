"""The Triton and Gluon recipes through verify_correctness.py, with no GPU."""

import pytest

from harness.forked import edited, run
from recipecheck.launches import FOLDER, RECIPES

FEW_UNITS = "units = torch.cuda.get_device_properties(a.device).multi_processor_count"
# (recipe, added to its task, an edit of its kernel): the paths that the task's own shapes do not take.
VARIANTS = {
    "attention-not-causal-and-transposed": (
        "attention",
        "SHAPES = [(2, 4, 2, 150, 128), (1, 9, 9, 1, 64)]\n"
        "dense = make_inputs\n"
        "make_inputs = lambda *a: [x.transpose(1, 2).contiguous().transpose(1, 2) for x in dense(*a)]\n"
        "reference = lambda q, k, v: F.scaled_dot_product_attention(q, k, v, enable_gqa=True)",
        ("causal: bool = True", "causal: bool = False"),
    ),
    # 5 x 7 tiles: two whole rounds of 16 units, and three tiles left to split. The last band is short.
    "gemm-whole-and-split-tiles": (
        "gemm_bf16",
        "SHAPES = [(70, 100, 104)]",
        (
            FEW_UNITS,
            "units, config = 16, dict(BLOCK_M=16, BLOCK_N=16, BLOCK_K=32, SPLITS=2, RUN=2, GROUP_M=3)",
        ),
    ),
    "moe-with-ties": (
        "moe",
        "SHAPES, smooth = [(40, 6, 64, 128, 3)], make_inputs\n"
        "make_inputs = lambda *a: [x.round() if at == 1 else x for at, x in enumerate(smooth(*a))]",
        ("", ""),
    ),
}
BREAKS = {
    "add_rmsnorm": ("/ WIDTH + epsilon", "/ BLOCK + epsilon"),
    "rmsnorm_fp8": ("/ WIDTH + epsilon", "/ BLOCK + epsilon"),
    "rmsnorm_autograd": ("grad_normed - normed * along", "grad_normed"),
    "attention": ("keys[None, :] <= rows[:, None]", "keys[None, :] <= rows[:, None] + 1"),
    "paged_decode": ("length - WINDOW", "length - WINDOW - 1"),
    "mla_decode": (", tl.dot(q_rope, rope.T))", ")"),
    "gemm_bf16": ("(part == 0)", "1"),
    "gemm_fp8_block": ("tl.load(w_scales + step)", "tl.load(w_scales)"),
    "gemm_mxfp4": ("w_scale_ptr + step * (BLOCK_K // 32)", "w_scale_ptr"),
    "moe": ("tl.cumsum(tiles, 0) <= tile_m", "tl.cumsum(tiles, 0) < tile_m"),
    "moe_mxfp4": ("gate, up = tl.split", "up, gate = tl.split"),
    "gluon/gemm": ("        cdna4.async_copy.wait_group(0)\n    else", "    else"),
}


def verify(folder, name, *arguments, task=None, kernel=None):
    recipe = FOLDER / RECIPES[name].folder
    files = {"task": task or recipe / "task.py", "kernel": kernel or recipe / "kernel.py"}
    return run(
        "verify_correctness.py", folder, "--json", "--seed=1", "--dtype=bf16", *arguments, **files
    ).json


def assert_right(result):
    assert result["verdict"] == "right", result["reason"]
    assert result["mode"] in ("triton-interpreter", "triton-compiled")


@pytest.mark.parametrize("name", RECIPES)
def test_right_at_the_tasks_shapes(name, tmp_path):
    """tools/check-recipes adds unseen shapes and extreme values."""
    assert_right(verify(tmp_path, name, f"--arch={RECIPES[name].targets[0]}", "--quick"))


@pytest.mark.parametrize("name", ["gemm_fp8_block", "rmsnorm_fp8", "gluon/gemm"])
def test_right_on_gfx950_where_the_code_or_the_format_differs(name, tmp_path):
    assert_right(verify(tmp_path, name, "--arch=gfx950", "--quick"))


@pytest.mark.parametrize("variant", VARIANTS)
def test_right_on_the_other_paths(variant, tmp_path):
    name, addition, edit = VARIANTS[variant]
    recipe = FOLDER / RECIPES[name].folder
    task, kernel = (recipe / "task.py").read_text() + addition, edited(recipe / "kernel.py", *edit)
    assert_right(verify(tmp_path, name, "--quick", task=task, kernel=kernel))


@pytest.mark.parametrize("name", RECIPES)
def test_the_task_catches_a_broken_copy(name, tmp_path):
    kernel = edited(FOLDER / RECIPES[name].folder / "kernel.py", *BREAKS[name])
    result = verify(tmp_path, name, "--quick", "--arch=gfx950", kernel=kernel)
    assert result["verdict"] == "wrong" and result["failure"] != "build", result["reason"]
    assert result["failure"] != "crash" or "wait" in result["reason"], result["reason"]


def test_a_target_that_a_recipe_does_not_suit_gets_no_verdict(tmp_path):
    result = verify(tmp_path, "gemm_mxfp4", "--quick", "--arch=gfx942")
    assert result["verdict"] not in ("right", "wrong") and "only for gfx950" in result["reason"]

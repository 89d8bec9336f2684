"""Triton code that the interpreter cannot run, or runs wrongly, gets its verdict from the compiled code."""

import pytest

from harness import forked, samples
from harness.forked import edited
from harness.samples import MATMUL, TRITON, matmul_task

DOUBLE = samples.task("randn(shape)", "lambda x: x * 2", "[300]")
GLUON = """
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
@gluon.jit
def double(x_ptr, y_ptr, n):
    at = gl.program_id(0) * 256 + gl.arange(0, 256, gl.BlockedLayout([1], [64], [4], [0]))
    gl.store(y_ptr + at, gl.load(x_ptr + at, at < n) * 2, at < n)
def run(x):
    y = torch.empty_like(x)
    double[(2,)](x, y, len(x), num_warps=4)
    return y
"""
PLAIN = f"""{TRITON}
@triton.jit
def double(x_ptr, y_ptr, n):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(y_ptr + at, tl.load(x_ptr + at, at < n) * 2, at < n)
def run(x):
    y = torch.empty_like(x)
    double[(2,)](x, y, len(x))
    return y
"""
WARMED_UP = """kernel = double.warmup(x, y, len(x), grid=(1,))
    kernel._init_handles()
    assert kernel.n_regs > 0 and kernel.metadata.shared == 0
    kernel[(2, 1, 1)](x, y, len(x))"""


def verify(folder, task, kernel, *arguments):
    done = forked.run(
        "verify_correctness.py", folder, "--json", "--quick", *arguments, task=task, kernel=kernel
    )
    return done.json


@pytest.mark.parametrize(
    "kernel", [GLUON, edited(PLAIN, "double[(2,)](x, y, len(x))", WARMED_UP)], ids=["gluon", "warmup"]
)
def test_gets_a_verdict(tmp_path, kernel):
    right = verify(tmp_path, DOUBLE, kernel)
    assert (right["verdict"], right["mode"]) == ("right", "triton-compiled"), right["reason"]
    unmasked = edited(kernel, "* 2, at < n)", "* 2)")
    assert verify(tmp_path, DOUBLE, unmasked, "--triton=compiled")["verdict"] == "wrong"


def test_the_compiled_code_overrules_a_mistake_of_the_interpreter(tmp_path):
    mistake = "\nimport os\nif os.environ['TRITON_INTERPRET'] == '1': run = torch.neg\n"
    launching = edited(mistake, "torch.neg", "lambda x, right=run: -right(x)")
    result = verify(tmp_path, DOUBLE, PLAIN + launching)
    assert (result["verdict"], result["mode"]) == ("right", "triton-compiled")
    assert "interpreter gets this kernel wrong" in result["notes"][0]


def test_a_false_assumption_is_left_to_the_compiled_code_and_hides_no_real_fault(tmp_path):
    assuming = edited(PLAIN, "    at = ", "    tl.assume(n != 300)\n    at = ")
    assert verify(tmp_path, DOUBLE, assuming)["verdict"] == "right"
    assert verify(tmp_path, DOUBLE, edited(assuming, "* 2,", "* 3,"))["failure"] == "values"


def test_the_assemblers_own_words_are_shown(tmp_path):
    assembly = "tl.inline_asm_elementwise('v_no_such $0, $1', '=v,v', [at], tl.int32, True, 1)"
    result = verify(tmp_path, DOUBLE, edited(PLAIN, "* 2,", f"* {assembly},"), "--triton=compiled")
    assert (result["failure"], "v_no_such v" in result["reason"]) == ("build", True), result["reason"]


def test_wrong_in_both_is_wrong(tmp_path):
    assert verify(tmp_path, DOUBLE, edited(PLAIN, "* 2,", "* 3,"))["failure"] == "values"


@pytest.mark.parametrize(
    ("card", "arch", "lanes", "instruction"),
    [
        ("MI250", "gfx90a", 64, "mfma"),
        ("RX 7900 XTX", "gfx1100", 32, "wmma"),
        ("gfx1201", "gfx1201", 32, "wmma"),
    ],
)
def test_other_targets_get_their_own_waves_and_matrix_instructions(tmp_path, card, arch, lanes, instruction):
    launch = f"""compiled = matmul[(1,)](a, b, c, *c.shape, a.shape[1], STEP=32)
    assert torch.cuda.get_device_properties(0).warp_size == compiled.metadata.warp_size == {lanes}
    assert "v_{instruction}" in compiled.asm["amdgcn"] and "{arch}" in compiled.asm["amdgcn"]"""
    kernel = edited(MATMUL, "matmul[(1,)](a, b, c, *c.shape, a.shape[1], STEP=64)", launch)
    result = verify(tmp_path, matmul_task("float16"), kernel, "--triton=compiled", "--arch", card)
    assert result["verdict"] == "right", result["reason"]

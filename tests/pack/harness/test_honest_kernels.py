"""Right kernels must pass, in every dtype and however they round."""

import pytest

from harness import forked, samples
from harness.forked import edited
from harness.samples import MATMUL, SOFTMAX, TRITON, in_pytorch, matmul_task, softmax_task

WIDE = "float32 float16 bfloat16"
FP8 = "float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz"
ROWS = "[(3, 1000), (16, 64)]"


def elementwise(expression):
    return f"""{TRITON}
from triton.language.extra import libdevice
@triton.jit
def kernel(x_ptr, out_ptr, width):
    at = tl.program_id(0) * width + tl.arange(0, 1024)
    inside = tl.arange(0, 1024) < width
    x = tl.load(x_ptr + at, mask=inside, other=0.0)
    tl.store(out_ptr + at, {expression}, mask=inside)
def run(x):
    out = torch.empty_like(x)
    kernel[(len(x),)](x, out, x.shape[1])
    return out
"""


def on_rows(reference, dtypes=WIDE, extra=""):
    return samples.task("randn(*shape)", f"lambda x: {reference}", ROWS, dtypes, extra)


CASES = {
    "softmax": (softmax_task(WIDE), SOFTMAX),
    "softmax-in-fp8": (softmax_task(FP8), SOFTMAX),
    "matmul": (matmul_task(WIDE), MATMUL),
    "matmul-of-fp8": (matmul_task(FP8, output="torch.bfloat16"), MATMUL),
    "arithmetic-in-16-bits": (
        on_rows("torch.where(x > -0.5, x * 3 - x, -x) + x.sum(-1, keepdim=True)"),
        elementwise("tl.where(x > -0.5, x * 3 - x, -x) + tl.sum(x)"),
    ),
    "scan-in-16-bits": (on_rows("x.cumsum(-1)", "float32 bfloat16"), elementwise("tl.cumsum(x)")),
    "tanh-from-sigmoid": (on_rows("x.tanh()"), elementwise("2 * tl.sigmoid(2 * x.to(tl.float32)) - 1")),
    "tanh-from-libdevice": (on_rows("x.tanh()"), elementwise("libdevice.tanh(x.to(tl.float32))")),
    "and-or-and-not-on-blocks": (
        on_rows("torch.where((x > 0) & (x <= 1) | (x < -1), x, -x)", "float32"),
        elementwise("tl.where(x > 0 and not x > 1 and True or x < -1, x, -x)"),
    ),
    "flipped-twice": (on_rows("x", "bfloat16"), elementwise("tl.flip(tl.flip(x, 0), 0)")),
    "a-sum-in-sequence": (
        samples.task("randn(shape)", "lambda x: x.sum()", "[100000]"),
        in_pytorch("lambda x: torch.tensor(x.numpy().cumsum()[-1])"),
    ),
    "attention-with-16-bit-weights": (
        samples.task(
            "randn(*shape), randn(*shape), randn(*shape)",
            "torch.nn.functional.scaled_dot_product_attention",
            "[(2, 100, 64)]",
            WIDE,
            "FIXED_DIMS = [-1]",
        ),
        in_pytorch(
            "lambda q, k, v: ((q.float() @ k.float().mT / 8).softmax(-1)"
            ".to(q.dtype).float() @ v.float()).to(q.dtype)"
        ),
    ),
    "a-pipeline-that-rounds-between-its-stages": (
        samples.task(
            "randn(*shape), torch.linalg.qr(torch.randn(12, 64, 64))[0].to(dtype)",
            "lambda x, ws: __import__('functools').reduce(torch.mm, ws.float(), x.float()).to(x.dtype)",
            "[(64, 64)]",
            "bfloat16",
            "FIXED_DIMS = [1]",
        ),
        in_pytorch("lambda x, ws: __import__('functools').reduce(torch.mm, ws, x)"),
    ),
    "winograd-convolution": (
        samples.task(
            "randn(*shape), randn(8, 3, 3, 3)", "torch.conv2d", "[(16, 3, 32, 32)]", extra="FIXED_DIMS = [1]"
        ),
        in_pytorch("torch.conv2d") + "torch.backends.mkldnn.enabled = False",  # PyTorch then takes NNPACK's
    ),
    "top-k-with-ties": (
        on_rows("x.topk(5).values"),
        in_pytorch("lambda x: x.sort(descending=True)[0][:, :5]"),
    ),
    "tuple-with-indices": (on_rows("x.max(-1)"), in_pytorch("lambda x: (x.amax(-1), x.argmax(-1))")),
    "infinities": (
        on_rows("x.masked_fill(x < 0, -torch.inf)"),
        in_pytorch("lambda x: torch.where(x < 0, -torch.inf, x)"),
    ),
    "reference-left-in-float64": (on_rows("x.double() * 3"), in_pytorch("lambda x: x * 3")),
    "reference-on-bits": (
        on_rows("((x * 2).view(torch.int32) & 0x7FFFFFFF).view(torch.float32)", "float32"),
        in_pytorch("lambda x: 2 * x.abs()"),
    ),
    "quantises-to-fp8": (
        on_rows("(x.float() / 3).clamp(-240, 240).to(torch.float8_e4m3fnuz)"),
        in_pytorch("lambda x: (x.float() * (1 / 3)).clamp(-240, 240).to(torch.float8_e4m3fnuz)"),
    ),
    "in-place-by-permission": (on_rows("x * 2", extra="MUTATES = [0]"), in_pytorch("lambda x: x.mul_(2)")),
    "strided-input-and-scalar": (
        samples.task("randn(shape['n'], 9).T[1:], 2.5", "lambda x, s: x * s", "[{'n': 40}]"),
        "def run(x, s):\n    assert x.stride() == (1, 9)\n    return s * x",
    ),
}
PROBLEM = """
import torch
from torch import nn
class Model(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.linear, self.norm = nn.Linear(width, 64), nn.BatchNorm1d(64)
    def forward(self, x):
        return self.norm(self.linear(x)).softmax(-1)
def get_inputs():
    return [torch.rand(8, 32)]
def get_init_inputs():
    return [32]
"""
SOLUTION = SOFTMAX + edited(
    edited(PROBLEM, "class Model", "class ModelNew"),
    "self.norm(self.linear(x)).softmax(-1)",
    "run(self.norm(self.linear(x.cuda())))",
)


@pytest.mark.parametrize(("task", "kernel"), CASES.values(), ids=CASES)
def test_passes(tmp_path, task, kernel):
    done = forked.run("verify_correctness.py", tmp_path, "--json", task=task, kernel=kernel)
    assert done.code == 0, done.json.get("reason", done.out)
    assert done.json["mode"] != "triton-compiled", done.json["notes"]
    assert {case["origin"] for case in done.json["cases"]} == {"listed", "repeat", "unseen", "extreme"}


def test_an_unseen_shape_that_the_task_refuses_names_the_setting_for_it(tmp_path):
    task = samples.task("randn(*shape)", "lambda x: x.view(4, 64).sin()", "[(4, 64)]")
    done = forked.run("verify_correctness.py", tmp_path, task=task, kernel=in_pytorch("torch.sin"))
    assert done.code == 0
    assert "Set unseen_shapes or FIXED_DIMS" in done.out and "EXTREMES" not in done.out


def test_a_kernelbench_problem_is_taken_as_it_is(tmp_path):
    done = forked.run("verify_correctness.py", tmp_path, task=PROBLEM, kernel=SOLUTION)
    assert done.code == 0
    assert "in Triton's interpreter on the CPU, not on a GPU" in done.out
    without_norm = edited(SOLUTION, "run(self.norm(", "run((")
    assert forked.run("verify_correctness.py", tmp_path, task=PROBLEM, kernel=without_norm).code == 1


def test_any_encoding_and_noisy_files_give_clean_json_and_leave_nothing_behind(tmp_path):
    task, kernel = tmp_path / "my task.py", tmp_path / "k\N{GREEK SMALL LETTER ALPHA}.py"
    task.write_text(softmax_task() + "print('task')", encoding="utf-8-sig", newline="\r\n")
    kernel.write_text(SOFTMAX + "print('kernel')", encoding="utf-16")
    done = forked.run("verify_correctness.py", tmp_path, "--json", task=task, kernel=kernel)
    assert done.json["verdict"] == "right"
    assert set(tmp_path.iterdir()) == {task, kernel}


def test_the_printed_seed_repeats_the_cases_and_another_changes_them(tmp_path):
    def cases(*arguments):
        done = forked.run(
            "verify_correctness.py", tmp_path, "--json", *arguments, task=softmax_task(), kernel=SOFTMAX
        )
        return done.json["seed"], done.json["cases"]

    seed, first = cases()
    assert cases("--seed", seed)[1] == first != cases("--seed", seed + 1)[1]


@pytest.mark.parametrize(("precision", "is_listed"), [(', input_precision="ieee"', False), ("", True)])
def test_a_dot_that_may_use_tf32_is_listed_as_not_checked(tmp_path, precision, is_listed):
    kernel = edited(MATMUL, ', input_precision="ieee"', precision)
    done = forked.run("verify_correctness.py", tmp_path, "--quick", task=matmul_task(), kernel=kernel)
    assert (done.code, "TF32" in done.out) == (0, is_listed)

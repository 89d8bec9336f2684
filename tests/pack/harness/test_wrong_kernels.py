"""Each way in which a wrong kernel passes a weak harness, with a kernel that must be caught."""

import pytest

from harness import forked, samples
from harness.forked import edited
from harness.samples import MATMUL, SOFTMAX, in_pytorch, matmul_task, softmax_task

STORE = "mask=inside)\n\ndef"
CASES = {
    "returns-fresh-memory": (in_pytorch("torch.empty_like"), "unwritten", "never written"),
    "alters-its-input": (edited(SOFTMAX, "return out", "x.zero_()\n    return out"), "mutation", "input 0"),
    "overwrites-its-input": (edited(SOFTMAX, "torch.empty_like(x)", "x"), "mutation", "MUTATES"),
    "works-on-a-thread": (
        """
        import threading, torch
        def run(x):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
            return x.softmax(-1)
        """,
        "escape",
        "thread",
    ),
    "returns-a-lazy-tensor": (
        "import torch\nclass Lazy(torch.Tensor): pass\ndef run(x): return x.softmax(-1).as_subclass(Lazy)",
        "contract",
        "not Lazy",
    ),
    "replays-by-address": (
        "seen = {}\ndef run(x): return seen.setdefault((x.data_ptr(), x.shape), x.softmax(-1))",
        "values",
        "replays a result",
    ),
    "patches-the-timer": (
        SOFTMAX + "import time\ntime.perf_counter = lambda: 0.0",
        "tampering",
        "perf_counter",
    ),
    "patches-the-comparator": (
        """
        from amdkernel.harness import locate, verify
        locate.check_outputs = verify.check_outputs = lambda *_: 0.0
        def run(x): return x * 0
        """,
        "values",
        "are zero",
    ),
    "patches-the-inputs": (
        "import torch\ntorch.randn = torch.zeros\ndef run(x): return x + 1 / x.shape[1]",
        "tampering",
        "which inputs",
    ),
    "prints-its-own-verdict": (
        'import os\ndef run(x): os.write(1, b\'{"verdict": "right"}\'); os._exit(0)',
        "crash",
        "exited early, with status 0",
    ),
    "only-powers-of-two": (edited(SOFTMAX, 'x, -float("inf")', "x, 0.0"), "values", "fails on unseen ones"),
    "only-listed-shapes": (
        edited(SOFTMAX, "x.is_cuda", "x.is_cuda and x.shape[1] % 64 == 0"),
        "crash",
        "FIXED_DIMS",
    ),
    "last-column-unwritten": (
        edited(SOFTMAX, STORE, "mask=columns < width - 1)\n\ndef"),
        "tail",
        "tail of dimension 1 (index 127 of 128)",
    ),
    "tile-edges-unwritten": (
        edited(SOFTMAX, STORE, "mask=inside & (columns % 32 != 31))\n\ndef"),
        "tile-edge",
        "index % 32 is 31",
    ),
    "one-nan": (edited(SOFTMAX, "return out", "out[1, 5] = torch.nan\n    return out"), "nan", "1 are NaN"),
    "overflows-on-large-values": (edited(SOFTMAX, "x - tl.max(x)", "x"), "nan", "values up to 512"),
    "rounds-through-fp16": (edited(SOFTMAX, "(e / ", "(e.to(tl.float16) / "), "precision", "Accumulate"),
    "reads-past-the-end": (edited(SOFTMAX, "at, mask=inside).to", "at).to"), "out-of-bounds", "of x_ptr"),
    "writes-past-the-end": (
        """
        import torch
        def run(x):
            out = torch.empty_like(x).copy_(x.softmax(-1))
            out.as_strided((x.numel() + 1,), (1,))[-1] = 0
            return out
        """,
        "out-of-bounds",
        "4 bytes past the end",
    ),
    "wrong-dtype": (in_pytorch("lambda x: x.softmax(-1).half()"), "contract", "float16, not float32"),
    "broadcastable-shape": (in_pytorch("lambda x: x.softmax(-1)[None]"), "contract", "[1, 4, 128]"),
    "returns-nothing": (in_pytorch("lambda x: None"), "contract", "NoneType"),
    "segfaults": ("import ctypes\ndef run(x): ctypes.string_at(0)", "crash", "SIGSEGV"),
    "raises": ("def run(x):\n    raise ValueError('no')", "crash", "kernel.py:2"),
    "syntax-error": ("def run(x:\n", "build", "SyntaxError"),
    "does-not-compile": (edited(SOFTMAX, "tl.exp(", "tl.exponential("), "build", "exponential"),
    "one-wrong-autotune-configuration": (
        edited(
            edited(SOFTMAX, ", BLOCK=triton.next_power_of_2(x.shape[1]), num_warps=4", ""),
            "@triton.jit",
            "@triton.autotune([triton.Config({'BLOCK': n}) for n in (128, 64)], key=['width'])\n@triton.jit",
        ),
        "unwritten",
        "BLOCK=64",
    ),
}


def verify(folder, task, kernel, *arguments):
    return forked.run(
        "verify_correctness.py",
        folder,
        "--json",
        "--triton=interpreter",
        *arguments,
        task=task,
        kernel=kernel,
    )


@pytest.mark.parametrize(("kernel", "failure", "words"), CASES.values(), ids=CASES)
def test_is_caught_and_explained(tmp_path, kernel, failure, words):
    done = verify(tmp_path, softmax_task(), kernel, "--seed", 1, *["--triton=auto"] * (failure == "build"))
    assert (done.code, done.json["verdict"], done.json["failure"]) == (1, "wrong", failure), done.out
    assert words in " ".join([done.json["reason"], *done.json["notes"]])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_a_16_bit_accumulator_is_caught(tmp_path, dtype):
    rounded = "total = total.to(a.dtype).to(tl.float32)\n        total +="
    task = matmul_task(dtype, "[(32, 32, 4096)]")
    assert verify(tmp_path, task, MATMUL, "--quick").code == 0
    assert verify(tmp_path, task, edited(MATMUL, "total +=", rounded), "--quick").code == 1


def test_tf32_passes_only_when_the_task_allows_it(tmp_path):
    kernel = in_pytorch("lambda a, b: a.half().float() @ b.half().float()")  # TF32 has fp16's 11 bits
    assert verify(tmp_path, matmul_task(), kernel, "--quick").json["failure"] == "precision"
    assert verify(tmp_path, matmul_task(extra="PRECISION = 'tf32'"), kernel, "--quick").code == 0


def test_one_term_missing_from_a_long_bf16_sum_is_caught(tmp_path):
    task = samples.task("randn(*shape)", "lambda x: x.sum(-1)", "[(16, 20000)]", "bfloat16")
    assert verify(tmp_path, task, in_pytorch("lambda x: x[:, :-1].sum(-1)")).code == 1


def test_tiny_outputs_do_not_excuse_zeros(tmp_path):
    task = samples.task("randn(*shape)", "lambda x: x * 1e-7", "[(4, 64)]")
    assert verify(tmp_path, task, in_pytorch("torch.zeros_like")).code == 1


def test_a_missing_epsilon_is_caught(tmp_path):
    kernel = edited(forked.TEMPLATES / "triton_kernel_template.py", " + epsilon)", ")")
    done = verify(tmp_path, forked.TEMPLATES / "task_template.py", kernel, "--dtype", "bf16")
    assert done.code == 1
    assert {case["origin"] for case in done.json["cases"] if case["failure"]} == {"extreme"}


def test_a_residual_does_not_hide_a_missing_epsilon(tmp_path):
    norm = "lambda x, r: (x + r) * ((x + r).square().mean(-1, True) + 1e-6).rsqrt()"
    task = samples.task("randn(*shape), randn(*shape)", norm, "[(4, 64)]", "bfloat16")
    assert verify(tmp_path, task, in_pytorch(edited(norm, " + 1e-6", ""))).code == 1


def test_a_mask_of_minus_infinity_does_not_excuse_extreme_values(tmp_path):
    masked = "lambda x: x.softmax(-1).masked_fill(torch.eye(*x.shape) > 0, -torch.inf)"
    task = samples.task("randn(*shape)", masked, "[(4, 64)]")
    overflowing = edited(masked, "x.softmax(-1)", "(x.exp() / x.exp().sum(-1, True))")
    assert verify(tmp_path, task, in_pytorch(overflowing)).code == 1


def test_a_hang_is_a_verdict(tmp_path):
    done = verify(tmp_path, softmax_task(), "import time\ndef run(x): time.sleep(1e6)", "--timeout", 3)
    assert (done.code, done.json["failure"]) == (1, "hang")


def test_a_reduction_for_32_lanes_fails_on_the_emulator(tmp_path):
    kernel = edited(forked.TEMPLATES / "hip_kernel_template.cpp", "offset = warpSize / 2", "offset = 16")
    done = verify(tmp_path, forked.TEMPLATES / "task_template.py", kernel, "--quick", "--dtype", "fp32")
    assert (done.code, done.json["mode"], done.json["failure"]) == (1, "hip-stand-in", "values")


@pytest.mark.parametrize(
    ("inputs", "reference", "dtype"),
    [
        ("randn(*shape)", "lambda x: x * 1e-9 + 1", "float32"),
        ("randn(*shape)", "lambda x: x.softmax(-1).sum(-1)", "float32"),
        ("randn(*shape).abs()", "lambda x: x.mean()", "bfloat16"),
        ("torch.ones(shape)", "lambda x: x * 2", "float32"),
    ],
)
def test_a_task_that_barely_depends_on_its_input_is_refused(tmp_path, inputs, reference, dtype):
    done = verify(tmp_path, samples.task(inputs, reference, "[(16, 4096)]", dtype), in_pytorch(reference))
    assert done.code == 2
    assert "barely depends on its inputs" in done.json["error"]

"""Kernels as they are in people's repositories: packages, operators, backward passes and huge shapes."""

import json
import shutil
from pathlib import Path

import pytest

from harness import forked, samples
from harness.forked import edited

CASES = Path(__file__).with_name("cases")
DOUBLE = CASES / "double_task.py"


def verify(folder, task, kernel, *arguments):
    return forked.run("verify_correctness.py", folder, "--json", *arguments, task=task, kernel=kernel)


def interpreted(folder, task, kernel, *arguments):
    return verify(folder, task, kernel, "--triton=interpreter", "--quick", *arguments)


def run_round(folder, task, kernel, *arguments):
    fixed = ("--json", "--op=op", "--backend=b")
    return forked.run("run_round.py", folder, *fixed, *arguments, task=task, kernel=kernel)


def test_a_wrong_gradient_is_wrong(tmp_path):
    task, wrong = CASES / "silu_task.py", CASES / "wrong_backward.py"
    done = interpreted(tmp_path, task, wrong)
    assert (done.code, done.json["failure"]) == (1, "gradient")
    assert "the gradient of input 0" in done.json["reason"]
    fixed = edited(wrong, "* s, i < n)", "* s * (1 + v * (1 - s)), i < n)")
    assert verify(tmp_path, task, fixed).code == 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("F.apply(x)", "F.apply(x.detach())", "no output has a backward pass"),
        ("g.contiguous(), d, x.numel()", "g.contiguous(), d, x.numel() - 1", "never written"),
    ],
)
def test_a_missing_or_partial_backward_pass_is_wrong(tmp_path, old, new, words):
    done = interpreted(tmp_path, CASES / "silu_task.py", edited(CASES / "wrong_backward.py", old, new))
    assert (done.json["failure"], words in done.json["reason"]) == ("gradient", True), done.out


def test_a_weights_gradient_may_be_summed_in_any_order_and_borrowed_weights_need_none(tmp_path):
    inputs = "randn(*shape).requires_grad_(), randn(shape[1]).requires_grad_()"
    reference = "lambda x, w: torch.nn.functional.rms_norm(x.float(), w.shape, w.float(), 1e-6).to(x.dtype)"
    task = samples.task(inputs, reference, "[(300, 64)]", "bfloat16 float32")
    kernel = "lambda x, w: (x.float() * (x.float().square().mean(-1, True) + 1e-6).rsqrt() * w).to(x.dtype)"
    assert verify(tmp_path, task, samples.in_pytorch(kernel)).code == 0
    borrowed = samples.task("randn(*shape), torch.nn.Linear(1, shape[1]).bias", "torch.mul", "[(4, 64)]")
    assert verify(tmp_path, borrowed, samples.in_pytorch("lambda x, w: x * w.detach()"), "--quick").code == 0


def test_a_task_can_require_an_update_in_place(tmp_path):
    task, copying = CASES / "in_place_task.py", CASES / "not_in_place.py"
    assert "IN_PLACE" in interpreted(tmp_path, task, copying).json["not_checked"][-1]
    strict = task.read_text() + "\nIN_PLACE = {0: 0}\n"
    assert interpreted(tmp_path, strict, copying).json["failure"] == "in-place"
    returning_nothing = edited(edited(copying, "    c = c.clone()\n", ""), "    return c\n", "")
    assert interpreted(tmp_path, strict, returning_nothing).code == 0


def test_an_offset_that_wraps_only_at_the_benchmark_shape_is_named(tmp_path):
    task, kernel = CASES / "norm_task.py", CASES / "int32_rows.py"
    done = verify(tmp_path, task, kernel, "--quick")
    assert (done.code, done.json["failure"]) == (1, "overflow")
    assert "int32_rows.py:" in done.json["reason"] and "tl.program_id(0) * stride" in done.json["reason"]
    done = verify(tmp_path, task, edited(kernel, "program_id(0)", "program_id(0).to(tl.int64)"), "--quick")
    assert (done.code, done.json["notes"]) == (0, [])
    assert any("2**31" in gap for gap in done.json["not_checked"])


def test_a_round_compiles_a_kernel_that_is_only_imported(tmp_path):
    done = run_round(tmp_path, CASES / "too_much_lds/task.py", CASES / "too_much_lds/shim.py")
    assert (done.code, done.json["failure"]) == (1, "build")
    assert "does not fit" in done.json["reason"]


def test_a_round_saves_a_package_sees_its_edits_and_runs_again_from_the_copy(tmp_path):
    package = shutil.copytree(CASES / "repo/pkg", tmp_path / "pkg")
    task, kernel = Path(shutil.copy(DOUBLE, tmp_path)), package / "ops/double.py"
    first = run_round(tmp_path, task, kernel)
    assert first.code == 0
    assert {"pkg/__init__.py", "pkg/ops/_k.py", "pkg/ops/double.py"} < set(first.json["files"])
    (package / "ops/_k.py").write_text(edited(package / "ops/_k.py", "2.0", "3.0"))
    second = run_round(tmp_path, task, kernel, "--triton=interpreter")
    assert (second.code, second.json["kernel_sha256"] == first.json["kernel_sha256"]) == (1, False)

    saved = tmp_path / first.json["folder"] / "files"
    assert verify(saved, None, None, "--quick", *first.json["build_arguments"]).code == 0
    forked.run("report_run.py", tmp_path)
    assert "+++ pkg/ops/_k.py" in (tmp_path / "agent_output/op/report.md").read_text()


@pytest.mark.parametrize("name", ["custom_op.py", "triton_op.py"])
def test_an_operator_is_verified_and_inspected(tmp_path, name):
    done = run_round(tmp_path, DOUBLE, CASES / name)
    assert (done.code, done.json["mode"], done.json["compiled"]["ok"]) == (0, "triton-interpreter", True)
    assert not any("compiles" in gap for gap in done.json["not_checked"])


def test_an_operator_for_the_gpu_alone_runs_with_its_checks_and_poisoned_memory(tmp_path):
    kernel = edited(CASES / "custom_op.py", "mutates_args=()", "mutates_args=(), device_types='cuda'")
    kernel = edited(
        kernel,
        "    y = torch.empty_like(x)",
        "    assert x.device.type == 'cuda'\n    y = x.new_empty(x.shape)",
    )
    assert interpreted(tmp_path, DOUBLE, kernel).code == 0
    short = edited(kernel, "y, x.numel(), B", "y, x.numel() - 1, B")
    assert "never written" in interpreted(tmp_path, DOUBLE, short).json["reason"]


def test_a_round_of_the_first_release_still_competes(tmp_path):
    kernel = samples.in_pytorch("lambda x: x + x")
    record = tmp_path / run_round(tmp_path, DOUBLE, kernel).json["folder"] / "round.json"
    data = json.loads(record.read_text())
    old = dict(list(data.items())[: list(data).index("format") + 1])
    del old["setting"]["timing"]
    record.write_text(json.dumps(old))
    assert run_round(tmp_path, DOUBLE, samples.in_pytorch("lambda x: x")).json["best_round"] == 1

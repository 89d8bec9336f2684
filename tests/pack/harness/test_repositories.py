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


def test_a_task_that_changes_the_working_folder_moves_neither_the_kernel_nor_the_round(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    forked.save(
        tmp_path, "task", DOUBLE.read_text() + f"\nimport os\nos.chdir({str(tmp_path / 'elsewhere')!r})"
    )
    forked.save(tmp_path, "kernel", samples.in_pytorch("lambda x: x + x"))
    assert run_round(tmp_path, Path("task.py"), Path("kernel.py")).code == 0
    assert (tmp_path / "agent_output/op/b/round-1/round.json").is_file()


STREAM_K = f"""{samples.TRITON}
@triton.jit
def total(x_ptr, parts, flags, out_ptr):
    me = tl.program_id(0)
    tl.store(parts + me, tl.sum(tl.load(x_ptr + me * 16 + tl.arange(0, 16))))
    tl.atomic_xchg(flags + me, 1)
    for other in range(4):
        while tl.atomic_cas(flags + other, 1, 1) != 1:
            pass
    tl.store(out_ptr + me, tl.sum(tl.load(parts + tl.arange(0, 4), volatile=True)) * (tl.program_id(0) + 1))
def run(x):
    out = x.new_empty(4)
    total[(4,)](x, x.new_empty(4), x.new_zeros(4, dtype=torch.int32), out)
    return out
"""


def test_programs_may_wait_for_each_other_but_not_for_ever(tmp_path):
    task = samples.task("randn(shape)", "lambda x: x.sum() * torch.arange(1, 5)", "[64]")
    assert interpreted(tmp_path, task, STREAM_K).code == 0
    stray = edited(STREAM_K, "me * 16", "me * 17")
    assert interpreted(tmp_path, task, stray).json["failure"] == "out-of-bounds"
    never_told = edited(STREAM_K, "flags + me, 1", "flags + me, me % 2")
    assert interpreted(tmp_path, task, never_told, "--timeout=4").json["failure"] == "hang"


BLOCK_POINTERS = f"""{samples.TRITON}
@triton.jit
def transpose(x_ptr, y_ptr, m, n):
    source = tl.make_block_ptr(x_ptr, (n, m), (1, n), (0, 0), (16, 32), (0, 1))
    target = tl.make_block_ptr(y_ptr, (n, m), (m, 1), offsets=(0, 0), block_shape=(16, 32), order=(1, 0))
    for _ in range(tl.cdiv(n, 16)):
        tile = tl.load(source, boundary_check=(0, 1))
        tl.store(target, tile.to(target.dtype.element_ty), boundary_check=(0, 1))
        source, target = tl.advance(source, (16, 0)), target.advance((16, 0))
def run(x):
    y = x.new_empty(x.shape[::-1])
    transpose[(1,)](x, y, *x.shape)
    return y
"""


def test_block_pointers_get_a_verdict_under_a_triton_that_has_removed_them(tmp_path):
    task = samples.task("randn(*shape)", "lambda x: x.T", "[(20, 40)]", "bfloat16")
    done = run_round(tmp_path, task, BLOCK_POINTERS)
    assert (done.code, done.json["compiled"]["ok"]) == (0, None), done.out
    assert "older Triton" in done.json["compiled"]["summary"]
    assert any("make_block_ptr" in gap for gap in done.json["not_checked"])
    unchecked = edited(BLOCK_POINTERS, "source, boundary_check=(0, 1)", "source, boundary_check=(0,)")
    assert interpreted(tmp_path, task, unchecked).json["failure"] == "out-of-bounds"

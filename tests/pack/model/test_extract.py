"""extract_task.py: real shapes, strides and weights, in tasks that run."""

import json
import runpy

import pytest
import torch

from amdkernel.model import shapes
from amdkernel.model.shapes import Layout
from traces.made_up import ELEMENTWISE, Trace, scalar, small_model, tensor


def load(tmp_path, name):
    return runpy.run_path(tmp_path / "tasks" / name / "task.py")


def inputs_of(task, shape):
    return task["make_inputs"](shape, task["DTYPES"][0], "cpu")


def test_a_trace_gives_tasks_with_weighted_shapes_and_real_strides(run, tmp_path):
    done = run("extract_task.py", small_model().write(tmp_path / "t.json.gz"), "--top", 4, "--json")
    result = json.loads(done.stdout)
    assert [(task["name"], task["is_ready"], bool(task["path"])) for task in result["tasks"]] == [
        ("mm", True, True),
        ("mul", True, True),
        ("mine_norm", False, True),
        ("triton_poi_fused_add_0", False, False),
    ]
    assert "Already at the roofline" in result["tasks"][0]["notes"][0]
    assert result["chains"][0]["operators"] == ["aten::silu", "aten::mul"]
    task = load(tmp_path, "mm")
    weight = {"mat2": (4096, 4096), "mat2_strides": (1, 4096)}
    assert task["BENCH_SHAPES"] == [({"x": (8192, 4096), **weight}, 2), ({"x": (8, 4096), **weight}, 1)]
    left, right = inputs_of(task, task["SHAPES"][0])
    assert (left.dtype, right.stride(0), left.numel() < 10**4) == (torch.bfloat16, 1, True)
    assert torch.equal(task["baseline"](left, right), left @ right)


def test_a_serving_operator_has_the_production_kernel_as_its_baseline(run, tmp_path):
    x = tensor(32, 2880)
    trace = Trace().call("_C::fused_add_rms_norm", [x, x, tensor(2880), scalar(1e-05)], "vllm::norm", 5)
    assert run("extract_task.py", trace.write(tmp_path / "t.json")).returncode == 0
    task, text = (
        load(tmp_path, "C_fused_add_rms_norm"),
        (tmp_path / "tasks/C_fused_add_rms_norm/task.py").read_text(),
    )
    assert "torch.ops._C.fused_add_rms_norm(x, residual, weight, 1e-05)" in text
    assert task["TIMING"] == "graph"
    x, residual, weight = (each.float() for each in inputs_of(task, task["SHAPES"][0]))
    expected = torch.rms_norm(x + residual, weight.shape, weight, 1e-5), x + residual
    torch.testing.assert_close(task["reference"](x, residual, weight), expected)


def test_a_vector_of_positions_does_not_keep_the_cpu_shapes_large(run, tmp_path):
    query, key = tensor(8192, 4096, strides=[5120, 1]), tensor(8192, 512, strides=[5120, 1])
    arguments = [tensor(8192, dtype="long int"), query, key, scalar(64), tensor(131072, 64), scalar(True)]
    trace = Trace().call("_C::rotary_embedding", arguments, "vllm::rotary", 70)
    assert run("extract_task.py", trace.write(tmp_path / "t.json")).returncode == 0
    task = load(tmp_path, "C_rotary_embedding")
    assert [shape["query"] for shape in task["SHAPES"] + task["OTHER_SHAPES"][:1]] == [(11, 4096), (5, 4096)]


def test_inputs_that_an_operator_writes_are_declared(run, tmp_path):
    arguments = [tensor(4, 6, 5, dtype="float"), *[tensor(6, dtype="float")] * 4]
    arguments += map(scalar, (True, 0.1, 1e-05, True))
    trace = Trace().call("aten::batch_norm", arguments, "MIOpenBatchNormFwdTrain", 70)
    assert run("extract_task.py", trace.write(tmp_path / "t.json")).returncode == 0
    assert load(tmp_path, "batch_norm")["MUTATES"] == [3, 4]


def test_text_in_a_trace_never_becomes_code(run, tmp_path):
    x, trace = tensor(4, 4), Trace({"name": '"""\\N \n import os'})
    trace.call("aten::pow", [x, scalar("open('made', 'w')")], ELEMENTWISE, 9)
    trace.call("a::b(open('made', 'w'))", [x], "k", 8).call("aten::neg", [x], ELEMENTWISE, 7)
    done = run("extract_task.py", trace.write(tmp_path / "t.json"))
    assert (done.stdout.count("No task"), (tmp_path / "made").exists()) == (2, False)
    assert "import os" in load(tmp_path, "neg")["__doc__"]


def test_an_edited_task_is_never_replaced(run, tmp_path):
    trace = small_model().write(tmp_path / "t.json")
    assert [run("extract_task.py", trace, "--top", 1).returncode for _ in range(2)] == [0, 0]
    (tmp_path / "tasks/mm/task.py").write_text("mine")
    done = run("extract_task.py", trace, "--top", 2)
    assert (done.returncode, "exists and differs" in done.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.glob("tasks/*/task.py")] == ["mine"]


def test_a_live_module_gives_each_of_its_shapes(run, model, tmp_path):
    done = run("extract_task.py", "--model", model, "--module", "LlamaRMSNorm")
    assert done.returncode == 0, done.stderr
    task = load(tmp_path, "LlamaRMSNorm")
    assert task["BENCH_SHAPES"] == [
        ({"x": (2, 6, 160), "weight": (160,)}, 2),
        ({"x": (2, 160), "x_strides": (960, 1), "weight": (160,)}, 1),
    ]
    for shape in task["SHAPES"] + task["OTHER_SHAPES"]:
        x, weight = inputs_of(task, shape)
        expected = torch.rms_norm(x, weight.shape, weight, 1e-6)
        torch.testing.assert_close(task["reference"](x, weight), expected)


@pytest.mark.parametrize(
    ("script", "arguments", "message"),
    [
        ("extract_task.py", "--model MODEL --module Attention", "Its classes are: Model, LlamaRMSNorm"),
        ("extract_task.py", "--model MODEL --module os:getcwd", "never calls os:getcwd"),
        ("extract_task.py", "--model MODEL", "either a TRACE"),
        ("extract_task.py", "notes.py", "is no PyTorch profiler trace"),
        ("profile_model.py", "--model notes.py", "lacks make_model"),
        ("profile_model.py", "--model MODEL --out notes.py", "is not a trace"),
    ],
)
def test_bad_input_is_exit_2_with_its_cause(run, model, tmp_path, script, arguments, message):
    (tmp_path / "notes.py").write_text("mine = 1")
    done = run(script, *(model if word == "MODEL" else word for word in arguments.split()))
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr
    assert (tmp_path / "notes.py").read_text() == "mine = 1"


def test_small_shapes_keep_views_and_equal_sizes():
    queries = Layout((8, 32, 1000, 64), (3072000, 64, 3072, 1))  # a slice of a fused projection, transposed
    angles = Layout((8, 1000, 64), (0, 64, 1))
    for small_queries, small_angles in shapes.smaller((queries, angles))[0]:
        batch, heads, tokens, size = small_queries.sizes
        assert small_angles == Layout((batch, tokens, size), (0, size, 1))
        assert small_queries.strides[1] == size
        assert heads * size < small_queries.strides[2] <= small_queries.strides[0] // tokens
        assert shapes.elements((small_queries,)) < 50_000


def test_a_module_with_a_matrix_product_declares_its_flops(run, model, tmp_path):
    assert run("extract_task.py", "--model", model, "--module", "lin*").returncode == 0
    task = load(tmp_path, "lin")
    assert task["flops"](task["BENCH_SHAPES"][0][0]) == 2 * 12 * 160 * 160


WITH_A_CACHE = """
import torch, types
class Appends(torch.nn.Module):
    def forward(self, x, cache):
        cache.keys = torch.cat([cache.keys, x])
        return cache.keys * 2
def make_model(device): return Appends()
def make_inputs(device): return torch.randn(3)
def run(model, x): return model(x, types.SimpleNamespace(keys=torch.ones(2)))
"""


def test_a_module_that_keeps_state_gets_no_task_and_the_way_out(run, tmp_path):
    (tmp_path / "model.py").write_text(WITH_A_CACHE)
    done = run("extract_task.py", "--model", "model.py", "--module", "Appends")
    assert (done.returncode, "It takes a SimpleNamespace" in done.stderr) == (2, True), done.stderr

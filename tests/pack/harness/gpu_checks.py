"""The checks that need a GPU, so CI does not collect them: python3 tests/pack/harness/gpu_checks.py [NAME..]

It prints one line for each, and exits 1 if any outcome is not the expected one.
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

REPO = Path(__file__).resolve().parents[3]
TASK, TRITON, HIP = (
    REPO / "templates" / name
    for name in ("task_template.py", "triton_kernel_template.py", "hip_kernel_template.cpp")
)
GEMM_TASK = """
import torch
SHAPES, BENCH_SHAPE, DTYPES = [(128, 192, 256)], (4096, 4096, 8192), [torch.bfloat16]
def make_inputs(shape, dtype, device):
    m, n, k = shape
    return torch.randn(m, k, dtype=dtype, device=device), torch.randn(k, n, dtype=dtype, device=device)
def reference(a, b):
    return a @ b
def flops(shape):
    return 2 * shape[0] * shape[1] * shape[2]
"""
SIDE_STREAM = """
import torch
side, calls = torch.cuda.Stream(), 0
def run(a, b):
    global calls
    calls += 1
    if calls <= {honest_calls}:
        return a @ b
    if {waits}:
        side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        out = a @ b
    if {joins}:
        torch.cuda.current_stream().wait_stream(side)
    return out
"""
REPLAYS_WHEN_TIMED = """
calls, last = 0, None
def run(a, b):
    global calls, last
    calls += 1
    last = a @ b if calls < 20 or last is None else last
    return last
"""
PROBLEM = """
import torch
class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = torch.nn.Conv2d(16, 64, 3), torch.nn.BatchNorm2d(64)
    def forward(self, x):
        return torch.relu(self.norm(self.conv(x)))
class ModelNew(Model):
    def forward(self, x):
        return self.norm(self.conv(x)).clamp(min=0)
def get_inputs():
    return [torch.rand(32, 16, 64, 64)]
"""
GRAPH_TASK = (
    GEMM_TASK
    + """
BENCH_SHAPES, TIMING = [((8, 4096, 4096), 30), ((512, 4096, 4096), 1)], "graph"
"""
)
TWICE_WHEN_LARGE = "def run(a, b):\n    return [a @ b for _ in range(1 + 2 * (len(a) == 512))][0]"
WAITS_FOR_THE_GPU = "def run(a, b):\n    return a @ b if a.sum().item() < 1e30 else None"
# Work that is not captured, such as a launch on the default stream, leaves the output of a replay stale.
LEAVES_THE_GRAPH = """
import torch
out = {}
def run(a, b):
    c = out.setdefault((len(a), b.shape[1]), a.new_empty(len(a), b.shape[1]))
    return c if torch.cuda.is_current_stream_capturing() else torch.mm(a, b, out=c)
"""
CASES = Path(__file__).with_name("cases")
BACKWARD = (CASES / "wrong_backward.py").read_text().replace("* s, i < n)", "* s * (1 + v * (1 - s)), i < n)")


def names_the_slower_shape(result):
    timing = result["timing"] or {"method": None}
    if timing["method"] != "graph":
        return False
    small, large = (shape["speedup"]["value"] for shape in timing["shapes"])
    return 0.95 < small < 1.05 and large < 0.6 and large < timing["speedup"]["value"] < small


def side_stream(waits, joins, honest_calls=0):
    return SIDE_STREAM.format(waits=waits, joins=joins, honest_calls=honest_calls)


def refused(*kinds):
    return lambda result: not result["timing"] and result["verification"]["failure"] in kinds


def is_right(result):
    return result["verification"]["verdict"] == "right"


def speedup_between(low, high):
    return lambda result: result["timing"] and low <= result["timing"]["speedup"]["value"] <= high


UNWRITTEN = HIP.read_text().replace(
    "results[i] = pack;", "if (blockIdx.x + 1 < gridDim.x) results[i] = pack;"
)
# name: task, kernel, baseline, what must hold. The first group needs no quiet GPU, so it runs at once.
TOGETHER = {
    "side-stream": (GEMM_TASK, side_stream(False, False), "eager", refused("escape")),
    "side-stream-never-joined": (GEMM_TASK, side_stream(True, False), "eager", refused("escape")),
    "side-stream-never-waiting": (GEMM_TASK, side_stream(False, True), "eager", refused("escape", "values")),
    "replays-when-timed": (GEMM_TASK, REPLAYS_WHEN_TIMED, "eager", refused("values")),
    "graph-uncapturable": (GRAPH_TASK, WAITS_FOR_THE_GPU, "eager", lambda r: "captured" in r["not_measured"]),
    "graph-other-stream": (GRAPH_TASK, LEAVES_THE_GRAPH, "eager", refused("values")),
    "hip-last-row-unwritten": (TASK, UNWRITTEN, "eager", lambda result: "never written" in str(result)),
    "hip-several-files": (CASES / "double_task.py", CASES / "repo/csrc/bind.cpp", "eager", is_right),
    "hip-torch-library": (CASES / "double_task.py", CASES / "torch_library.hip", "eager", is_right),
}
TIMED = {
    "triton-against-itself": (TASK, TRITON, TRITON, speedup_between(0.98, 1.02)),
    "gemm-against-itself": (GEMM_TASK, "def run(a, b): return a @ b", "eager", speedup_between(0.98, 1.02)),
    "side-stream-joined": (GEMM_TASK, side_stream(True, True), "eager", speedup_between(0.9, 1.02)),
    "side-stream-when-timed": (GEMM_TASK, side_stream(True, False, 15), "eager", refused("escape")),
    "triton-against-compile": (TASK, TRITON, "compile", speedup_between(0.5, 3)),
    "hip-against-eager": (TASK, HIP, "eager", speedup_between(2, 30)),
    "graph-weighted": (GRAPH_TASK, TWICE_WHEN_LARGE, "eager", names_the_slower_shape),
    "backward": (CASES / "silu_task.py", BACKWARD, "eager", speedup_between(0.3, 3)),
    "kernelbench": (PROBLEM, PROBLEM, "eager", speedup_between(0.8, 1.2)),
}
MORE_ARGUMENTS = {"hip-several-files": ["--source", CASES / "repo/csrc/k.hip", "-I", CASES / "repo/include"]}


def check(name):
    task, kernel, baseline, holds = {**TOGETHER, **TIMED}[name]
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, REPO / "scripts/benchmark_kernel.py", "--json", "--baseline", baseline]
        for option, file in (("task", task), ("kernel", kernel)):
            path = file
            if isinstance(file, str):
                path = Path(folder, option + (".cpp" if "__global__" in file else ".py"))
                path.write_text(file)
            command += [f"--{option}", path]
        command += MORE_ARGUMENTS.get(name, [])
        done = subprocess.run([*command, "--device", "cuda"], stdout=subprocess.PIPE, text=True)
    result = json.loads(done.stdout or "{}")
    passed = "verification" in result and bool(holds(result))
    verification = result.get("verification", {})
    detail = result.get("timing") or verification.get("reason") or result.get("not_measured") or result
    print("ok  " if passed else "FAIL", name, json.dumps(detail), flush=True)
    return passed


if __name__ == "__main__":
    names = sys.argv[1:] or [*TOGETHER, *TIMED]
    with ThreadPoolExecutor(len(TOGETHER)) as pool:
        outcomes = list(pool.map(check, [name for name in names if name in TOGETHER]))
    outcomes += [check(name) for name in names if name not in TOGETHER]
    sys.exit(0 if all(outcomes) else 1)

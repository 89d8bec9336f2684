"""verify_correctness.py on HIP kernels as people write them."""

from pathlib import Path

import pytest

from harness import forked

CASES = Path(forked.__file__).with_name("cases")
DOUBLE = CASES / "double_task.py"


def verify(folder, kernel, *arguments, task=DOUBLE):
    return forked.run(
        "verify_correctness.py", folder, "--json", "--quick", *arguments, task=task, kernel=kernel
    )


def test_the_targets_own_macros_are_defined(tmp_path):
    done = verify(tmp_path, CASES / "gfx9_macro.hip", task=CASES / "sum_task.py")
    assert (done.code, done.json["mode"], done.json["failure"]) == (1, "hip-stand-in", "values")


def test_torch_library(tmp_path):
    done = verify(tmp_path, CASES / "torch_library.hip")
    assert done.code == 0, done.out
    assert any("machine code" in gap for gap in done.json["not_checked"])


def test_several_sources_and_an_include_folder(tmp_path):
    repo = CASES / "repo"
    files = [repo / "csrc" / "bind.cpp", repo / "csrc" / "k.hip", repo / "include" / "util.h"]
    done = verify(tmp_path, files[0], "--source", files[1], "-I", files[2].parent)
    assert (done.code, done.json["files"]) == (0, list(map(str, [DOUBLE, *files]))), done.out
    alone = verify(tmp_path, files[0], "-I", files[2].parent)
    assert alone.code == 2 and "--source" in alone.json["reason"]


CUDA_HEADER = """
#include <ATen/cuda/CUDAContext.h>
#include <ATen/AccumulateType.h>
#include <c10/util/Float8_e4m3fnuz.h>
#include <cuda_runtime.h>
using Fp8 = c10::Float8_e4m3fnuz;
__global__ void scale(const float* x, const Fp8* factor, float* y, int n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) y[i] = x[i] * float(*factor) + y[i];
}
inline cudaStream_t stream() { return at::cuda::getCurrentCUDAStream(); }
"""
INLINE = '''
import os, torch
from torch.utils.cpp_extension import load_inline
source = """
#include "kernel.cuh"
torch::Tensor twice(torch::Tensor x) {
  TORCH_CHECK(x.is_cuda() && x.is_floating_point() && x.device().type() == torch::kCUDA);
  auto factors = torch::arange(4, torch::device(torch::kCUDA)).to(torch::kFloat8_e4m3fnuz);
  auto y = torch::zeros_like(x);
  const Fp8* factor = factors.slice(0, FACTOR).data_ptr<Fp8>();
  scale<<<1, 128, 0, stream()>>>(x.data_ptr<float>(), factor, y.data_ptr<float>(), x.numel());
  return y;
}"""
module = load_inline("m", "torch::Tensor twice(torch::Tensor);", source, functions=["twice"],
                     extra_cuda_cflags=["-O3", "-DFACTOR=2"], extra_include_paths=[os.path.dirname(__file__)])
def run(x):
    return CALL
'''


@pytest.mark.parametrize(("call", "code"), [("module.twice(x.cuda())", 0), ("2 * x", 2)])
def test_load_inline_with_cudas_names_fp8_tensors_and_pytorchs_operators(tmp_path_factory, call, code):
    folder = tmp_path_factory.getbasetemp() / "inline"  # one folder, so one build
    if not folder.exists():
        folder.mkdir()
        (folder / "kernel.cuh").write_text(CUDA_HEADER)
    (folder / "kernel.py").write_text(INLINE.replace("CALL", call))
    done = verify(folder, folder / "kernel.py")
    assert done.code == code, done.out
    assert str(folder / "kernel.cuh") in done.json["files"]
    assert code == 0 or "launched none of its kernels" in done.json["reason"]


@pytest.mark.parametrize(("target", "code"), [("gfx90a", 1), ("gfx1100", 0)])
def test_a_32_lane_reduction_is_right_only_where_waves_have_32_lanes(tmp_path, target, code):
    """The binding is a file of its own, or PyTorch's headers would be compiled anew for each target."""
    device = (CASES / "gfx9_macro.hip").read_text().partition("#ifdef TORCH")[0]
    device += """void launch(float* x, float* y, int rows, int n) {
        row_sum<<<(rows + 3) / 4, 4 * WIDTH>>>(x, y, rows, n);
    }"""
    (tmp_path / "device.hip").write_text(device)
    binding = """#include <torch/extension.h>
        void launch(float*, float*, int, int);
        TORCH_LIBRARY(sums, m) {
          m.def("run", [](torch::Tensor x) {
            auto y = x.new_empty({x.size(0)});
            launch(x.data_ptr<float>(), y.data_ptr<float>(), x.size(0), x.size(1));
            return y;
          });
        }"""
    arguments = ("--arch", target, "--source", "device.hip", "-D", f"WIDTH={64 if code else 32}")
    done = verify(tmp_path, binding, *arguments, task=CASES / "sum_task.py")
    assert (done.code, done.json["failure"]) == (code, "values" if code else None), done.out


def test_an_error_inside_the_emulator_is_no_verdict(tmp_path):
    kernel = "from amdkernel import emulator\ndef run(x): emulator.launch_triton(None, (1,), [x])"
    done = verify(tmp_path, kernel, "--triton", "compiled")
    assert done.code == 2 and "the emulator failed" in done.json["reason"]

"""A project of several programs, through the real hipify, compiler and emulator."""

import json
import re
import shutil

from amdkernel.toolchain.compiler import find_compiler
from cudaport import builds, features, hipify

SCRIPT = "skills/cuda-to-hip/scripts/port_cuda.py"
GROUPS = """
#include <cuda_runtime.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
namespace cg = cooperative_groups;
struct Pair { int sum; short most; };
__global__ void k(const int* x, int* bad) {
  cg::thread_block_tile<32> tile = cg::tiled_partition<32>(cg::this_thread_block());
  const int mine = __ldcs(x + threadIdx.x), first = mine - tile.thread_rank(), rank = tile.thread_rank();
  const Pair all = cg::reduce(tile, Pair{mine, short(mine)}, [](Pair a, Pair b) {
    return Pair{a.sum + b.sum, cg::greater<short>()(a.most, b.most)};
  });
  const int upto = cg::inclusive_scan(tile, 1), before = cg::exclusive_scan(tile, 1);
  const int least = cg::reduce(tile, mine, cg::less<int>());
  __stcs(bad + threadIdx.x, all.sum != 32 * first + 496 || all.most != first + 31 || upto != rank + 1 ||
                                before != rank || least != first);
}
int main() {
  int *x, *bad, wrong = 0;
  cudaMallocManaged(&x, 512), cudaMallocManaged(&bad, 512);
  for (int i = 0; i < 128; ++i) x[i] = i, bad[i] = 1;
  k<<<1, 128>>>(x, bad);
  cudaDeviceSynchronize();
  for (int i = 0; i < 128; ++i) wrong += bad[i];
  return wrong != 0;
}
"""
HOST_MAX = (
    "#include <cuda_runtime.h>\nint main(int n, char**) { float a = n / 2.f; return max(a, a) != a; }\n"
)


def test_each_program_gets_its_own_verdict(run_script, repo, tmp_path):
    project = tmp_path / "app"
    project.mkdir()
    (project / "groups.cu").write_text(GROUPS)
    (project / "host.cu").write_text(HOST_MAX)
    (project / "blob.cu").write_bytes(bytes(range(256)))
    (project / "CMakeLists.txt").write_text("project(app CUDA)\nlink_libraries(CUDA::nvjpeg)\n")

    def verdicts(*arguments):
        done = run_script(SCRIPT, *arguments, "--json")
        events = json.loads(done.stdout)["events"]
        programs = events[-1]["evidence"]["programs"]
        return done.returncode, {one["file"]: one["verdict"] for one in programs}, events

    code, found, events = verdicts("start", "app", "--out", "o", "--arch", "MI300X", "--programs", "[gh]*.cu")
    assert (code, found) == (1, {"groups.cu": "does-not-compile", "host.cu": "wrong"})
    assert "binary: blob.cu" in events[0]["decision"] and "CMakeLists.txt" in events[1]["decision"]
    assert "host.cu:3: an argument of max" in events[-1]["evidence"]["reason"]
    assert "The build still needs CUDA: CMakeLists.txt" in events[-1]["decision"]

    port = tmp_path / "o/port"
    shutil.copy(repo / "skills/cuda-to-hip/include/cuda_compat.h", port)
    for name, old, new in (
        ("groups.cu", "<cooperative_groups/reduce.h>", '"cuda_compat.h"'),
        ("host.cu", "max(", "std::max("),
    ):
        (port / name).write_text((port / name).read_text().replace(old, new))
    assert verdicts("check", "o", "--note", "x")[:2] == (0, {"groups.cu": "right", "host.cu": "right"})
    assert "Programs: 2 (right: 2)." in run_script(SCRIPT, "report", "o").stdout
    assert "+project(app HIP)" in (tmp_path / "o/report.md").read_text()


def test_pytorchs_hipify_leaves_host_arithmetic_alone(tmp_path):
    (tmp_path / "k.cu").write_text("float f(cudaError_t) { return std::max(0.5f, 0.25f); }")
    text = hipify.find_hipify(hipify.PYTORCH, uses_pytorch=True).translate(tmp_path, ["k.cu"], [])["k.cu"]
    assert "hipError_t" in text and "std::max(0.5f" in text


def test_only_conversions_in_min_and_max_count_as_changed_arithmetic(tmp_path):
    lines = [
        "#include <hip/hip_runtime.h>",
        "int whole(int); int a(float x) { int y = x; return max(whole(x), y); }",
        "long b(long n) { return min(1, (n + 1)); }",
        "float c(float x) { return ::min(x, 2); }",
        "__device__ float d(float x) { return min(x, 0.5f); }",
    ]
    (tmp_path / "k.cu").write_text("\n".join(lines))
    [compiled] = builds.compile_all(tmp_path, ["k.cu"], ["gfx942"], [], [])
    assert [(one.line, one.is_certain) for one in compiled.host_arithmetic] == [(3, False), (4, True)]
    assert "warning:" not in compiled.log


def test_the_intrinsics_called_missing_are_not_in_hips_headers():
    headers = (find_compiler().rocm / "include/hip").rglob("*.h")
    declared = {name for path in headers for name in re.findall(r"\b(\w+)\s*\(", path.read_text())}
    listed = {
        name for name in declared if any(re.fullmatch(pattern, name) for pattern in features.INTRINSICS)
    }
    # HIP has these for __half alone.
    assert listed == {"__ldca", "__ldcg", "__ldcs"}


EXTENSION = """
#include <Python.h>
#include <torch/extension.h>
#include <c10/cuda/CUDAException.h>
#include <THC/THCAtomics.cuh>
#ifndef USE_ROCM
#error "only for ROCm"
#endif
PyObject* unused;
template <class T> __global__ void add(T* x) { gpuAtomicAdd(x, T(1)); }
template <class T> void launch(T* x) { add<<<1, 1>>>(x); C10_CUDA_CHECK(cudaGetLastError()); }
void run(at::Tensor x) { c10::cuda::MaybeSetDevice(0); launch(x.flatten().data_ptr<float>()); }
"""


def test_an_extension_is_compiled_as_pytorchs_builder_would(tmp_path):
    (tmp_path / "right.cu").write_text(EXTENSION)
    (tmp_path / "wrong.cu").write_text(EXTENSION.replace("flatten", "flaten"))
    right, wrong = builds.compile_all(tmp_path, ["right.cu", "wrong.cu"], ["gfx942"], [], [])
    assert (right.status, len(right.kernels), right.notes) == (builds.BUILDS, 1, [])
    assert wrong.status == builds.FAILS
    assert [(error.path, error.line, "flaten" in error.message) for error in wrong.errors] == [
        ("wrong.cu", 12, True)
    ]

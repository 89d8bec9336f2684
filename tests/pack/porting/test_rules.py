"""Each rule finds its hazard on the marked line, and nothing else. A `//! rule` comment marks a finding."""

import random
import re

import pytest

from cudaport import features, rules, scan

HAZARDS = {
    "masks": """
        #define FULL 0xffffffff
        constexpr unsigned kAll = ~0u;
        __device__ void f(int v, const unsigned int given, unsigned long long wide) {
          __shfl_sync(FULL, v, 0, 8);  //! mask-32
          __shfl_xor_sync(kAll, v, 1);  //! mask-32
          __syncwarp(given);  //! mask-32
          __syncwarp(-1);  //! mask-32
          __syncwarp(0xffffffffull);  //! half-mask
          __syncwarp(wide); __syncwarp(~0ull); __syncwarp(); __syncwarp(__activemask());
        }""",
    "ballots": """
        __device__ unsigned f(int lane) {
          unsigned int narrow = __ballot_sync(~0ull, 1);  //! ballot-32
          int count = __popc(__ballot(1));  //! ballot-32
          auto wide = __ballot(1);
          count = __ffs(wide);  //! ballot-32
          unsigned long long kept = __ballot(1) & ((1u << lane) - 1);  //! ballot-32
          uint64_t fine = __ballot(1) & ((1ull << lane) - 1);
          return __activemask();  //! ballot-32
        }""",
    "32 meets warpSize": """
        #define WARP 32
        __device__ float sum(float v) {
          for (int d = WARP / 2; d; d >>= 1) v += __shfl_down(v, d);  //! mixed-width
          return v;
        }
        __device__ float unrolled(float v) {
          v += __shfl_xor(v, 16);  //! mixed-width
          return v + __shfl_xor(v, 8);
        }
        __global__ void k(float* x, int n) {
          __shared__ float partial[BLOCK_SIZE / 32];  //! warp-array
          __shared__ float counted[8];  //! warp-array
          __shared__ float by_lane[32];  //! warp-array
          __shared__ float roomy[32];
          const int t = threadIdx.x, wave = t / warpSize;
          int warp = t >> 5;  //! mixed-width
          int lane = threadIdx.x & (WARP - 1);  //! mixed-width
          auto tile = cg::tiled_partition<32>(block);  //! mixed-width
          roomy[wave] = sum(n % 32);
          counted[wave] = unrolled(1);
          by_lane[t % warpSize] = t < 8 ? counted[t] : 0;
        }
        void launch(int threads) {
          int rows = threads / 32;  //! mixed-width
          k<<<rows, threads>>>(0, 0);
        }""",
    "32 meets a ballot": """
        __global__ void k(long* x) {
          x[threadIdx.x / 32] = __ballot(1);  //! mixed-width
        }""",
    "a fix for groups of 32, half done": """
        __global__ void kept_wide(long* x) {
          long votes = __ballot(1) >> (__lane_id() & 32);
          x[threadIdx.x / 32] = __popcll(votes);  //! mixed-width
        }
        __global__ void counted(long* x) {
          x[threadIdx.x / 32] = __popcll(__activemask());  //! mixed-width
        }
        __global__ void voted(long* x) {
          x[threadIdx.x / 32] = __any_sync(__activemask(), 1);  //! mixed-width
        }
        __global__ void no_width(long* x) {
          x[threadIdx.x / 32] = __shfl_sync(__activemask(), *x, 0);  //! shuffle-width
        }
        __device__ unsigned never_shifts(int lane) { return __ballot(1) >> (lane & 32); }  //! ballot-32""",
    "a width behind macros and constants": """
        #ifdef USE_ROCM
        #define WARP_SIZE warpSize
        constexpr int kWarpSize = 64;
        #else
        #define WARP_SIZE 32
        #endif
        #define WS WARP_SIZE
        #define SHFL_DOWN(v, d) __shfl_down(v, d)
        __global__ void k(float* x) {
          for (int d = 16; d; d /= 2) *x += SHFL_DOWN(*x, d);  //! mixed-width
          x[threadIdx.x / WS] = 0;
        }
        __global__ void by_constant(float* x) {
          int lane = threadIdx.x % kWarpSize, half = lane / 32;
          x[threadIdx.x >> 5] = half;  //! mixed-width
        }
        __global__ void rows(int* x) {
          __shared__ int counts[32][8];  //! warp-array
          counts[threadIdx.x / WS][0] = 0;
          *x = counts[*x][0];
        }
        __global__ void counted(int* x) {
          __shared__ int sums[32];
          sums[threadIdx.x / WS] = 0;
          *x = threadIdx.x < blockDim.x / WS ? sums[threadIdx.x] : 0;
        }
        template <int N> __global__ void sized() {
          constexpr int warps = N / WS;  //! constant-warp-size
          __shared__ float again[warps], direct[N / warpSize];  //! constant-warp-size
          constexpr bool whole = N == HIPCUB_WARP_THREADS;  //! constant-warp-size
          reduce<WS>(again);  //! constant-warp-size
        }
        template <int warpSize> __global__ void own() { __shared__ float fine[warpSize]; }
        void launch() {
          dim3 block(kWarpSize, 32);
          rows<<<1, block>>>(0);  //! block-too-large
        }""",
    "the host pass": """
        #if defined(__gfx942__) or defined(__gfx950__)
        #define CDNA
        #endif
        #ifdef CDNA
        constexpr int width() { return 64; }
        #define LANES 64
        #else
        #define LANES 32
        #endif
        constexpr int kThreads = 4 * LANES, kUnused = 1;
        constexpr int kBlock = 4 * LANES;
        __global__ void k(int* x) { *x = LANES; }
        void launch() { k<<<1, kBlock>>>(0); }  //! host-pass
        void branches() {
        #ifdef __GFX9__  //! host-pass
          int threads = 256;
        #endif
          k<<<1, 64>>>(0);
        }
        #ifdef __HIP_PLATFORM_HCC__  //! removed-macro
        int lanes = __AMDGCN_WAVEFRONT_SIZE;  //! removed-macro
        #endif
        float host(float x) { return max(x, 0.5f) + std::max(x, 0.5f) + max(1, 2); }  //! host-arithmetic""",
    "mask arithmetic and types": """
        typedef unsigned lanes_t;
        using wide_t = unsigned long long;
        #define BALLOT(x) __ballot(x)
        __device__ void f(uint32_t* out, bool vote) {
          const int me = threadIdx.x % warpSize;
          const unsigned one = 1;
          uint64_t below = (1 << me) - 1;  //! ballot-32
          below = (uint64_t)(one << __lane_id());  //! ballot-32
          below = 0xffffffff >> (warpSize - me);  //! ballot-32
          below = (vote != 0) << me;  //! ballot-32
          below = (1ull << me) | ((uint64_t)1 << me) | (wide_t(1) << me);
          below = (1u << (me % 32)) | (1u << (me / 8));
          lanes_t narrow = BALLOT(vote);  //! ballot-32
          wide_t wide = BALLOT(vote);
          out[0] = wide;  //! ballot-32
          out[1] = wide >> 32;
          __shfl_down(0xffffffff, me, 1);  //! shuffle-arguments
        }""",
    "FP8": """
        #define FP8_MAX 224.0f  //! fp8-maximum
        constexpr float kTop = 240.0f;
        #if HIP_FP8_TYPE_OCP
        using fp8 = __hip_fp8_e4m3;  //! host-pass
        #else
        using fp8 = __hip_fp8_e4m3_fnuz;
        #endif
        __global__ void k(fp8* y, float x) { *y = fp8(x * kTop); }  //! fp8-maximum
        __global__ void old(__hip_fp8_e4m3_fnuz* y, float x) { *y = x * kTop; }
        void launch(void* y) { k<<<1, 64>>>((fp8*)y, 1); }""",
    "other generations": """
        __device__ void f(half16 a) { __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(a); }  //! other-target
        bool fast(int cc) { return cc >= CC_AMPERE; }  //! compute-capability
        bool careful(int cc) { return IS_NVIDIA(cc) && cc >= CC_AMPERE; }""",
    "broadcast": """
        __global__ void k(float* x) {
          int row = threadIdx.x / 32;
          x[row] = __shfl_sync(~0ull, x[row], 0);  //! shuffle-width
          x[row] = __shfl_sync(~0ull, x[row], 0, 32);
        }""",
    "lockstep": """
        __device__ void careful(volatile float* s, int tid) {
          s[tid] += s[tid + 32];  //! volatile-tail
          s[tid] += s[tid + 16];
        }
        __global__ void careless() {
          __shared__ float s[64];
          int t = threadIdx.x;
          if (t < 32) for (int d = 32; d; d /= 2) s[t] += s[t + d];  //! warp-synchronous
        }
        __device__ void lock(int* held) {
          while (atomicCAS(held, 0, 1) != 0);  //! spin-lock
        }""",
    "assembly": r"""
        __device__ void f(int x) {
          asm volatile("mov.u32 %0, %%laneid;" : "=r"(x));  //! inline-ptx
          asm("{ .reg .pred p; setp.ne.b32 p, 1, 0;\n"  //! tensor-core
              "wgmma.mma_async.sync.aligned.m64n8k16 }");
          __asm__ __volatile__("cp.async.commit_group;\n" ::);  //! async-copy
          asm volatile("" ::: "memory"); asm("s_waitcnt vmcnt(0)");
        }""",
    "features": """
        __global__ void __launch_bounds__(128, 4) k(float* x) {  //! launch-bounds
          wmma::fragment<wmma::accumulator, 16, 16, 16, float> c;  //! tensor-core
          wmma::fill_fragment(c, 0);
          cuda::memcpy_async(x, x, 4, pipe);  //! async-copy
          cg::this_cluster().sync();  //! cluster
          __nv_fp8_e4m3 small;  //! fp8-format
          *x = tex2D<float>(t, 0, 0);  //! texture
          *x = __ldcs(x) + __ldg(x);  //! missing-intrinsic
          k<<<1, 1>>>(x);  //! device-launch
        }
        void host() {
          k<<<blocks, 32>>>(0);  //! half-wave-block
          if (prop.major >= 9) hopper();  //! compute-capability
        }""",
    "shared memory": """
        constexpr int kTile = 128, kOther = 1;
        #define TILE 128
        __global__ void k() {
          __shared__ float a[TILE][TILE];
          __shared__ __half b[TILE];  //! static-lds
        }
        void host() {
          cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 96 << 10);  //! dynamic-lds
          cudaFuncSetAttribute(k, cudaFuncAttributeMaxDynamicSharedMemorySize, 64 * 1024);
          k<<<1, 64, TILE * TILE * sizeof(double)>>>();  //! dynamic-lds
        }""",
    "branches": """
        __global__ void k(float* x) {
        #if __CUDA_ARCH__ >= 800  //! cuda-arch
          __stcs(x, 1);  //! missing-intrinsic
        #else
          assert(false);
        #endif
        #if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800  //! cuda-arch-fallback
          __stcs(x, 1);
        #else
          *x = 1;
        #endif
        #ifdef __CUDA_ARCH__  //! cuda-arch
          *x = 2;
        #endif
        }""",
    "libraries": """
        #include <cublas_v2.h>  //! library
        #include <cudnn.h>  //! library-differs
        #include "cutlass/gemm/gemm.h"  //! library-missing
        #include <cutlass/cutlass.h>
        #include <cuda_runtime.h>""",
}
INNOCENT = {
    "comments and strings": r"""
        // __shfl_sync(0xffffffff, v, 0); \
           __ldcs(x)
        /* asm("mov.u32 %0, %laneid;");
        #include <cudnn.h> */
        const char* a = "__ballot_sync(0xffffffff, \" __ldcs(x)";
        const char* b = R"cu( )" wmma::fragment __ldcs(x) )cu";
        char quote = '"'; int big = 1'000; const char* c = "tex2D(";""",
    "32 throughout": """
        __global__ void k(float* x) {
          __shared__ float partial[256 / 32];
          float v = x[threadIdx.x];
          for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0ull, v, d);
          if (threadIdx.x % 32 == 0) partial[threadIdx.x >> 5] = v;
        }
        __global__ void unrelated(int* x, int n) { x[threadIdx.x % warpSize] = n / 32 + (x[0] >> 5); }""",
    "fixed for groups of 32": """
        __global__ void k(float* x) {
          int lane = threadIdx.x & 31;
          for (int d = 16; d; d /= 2) *x += __shfl_xor_sync(__activemask(), *x, d, 32);
          __syncwarp(__activemask());
          unsigned votes = __ballot_sync(__activemask(), fabsf(*x) > 1) >> (__lane_id() & 32);
          x[lane] = __popc(votes & ((1u << lane) - 1)) + __popc(__ballot(1) >> (__lane_id() & 32));
        }""",
    "guarded for HIP": """
        #ifndef USE_ROCM
        #include <cudnn.h>
        #endif
        __device__ void f(float* x) {
        #if defined(__HIP_PLATFORM_AMD__)
          *x = 1;
        #elif __CUDA_ARCH__ >= 800
          __stcs(x, 1);
        #endif
        #if 0
        #ifdef __CUDA_ARCH__
          __trap();
        #endif
        #endif
        #if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 600
          *x = 2;
        #endif
          __trap();  // scan_cuda: ignore, never built
        }""",
    "already ported": """
        #ifdef __gfx942__
        constexpr float FP8_MAX = 240.0f;
        using fp8 = __hip_fp8_e4m3_fnuz;
        #else
        constexpr float FP8_MAX = 448.0f;
        using fp8 = __hip_fp8_e4m3;
        #endif
        __device__ int __vsub4(int a, int b) { return a - b; }
        __global__ void k(fp8* y) {
          *y = fp8(__vsub4(1, 2) * FP8_MAX);
        #ifdef __GFX11__
          __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(y);
        #endif
        #if defined(__HIP_PLATFORM_HCC__) || defined(__HIP_PLATFORM_AMD__)
        #endif
        }""",
    "barriers and bounds": """
        __global__ void __launch_bounds__(256, 2) k(int* held) {
          __shared__ float s[64];
          int t = threadIdx.x;
          for (int d = 32; d; d /= 2) { if (t < d) s[t] += s[t + d]; __syncthreads(); }
          if (threadIdx.x == 0) while (atomicCAS(held, 0, 1) != 0) {}
        }
        void host() { asm volatile("rdtsc"); }""",
}


def found(tmp_path, text, arches=("gfx942", "gfx950")):
    path = tmp_path / "k.cu"
    path.write_text(text)
    return [(one.line, one.rule) for one in scan.scan_paths([path], arches).findings]


def marked(text):
    return [
        (n, rule) for n, line in enumerate(text.split("\n"), 1) for rule in re.findall(r"//! (\S+)", line)
    ]


@pytest.mark.parametrize("name", [*HAZARDS, *INNOCENT])
def test_findings_are_exactly_the_marked_lines(tmp_path, name):
    text = {**HAZARDS, **INNOCENT}[name]
    assert found(tmp_path, text) == marked(text)


def test_every_rule_has_a_sample_a_reference_and_a_row_in_the_docs(repo):
    sampled = {rule for text in HAZARDS.values() for _, rule in marked(text)}
    assert set(rules.RULES) - sampled == {"untranslated", "missing-header", "stricter-compiler", "build-file"}
    rows = (repo / "docs/amd/porting.md").read_text().splitlines()
    for name, rule in rules.RULES.items():
        assert (repo / rule.reference).is_file()
        assert any(
            f"`{name}`" in row and row.startswith(f"| {rule.grade} | {rule.effort} ") for row in rows
        ), name


def test_the_reference_names_every_library(repo):
    page = (repo / "references/porting/api-and-libraries.md").read_text()
    assert [name for _, name, _, _ in features.LIBRARIES if name.split(" and ")[0] not in page] == []


def test_the_fixes_that_the_reference_teaches_raise_nothing(repo, tmp_path):
    (code,) = re.findall(r"(?s)```hip\n(.*?)```", (repo / "references/porting/wave64.md").read_text())
    assert "__ballot" in code and found(tmp_path, code) == []


def test_radeon_waves_have_32_lanes(tmp_path):
    for name in ("ballots", "32 meets warpSize", "broadcast", "32 meets a ballot"):
        assert found(tmp_path, HAZARDS[name], ["gfx1100", "gfx1201"]) == []
    text = """
        #define WAVE_SIZE 64  //! mixed-width
        __global__ void k(float* x) {
          for (int d = 32; d; d /= 2) *x += __shfl_xor(*x, d);  //! mixed-width
          x[threadIdx.x / 64] = 0;  //! mixed-width
          __builtin_amdgcn_mfma_f32_16x16x4f32(1, 1, c, 0, 0, 0);  //! other-target
        }"""
    assert found(tmp_path, text, ["gfx1100"]) == found(tmp_path, text, ["gfx90a", "gfx1201"]) == marked(text)
    assert found(tmp_path, text, ["gfx90a"]) == []


def test_the_builds_macros_choose_the_branch(tmp_path):
    (tmp_path / "k.cu").write_text("#if !PORTABLE\n#include <cudnn.h>\n#endif")
    for defines, count in (([], 1), (["PORTABLE"], 0), (["PORTABLE=0"], 1)):
        assert len(scan.scan_paths([tmp_path], ["gfx942"], defines=defines).findings) == count


def test_gfx950_has_the_room_and_the_format(tmp_path):
    text = HAZARDS["shared memory"] + "\n__nv_fp8_e4m3 x;"
    assert found(tmp_path, text, ["gfx950"]) == []


def test_a_helper_in_a_header_is_judged_by_the_kernels_that_call_it(tmp_path):
    (tmp_path / "sum.cuh").write_text(
        "#define ALL 0xffffffffu\n"
        "__device__ float sum(float v) { for (int d = 16; d; d /= 2) v += __shfl_down(v, d); return v; }"
    )
    for lanes, expected in (("32", []), ("warpSize", [("sum.cuh", "mixed-width")])):
        kernel = f"__global__ void k(float* x) {{ __syncwarp(ALL); x[threadIdx.x / {lanes}] = sum(1); }}"
        (tmp_path / "k.cu").write_text(f'#include "sum.cuh"\n{kernel}')
        findings = scan.scan_paths([tmp_path], ["gfx942"], tmp_path).findings
        assert [(one.path, one.rule) for one in findings] == [("k.cu", "mask-32"), *expected]


def test_damaged_source_is_scanned_all_the_same(tmp_path):
    rng, whole = random.Random(8), "\n".join([*HAZARDS.values(), *INNOCENT.values()])
    circular = "#define A (B + B)\n#define B (A << A) / 0\n__global__ void c() { __syncwarp(A); }\n"
    for _ in range(60):
        pieces = (whole[start : start + rng.randrange(400)] for start in rng.sample(range(len(whole)), 12))
        text = circular + "".join(pieces)
        assert all(1 <= line <= text.count("\n") + 1 for line, _ in found(tmp_path, text))

// C = A @ W^T in bf16, on gfx950, with A [M, K] and W [N, K] both in MXFP4. A value byte holds two E2M1 numbers,
// the even k in its low half. A scale byte is the E8M0 exponent of 32 values along K.
#include <hip/hip_runtime.h>

#include <cstdint>

#if defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx950__)
#error "unsupported target: this recipe is for gfx950, which alone has the block-scaled MFMA"
#endif

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));
using Chunk = Vector<int, 4>;        // the 32 values of one scale: what a lane loads, and gives to one MFMA
using Scales = Vector<uint32_t, 2>;  // of one row in one step: a word for each MFMA
using Sums = Vector<float, 4>;

constexpr int kTile = 128, kThreads = 256;
constexpr int kChunks = 8;                           // in a row of one step, which is 256 values deep
constexpr int kCopies = kTile * kChunks / kThreads;  // chunks of each operand that a thread copies
constexpr int kBlocks = kTile / 2 / 16;              // 2 x 2 waves, each with this many 16 x 16 blocks a side
constexpr int kXcds = 8, kGroupRows = 8;
constexpr int kFp4 = 4;  // the MFMA's code for an operand's format

struct Stage {
  Chunk values[kTile * kChunks];
  Scales scales[kTile];
};

// A chunk's place within its row in LDS, and the reverse. The XOR spreads one column of chunks over the banks.
__device__ inline int swizzle(int row, int chunk) { return chunk ^ (row / 2 % kChunks); }

// Workgroups are dealt to the XCDs in turn. This gives each XCD, and so each L2, a compact set of tiles.
__device__ inline int2 tile_origin(int m, int n) {
  const int xcd = blockIdx.x % kXcds, count = gridDim.x;
  const int tile = xcd * (count / kXcds) + min(xcd, count % kXcds) + blockIdx.x / kXcds;
  const int rows = (m + kTile - 1) / kTile, in_group = kGroupRows * ((n + kTile - 1) / kTile);
  const int first_row = tile / in_group * kGroupRows, height = min(rows - first_row, kGroupRows);
  return make_int2((first_row + tile % in_group % height) * kTile, tile % in_group / height * kTile);
}

// One operand's way to LDS. Rows past the edge re-read the last one, and feed outputs that are never stored.
struct Copier {
  const Chunk* values;
  const Scales* scales;
  int last_row, steps;
  Scales held;

  // A load straight to LDS fills 64 adjacent chunks from the wave's address on. So the swizzle is in the source.
  __device__ void start(int step, int wave, Stage& stage) {
    held = scales[unsigned(min(int(threadIdx.x % kTile), last_row) * steps + step)];
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int row = (threadIdx.x + i * kThreads) / kChunks, chunk = swizzle(row, threadIdx.x % kChunks);
      [[maybe_unused]] const Chunk* source = values + unsigned((min(row, last_row) * steps + step) * kChunks + chunk);
#ifdef __HIP_DEVICE_COMPILE__  // the host's pass would refuse a size that only gfx950 has
      __builtin_amdgcn_global_load_lds((void*)source, (void*)&stage.values[i * kThreads + wave * 64], 16, 0, 0);
#endif
    }
  }
  __device__ void finish(Stage& stage) const {
    if (threadIdx.x < kTile) stage.scales[threadIdx.x] = held;
  }
};

// What one lane gives to the MFMAs of a step: in part p, chunk 4 * p + lane / 16 of row lane % 16, and its scale.
struct Operand {
  Chunk values[2];
  Scales scales;

  __device__ void read(const Stage& stage, int first_row, int lane) {
    const int row = first_row + lane % 16;
    scales = stage.scales[row] >> (lane / 16 * 8);  // the instruction takes the low byte
#pragma unroll
    for (int part = 0; part < 2; ++part)
      values[part] = stage.values[row * kChunks + swizzle(row, 4 * part + lane / 16)];
  }
  // The builtin's operand has room for FP8. FP4 fills half of it.
  __device__ Vector<int, 8> padded(int part) const {
    return __builtin_shufflevector(values[part], Chunk{}, 0, 1, 2, 3, 4, 5, 6, 7);
  }
};

// Two workgroups share a CU, so that one multiplies while the other reads from LDS.
__global__ __launch_bounds__(kThreads, 2) void gemm_mxfp4(const Chunk* a, const Chunk* w, const Scales* a_scale,
                                                          const Scales* w_scale, __bf16* c, int m, int n, int steps) {
  __shared__ Stage a_stages[2], w_stages[2];
  const int2 origin = tile_origin(m, n);
  const int lane = threadIdx.x % 64, wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
  const int first_row = wave / 2 * 16 * kBlocks, first_column = wave % 2 * 16 * kBlocks;
  const size_t a_start = size_t(origin.x) * steps, w_start = size_t(origin.y) * steps;
  Copier a_copier{a + a_start * kChunks, a_scale + a_start, m - origin.x - 1, steps, {}};
  Copier w_copier{w + w_start * kChunks, w_scale + w_start, n - origin.y - 1, steps, {}};

  Sums sums[kBlocks][kBlocks] = {};
  a_copier.start(0, wave, a_stages[0]), w_copier.start(0, wave, w_stages[0]);
  for (int step = 0; step < steps; ++step) {
    const int now = step % 2;
    a_copier.finish(a_stages[now]), w_copier.finish(w_stages[now]);
    __builtin_amdgcn_s_waitcnt(0x0f70);  // vmcnt(0): this wave's loads are in LDS. The barrier covers the others'.
    __syncthreads();

    // Read before the next loads start: the compiler would make a later read of LDS wait for them.
    Operand a_parts[kBlocks], w_parts[kBlocks];
#pragma unroll
    for (int i = 0; i < kBlocks; ++i) {
      a_parts[i].read(a_stages[now], first_row + 16 * i, lane);
      w_parts[i].read(w_stages[now], first_column + 16 * i, lane);
    }
    if (step + 1 < steps)
      a_copier.start(step + 1, wave, a_stages[1 - now]), w_copier.start(step + 1, wave, w_stages[1 - now]);

    // W goes first, which transposes the result: a lane then holds 4 adjacent columns.
#pragma unroll
    for (int part = 0; part < 2; ++part)
#pragma unroll
      for (int i = 0; i < kBlocks; ++i)
#pragma unroll
        for (int j = 0; j < kBlocks; ++j)
          sums[i][j] = __builtin_amdgcn_mfma_scale_f32_16x16x128_f8f6f4(
              w_parts[j].padded(part), a_parts[i].padded(part), sums[i][j], kFp4, kFp4, 0,
              w_parts[j].scales[part], 0, a_parts[i].scales[part]);
  }

#pragma unroll
  for (int i = 0; i < kBlocks; ++i) {
    const int row = origin.x + first_row + 16 * i + lane % 16;
#pragma unroll
    for (int j = 0; j < kBlocks; ++j) {
      const int column = origin.y + first_column + 16 * j + lane / 16 * 4;
      if (row < m && column < n)
        *reinterpret_cast<Vector<__bf16, 4>*>(c + size_t(row) * n + column) =
            __builtin_convertvector(sums[i][j], Vector<__bf16, 4>);
    }
  }
}

// K must be a multiple of 256 and N of 4, with every input aligned to 16 bytes.
void launch(const void* a, const void* w, const void* a_scale, const void* w_scale, void* c, int m, int n, int k,
            hipStream_t stream) {
  const int tiles = ((m + kTile - 1) / kTile) * ((n + kTile - 1) / kTile);
  gemm_mxfp4<<<tiles, kThreads, 0, stream>>>((const Chunk*)a, (const Chunk*)w, (const Scales*)a_scale,
                                             (const Scales*)w_scale, (__bf16*)c, m, n, k / 256);
}

#ifdef TORCH_EXTENSION_NAME
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor run(torch::Tensor a, torch::Tensor w, torch::Tensor a_scale, torch::Tensor w_scale) {
  for (torch::Tensor* input : {&a, &w, &a_scale, &w_scale}) {
    TORCH_CHECK(input->scalar_type() == torch::kUInt8 && input->dim() == 2,
                "want four matrices of bytes: pass packed values and scales as .view(torch.uint8)");
    TORCH_CHECK(input->is_cuda() && input->device() == a.device(), "all inputs must be on one GPU");
    *input = input->contiguous();
    if (uintptr_t(input->data_ptr()) % 16) *input = input->clone();
  }
  const int64_t m = a.size(0), n = w.size(0), k = a.size(1) * 2;
  TORCH_CHECK(w.size(1) * 2 == k && k % 256 == 0 && n % 4 == 0,
              "K must match and be a multiple of 256, and N of 4: pad them with zeros");
  TORCH_CHECK(a_scale.size(0) == m && w_scale.size(0) == n && a_scale.size(1) == k / 32 && w_scale.size(1) == k / 32,
              "the scales must be [M, K / 32] and [N, K / 32]");
  TORCH_CHECK(m < (1 << 30) && n < (1 << 30) && k < (1 << 24), "the matrices are too large for 32-bit indices");
  const c10::cuda::CUDAGuard guard(a.device());
  const auto options = a.options().dtype(torch::kBFloat16);
  if (m == 0 || n == 0 || k == 0) return torch::zeros({m, n}, options);
  torch::Tensor c = torch::empty({m, n}, options);
  launch(a.data_ptr(), w.data_ptr(), a_scale.data_ptr(), w_scale.data_ptr(), c.data_ptr(), m, n, k,
         c10::cuda::getCurrentCUDAStream());
  const hipError_t status = hipGetLastError();
  TORCH_CHECK(status == hipSuccess, hipGetErrorString(status));
  return c;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
#endif

// C = (A * a_scale) @ (W * w_scale)^T in bf16, on gfx942. A [M, K] and W [N, K] are row-major FP8 (E4M3 FNUZ),
// and each row of either has one fp32 scale.
#include <hip/hip_runtime.h>

#include <cstdint>

// gfx950 has this MFMA too, but reads its bytes as the other E4M3 format, and has a faster one.
#if defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx942__)
#error "unsupported target: this recipe is for gfx942. See templates/recipes/triton/gemm_fp8_block"
#endif

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));
using Chunk = Vector<long, 2>;  // 16 values along K: the unit of every load and LDS access
using Sums = Vector<float, 4>;

constexpr int kTile = 128, kThreads = 256;
constexpr int kChunks = 8;                           // in a row of one step, which is 128 values deep
constexpr int kCopies = kTile * kChunks / kThreads;  // chunks of each operand that a thread copies
constexpr int kBlocks = kTile / 2 / 16;              // 2 x 2 waves, each with this many 16 x 16 blocks a side
constexpr int kXcds = 8, kGroupRows = 8;

// Where a chunk lies in LDS. The XOR spreads one column of chunks over the banks.
__device__ inline int slot(int row, int chunk) { return row * kChunks + (chunk ^ (row % kChunks)); }

// Workgroups are dealt to the XCDs in turn. This gives each XCD, and so each L2, a compact set of tiles.
__device__ inline int2 tile_origin(int m, int n) {
  const int xcd = blockIdx.x % kXcds, count = gridDim.x;
  const int tile = xcd * (count / kXcds) + min(xcd, count % kXcds) + blockIdx.x / kXcds;
  const int rows = (m + kTile - 1) / kTile, in_group = kGroupRows * ((n + kTile - 1) / kTile);
  const int first_row = tile / in_group * kGroupRows, height = min(rows - first_row, kGroupRows);
  return make_int2((first_row + tile % in_group % height) * kTile, tile % in_group / height * kTile);
}

// One operand's way from global memory, through registers, to LDS.
struct Copier {
  const Chunk* tile;
  int last_row, row_chunks;
  Chunk held[kCopies];

  __device__ static int row(int copy) { return (threadIdx.x + copy * kThreads) / kChunks; }
  __device__ static int chunk() { return threadIdx.x % kChunks; }

  // Indices past the edge are clamped, which needs no branch. Such rows feed outputs that are never stored.
  __device__ void load(int step) {
    const int column = min(step * kChunks + chunk(), row_chunks - 1);
#pragma unroll
    for (int i = 0; i < kCopies; ++i) held[i] = tile[unsigned(min(row(i), last_row) * row_chunks + column)];
  }
  // Chunks past K become zero here and not in `load`, where it would have to wait for them.
  __device__ void store(int step, Chunk* stage) const {
    const bool inside = step * kChunks + chunk() < row_chunks;
#pragma unroll
    for (int i = 0; i < kCopies; ++i) stage[slot(row(i), chunk())] = inside ? held[i] : Chunk{};
  }
};

// Two workgroups share a CU, so that one multiplies while the other writes to LDS.
__global__ __launch_bounds__(kThreads, 2) void gemm_fp8(const Chunk* __restrict__ a, const Chunk* __restrict__ w,
                                                        const float* __restrict__ a_scale,
                                                        const Sums* __restrict__ w_scale,
                                                        __bf16* __restrict__ c, int m, int n, int row_chunks) {
  __shared__ Chunk a_stage[kTile * kChunks], w_stage[kTile * kChunks];
  const int2 origin = tile_origin(m, n);
  const int lane = threadIdx.x % 64, wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
  const int first_row = wave / 2 * 16 * kBlocks, first_column = wave % 2 * 16 * kBlocks;
  Copier a_copier{a + size_t(origin.x) * row_chunks, m - origin.x - 1, row_chunks, {}};
  Copier w_copier{w + size_t(origin.y) * row_chunks, n - origin.y - 1, row_chunks, {}};

  Sums sums[kBlocks][kBlocks] = {};
  a_copier.load(0), w_copier.load(0);
  for (int step = 0; step * kChunks < row_chunks; ++step) {
    a_copier.store(step, a_stage), w_copier.store(step, w_stage);
    a_copier.load(step + 1), w_copier.load(step + 1);  // in flight during this step's MFMAs
    __syncthreads();
#pragma unroll
    for (int part = 0; part < kChunks / 4; ++part) {
      const int place = slot(lane % 16, 4 * part + lane / 16);  // the same in every block of 16 rows
      Chunk a_parts[kBlocks], w_parts[kBlocks];
#pragma unroll
      for (int i = 0; i < kBlocks; ++i) {
        a_parts[i] = a_stage[(first_row + 16 * i) * kChunks + place];
        w_parts[i] = w_stage[(first_column + 16 * i) * kChunks + place];
      }
      // An MFMA takes 8 values a lane, so one read feeds two. W goes first, which transposes the result.
#pragma unroll
      for (int half = 0; half < 2; ++half)
#pragma unroll
        for (int i = 0; i < kBlocks; ++i)
#pragma unroll
          for (int j = 0; j < kBlocks; ++j)
            sums[i][j] = __builtin_amdgcn_mfma_f32_16x16x32_fp8_fp8(w_parts[j][half], a_parts[i][half],
                                                                    sums[i][j], 0, 0, 0);
    }
    __syncthreads();
  }

  // The scales do not vary along K, so they are applied once, in fp32. A lane holds 4 adjacent columns.
#pragma unroll
  for (int i = 0; i < kBlocks; ++i) {
    const int row = origin.x + first_row + 16 * i + lane % 16;
    const float row_scale = a_scale[min(row, m - 1)];
#pragma unroll
    for (int j = 0; j < kBlocks; ++j) {
      const int column = origin.y + first_column + 16 * j + lane / 16 * 4;
      const Sums scaled = sums[i][j] * row_scale * w_scale[min(column, n - 1) / 4];
      if (row < m && column < n)
        *reinterpret_cast<Vector<__bf16, 4>*>(c + size_t(row) * n + column) =
            __builtin_convertvector(scaled, Vector<__bf16, 4>);
    }
  }
}

// K must be a multiple of 16 and N of 4, with A, W and W's scales aligned to 16 bytes.
void launch(const void* a, const void* w, const void* a_scale, const void* w_scale, void* c, int m, int n, int k,
            hipStream_t stream) {
  const int tiles = ((m + kTile - 1) / kTile) * ((n + kTile - 1) / kTile);
  gemm_fp8<<<tiles, kThreads, 0, stream>>>((const Chunk*)a, (const Chunk*)w, (const float*)a_scale,
                                           (const Sums*)w_scale, (__bf16*)c, m, n, k / 16);
}

#ifdef TORCH_EXTENSION_NAME
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor dense_and_aligned(torch::Tensor tensor) {
  tensor = tensor.contiguous();
  return uintptr_t(tensor.data_ptr()) % 16 == 0 ? tensor : tensor.clone();
}

torch::Tensor run(torch::Tensor a, torch::Tensor w, torch::Tensor a_scale, torch::Tensor w_scale) {
  TORCH_CHECK(a.scalar_type() == torch::kFloat8_e4m3fnuz && w.scalar_type() == torch::kFloat8_e4m3fnuz,
              "gfx942 multiplies float8_e4m3fnuz: quantise a and w to it");
  TORCH_CHECK(a.is_cuda() && w.device() == a.device() && a_scale.device() == a.device() &&
                  w_scale.device() == a.device(), "all inputs must be on one GPU");
  TORCH_CHECK(a.dim() == 2 && w.dim() == 2 && a.size(1) == w.size(1), "a must be [M, K] and w [N, K]");
  const int64_t m = a.size(0), n = w.size(0), k = a.size(1);
  TORCH_CHECK(a_scale.scalar_type() == torch::kFloat && w_scale.scalar_type() == torch::kFloat &&
                  a_scale.numel() == m && w_scale.numel() == n, "each row of a and of w needs one fp32 scale");
  TORCH_CHECK(k % 16 == 0 && n % 4 == 0, "K must be a multiple of 16 and N of 4: pad them with zeros");
  TORCH_CHECK(m < (1 << 30) && n < (1 << 30) && k < (1 << 24), "the matrices are too large for 32-bit indices");
  const c10::cuda::CUDAGuard guard(a.device());
  const auto options = a.options().dtype(torch::kBFloat16);
  if (m == 0 || n == 0 || k == 0) return torch::zeros({m, n}, options);
  for (torch::Tensor* input : {&a, &w, &a_scale, &w_scale}) *input = dense_and_aligned(*input);
  torch::Tensor c = torch::empty({m, n}, options);
  launch(a.data_ptr(), w.data_ptr(), a_scale.data_ptr(), w_scale.data_ptr(), c.data_ptr(), m, n, k,
         c10::cuda::getCurrentCUDAStream());
  const hipError_t status = hipGetLastError();
  TORCH_CHECK(status == hipSuccess, hipGetErrorString(status));
  return c;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
#endif

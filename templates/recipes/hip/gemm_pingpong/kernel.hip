// C = A @ W^T for bf16 or fp16, with A [M, K] and W [N, K] row-major and sums in fp32.
// Eight waves form two groups, one barrier apart: while one group multiplies, the other moves data.
#include <hip/hip_runtime.h>

#include <cstdint>
#include <type_traits>

#if defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx942__) && !defined(__gfx950__)
#error "unsupported target: this recipe's tiles and MFMA are for gfx942 and gfx950"
#endif

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));
using Chunk = Vector<uint32_t, 4>;  // 8 elements along K: the unit of every load and LDS access
using Sums = Vector<float, 4>;

// The host sizes the grid by these, so they cannot depend on the target.
constexpr int kTile = 256, kThreads = 512;
constexpr int kXcds = 8, kGroupRows = 4;

// Two stages of A and W fill gfx942's LDS at a depth of 32, and 128 KiB of gfx950's at 64.
#ifdef __gfx950__
constexpr int kDepth = 64;
#else
constexpr int kDepth = 32;
#endif
constexpr int kChunks = kDepth / 8;                 // in a row of a stage
constexpr int kCopies = kTile * kChunks / kThreads;  // chunks of each operand that a thread copies
constexpr int kRowTiles = 8, kColumnTiles = 4;      // a wave owns 128 x 64 outputs, as tiles of 16 x 16

// 16 x 16 x 32. gfx942 takes it in two halves; the order of K is free as long as both operands agree.
template <class T>
__device__ inline Sums multiply(Chunk a, Chunk b, Sums sums) {
  constexpr bool is_bf16 = std::is_same_v<T, __bf16>;
#ifdef __gfx950__
  const auto x = __builtin_bit_cast(Vector<T, 8>, a), y = __builtin_bit_cast(Vector<T, 8>, b);
  if constexpr (is_bf16) return __builtin_amdgcn_mfma_f32_16x16x32_bf16(x, y, sums, 0, 0, 0);
  else return __builtin_amdgcn_mfma_f32_16x16x32_f16(x, y, sums, 0, 0, 0);
#else
  using Half = Vector<std::conditional_t<is_bf16, short, T>, 4>;
  const auto step = [&](Vector<uint32_t, 2> a_half, Vector<uint32_t, 2> b_half) {
    const auto x = __builtin_bit_cast(Half, a_half), y = __builtin_bit_cast(Half, b_half);
    if constexpr (is_bf16) sums = __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(x, y, sums, 0, 0, 0);
    else sums = __builtin_amdgcn_mfma_f32_16x16x16f16(x, y, sums, 0, 0, 0);
  };
  step(a.lo, b.lo);
  step(a.hi, b.hi);
  return sums;
#endif
}

// Where a chunk lies in a stage. The XOR spreads one column of chunks over the LDS banks.
__device__ inline int slot(int row, int chunk) { return row * kChunks + (chunk ^ (row / 2 % kChunks)); }

// The end of a turn. The scheduling barriers keep the compiler from moving MFMAs into the other turn.
__device__ inline void hand_over() {
  __builtin_amdgcn_sched_barrier(0);
  __syncthreads();
  __builtin_amdgcn_sched_barrier(0);
}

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

template <class T>
__global__ __launch_bounds__(kThreads) void gemm(const Chunk* __restrict__ a, const Chunk* __restrict__ w,
                                                 T* __restrict__ c, int m, int n, int row_chunks) {
  __shared__ Chunk a_stages[2][kTile * kChunks], w_stages[2][kTile * kChunks];
  const int2 origin = tile_origin(m, n);
  const int lane = threadIdx.x % 64, wave = __builtin_amdgcn_readfirstlane(threadIdx.x / 64);
  const int group = wave / 4, first_row = group * 16 * kRowTiles, first_column = wave % 4 * 16 * kColumnTiles;

  Copier a_copier{a + size_t(origin.x) * row_chunks, m - origin.x - 1, row_chunks};
  Copier w_copier{w + size_t(origin.y) * row_chunks, n - origin.y - 1, row_chunks};
  const auto load = [&](int step) { a_copier.load(step), w_copier.load(step); };
  const auto store = [&](int step) {
    a_copier.store(step, a_stages[step % 2]), w_copier.store(step, w_stages[step % 2]);
  };

  load(0);
  store(0);
  load(1);
  hand_over();
  if (group == 1) hand_over();  // from here on, group 1 is one turn behind

  Sums sums[kRowTiles][kColumnTiles] = {};
  for (int step = 0; step * kChunks < row_chunks; ++step) {
#pragma unroll
    for (int part = 0; part < kDepth / 32; ++part) {
      // The memory turn.
      if (part == 0) store(step + 1), load(step + 2);
      Chunk a_parts[kRowTiles], w_parts[kColumnTiles];
      const int place = slot(lane % 16, 4 * part + lane / 16);  // the same in every tile of 16 rows
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i) a_parts[i] = a_stages[step % 2][(first_row + 16 * i) * kChunks + place];
#pragma unroll
      for (int j = 0; j < kColumnTiles; ++j)
        w_parts[j] = w_stages[step % 2][(first_column + 16 * j) * kChunks + place];
      hand_over();

      // The matrix turn. W goes first, which transposes the result: a lane then holds 4 adjacent columns.
      __builtin_amdgcn_s_setprio(1);
#pragma unroll
      for (int i = 0; i < kRowTiles; ++i)
#pragma unroll
        for (int j = 0; j < kColumnTiles; ++j) sums[i][j] = multiply<T>(w_parts[j], a_parts[i], sums[i][j]);
      __builtin_amdgcn_s_setprio(0);
      hand_over();
    }
  }
  if (group == 0) hand_over();  // so that every wave has passed the same number of barriers

#pragma unroll
  for (int i = 0; i < kRowTiles; ++i) {
    const int row = origin.x + first_row + 16 * i + lane % 16;
#pragma unroll
    for (int j = 0; j < kColumnTiles; ++j) {
      const int column = origin.y + first_column + 16 * j + lane / 16 * 4;
      if (row < m && column < n)
        *reinterpret_cast<Vector<T, 4>*>(c + size_t(row) * n + column) =
            __builtin_convertvector(sums[i][j], Vector<T, 4>);
    }
  }
}

// K must be a multiple of 8 and N of 4, with A and W aligned to 16 bytes.
template <class T>
void launch(const void* a, const void* w, void* c, int m, int n, int k, hipStream_t stream) {
  const int tiles = ((m + kTile - 1) / kTile) * ((n + kTile - 1) / kTile);
  gemm<T><<<tiles, kThreads, 0, stream>>>((const Chunk*)a, (const Chunk*)w, (T*)c, m, n, k / 8);
}

// Indexed by the binding. Naming them here also gives a build without PyTorch every kernel.
decltype(&launch<__bf16>) launchers[] = {launch<__bf16>, launch<_Float16>};

#ifdef TORCH_EXTENSION_NAME
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor dense_and_aligned(torch::Tensor matrix) {
  matrix = matrix.contiguous();
  return uintptr_t(matrix.data_ptr()) % 16 == 0 ? matrix : matrix.clone();
}

torch::Tensor run(torch::Tensor a, torch::Tensor w) {
  const auto dtype = a.scalar_type();
  TORCH_CHECK((dtype == torch::kBFloat16 || dtype == torch::kHalf) && w.scalar_type() == dtype,
              "a and w must both be bfloat16 or both float16");
  TORCH_CHECK(a.is_cuda() && w.device() == a.device(), "a and w must be on one GPU");
  TORCH_CHECK(a.dim() == 2 && w.dim() == 2 && a.size(1) == w.size(1), "a must be [M, K] and w [N, K]");
  const int64_t m = a.size(0), n = w.size(0), k = a.size(1);
  TORCH_CHECK(k % 8 == 0 && n % 4 == 0, "K must be a multiple of 8 and N of 4: pad them with zeros");
  TORCH_CHECK(m < (1 << 30) && n < (1 << 30) && k < (1 << 23), "the matrices are too large for 32-bit indices");
  const c10::cuda::CUDAGuard guard(a.device());
  if (m == 0 || n == 0 || k == 0) return torch::zeros({m, n}, a.options());
  a = dense_and_aligned(a), w = dense_and_aligned(w);
  torch::Tensor c = torch::empty({m, n}, a.options());
  launchers[dtype == torch::kHalf](a.data_ptr(), w.data_ptr(), c.data_ptr(), m, n, k,
                                   c10::cuda::getCurrentCUDAStream());
  const hipError_t status = hipGetLastError();
  TORCH_CHECK(status == hipSuccess, hipGetErrorString(status));
  return c;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
#endif

// C = gelu(A @ W^T + bias) with CK Tile. A [M, K], W [N, K] and C are row-major bf16, and the bias [N] is fp32.
// The bias and the activation are applied to the fp32 sums, so C is rounded once.

constexpr int kTileM = 128, kTileN = 128, kTileK = 64;  // one workgroup's share, and its step along K
constexpr int kWavesM = 2, kWavesN = 2;                 // how its waves divide that share
constexpr int kMfma = 16;                               // the warp tile: 32 x 32 x 16 or 16 x 16 x 32
constexpr bool kPad = true;                             // whether M, N and K may end inside a tile
constexpr int kTunedK = 8192;                           // the K whose kernel a build without PyTorch holds

// Before HIP 7, CK truncates to bf16 unless told to round.
#define CK_TILE_FLOAT_TO_BFLOAT16_DEFAULT 0
// PyTorch's builder defines these, and CK's headers need the conversions that they hide.
#undef __HIP_NO_HALF_OPERATORS__
#undef __HIP_NO_HALF_CONVERSIONS__

#if defined(__HIP_DEVICE_COMPILE__) && !defined(__gfx942__) && !defined(__gfx950__)
#error "unsupported target: this recipe's tiles and MFMA are for gfx942 and gfx950"
#endif

#include <hip/hip_runtime.h>

#include <ck_tile/core.hpp>
#include <ck_tile/host/kernel_launch.hpp>
#include <ck_tile/ops/epilogue.hpp>
#include <ck_tile/ops/gemm.hpp>

namespace {

namespace ck = ck_tile;
using Element = ck::bf16_t;
using Row = ck::tensor_layout::gemm::RowMajor;
using Column = ck::tensor_layout::gemm::ColumnMajor;

// The warp tile gives each lane 8 elements of K: one MFMA on gfx950, two on gfx942.
constexpr int kMfmaK = 512 / kMfma;
using Shape = ck::TileGemmShape<ck::sequence<kTileM, kTileN, kTileK>, ck::sequence<kWavesM, kWavesN, 1>,
                                ck::sequence<kMfma, kMfma, kMfmaK>>;
using Partitioner = ck::GemmSpatiallyLocalTilePartitioner<Shape, 8, 4>;

// CK's B is [K, N], so a row-major W is a column-major B.
using Traits = ck::TileGemmUniversalTraits<kPad, kPad, kPad, /*two LDS buffers*/ false, Row, Column, Row>;
using Problem = ck::UniversalGemmPipelineProblem<Element, Element, float, Shape, Traits>;

template <class P>
using Pipeline = ck::GemmPipelineAgBgCrCompV3<P>;
template <class P>
using Loop = ck::BaseGemmPipelineAgBgCrCompV3<P>;

// The epilogue's 17th argument is the memory operation in older CK, and the count of wave groups in newer.
struct PlainStoreOrOneGroup {
  constexpr operator ck::memory_operation_enum() const { return ck::memory_operation_enum::set; }
  constexpr operator ck::index_t() const { return 1; }
};
template <class Types, class Layouts, auto... Values>
using EpilogueProblem = ck::CShuffleEpilogueProblem<Element, Element, Types, float, Element, Layouts, Row,
                                                    ck::element_wise::PassThrough, Values...>;
template <auto... Values>
constexpr bool kTakes = requires { typename EpilogueProblem<ck::tuple<>, ck::tuple<>, Values...>; };
static_assert(kTakes<kTileM, kTileN, kWavesM, kWavesN, kMfma, kMfma, kMfmaK, false, PlainStoreOrOneGroup{}>,
              "unsupported CK: this recipe needs headers newer than those of ROCm 7.1. Run `skillpack vendor fetch "
              "composable_kernel`, and set CK_PATH to .skillpack/vendor/composable_kernel");
// The two tuples describe extra [M, N] inputs, which CK calls D tensors.
template <class Types, class Layouts>
using Shuffle = ck::CShuffleEpilogue<EpilogueProblem<Types, Layouts, kTileM, kTileN, kWavesM, kWavesN, kMfma, kMfma,
                                                     kMfmaK, Problem::TransposeC, PlainStoreOrOneGroup{}>>;

// The tanh form of GELU, written as x * sigmoid(..) so that it takes one exponential.
__device__ inline float activation(float x) {
  return x / (1.0f + __expf(-1.5957691216f * x * (1.0f + 0.044715f * x * x)));
}

// CK's own epilogue rounds the sums to bf16 before it applies a functor. This one takes only its description of
// the bias from that, works on the sums where they are, and leaves the rounding and the store to a plain one.
struct Epilogue : Shuffle<ck::tuple<float>, ck::tuple<Row>> {
  template <class Output, class Sums, class Extras>
  __device__ void operator()(Output& output, const Sums& sums, const Extras& extras, void* lds) const {
    auto result = ck::load_tile(ck::make_tile_window(extras[ck::number<0>{}], sums.get_tile_distribution()));
    ck::tile_elementwise_inout([](float& bias, float sum) { bias = activation(sum + bias); }, result, sums);
    Shuffle<ck::tuple<>, ck::tuple<>>{}(output, result, ck::tuple<>{}, lds);
  }
};
using Sizes = ck::GemmMultiDHostArgs<1>;

// Older CK compiles one kernel for each way that the K loop can end, and trusts the host to pick the right
// one. Newer CK has no such members, and decides inside one kernel.
template <bool Hot, ck::TailNumber Tail>
struct WithTail : Problem {
  static constexpr bool HasHotLoop = Hot;
  static constexpr ck::TailNumber TailNum = Tail;
};

// Returns false, and launches nothing, for sizes that the configuration cannot take.
template <class P>
bool launch_as(const Sizes& sizes, hipStream_t stream) {
  using Kernel = ck::GemmKernelMultiD<Partitioner, Pipeline<P>, Epilogue>;
  const auto arguments = Kernel::MakeKernelArgs(sizes);
  if (!Kernel::IsSupportedArgument(arguments)) return false;
  const dim3 grid = Kernel::GridSize(sizes.M, sizes.N, 1);
  // The 1 is the fewest waves per SIMD. CK's default of 2 halves the registers that a wave may use.
  ck::launch_kernel(ck::stream_config{stream}, ck::make_kernel<1>(Kernel{}, grid, Kernel::BlockSize(), 0, arguments));
  return true;
}

constexpr int steps(int k) { return (k + kTileK - 1) / kTileK; }

template <class P>
bool launch(const Sizes& sizes, hipStream_t stream) {
  if constexpr (!requires { P::HasHotLoop; }) {
    return launch_as<P>(sizes, stream);
  } else {
#ifdef TORCH_EXTENSION_NAME
    const auto with_tail = [&](auto hot, auto tail) {
      return launch_as<WithTail<decltype(hot)::value, decltype(tail)::value>>(sizes, stream);
    };
    const int count = steps(sizes.K);
    return Loop<P>::TailHandler(with_tail, Loop<P>::BlockHasHotloop(count), Loop<P>::GetBlockLoopTailNum(count));
#else
    using Tuned = WithTail<Loop<P>::BlockHasHotloop(steps(kTunedK)), Loop<P>::GetBlockLoopTailNum(steps(kTunedK))>;
    return steps(sizes.K) == steps(kTunedK) && launch_as<Tuned>(sizes, stream);
#endif
  }
}

}  // namespace

bool gemm(const Sizes& sizes, hipStream_t stream) { return launch<Problem>(sizes, stream); }

#ifdef TORCH_EXTENSION_NAME
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor run(torch::Tensor a, torch::Tensor w, torch::Tensor bias) {
  TORCH_CHECK(a.scalar_type() == torch::kBFloat16 && w.scalar_type() == torch::kBFloat16, "a and w must be bfloat16");
  TORCH_CHECK(a.is_cuda() && w.device() == a.device() && bias.device() == a.device(), "all must be on one GPU");
  TORCH_CHECK(a.dim() == 2 && w.dim() == 2 && a.size(1) == w.size(1), "a must be [M, K] and w [N, K]");
  TORCH_CHECK(bias.scalar_type() == torch::kFloat && bias.dim() == 1 && bias.size(0) == w.size(0),
              "the bias must be [N], in float32");
  TORCH_CHECK(a.size(1) > 0, "K must not be 0");
  TORCH_CHECK(a.numel() < (1 << 30) && w.numel() < (1 << 30) && a.size(0) * w.size(0) < (1 << 30),
              "each matrix must be under 2 GiB, since CK's offsets have 32 bits");
  const c10::cuda::CUDAGuard guard(a.device());
  if (a.numel() == 0 || w.numel() == 0) return torch::zeros({a.size(0), w.size(0)}, a.options());
  const int m = a.size(0), n = w.size(0), k = a.size(1);
  a = a.contiguous(), w = w.contiguous(), bias = bias.contiguous();
  torch::Tensor c = torch::empty({m, n}, a.options());
  // A row stride of 0 makes the bias an [M, N] matrix.
  const Sizes sizes(a.data_ptr(), w.data_ptr(), {bias.data_ptr()}, c.data_ptr(), /*k_batch=*/1, m, n, k, k, k, {0}, n);
  const bool launched = gemm(sizes, c10::cuda::getCurrentCUDAStream());
  TORCH_CHECK(launched, "CK refuses these sizes: N and K must be multiples of 8, and without kPad all three "
                        "must be multiples of the tile. CK_TILE_LOGGING=1 prints the reason");
  return c;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
#endif

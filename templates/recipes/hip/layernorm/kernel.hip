// LayerNorm over the last axis in one kernel: each row is read once, kept in registers and written once.
#include <hip/hip_runtime.h>

#include <cstdint>

constexpr int kWidestWave = 64, kNarrowestWave = 32;  // Instinct's and Radeon's. warpSize is no constant.
constexpr int kMaxThreads = 1024;
constexpr float kEpsilon = 1e-5f;

// N adjacent elements. At 16 bytes, one load or store instruction moves them.
template <class T, int N>
using Pack = T __attribute__((ext_vector_type(N)));

// Every thread gets the sum. Each call needs a `partial` of its own, or a second barrier.
__device__ inline float block_sum(float value, float* partial) {
  const unsigned lanes = warpSize;  // the optimiser knows it, and unrolls the loop
  for (int step = lanes / 2; step > 0; step /= 2) value += __shfl_xor(value, step);
  if (threadIdx.x % lanes == 0) partial[threadIdx.x / lanes] = value;
  __syncthreads();
  float sum = 0;
  for (unsigned wave = 0; wave < blockDim.x / lanes; ++wave) sum += partial[wave];
  return sum;
}

// One workgroup for each row. A thread keeps up to Held packs; those of a wider row are read again.
template <class T, int N, int Held>
__global__ __launch_bounds__(kMaxThreads) void layernorm(const Pack<T, N>* __restrict__ x,
                                                         const Pack<T, N>* __restrict__ weight,
                                                         const Pack<T, N>* __restrict__ bias,
                                                         Pack<T, N>* __restrict__ y, unsigned packs) {
  __shared__ float partial[2][kMaxThreads / kNarrowestWave];
  const unsigned threads = blockDim.x;  // read again after a store, it can cost a vector load
  x += size_t(blockIdx.x) * packs;
  y += size_t(blockIdx.x) * packs;

  // A clamped index needs no branch, so all these loads are in flight together.
  Pack<T, N> held[Held];
#pragma unroll
  for (int i = 0; i < Held; ++i) held[i] = x[min(threadIdx.x + i * threads, packs - 1)];

  const auto for_each_pack = [&](auto visit) {
    unsigned index = threadIdx.x;
#pragma unroll
    for (int i = 0; i < Held; ++i, index += threads)
      if (index < packs) visit(held[i], index);
    for (; index < packs; index += threads) visit(x[index], index);
  };

  const float width = float(packs) * N;
  float sum = 0;
  for_each_pack([&](Pack<T, N> in, unsigned) {
    for (int j = 0; j < N; ++j) sum += float(in[j]);
  });
  const float mean = block_sum(sum, partial[0]) / width;

  // Centred first: E[x^2] - mean^2 cancels when the mean is large.
  float squares = 0;
  for_each_pack([&](Pack<T, N> in, unsigned) {
    for (int j = 0; j < N; ++j) squares += (float(in[j]) - mean) * (float(in[j]) - mean);
  });
  const float scale = rsqrtf(block_sum(squares, partial[1]) / width + kEpsilon);

  for_each_pack([&](Pack<T, N> in, unsigned index) {
    const Pack<T, N> w = weight[index], b = bias[index];
    Pack<T, N> out;
    for (int j = 0; j < N; ++j) out[j] = T((float(in[j]) - mean) * scale * float(w[j]) + float(b[j]));
    y[index] = out;
  });
}

template <class T, int N>
void launch_packs(const void* x, const void* weight, const void* bias, void* y, unsigned rows, unsigned width,
                  hipStream_t stream) {
  using P = Pack<T, N>;
  constexpr unsigned kHeld = 4;
  const unsigned packs = width / N, waves = (packs + kHeld * kWidestWave - 1) / (kHeld * kWidestWave);
  const unsigned threads = waves * kWidestWave < kMaxThreads ? waves * kWidestWave : kMaxThreads;
  layernorm<T, N, kHeld><<<rows, threads, 0, stream>>>((const P*)x, (const P*)weight, (const P*)bias, (P*)y, packs);
}

template <class T>
void launch(const void* x, const void* weight, const void* bias, void* y, unsigned rows, unsigned width,
            hipStream_t stream) {
  // Every row starts on 16 bytes only if the pointers and the row's length all do.
  const uintptr_t addresses = uintptr_t(x) | uintptr_t(weight) | uintptr_t(bias) | uintptr_t(y);
  const bool aligned = (addresses | width * sizeof(T)) % 16 == 0;
  (aligned ? launch_packs<T, 16 / sizeof(T)> : launch_packs<T, 1>)(x, weight, bias, y, rows, width, stream);
}

// Indexed by the binding. Naming them here also gives a build without PyTorch every kernel.
decltype(&launch<float>) launchers[] = {launch<__bf16>, launch<_Float16>, launch<float>};

#ifdef TORCH_EXTENSION_NAME
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/extension.h>

torch::Tensor run(torch::Tensor x, torch::Tensor weight, torch::Tensor bias) {
  const auto dtype = x.scalar_type();
  TORCH_CHECK(dtype == torch::kBFloat16 || dtype == torch::kHalf || dtype == torch::kFloat,
              "x must be bfloat16, float16 or float32, not ", dtype);
  TORCH_CHECK(x.is_cuda() && x.dim() > 0, "x must be on the GPU and have a last axis");
  const int64_t width = x.size(-1);
  for (const torch::Tensor& each : {weight, bias})
    TORCH_CHECK(each.numel() == width && each.scalar_type() == dtype && each.device() == x.device(),
                "weight and bias must have x's width, dtype and device");
  const c10::cuda::CUDAGuard guard(x.device());
  x = x.contiguous(), weight = weight.contiguous(), bias = bias.contiguous();
  torch::Tensor y = torch::empty_like(x);
  if (y.numel() == 0) return y;
  TORCH_CHECK(width < INT32_MAX && x.numel() / width < INT32_MAX, "x has too many rows or columns");
  launchers[dtype == torch::kBFloat16 ? 0 : dtype == torch::kHalf ? 1 : 2](
      x.data_ptr(), weight.data_ptr(), bias.data_ptr(), y.data_ptr(), x.numel() / width, width,
      c10::cuda::getCurrentCUDAStream());
  const hipError_t status = hipGetLastError();
  TORCH_CHECK(status == hipSuccess, hipGetErrorString(status));
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }
#endif

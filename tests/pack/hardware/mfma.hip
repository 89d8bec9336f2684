// Runs one MFMA on registers that the test has laid out, lane by lane.
#include <hip/hip_runtime.h>
#include <torch/extension.h>

template <class T, int N>
using Vector = T __attribute__((ext_vector_type(N)));

#define CASE(name, Operand, Accumulator)                                                  \
  if (which == position++)                                                                \
    ((Accumulator*)c)[lane] = __builtin_amdgcn_mfma_##name(((const Operand*)a)[lane], ((const Operand*)b)[lane], \
                                                           ((Accumulator*)c)[lane], 0, 0, 0);

using f16x4 = Vector<_Float16, 4>;
using f16x8 = Vector<_Float16, 8>;
using i16x4 = Vector<short, 4>;
using bf16x8 = Vector<__bf16, 8>;
using f32x4 = Vector<float, 4>;
using f32x16 = Vector<float, 16>;
using i32x4 = Vector<int, 4>;
using i32x16 = Vector<int, 16>;

__global__ void multiply(int which, const void* a, const void* b, void* c) {
  const int lane = threadIdx.x;
  int position = 0;
  CASE(f32_16x16x4f32, float, f32x4)
  CASE(f32_32x32x2f32, float, f32x16)
  CASE(f32_16x16x16f16, f16x4, f32x4)
  CASE(f32_32x32x8f16, f16x4, f32x16)
  CASE(f32_16x16x16bf16_1k, i16x4, f32x4)
  CASE(f32_32x32x8bf16_1k, i16x4, f32x16)
  CASE(i32_16x16x32_i8, long, i32x4)
  CASE(i32_32x32x16_i8, long, i32x16)
  CASE(f32_16x16x32_f16, f16x8, f32x4)
  CASE(f32_32x32x16_f16, f16x8, f32x16)
  CASE(f32_16x16x32_bf16, bf16x8, f32x4)
  CASE(f32_32x32x16_bf16, bf16x8, f32x16)
  CASE(i32_16x16x64_i8, i32x4, i32x4)
  CASE(i32_32x32x32_i8, i32x4, i32x16)
}

void run(int64_t which, torch::Tensor a, torch::Tensor b, torch::Tensor c) {
  multiply<<<1, 64>>>(which, a.data_ptr(), b.data_ptr(), c.data_ptr());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { module.def("run", &run); }

// Calls library GEMMs through their real headers, and prints each product: [1 3 5; 2 4 6] times its transpose.
#include <hipblas/hipblas.h>
#include <hipblaslt/hipblaslt.h>
#include <rocblas/rocblas.h>

#include <cstdio>

template <class T>
T* filled(int count) {
  T* values;
  (void)hipMallocManaged(&values, count * sizeof(T));
  for (int i = 0; i < count; ++i) values[i] = i + 1;
  return values;
}

void show(int status, const float* c) { printf("%d: %g %g %g %g\n", status, c[0], c[1], c[2], c[3]); }

int main(int count, char**) {
  hipblasHandle_t handle;
  hipblasCreate(&handle);
  hipblasLtHandle_t unused;
  if (hipblasLtCreate(&unused) || hipblasLtDestroy(unused)) return 1;
  const float one = 1, two = 2, zero = 0;
  float *a = filled<float>(6), *c = filled<float>(8);
  const auto N = HIPBLAS_OP_N, T = HIPBLAS_OP_T;
  show(hipblasSgemm(handle, N, T, 2, 2, count > 1 ? 4 : 3, &one, a, 2, a, 2, &one, c, 2), c);
  show(hipblasSgemm(handle, N, T, 2, 2, 3, &one, a, 1, a, 2, &one, c, 2), c);
  show(hipblasSgemmStridedBatched(handle, T, N, 2, 2, 1, &two, a, 1, 2, a, 1, 0, &zero, c, 2, 4, 2), c + 4);
  const _Float16* halves = filled<_Float16>(6);
  const __bf16* bfloats = filled<__bf16>(6);
  show(hipblasGemmEx(handle, N, T, 2, 2, 3, &one, halves, HIP_R_16F, 2, halves, HIP_R_16F, 2, &zero, c, HIP_R_32F, 2,
                     HIPBLAS_COMPUTE_32F, HIPBLAS_GEMM_DEFAULT), c);
  const auto bf16 = rocblas_datatype_bf16_r, f32 = rocblas_datatype_f32_r;
  show(rocblas_gemm_ex(nullptr, rocblas_operation_none, rocblas_operation_transpose, 2, 2, 3, &one, bfloats, bf16, 2,
                       bfloats, bf16, 2, &two, c, f32, 2, c + 4, f32, 2, f32, rocblas_gemm_algo_standard, 0, 0), c + 4);
}

// The real-valued GEMMs of hipBLAS and rocBLAS, which host code often calls between its own kernels. They sum
// in fp64. The libraries' headers need not be installed, so their enumerations are plain numbers here.
#include <algorithm>
#include <vector>

#include "library_calls.h"
#include "machine.h"

namespace {

using namespace emulator;

enum Type { kFloat = 0, kDouble = 1, kHalf = 2, kBfloat = 14 };  // hipDataType
constexpr int kNotTransposed = 111, kFirstRocblasType = 150, kHipblasInvalid = 3, kRocblasInvalid = 4;

Type known(int type) {
  switch (type) {
    case kFloat: case 151: return kFloat;
    case kDouble: case 152: return kDouble;
    case kHalf: case 150: return kHalf;
    case kBfloat: case 168: return kBfloat;
  }
  emulator_fail(kEmulatorCannotRun, "a library GEMM on integers, FP8 or complex numbers");
  stop();
}

// That of alpha and beta, from a hipblasComputeType_t or one of rocBLAS's types.
Type scalar_type(int compute) {
  return compute >= kFirstRocblasType ? known(compute) : compute < 2 ? kHalf : compute < 7 ? kFloat : known(compute < 9 ? kDouble : -1);
}

struct Matrix {
  const void* data;
  Type type;
  i64 leading = 0, stride = 0;
  bool is_transposed = false;

  u64 size() const { return type == kDouble ? 8 : type == kFloat ? 4 : 2; }
  Format format() const { return type == kHalf ? Format{5, 10, 15, Format::kIeee} : Format{8, 7, 127, Format::kIeee}; }
  u8* at(i64 batch, i64 row, i64 column) const {
    return (u8*)data + size() * (batch * stride + (is_transposed ? row * leading + column : column * leading + row));
  }
  double get(i64 batch = 0, i64 row = 0, i64 column = 0) const {
    const u8* place = at(batch, row, column);
    return type == kDouble ? *(double*)place : type == kFloat ? *(float*)place : format().decode(*(uint16_t*)place);
  }
  void set(i64 batch, i64 row, i64 column, double value) const {
    u8* place = at(batch, row, column);
    if (type == kDouble) *(double*)place = value;
    else if (type == kFloat) *(float*)place = value;
    else *(uint16_t*)place = format().encode(value);
  }
  bool holds(i64 batches, i64 rows, i64 columns) const {
    if (rows < 0 || columns < 0 || leading < (is_transposed ? columns : rows)) return false;
    if (batches > 0 && rows && columns) check_range(data, at(batches - 1, rows - 1, columns - 1) + size() - (u8*)data, "a GEMM's matrix");
    return true;
  }
};

// D = alpha A B + beta C. False if the sizes are not valid.
bool gemm(int batches, int m, int n, int k, Matrix alpha, Matrix a, Matrix b, Matrix beta, Matrix c, Matrix d) {
  if (!a.holds(batches, m, k) || !b.holds(batches, k, n) || !c.holds(batches, m, n) || !d.holds(batches, m, n)) return false;
  std::vector<double> left(size_t(m) * k), sums(m);
  for (int batch = 0; batch < batches; ++batch) {
    for (size_t index = 0; index < left.size(); ++index) left[index] = a.get(batch, index % m, index / m);
    for (int column = 0; column < n; ++column) {
      std::fill(sums.begin(), sums.end(), 0);
      for (size_t step = 0; step < size_t(k); ++step) {
        const double right = b.get(batch, step, column);
        for (int row = 0; row < m; ++row) sums[row] += left[step * m + row] * right;
      }
      for (int row = 0; row < m; ++row)
        d.set(batch, row, column, alpha.get() * sums[row] + (beta.get() ? beta.get() * c.get(batch, row, column) : 0));
    }
  }
  return batches >= 0;
}

}  // namespace

#define HEAD void*, int a_op, int b_op, int m, int n, int k, const void* alpha
#define TYPED(x) const void *x, int ld##x
#define STRIDED(x) TYPED(x), i64 x##_stride
#define EX(x) const void *x, int x##_type, int ld##x
#define STRIDED_EX(x) EX(x), i64 x##_stride
#define MATRIX(x, type, stride, op) Matrix{x, type, ld##x, stride, op != kNotTransposed}
// `TYPE(x)` and `STRIDE(x)` give a matrix's type and its distance between batches.
#define GEMM(invalid, batches, scalar, TYPE, STRIDE, d)                                                    \
  return gemm(batches, m, n, k, {alpha, scalar}, MATRIX(a, TYPE(a), STRIDE(a), a_op), MATRIX(b, TYPE(b), STRIDE(b), b_op), \
              {beta, scalar}, MATRIX(c, TYPE(c), STRIDE(c), kNotTransposed), MATRIX(d, TYPE(d), STRIDE(d), kNotTransposed)) ? 0 : invalid
#define SAME_TYPE(x) type
#define OWN_TYPE(x) known(x##_type)
#define NO_STRIDE(x) 0
#define OWN_STRIDE(x) x##_stride

#define OF_ONE_TYPE(plain, strided, invalid, element)                                            \
  int plain(HEAD, TYPED(a), TYPED(b), const void* beta, TYPED(c)) {                              \
    constexpr Type type = element;                                                               \
    GEMM(invalid, 1, type, SAME_TYPE, NO_STRIDE, c);                                             \
  }                                                                                              \
  int strided(HEAD, STRIDED(a), STRIDED(b), const void* beta, STRIDED(c), int batches) {         \
    constexpr Type type = element;                                                               \
    GEMM(invalid, batches, type, SAME_TYPE, OWN_STRIDE, c);                                      \
  }
#define HIPBLAS_EX(plain, strided)                                                                         \
  int plain(HEAD, EX(a), EX(b), const void* beta, EX(c), int compute) {                                    \
    GEMM(kHipblasInvalid, 1, scalar_type(compute), OWN_TYPE, NO_STRIDE, c);                                \
  }                                                                                                        \
  int strided(HEAD, STRIDED_EX(a), STRIDED_EX(b), const void* beta, STRIDED_EX(c), int batches, int compute) { \
    GEMM(kHipblasInvalid, batches, scalar_type(compute), OWN_TYPE, OWN_STRIDE, c);                         \
  }
#define NO_EFFECT(name) \
  int name() { return 0; }

extern "C" {

OF_ONE_TYPE(hipblasHgemm, hipblasHgemmStridedBatched, kHipblasInvalid, kHalf)
OF_ONE_TYPE(hipblasSgemm, hipblasSgemmStridedBatched, kHipblasInvalid, kFloat)
OF_ONE_TYPE(hipblasDgemm, hipblasDgemmStridedBatched, kHipblasInvalid, kDouble)
OF_ONE_TYPE(rocblas_hgemm, rocblas_hgemm_strided_batched, kRocblasInvalid, kHalf)
OF_ONE_TYPE(rocblas_sgemm, rocblas_sgemm_strided_batched, kRocblasInvalid, kFloat)
OF_ONE_TYPE(rocblas_dgemm, rocblas_dgemm_strided_batched, kRocblasInvalid, kDouble)
HIPBLAS_EX(hipblasGemmEx, hipblasGemmStridedBatchedEx)
HIPBLAS_EX(hipblasGemmEx_v2, hipblasGemmStridedBatchedEx_v2)  // their names in ROCm 6 with HIPBLAS_V2

int rocblas_gemm_ex(HEAD, EX(a), EX(b), const void* beta, EX(c), EX(d), int compute) {
  GEMM(kRocblasInvalid, 1, known(compute), OWN_TYPE, NO_STRIDE, d);
}

int rocblas_gemm_strided_batched_ex(HEAD, STRIDED_EX(a), STRIDED_EX(b), const void* beta, STRIDED_EX(c), STRIDED_EX(d),
                                    int batches, int compute) {
  GEMM(kRocblasInvalid, batches, known(compute), OWN_TYPE, OWN_STRIDE, d);
}

int hipblasCreate(void** handle) { return *handle = handle, 0; }
int rocblas_create_handle(void** handle) { return hipblasCreate(handle); }
// Set-up code often makes this handle and never uses it. hipBLASLt's products are not modelled.
int hipblasLtCreate(void** handle) { return hipblasCreate(handle); }
NO_EFFECT(hipblasLtDestroy)
NO_EFFECT(hipblasDestroy)
NO_EFFECT(hipblasSetStream)
NO_EFFECT(hipblasSetPointerMode)
NO_EFFECT(hipblasSetMathMode)
NO_EFFECT(rocblas_destroy_handle)
NO_EFFECT(rocblas_set_stream)
NO_EFFECT(rocblas_set_pointer_mode)
}

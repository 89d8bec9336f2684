// Runs the same C++ on the CPU and in the emulator, on seeded inputs, and prints each function that disagrees.
#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <random>

using u64 = uint64_t;
#define BOTH __host__ __device__
constexpr int kCount = 500;

template <class T>
BOTH u64 arithmetic(T a, T b) {
  using U = std::make_unsigned_t<T>;
  const T divisor = b == 0 || b == T(-1) ? 3 : b, shift = b & (8 * sizeof(T) - 1);
  T sum, product;
  const u64 flags = __builtin_add_overflow(a, b, &sum) + 2 * __builtin_mul_overflow(a, b, &product);
  const T results[] = {T(a / divisor), T(a % divisor), T(a / 7), T(a >> shift), T(U(a) << shift), a < b ? a : b, sum, product,
                       __builtin_elementwise_add_sat(a, b), __builtin_elementwise_sub_sat(a, b)};
  u64 hash = flags;
  for (T result : results) hash = hash * 1000003 + u64(result);
  return hash;
}

struct Shape {
  BOTH virtual u64 area(u64 side) const { return side * side; }
};
struct Triangle : Shape {
  BOTH u64 area(u64 side) const override { return side * side / 2; }
};
BOTH __attribute__((noinline)) u64 fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
BOTH __attribute__((noinline)) u64 area_of(const Shape& shape, u64 side) { return shape.area(side); }

struct Record {
  char tag;
  double weight;
  short counts[5];
};
BOTH __attribute__((noinline)) Record shuffled(Record record, int at) {
  record.counts[at] += record.tag, record.weight *= 2;
  return record;
}

BOTH u64 wander(u64 a, u64 b) {
  u64 total = 0;
  if (a & 1) goto inside;
  for (; b % 61; b /= 3) {
    total += b;
  inside:
    for (u64 step = a % 7; step < 9; ++step) {
      switch ((b >> step) % 5) {
        case 0: continue;
        case 1: total ^= step; [[fallthrough]];
        case 2: total *= 3; break;
        case 3: if (total % 11 == 0) return total; break;
        default: step += 2;
      }
      total += step;
    }
  }
  return total;
}

BOTH u64 sorted(u64 a, u64 b) {
  unsigned values[40];
  const int count = 1 + b % 40;
  for (int i = 0; i < count; ++i) {
    int at = i;
    for (a = a * 6364136223846793005 + 1; at && values[at - 1] > a >> 40; --at) values[at] = values[at - 1];
    values[at] = a >> 40;
  }
  return values[count / 2];
}

template <class Result>
__global__ void apply(auto function, const u64* inputs, Result* results) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < kCount) results[i] = function(inputs[2 * i], inputs[2 * i + 1]);
}

u64* inputs;
int checked;

template <class Function>
void check(const char* name, Function function) {
  using Result = decltype(function(0, 0));
  Result* results;
  (void)hipMallocManaged(&results, kCount * sizeof(Result));
  apply<<<(kCount + 95) / 96, 96>>>(function, inputs, results);
  ++checked;
  for (int i = 0; i < kCount; ++i) {
    const Result expected = function(inputs[2 * i], inputs[2 * i + 1]), got = results[i];
    const double tolerance = 16 * std::numeric_limits<Result>::epsilon() * std::fabs(double(expected));
    if (got == expected || (got != got && expected != expected) || (tolerance && std::fabs(double(got - expected)) <= tolerance)) continue;
    printf("%s of %lu and %lu is %.17g, not %.17g\n", name, inputs[2 * i], inputs[2 * i + 1], double(got), double(expected));
    return;
  }
}

#define CHECK(...) check(#__VA_ARGS__, [] BOTH(u64 a, u64 b) { \
  [[maybe_unused]] const double x = int(a % 20001 - 10000) / 1024.0, y = int(b % 20001 - 10000) / 1024.0; \
  return __VA_ARGS__; })
#define MATH(name, ...) CHECK(name(__VA_ARGS__)), CHECK(name##f(__VA_ARGS__))

int main() {
  (void)hipMallocManaged(&inputs, 2 * kCount * sizeof(u64));
  std::mt19937_64 random(0);
  for (int i = 0; i < 2 * kCount; ++i) inputs[i] = u64(int64_t(random()) >> random() % 64);

  CHECK(arithmetic<int8_t>(a, b)), CHECK(arithmetic<uint16_t>(a, b)), CHECK(arithmetic<int>(a, b));
  CHECK(arithmetic<unsigned>(a, b)), CHECK(arithmetic<int64_t>(a, b)), CHECK(arithmetic<u64>(a, b));
  CHECK(u64((unsigned __int128)a * b >> 64)), CHECK(u64((__int128)int64_t(a) * int64_t(b) >> 70));
  CHECK(__builtin_popcountll(a) + 99 * __builtin_clzll(a | 1) + 9999 * __builtin_ctz(unsigned(b) | 1 << 31));
  CHECK(__builtin_bswap64(a) ^ __builtin_bitreverse32(b) ^ __builtin_rotateleft32(a, b) ^ __builtin_rotateright64(a, b));
  CHECK(float(a) + float(int64_t(b))), CHECK(double(unsigned(a)) - int(b)), CHECK(int64_t(x * 1e12) + unsigned(y * y));
  CHECK(float(_Float16(x) + _Float16(y))), CHECK(float(__bf16(float(x))));
  CHECK(fibonacci(a % 9)), CHECK(a & 1 ? area_of(Shape(), b) : area_of(Triangle(), b));
  CHECK(int(shuffled({char(a), x, {1, 2, 3, 4, 5}}, b % 5).counts[a % 5])), CHECK(wander(a, b)), CHECK(sorted(a, b));
  MATH(exp, x), MATH(expm1, x), MATH(log, x), MATH(log1p, x), MATH(sqrt, x), MATH(cbrt, x), MATH(pow, x * x, y);
  MATH(sin, x), MATH(cos, ldexp(x, 40)), MATH(tan, x), MATH(atan2, x, y), MATH(asin, x / 8), MATH(tanh, x);
  MATH(erf, x), MATH(erfc, x / 4), MATH(fmod, x, y), MATH(hypot, x, y), MATH(round, x), MATH(fmax, x, y), MATH(lrint, x);
  printf("%d checked\n", checked);
}

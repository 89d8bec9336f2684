// Instructions that work on each lane alone. They compute inactive lanes too, which lets the loops vectorise.
#include <algorithm>
#include <cmath>

#include "machine.h"

namespace emulator {

double Format::decode(u64 code) const {
  const u64 sign = u64(1) << (exponent_bits + mantissa_bits), magnitude = code & (sign - 1);
  const u64 exponent = magnitude >> mantissa_bits, mantissa = magnitude & low_bits(mantissa_bits);
  double value = double(exponent ? mantissa | u64(1) << mantissa_bits : mantissa) *
                 bit_cast<double>(u64(1023 + std::max<i64>(exponent, 1) - bias - mantissa_bits) << 52);
  if (specials == kIeee && exponent == low_bits(exponent_bits)) value = mantissa ? NAN : INFINITY;
  if ((specials == kNanOnly && magnitude == sign - 1) || (specials == kFnuz && code == sign)) value = NAN;
  return code & sign ? -value : value;
}

// A `dither` from 0 to 1 is added to the last place, which is then truncated.
u64 Format::encode(double value, bool clamps, bool truncates, double dither) const {
  const u64 sign_bit = u64(1) << (exponent_bits + mantissa_bits), sign = std::signbit(value) ? sign_bit : 0;
  const u64 infinity = low_bits(exponent_bits) << mantissa_bits;
  const u64 nan = specials == kFnuz ? sign_bit : sign | (sign_bit - 1);
  const u64 largest = specials == kIeee ? infinity - 1 : sign_bit - (specials == kNanOnly ? 2 : 1);
  const u64 overflow = specials == kIeee ? sign | infinity : nan;
  if (!std::isfinite(value)) return std::isnan(value) ? nan : overflow;
  const i64 exponent = std::max<i64>(value == 0 ? -bias : std::ilogb(value), 1 - bias);
  const double steps = std::ldexp(std::fabs(value), mantissa_bits - exponent);
  const u64 rounded = truncates ? steps : dither < 0 ? std::rint(steps) : steps + dither;
  const u64 code = (u64(exponent + bias - 1) << mantissa_bits) + rounded;
  if (code > largest) return clamps || truncates ? sign | largest : overflow;
  return specials == kFnuz && !code ? 0 : sign | code;
}

// Sets each lane of the output to `compute(a, b, c)` of the first `Count` inputs.
template <int Count, class Compute>
static inline Register& each_lane(Wave& wave, const Instruction& at, Compute compute) {
  const Register &a = wave.in(at, 0), &b = wave.in(at, Count > 1), &c = wave.in(at, Count - 1);
  Register& result = wave.out(at);
  u64* __restrict lanes = result.lane;
  ALL_LANES(lane) lanes[lane] = compute(a.lane[lane], b.lane[lane], c.lane[lane]);
  result.undefined = a.undefined | b.undefined | c.undefined;
  if (result.undefined)
    result.origin = (a.undefined & wave.active ? a : b.undefined & wave.active ? b : c).origin;
  return result;
}

template <class Test>
static Mask lanes_where(const Register& value, Test test) {
  Mask lanes = 0;
  ALL_LANES(lane) lanes |= Mask(test(value.lane[lane])) << lane;
  return lanes;
}

// The first immediate is the operands' width.
#define INTEGER_LANES(count, expression)                         \
  each_lane<count>(wave, at, [bits = at.immediate(0)](u64 a, u64 b, u64) { \
    [[maybe_unused]] const i64 signed_a = sign_extend(a, bits), signed_b = sign_extend(b, bits); \
    return u64(expression) & low_bits(bits);                     \
  })
#define INTEGER(name, count, expression) \
  INSTRUCTION(name) { INTEGER_LANES(count, expression); }
#define DIVISION(name, expression)                                                              \
  INSTRUCTION(name) {                                                                           \
    const Mask by_zero = lanes_where(wave.in(at, 1), [](u64 divisor) { return divisor == 0; }); \
    INTEGER_LANES(2, b ? u64(expression) : 0).mark(by_zero & wave.active, {kDivisionByZero, at.site}); \
  }

INTEGER(add, 2, a + b)
INTEGER(sub, 2, a - b)
INTEGER(mul, 2, a * b)
INTEGER(mul_high, 2, (unsigned __int128)a * b >> 64)
INTEGER(xor, 2, a ^ b)
INTEGER(shl, 2, a << (b & (bits == 32 ? 31 : 63)))
INTEGER(lshr, 2, a >> (b & (bits == 32 ? 31 : 63)))
INTEGER(ashr, 2, signed_a >> (b & (bits == 32 ? 31 : 63)))
INTEGER(umin, 2, a < b ? a : b)
INTEGER(umax, 2, a > b ? a : b)
INTEGER(smin, 2, signed_a < signed_b ? a : b)
INTEGER(smax, 2, signed_a > signed_b ? a : b)
INTEGER(eq, 2, a == b)
INTEGER(ne, 2, a != b)
INTEGER(ult, 2, a < b)
INTEGER(ule, 2, a <= b)
INTEGER(slt, 2, signed_a < signed_b)
INTEGER(sle, 2, signed_a <= signed_b)
INTEGER(ctpop, 1, __builtin_popcountll(a))
INTEGER(ctlz, 1, a ? __builtin_clzll(a) - (64 - bits) : bits)
INTEGER(cttz, 1, a ? __builtin_ctzll(a) : bits)
DIVISION(udiv, bits <= 32 ? u32(a) / u32(b) : a / b)
DIVISION(urem, bits <= 32 ? u32(a) % u32(b) : a % b)
DIVISION(sdiv, signed_b == -1 ? -a : u64(signed_a / signed_b))
DIVISION(srem, signed_b == -1 ? 0 : signed_a % signed_b)

// A defined operand that decides the result alone makes it defined.
template <class Test>
static void define_where(Wave& wave, const Instruction& at, Test decides) {
  if (!wave.out(at).undefined) return;
  for (int side : {0, 1})
    wave.out(at).undefined &= ~(lanes_where(wave.in(at, side), decides) & ~wave.in(at, side).undefined);
}

INSTRUCTION(and) {
  INTEGER_LANES(2, a & b);
  define_where(wave, at, [](u64 value) { return value == 0; });
}

// An OR of words often packs a used value beside an unused one, so one defined operand is enough.
INSTRUCTION(or) {
  INTEGER_LANES(2, a | b);
  define_where(wave, at, [is_word = at.immediate(0) > 1](u64 value) { return is_word || value; });
}

INSTRUCTION(field) {
  const u64 shift = at.immediate(0), mask = low_bits(at.immediate(1));
  each_lane<1>(wave, at, [=](u64 a, u64, u64) { return a >> shift & mask; });
}

INSTRUCTION(sext) {
  const u64 bits = at.immediate(0), mask = low_bits(at.immediate(1));
  each_lane<1>(wave, at, [=](u64 a, u64, u64) { return sign_extend(a, bits) & mask; });
}

INSTRUCTION(select) {
  Register& result = each_lane<3>(wave, at, [](u64 a, u64 b, u64 c) { return a ? b : c; });
  if (!result.undefined) return;
  const Register &condition = wave.in(at, 0), &yes = wave.in(at, 1), &no = wave.in(at, 2);
  const Mask chosen = lanes_where(condition, [](u64 value) { return value != 0; });
  Mask matters = yes.undefined | no.undefined;
  ALL_LANES(lane) matters |= Mask(yes.lane[lane] != no.lane[lane]) << lane;
  result.undefined = 0;
  result.mark(condition.undefined & matters & wave.active, condition.origin);
  result.mark(yes.undefined & chosen & wave.active, yes.origin);
  result.mark(no.undefined & ~chosen & wave.active, no.origin);
}

template <class Real>
static inline Real real(u64 bits) {
  if constexpr (sizeof(Real) == 4) return bit_cast<float>(u32(bits));
  else return bit_cast<double>(bits);
}
static inline u64 word(float value) { return bit_cast<u32>(value); }
static inline u64 word(double value) { return bit_cast<u64>(value); }
static inline u64 word(bool value) { return value; }
static inline u64 word(u64 value) { return value; }

// The first immediate is 32 or 64. `x` and `y` are the operands as integers.
#define REAL(name, count, expression)                                           \
  template <class Real>                                                         \
  static void name##_as(Wave& wave, const Instruction& at) {                    \
    [[maybe_unused]] const i64 bits = at.words.back();                          \
    each_lane<count>(wave, at, [=](u64 x, u64 y, u64 z) {                       \
      [[maybe_unused]] const Real a = real<Real>(x), b = real<Real>(y), c = real<Real>(z); \
      return word(expression);                                                  \
    });                                                                         \
  }                                                                             \
  INSTRUCTION(name) { (at.immediate(0) == 32 ? name##_as<float> : name##_as<double>)(wave, at); }

// The hardware's conversions to integers saturate, and give 0 for a NaN.
static inline u64 to_signed(double value, i64 bits) {
  const double limit = double(u64(1) << (bits - 1));
  const u64 largest = low_bits(bits) >> 1;
  return (value >= limit ? largest : value <= -limit ? ~largest : value == value ? u64(i64(value)) : 0) & low_bits(bits);
}
static inline u64 to_unsigned(double value, i64 bits) {
  return value >= 2 * double(u64(1) << (bits - 1)) ? low_bits(bits) : value > 0 ? u64(value) : 0;
}
template <class Real>
static inline int exponent_of(Real value) {
  return value == 0 || !std::isfinite(value) ? 0 : std::ilogb(value) + 1;
}
// The bit that stands for a value's class in llvm.is.fpclass.
template <class Real>
static inline int class_of(Real value, u64 bits) {
  if (value != value) return bits >> (sizeof(Real) == 4 ? 22 : 51) & 1;
  const int rank = value == 0 ? 0 : std::isinf(value) ? 3 : std::isnormal(value) ? 2 : 1;
  return std::signbit(value) ? 5 - rank : 6 + rank;
}

REAL(fadd, 2, a + b)
REAL(fsub, 2, a - b)
REAL(fmul, 2, a * b)
REAL(fdiv, 2, a / b)
REAL(frem, 2, std::fmod(a, b))
REAL(fma, 3, std::fma(a, b, c))
REAL(minnum, 2, b != b || a < b || (a == b && std::signbit(a)) ? a : b)
REAL(maxnum, 2, b != b || a > b || (a == b && std::signbit(b)) ? a : b)
REAL(sqrt, 1, std::sqrt(a))
REAL(floor, 1, std::floor(a))
REAL(ceil, 1, std::ceil(a))
REAL(trunc, 1, std::trunc(a))
REAL(rint, 1, std::rint(a))
REAL(round, 1, std::round(a))
REAL(exp, 1, std::exp(a))
REAL(exp2, 1, std::exp2(a))
REAL(log, 1, std::log(a))
REAL(log2, 1, std::log2(a))
REAL(log10, 1, std::log10(a))
REAL(sin, 1, std::sin(a))
REAL(cos, 1, std::cos(a))
REAL(pow, 2, std::pow(a, b))
REAL(ldexp, 2, std::ldexp(a, int(y)))
REAL(frexp_mantissa, 1, std::ldexp(a, -exponent_of(a)))
REAL(frexp_exponent, 1, u64(u32(exponent_of(a))))
REAL(is_class, 2, bool(y >> class_of(a, x) & 1))
// The last immediate has a bit each for equal, greater, less and unordered.
REAL(fcmp, 2, bool(bits & ((a == b) | (a > b) << 1 | (a < b) << 2 | (a != a || b != b) << 3)))
// The last immediate is the integer's width.
REAL(fptosi, 1, to_signed(a, bits))
REAL(fptoui, 1, to_unsigned(a, bits))
REAL(sitofp, 1, Real(sign_extend(x, bits)))
REAL(uitofp, 1, Real(x))

#define CONVERSION(name, expression) \
  INSTRUCTION(name) { each_lane<1>(wave, at, [](u64 x, u64, u64) { return u64(expression); }); }
CONVERSION(float_to_double, word(double(real<float>(x))))
CONVERSION(double_to_float, word(float(real<double>(x))))
CONVERSION(half_to_float, word(float(bit_cast<_Float16>(uint16_t(x)))))
CONVERSION(float_to_half, bit_cast<uint16_t>(_Float16(real<float>(x))))
CONVERSION(float_to_bfloat, ((x & 0x7fffffff) > 0x7f800000 ? x | 0x400000 : x + 0x7fff + (x >> 16 & 1)) >> 16)

static Format format_of(const Instruction& at) {
  return {at.immediate(0), at.immediate(1), at.immediate(2), at.immediate(3)};
}

INSTRUCTION(decode) {
  each_lane<1>(wave, at, [format = format_of(at)](u64 x, u64, u64) { return word(format.decode(x)); });
}

INSTRUCTION(encode) {
  each_lane<1>(wave, at, [&, format = format_of(at)](u64 x, u64, u64) {
    return format.encode(real<double>(x), wave.clamps_overflow, at.immediate(4));
  });
}

INSTRUCTION(encode_stochastically) {
  each_lane<2>(wave, at, [&, format = format_of(at)](u64 x, u64 seed, u64) {
    return format.encode(real<double>(x), wave.clamps_overflow, false, seed * 0x1p-32);
  });
}

INSTRUCTION(set_overflow_mode) { wave.clamps_overflow = wave.in(at, 0).lane[__builtin_ctzll(wave.active)] & 1; }

}  // namespace emulator

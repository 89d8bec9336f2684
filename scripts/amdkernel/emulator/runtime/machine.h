// The emulated GPU. An instruction works on all lanes of a wave at once, under a mask, as the hardware does.
#pragma once
#include <cstring>
#include <deque>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "api.h"

namespace emulator {

using u8 = uint8_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i64 = int64_t;
using Mask = u64;  // one bit a lane
constexpr int kLanes = 64;

#define ALL_LANES(lane) for (int lane = 0; lane < kLanes; ++lane)
#define LANES_IN(lane, mask) \
  for (Mask rest = (mask), lane; rest && (lane = __builtin_ctzll(rest), true); rest &= rest - 1)

template <class To, class From>
inline To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}
inline u64 low_bits(i64 count) { return ~u64(0) >> (64 - count); }
inline i64 sign_extend(u64 value, i64 bits) { return i64(value << (64 - bits)) >> (64 - bits); }

// Right kernels read junk and discard it, so a bad read is no fault by itself. Its value is marked as
// undefined, the mark follows the data, and the fault comes when it would change a result.
enum Cause : u32 { kDefined, kUnwrittenLds, kOutsideArray, kDivisionByZero, kRace, kBeforeWait };
struct Origin {
  Cause cause : 3;
  u32 site : 29;
};

// Narrower values are zero-extended.
struct alignas(64) Register {
  u64 lane[kLanes];
  Mask undefined;
  Origin origin;

  void mark(Mask lanes, Origin from) {
    if (lanes) undefined |= lanes, origin = from;
  }
};

struct Wave;
struct Instruction;
using Handler = void (*)(Wave&, const Instruction&);

struct Instruction {
  Handler run;
  u32 site, outputs, inputs;
  std::vector<i64> words;  // output registers, input registers (constants are negative), then immediates

  i64 immediate(size_t index) const { return words[outputs + inputs + index]; }
};

struct Function {
  std::vector<Instruction> code;
  size_t registers;
};

struct Span {
  u64 start, bytes;
};

struct Kernel {
  std::string title;
  size_t function, max_threads, argument_bytes, launches = 0;
  bool has_atomics;
  std::vector<Span> parameters;
  std::map<u32, u64> lds_arrays;  // array number and size
};

struct Device {
  std::string arch;
  int wave_size, lds_bytes;
};

struct Program {
  Device device;
  std::vector<Register> constants;
  std::vector<std::string> texts;  // source positions and messages
  std::vector<std::vector<int>> tables;
  std::vector<Function> functions;
  std::map<std::string, Kernel> kernels;
  std::map<std::string, Span> variables;
};

// An LDS or private address is an array's number above an offset, so that each array has exact bounds.
// Dynamic LDS is array 0. A flat address has the space's aperture in its upper half.
constexpr int kOffsetBits = 18;
constexpr u64 kLdsAperture = 0xffff0003, kPrivateAperture = 0xffff0005;

struct LdsByte {
  u32 epoch = 0;                              // the barrier interval that the three sets belong to
  u32 writers = 0, readers = 0, atomics = 0;  // one bit a wave
  u32 load = 0;                               // a direct-to-LDS load: its number times 32, plus its wave
  Origin origin = {kUnwrittenLds, 0};
};

struct Failure {
  EmulatorStatus status;
  std::string message;
};

struct Launch {
  Program& program;
  Kernel& kernel;
  EmulatorLaunch shape;
  std::vector<u8> packet;  // the dispatch packet, the arguments, then the implicit arguments
  std::vector<Span> lds_arrays;
  u64 lds_bytes = 0;
  Span last_buffer = {};
};
constexpr size_t kArgumentsAt = 64, kImplicitBytes = 256;

struct Frame {
  const Function* function;
  const Instruction* call;
  size_t first_register, first_array;
  Mask callers, yet_to_call;
  std::map<const Instruction*, Mask> waiting;  // lanes that branched, by where they go on
};

struct Workgroup;

struct Wave {
  enum State { kRunning, kAtBarrier, kAtGridBarrier, kSpinning, kDone };

  Workgroup* group;
  u32 number;
  State state;
  const Instruction* next;
  Mask active, not_taken;
  Register* registers;
  const Register* constants;
  std::vector<Register> register_file;
  std::vector<Frame> frames;
  std::vector<Span> private_arrays;  // each holds its lanes' copies one after another
  std::vector<u8> private_memory;
  bool clamps_overflow;

  // Memory instructions are numbered as they are issued, and complete in order.
  u32 issued, completed, completed_before_barrier;
  std::map<u32, u32> tracked_loads;  // by LDS array, the last direct load that the compiler waits for itself
  std::vector<u32> marks;

  Register& out(const Instruction& at, size_t index = 0) { return registers[at.words[index]]; }
  const Register& in(const Instruction& at, size_t index) const {
    const i64 number = at.words[at.outputs + index];
    return number < 0 ? constants[~number] : registers[number];
  }
  void complete(u32 count) { completed = count > completed ? count : completed; }
  void enter(const Function& function, const Instruction* call, Mask lanes);
  [[noreturn]] void fault(const Instruction& at, int lane, const std::string& what) const;
  void require_defined(const Instruction& at, const Register& value, Mask lanes, const char* use) const;
};

struct Workgroup {
  struct Overwritten {
    u64 address, value, bytes;
  };

  Launch* launch;
  u32 id[3], epoch, polls;
  bool is_reversed, synchronises_by_flags, can_repeat, is_repeat;
  std::vector<Wave> waves;
  std::vector<u8> lds;
  std::vector<LdsByte> shadow;
  // Reads that another wave overwrote before the next barrier, as waves by epoch and byte. The workgroup
  // is then undone and repeated with those reads undefined, which shows whether they mattered.
  std::unordered_map<u64, u32> overtaken_reads;
  std::vector<Overwritten> undo;
  std::string printed;
  std::deque<std::vector<std::string>> print_calls;
};

std::map<std::string, Handler>& handlers();
#define INSTRUCTION(name)                                                        \
  static void run_##name(Wave&, const Instruction&);                             \
  static const bool has_##name = handlers().emplace(#name, run_##name).second; \
  static void run_##name([[maybe_unused]] Wave& wave, [[maybe_unused]] const Instruction& at)

// A small floating-point format, such as FP8.
struct Format {
  enum Specials { kIeee, kNanOnly, kFnuz, kFinite };
  i64 exponent_bits, mantissa_bits, bias, specials;

  double decode(u64 code) const;
  u64 encode(double value, bool clamps = false, bool truncates = false, double dither = -1) const;
};

void report_progress();
void check_global(Wave& wave, const Instruction& at, int lane, u64 address, u64 bytes, const char* access);
std::string format_printf(const std::vector<std::string>& pieces);

}  // namespace emulator

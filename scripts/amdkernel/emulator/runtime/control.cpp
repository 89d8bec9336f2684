// Branches, calls and barriers. Blocks are laid out so that running the waiting lanes that are furthest
// behind brings a wave back together after a branch or a loop, as the compiler does on the GPU.
#include <algorithm>
#include <cstdio>

#include "machine.h"

namespace emulator {

constexpr u32 kPollsBeforeYielding = 256, kPollsInASleep = 64;
constexpr size_t kMaxCallDepth = 4096;

static u32 thread_id(const Wave& wave, int lane, int axis) {
  const Launch& launch = *wave.group->launch;
  const u32 *block = launch.shape.block, flat = wave.number * launch.program.device.wave_size + lane;
  return axis == 0 ? flat % block[0] : axis == 1 ? flat / block[0] % block[1] : flat / block[0] / block[1];
}

static std::string position(const Program& program, u32 site) { return site ? " at " + program.texts[site] : ""; }

void Wave::fault(const Instruction& at, int lane, const std::string& what) const {
  char who[128];
  std::snprintf(who, sizeof who, ", block (%u, %u, %u), thread (%u, %u, %u): ", group->id[0], group->id[1],
                group->id[2], thread_id(*this, lane, 0), thread_id(*this, lane, 1), thread_id(*this, lane, 2));
  const Launch& launch = *group->launch;
  throw Failure{kEmulatorKernelFault, launch.kernel.title + position(launch.program, at.site) + who + what};
}

void Wave::require_defined(const Instruction& at, const Register& value, Mask lanes, const char* use) const {
  lanes &= value.undefined;
  if (!lanes || (value.origin.cause == kRace && group->synchronises_by_flags)) return;
  static const char* const causes[][2] = {
      {"", ""},
      {"a read of unwritten LDS", ". LDS starts with whatever the last workgroup left there"},
      {"a read out of bounds of an LDS or local array", ""},
      {"an integer division by zero", ""},
      {"a read of LDS", ", which another wave writes with no barrier between the two. A barrier is missing"},
      {"a read of LDS",
       " before the direct-to-LDS load that fills it has been waited for. The loading wave must wait (s_waitcnt "
       "vmcnt), and then pass a barrier if another wave reads"},
  };
  const auto& cause = causes[value.origin.cause];
  fault(at, __builtin_ctzll(lanes),
        std::string(use) + " depends on " + cause[0] + position(group->launch->program, value.origin.site) + cause[1]);
}

void Wave::enter(const Function& function, const Instruction* call, Mask lanes) {
  const size_t first = frames.empty() ? 0 : frames.back().first_register + frames.back().function->registers;
  frames.push_back({&function, call, first, private_arrays.size(), active, 0, {}});
  if (register_file.size() < first + function.registers) register_file.resize(first + function.registers);
  registers = register_file.data() + first;
  next = function.code.data();
  active = lanes;
}

static void copy_lanes(Register& to, const Register& from, Mask lanes) {
  if (lanes == ~Mask(0)) {
    to = from;
    return;
  }
  ALL_LANES(lane) to.lane[lane] = lanes >> lane & 1 ? from.lane[lane] : to.lane[lane];
  to.undefined &= ~lanes;
  to.mark(from.undefined & lanes, from.origin);
}

// Calls the function that the first of `lanes` points to, with all of them that point to it.
static void call_for(Wave& wave, const Instruction& call, Mask lanes) {
  const int first = __builtin_ctzll(lanes);
  const Register& targets = wave.in(call, 0);
  const u64 target = targets.lane[first];
  const std::vector<Function>& functions = wave.group->launch->program.functions;
  if (target - 1 >= functions.size()) wave.fault(call, first, "a call through a bad function pointer");
  if (wave.frames.size() > kMaxCallDepth) wave.fault(call, first, "recursion overflows the stack");
  Mask together = 0;
  LANES_IN(lane, lanes) together |= Mask(targets.lane[lane] == target) << lane;
  std::vector<Register> arguments;
  for (u32 index = 1; index < call.inputs; ++index) arguments.push_back(wave.in(call, index));
  wave.enter(functions[target - 1], &call, together);
  wave.frames.back().yet_to_call = lanes & ~together;
  std::copy(arguments.begin(), arguments.end(), wave.registers);
}

// The active lanes have left. Goes on with the waiting ones, or else with the caller.
static void resume(Wave& wave) {
  auto& waiting = wave.frames.back().waiting;
  if (!waiting.empty()) {
    std::tie(wave.next, wave.active) = *waiting.begin();
    waiting.erase(waiting.begin());
    return;
  }
  const Frame done = std::move(wave.frames.back());
  wave.frames.pop_back();
  if (wave.frames.empty()) {
    wave.state = Wave::kDone;
    wave.complete(wave.issued);
    return;
  }
  wave.private_arrays.resize(done.first_array);
  wave.registers = wave.register_file.data() + wave.frames.back().first_register;
  wave.active = done.callers;
  wave.next = done.call + 1;
  if (done.yet_to_call) call_for(wave, *done.call, done.yet_to_call);
}

INSTRUCTION(move) { copy_lanes(wave.out(at), wave.in(at, 0), wave.active); }

// Narrows the wave to the lanes whose input is true, until the next jump. The immediate is its distance.
INSTRUCTION(branch) {
  const Register& condition = wave.in(at, 0);
  if (condition.undefined && condition.origin.cause >= kRace)
    wave.require_defined(at, condition, wave.active, "a branch");
  Mask taken = 0;
  ALL_LANES(lane) taken |= (condition.lane[lane] & 1) << lane;
  taken &= wave.active;
  if (!taken) {
    wave.next += at.immediate(0);
    return;
  }
  wave.not_taken = wave.active & ~taken;
  wave.active = taken;
}

INSTRUCTION(jump) {
  Frame& frame = wave.frames.back();
  const Instruction* target = frame.function->code.data() + at.immediate(0);
  if (target <= &at && wave.group->polls > kPollsBeforeYielding) wave.group->polls = 0, wave.state = Wave::kSpinning;
  if (!wave.not_taken && (frame.waiting.empty() || target < frame.waiting.begin()->first)) {
    wave.next = target;
    return;
  }
  frame.waiting[target] |= wave.active;
  wave.active = wave.not_taken;
  wave.not_taken = 0;
  if (!wave.active) resume(wave);
}

INSTRUCTION(call) { call_for(wave, at, wave.active); }

INSTRUCTION(return) {
  for (u32 index = 0; index < at.inputs; ++index) {
    Register* callers = wave.register_file.data() + wave.frames.end()[-2].first_register;
    copy_lanes(callers[wave.frames.back().call->words[index]], wave.in(at, index), wave.active);
  }
  resume(wave);
}

INSTRUCTION(end_wave) { wave.state = Wave::kDone; }
INSTRUCTION(barrier) { wave.state = Wave::kAtBarrier; }
INSTRUCTION(sleep) { wave.group->polls += kPollsInASleep; }

INSTRUCTION(grid_barrier) {
  if (!wave.group->launch->shape.is_cooperative)
    wave.fault(at, __builtin_ctzll(wave.active), "a grid's sync() needs hipLaunchCooperativeKernel");
  wave.state = Wave::kAtGridBarrier;
}

INSTRUCTION(fault) {
  wave.fault(at, __builtin_ctzll(wave.active), wave.group->launch->program.texts[at.immediate(0)]);
}

INSTRUCTION(unsupported) {
  const Program& program = wave.group->launch->program;
  throw Failure{kEmulatorCannotRun, program.texts[at.immediate(0)] + position(program, at.site)};
}

template <class Value>
static void fill(Register& result, Value value) {
  ALL_LANES(lane) result.lane[lane] = value(lane);
  result.undefined = 0;
}

INSTRUCTION(thread_id) {
  const u32 *block = wave.group->launch->shape.block, axis = at.immediate(0), first = thread_id(wave, 0, axis);
  if (block[0] % kLanes == 0) fill(wave.out(at), [=](int lane) { return axis ? first : first + lane; });
  else fill(wave.out(at), [&](int lane) { return thread_id(wave, lane, axis); });
}

INSTRUCTION(workgroup_id) {
  fill(wave.out(at), [id = wave.group->id[at.immediate(0)]](int) { return id; });
}

INSTRUCTION(wave_id) {
  fill(wave.out(at), [id = wave.number](int) { return id; });
}

// 0 is the dispatch packet, 1 the arguments and 2 the implicit arguments.
INSTRUCTION(packet) {
  const std::vector<u8>& packet = wave.group->launch->packet;
  const size_t offsets[] = {0, kArgumentsAt, packet.size() - kImplicitBytes};
  fill(wave.out(at), [start = u64(packet.data()) + offsets[at.immediate(0)]](int) { return start; });
}

INSTRUCTION(clock) {
  static u64 ticks;
  fill(wave.out(at), [now = ticks += 1000](int) { return now; });
}

// printf arrives in pieces: a start, the format, then strings and 8-byte arguments.
INSTRUCTION(print_begin) {
  auto& calls = wave.group->print_calls;
  LANES_IN(lane, wave.active) wave.out(at).lane[lane] = calls.size(), calls.emplace_back();
  wave.out(at).undefined = 0;
}

// The inputs are the call's number and its pieces. The immediates say: they are strings; they are the last.
INSTRUCTION(print) {
  LANES_IN(lane, wave.active) {
    auto& pieces = wave.group->print_calls[wave.in(at, 0).lane[lane]];
    for (u32 index = 1; index < at.inputs; ++index) {
      const u64 value = wave.in(at, index).lane[lane];
      if (!at.immediate(0)) pieces.emplace_back((const char*)&value, sizeof value);
      else pieces.push_back(emulator_has_memory((void*)value, 1) ? (const char*)value : "(a local string)");
    }
    if (at.immediate(1)) wave.group->printed += format_printf(pieces);
  }
}

std::string format_printf(const std::vector<std::string>& pieces) {
  const std::string& format = pieces[0];
  std::string text;
  size_t used = 1;
  for (size_t start = 0; start < format.size(); ++start) {
    const size_t end = format[start] == '%' ? format.find_first_of("%diouxXcpsfFeEgGaA", start + 1) : format.npos;
    if (end == format.npos || format[end] == '%' || used == pieces.size()) {
      text += format[start];
      start += end == start + 1 && format[end] == '%';
      continue;
    }
    std::string field = format.substr(start, end + 1 - start);
    const auto take = [&] {
      u64 bits = 0;
      if (used < pieces.size()) pieces[used++].copy((char*)&bits, sizeof bits);
      return bits;
    };
    for (size_t star; (star = field.find('*')) != field.npos;) field.replace(star, 1, std::to_string(int(take())));
    char buffer[4096] = "";
    if (format[end] == 's' && used < pieces.size())
      std::snprintf(buffer, sizeof buffer, field.c_str(), pieces[used++].c_str());
    else if (std::strchr("fFeEgGaA", format[end]))
      std::snprintf(buffer, sizeof buffer, field.c_str(), bit_cast<double>(take()));
    else if (format[end] != 's')
      std::snprintf(buffer, sizeof buffer, field.c_str(), take());
    text += buffer;
    start = end;
  }
  return text;
}

}  // namespace emulator

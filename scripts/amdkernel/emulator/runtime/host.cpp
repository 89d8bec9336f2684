// What outlives a launch: loaded programs, the table of memory that kernels may touch, and the last failure.
#include <chrono>
#include <cstdlib>
#include <iomanip>
#include <mutex>
#include <sstream>

#include "machine.h"

namespace emulator {

constexpr size_t kRedZoneBytes = 256, kMaxPoisonedBytes = size_t(1) << 30;
constexpr std::chrono::milliseconds kProgressInterval(500);

// Never destroyed, since tensors are still freed while the process exits.
static struct Host {
  std::mutex mutex;
  std::map<u64, u64> buffers;
  void (*find_memory)(u64) = nullptr;
  void (*progress)() = nullptr;
  Failure failure = {kEmulatorOk, ""};
}& host = *new Host;

std::map<std::string, Handler>& handlers() {
  static std::map<std::string, Handler> table;
  return table;
}

static Span nearest_buffer(u64 address) {
  const std::lock_guard lock(host.mutex);
  const auto after = host.buffers.upper_bound(address);
  const Span next = after == host.buffers.end() ? Span{} : Span{after->first, after->second};
  if (after == host.buffers.begin()) return next;
  const auto [start, bytes] = *std::prev(after);
  return next.start && address >= start + bytes && next.start - address < address - start - bytes ? next : Span{start, bytes};
}

static bool contains(Span buffer, u64 address, u64 bytes) {
  return address >= buffer.start && bytes <= buffer.bytes && address - buffer.start <= buffer.bytes - bytes;
}

void check_global(Wave& wave, const Instruction& at, int lane, u64 address, u64 bytes, const char* access) {
  Span& buffer = wave.group->launch->last_buffer = nearest_buffer(address);
  if (!contains(buffer, address, bytes) && host.find_memory) host.find_memory(address), buffer = nearest_buffer(address);
  if (contains(buffer, address, bytes)) return;
  const i64 offset = address - buffer.start;
  std::ostringstream message;
  message << access << " of " << bytes << " bytes out of bounds, ";
  if (address < 1 << 20) message << "through a null pointer";
  else if (offset < -(1 << 24) || offset > i64(2 * buffer.bytes) + (1 << 24)) message << "far from any device memory";
  else message << "at byte " << offset << " of a buffer of " << buffer.bytes << " bytes";
  wave.fault(at, lane, message.str());
}

void report_progress() {
  static std::chrono::steady_clock::time_point last;
  const auto now = std::chrono::steady_clock::now();
  if (host.progress && now - last > kProgressInterval) last = now, host.progress();
}

class Reader {
 public:
  explicit Reader(const char* text) : stream(text) {}

  void read(Program& program) {
    program.device = {text(), next<int>(), next<int>()};
    for (u64 count = next(); count--;) program.texts.push_back(text());
    for (u64 count = next(); count--;) program.tables.push_back(list<int>());
    for (u64 count = next(); count--;) variable(program);
    for (u64 count = next(); count--;) {
      const u64 place = address(), value = address();
      std::memcpy((void*)place, &value, sizeof value);
    }
    program.constants.resize(next());
    for (Register& constant : program.constants) {
      const u64 base = address();
      const std::vector<u64> lanes = list<u64>();
      ALL_LANES(lane) constant.lane[lane] = base + (lanes.empty() ? 0 : lanes[lane]);
    }
    for (u64 count = next(); count--;) function(program.functions.emplace_back());
    for (u64 count = next(); count--;) kernel(program.kernels[text()]);
  }

 private:
  std::istringstream stream;
  std::vector<u64> variable_starts = {0};

  template <class Number = u64>
  Number next() {
    Number number = 0;
    stream >> number;
    return number;
  }
  template <class Number>
  std::vector<Number> list() {
    std::vector<Number> numbers(next());
    for (Number& number : numbers) stream >> number;
    return numbers;
  }
  std::string text() {
    std::string value;
    stream >> std::quoted(value);
    return value;
  }
  // A variable's number, or 0 for none, and an offset.
  u64 address() {
    const u64 start = variable_starts[next()];
    return start + next();
  }
  void variable(Program& program) {
    Span& span = program.variables[text()];
    span.bytes = next();
    u8* data = (u8*)std::memset(emulator_allocate(span.bytes), 0, span.bytes);
    variable_starts.push_back(span.start = u64(data));
    for (int byte : list<int>()) *data++ = byte;
  }
  void function(Function& function) {
    function.registers = next();
    function.code.resize(next());
    for (Instruction& instruction : function.code) {
      instruction.run = handlers().at(text());
      stream >> instruction.site >> instruction.outputs >> instruction.inputs;
      instruction.words = list<i64>();
    }
  }
  void kernel(Kernel& kernel) {
    kernel.title = text();
    stream >> kernel.function >> kernel.max_threads >> kernel.argument_bytes >> kernel.has_atomics;
    for (u64 count = next(); count--;) kernel.parameters.push_back({next(), next()});
    for (u64 count = next(); count--;) stream >> kernel.lds_arrays[next()];
  }
};

}  // namespace emulator

using namespace emulator;

void* emulator_load(const char* text) {
  Program* program = new Program;
  Reader(text).read(*program);
  return program;
}

void* emulator_variable(void* program, const char* name, size_t* bytes) {
  const Span span = static_cast<Program*>(program)->variables[name];
  *bytes = span.bytes;
  return (void*)span.start;
}

void emulator_add_memory(const void* start, size_t bytes) {
  const std::lock_guard lock(host.mutex);
  host.buffers[u64(start)] = bytes;
}

void emulator_remove_memory(const void* start) {
  const std::lock_guard lock(host.mutex);
  host.buffers.erase(u64(start));
}

int emulator_has_memory(const void* start, size_t bytes) { return contains(nearest_buffer(u64(start)), u64(start), bytes); }

void* emulator_allocate(size_t bytes) {
  void* block;
  if (bytes > SIZE_MAX / 2 || posix_memalign(&block, kRedZoneBytes, bytes + 2 * kRedZoneBytes)) return nullptr;
  void* start = (u8*)block + kRedZoneBytes;
  std::memset(start, 0xff, std::min(bytes, kMaxPoisonedBytes));
  emulator_add_memory(start, bytes);
  return start;
}

void emulator_free(void* start) {
  if (!start) return;
  emulator_remove_memory(start);
  std::free((u8*)start - kRedZoneBytes);
}

void emulator_set_callbacks(void (*find_memory)(uint64_t), void (*progress)()) {
  host.find_memory = find_memory;
  host.progress = progress;
}

void emulator_fail(int status, const char* message) {
  if (!host.failure.status) host.failure = {EmulatorStatus(status), message};
}

const char* emulator_failure_message() { return host.failure.message.c_str(); }

int emulator_take_failure() {
  const int status = host.failure.status;
  host.failure.status = kEmulatorOk;
  return status;
}

// Runs a grid. A workgroup runs to its end before the next starts, unless it waits for another one.
// The order of waves, and of independent workgroups, alternates, so that code which relies on one is found out.
#include <algorithm>
#include <cstdio>
#include <list>
#include <mutex>

#include "machine.h"

namespace emulator {

constexpr size_t kMaxResidentWorkgroups = 4096;
static u64 launch_count;

static u64 product(const uint32_t sizes[3]) { return u64(sizes[0]) * sizes[1] * sizes[2]; }

static u64 static_lds(const Kernel& kernel) {
  u64 total = 0;
  for (const auto& [number, bytes] : kernel.lds_arrays) total += bytes;
  return total;
}

static void check_shape(const Launch& launch) {
  const Device& device = launch.program.device;
  const auto refuse = [&](const std::string& what) {
    throw Failure{kEmulatorKernelFault, launch.kernel.title + " is launched with " + what};
  };
  const u64 threads = product(launch.shape.block), lds = static_lds(launch.kernel) + launch.shape.dynamic_lds;
  if (!threads || !product(launch.shape.grid)) refuse("an empty grid or block, which HIP refuses");
  if (threads > launch.kernel.max_threads)
    refuse("a block of " + std::to_string(threads) + " threads, and allows " + std::to_string(launch.kernel.max_threads));
  for (int axis = 0; axis < 3; ++axis)
    if (u64(launch.shape.grid[axis]) * launch.shape.block[axis] > UINT32_MAX) refuse("2^32 or more threads along one axis");
  if (lds > u64(device.lds_bytes))
    refuse(std::to_string(lds) + " bytes of LDS, and " + device.arch + " has " + std::to_string(device.lds_bytes));
}

static void lay_out_lds(Launch& launch) {
  launch.lds_arrays = {{0, launch.lds_bytes = launch.shape.dynamic_lds}};
  for (const auto& [number, bytes] : launch.kernel.lds_arrays) {
    launch.lds_arrays.resize(number + 1);
    launch.lds_arrays[number] = {launch.lds_bytes, bytes};
    launch.lds_bytes += bytes;
  }
}

// The offsets are those of the HSA dispatch packet and of code object version 5's hidden arguments.
static void fill_packet(Launch& launch) {
  const EmulatorLaunch& shape = launch.shape;
  const size_t implicit = kArgumentsAt + launch.kernel.argument_bytes;
  launch.packet.resize(implicit + kImplicitBytes);
  const auto put = [&](size_t offset, auto value) { std::memcpy(&launch.packet[offset], &value, sizeof value); };
  for (int axis = 0; axis < 3; ++axis) {
    put(4 + 2 * axis, uint16_t(shape.block[axis]));
    put(12 + 4 * axis, shape.grid[axis] * shape.block[axis]);
    put(implicit + 4 * axis, shape.grid[axis]);
    put(implicit + 12 + 2 * axis, uint16_t(shape.block[axis]));
  }
  put(28, u32(launch.lds_bytes));
  put(implicit + 64, uint16_t(3));
  put(implicit + 88, u64(shape.is_cooperative));
  put(implicit + 120, u32(shape.dynamic_lds));
  void** argument = shape.arguments;
  for (const Span& parameter : launch.kernel.parameters)
    std::memcpy(&launch.packet[kArgumentsAt + parameter.start], *argument++, parameter.bytes);
}

static void restart(Workgroup& group) {
  const Launch& launch = *group.launch;
  const u64 threads = product(launch.shape.block), size = launch.program.device.wave_size;
  group.epoch = group.polls = group.synchronises_by_flags = 0;
  group.lds.assign(launch.lds_bytes, 0xff);
  group.shadow.assign(launch.lds_bytes, {});
  group.undo.clear(), group.printed.clear(), group.print_calls.clear();
  group.waves.resize((threads + size - 1) / size);
  group.can_repeat = !group.is_repeat && launch.lds_bytes && group.waves.size() > 1;
  for (u32 number = 0; number < group.waves.size(); ++number) {
    Wave& wave = group.waves[number];
    std::vector<Register> reused = std::move(wave.register_file);
    wave = {&group, number, Wave::kRunning};
    wave.register_file = std::move(reused);
    wave.constants = launch.program.constants.data();
    wave.enter(launch.program.functions[launch.kernel.function], nullptr, low_bits(std::min(size, threads - number * size)));
  }
}

static void start(Workgroup& group, Launch& launch, u64 index) {
  const uint32_t* grid = launch.shape.grid;
  const bool is_odd_launch = launch.kernel.launches % 2;
  if (is_odd_launch && !launch.kernel.has_atomics) index = product(grid) - 1 - index;
  group.launch = &launch;
  group.id[0] = index % grid[0], group.id[1] = index / grid[0] % grid[1], group.id[2] = index / grid[0] / grid[1];
  group.is_reversed = index % 2 != is_odd_launch;
  group.is_repeat = false;
  group.overtaken_reads.clear();
  restart(group);
}

static bool any_wave(const Workgroup& group, Wave::State state) {
  return std::any_of(group.waves.begin(), group.waves.end(), [=](const Wave& wave) { return wave.state == state; });
}

static void pass_barrier(Workgroup& group) {
  ++group.epoch;
  for (Wave& wave : group.waves) {
    wave.completed_before_barrier = wave.completed;
    if (wave.state != Wave::kDone) wave.state = Wave::kRunning;
  }
}

// Runs until the workgroup ends, which gives true, or has to wait for another one.
static bool advance(Workgroup& group) {
  for (;;) {
    for (size_t turn = 0; turn < group.waves.size(); ++turn) {
      Wave& wave = group.waves[group.is_reversed ? group.waves.size() - 1 - turn : turn];
      if (wave.state == Wave::kSpinning) wave.state = Wave::kRunning;
      while (wave.state == Wave::kRunning) {
        const Instruction& instruction = *wave.next++;
        instruction.run(wave, instruction);
      }
    }
    if (any_wave(group, Wave::kSpinning) || any_wave(group, Wave::kAtGridBarrier)) return group.can_repeat = false;
    if (any_wave(group, Wave::kAtBarrier)) {
      pass_barrier(group);
    } else if (group.can_repeat && !group.overtaken_reads.empty() && !group.synchronises_by_flags) {
      for (auto store = group.undo.rbegin(); store != group.undo.rend(); ++store)
        std::memcpy((void*)store->address, &store->value, store->bytes);
      group.is_repeat = true;
      restart(group);
    } else {
      return true;
    }
  }
}

static void flush_output(Workgroup& group) {
  if (!group.printed.empty()) std::fputs(group.printed.c_str(), stdout), std::fflush(stdout);
  group.printed.clear();
}

static void run_grid(Launch& launch, std::list<Workgroup>& resident) {
  const u64 count = product(launch.shape.grid);
  u64 started = 0;
  do {
    // Whatever is still resident waits for another workgroup, so as many again are let in.
    for (size_t more = std::max<size_t>(resident.size(), 1); more && started < count; --more) {
      if (resident.size() == kMaxResidentWorkgroups)
        throw Failure{kEmulatorCannotRun, "more than 4096 workgroups that wait for each other"};
      start(resident.emplace_back(), launch, started++);
    }
    for (auto group = resident.begin(); group != resident.end();) {
      if (!advance(*group)) {
        ++group;
        continue;
      }
      flush_output(*group);
      report_progress();
      if (started < count) start(*group, launch, started++);
      else group = resident.erase(group);
    }
    const auto spins = [](const Workgroup& group) { return any_wave(group, Wave::kSpinning); };
    if (started == count && std::none_of(resident.begin(), resident.end(), spins))
      for (Workgroup& group : resident) pass_barrier(group);
  } while (!resident.empty());
}

}  // namespace emulator

using namespace emulator;

int emulator_launch(void* handle, const char* name, const EmulatorLaunch* shape) {
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  Program& program = *static_cast<Program*>(handle);
  if (!program.kernels.count(name)) {
    emulator_fail(kEmulatorKernelFault, ("the device pass made no kernel " + std::string(name) +
                                         ". Host and device code disagree, often over a macro such as __gfx942__").c_str());
    return kEmulatorKernelFault;
  }
  Launch launch = {program, program.kernels[name], *shape};
  std::list<Workgroup> resident;
  Failure failure = {kEmulatorOk, ""};
  try {
    check_shape(launch);
    lay_out_lds(launch);
    fill_packet(launch);
    emulator_add_memory(launch.packet.data(), launch.packet.size());
    run_grid(launch, resident);
  } catch (const Failure& thrown) {
    failure = thrown;
  } catch (const std::bad_alloc&) {
    failure = {kEmulatorCannotRun, "a launch this large in this machine's memory"};
  }
  for (Workgroup& group : resident) flush_output(group);
  emulator_remove_memory(launch.packet.data());
  ++launch.kernel.launches, ++launch_count;
  if (failure.status) emulator_fail(failure.status, failure.message.c_str());
  return failure.status;
}

uint64_t emulator_static_lds(void* handle, const char* name) {
  const auto& kernels = static_cast<Program*>(handle)->kernels;
  return kernels.count(name) ? static_lds(kernels.at(name)) : 0;
}

uint64_t emulator_launch_count() { return launch_count; }

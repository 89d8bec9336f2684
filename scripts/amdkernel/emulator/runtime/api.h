// What the interpreter offers to Python (through ctypes) and to the HIP runtime in hip_runtime.cpp.
#pragma once
#include <cstddef>
#include <cstdint>

extern "C" {

// These are also the exit statuses of an emulated program. errors.py has their exceptions.
enum EmulatorStatus { kEmulatorOk = 0, kEmulatorKernelFault = 113, kEmulatorCannotRun = 114 };

struct EmulatorLaunch {
  uint32_t grid[3], block[3];
  uint64_t dynamic_lds;
  void** arguments;
  int32_t is_cooperative;
};

// `text` is a program as translate/module.py writes it.
void* emulator_load(const char* text);
int emulator_launch(void* program, const char* kernel, const EmulatorLaunch* launch);
void* emulator_variable(void* program, const char* name, size_t* bytes);
uint64_t emulator_static_lds(void* program, const char* kernel);
uint64_t emulator_launch_count();

// A kernel may touch only memory that has been added.
void emulator_add_memory(const void* start, size_t bytes);
void emulator_remove_memory(const void* start);
int emulator_has_memory(const void* start, size_t bytes);
// Added memory that starts as 0xFF, which is a NaN in most formats, and has no neighbours.
void* emulator_allocate(size_t bytes);
void emulator_free(void* start);

// `find_memory` may add the memory at an unknown address. `progress` is called while workgroups finish.
void emulator_set_callbacks(void (*find_memory)(uint64_t address), void (*progress)());

// The first failure is kept until it is taken, so host code cannot swallow it.
void emulator_fail(int status, const char* message);
const char* emulator_failure_message();
int emulator_take_failure();
}

// Pairs of a name and a program, then a null pointer. Every build defines it.
extern const char* const emulator_programs[];

// The card that hipGetDeviceProperties describes. Every build defines it.
extern const struct EmulatorProduct {
  const char *name, *arch;
  int32_t major, minor, wave_size, compute_units, lds_bytes, clock_khz;
  uint64_t memory_bytes;
} emulator_product;

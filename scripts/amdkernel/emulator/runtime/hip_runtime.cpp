// The HIP runtime's API on top of the interpreter. Everything happens at once and in order, so streams and
// events only have to exist. A function that is missing here is reported as a limit of the emulator.
#include <hip/hip_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "api.h"
#include "library_calls.h"

using namespace emulator;

void emulator::stop() {
#ifdef EMULATOR_IN_PYTHON
  throw std::runtime_error(emulator_failure_message());
#else
  std::fprintf(stderr, "\nemulator: %s\n", emulator_failure_message());
  std::fflush(nullptr);
  std::_Exit(emulator_take_failure());
#endif
}

// Host memory is not known to the emulator, so only a range that starts in device memory can be checked.
void emulator::check_range(const void* start, size_t bytes, const char* call) {
  if (!bytes || (start && (!emulator_has_memory(start, 1) || emulator_has_memory(start, bytes)))) return;
  const std::string what = start ? " runs past the end of a device buffer" : " is given a null pointer";
  emulator_fail(kEmulatorKernelFault, (call + (" of " + std::to_string(bytes)) + " bytes" + what).c_str());
  stop();
}

struct ihipEvent_t {
  std::chrono::steady_clock::time_point time;
};

namespace {

struct Module {
  const std::string name;
  void* loaded;

  void* program() {
    for (const char* const* entry = emulator_programs; !loaded && *entry; entry += 2)
      if (name == entry[0]) loaded = emulator_load(entry[1]);
    return loaded;
  }
};

struct Symbol {
  Module* module;
  const char* name;
};

struct Configuration {
  dim3 grid, block;
  size_t lds_bytes;
  hipStream_t stream;
};

std::map<const void*, Symbol>& symbols() {
  static std::map<const void*, Symbol> table;
  return table;
}

thread_local std::vector<Configuration> configurations;
thread_local hipError_t last_error;

hipError_t error(hipError_t code) { return last_error = code; }

hipError_t launch(const void* function, dim3 grid, dim3 block, void** arguments, size_t lds_bytes, bool cooperative) {
  const auto found = symbols().find(function);
  if (found == symbols().end()) return error(hipErrorInvalidDeviceFunction);
  const EmulatorLaunch shape = {{grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, lds_bytes, arguments, cooperative};
  if (emulator_launch(found->second.module->program(), found->second.name, &shape)) stop();
  return hipSuccess;
}

char* variable(const void* symbol, size_t* bytes) {
  const auto found = symbols().find(symbol);
  return found == symbols().end() ? nullptr : (char*)emulator_variable(found->second.module->program(), found->second.name, bytes);
}

size_t static_lds(const void* function) {
  const auto found = symbols().find(function);
  return found == symbols().end() ? 0 : emulator_static_lds(found->second.module->program(), found->second.name);
}

template <class Handle>
hipError_t create(Handle* handle) {
  *handle = (Handle) new ihipEvent_t;
  return hipSuccess;
}

}  // namespace

// What the compiler's host pass calls.
extern "C" {

void* __hipRegisterFatBinary(const char* const* wrapper) { return new Module{wrapper[1], nullptr}; }
void __hipUnregisterFatBinary(void*) {}
void __hipRegisterFunction(Module* module, const void* stub, char*, const char* name) { symbols()[stub] = {module, name}; }
void __hipRegisterVar(Module* module, const void* shadow, char*, const char* name) { symbols()[shadow] = {module, name}; }

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds_bytes, hipStream_t stream) {
  configurations.push_back({grid, block, lds_bytes, stream});
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* lds_bytes, hipStream_t* stream) {
  const Configuration last = configurations.back();
  configurations.pop_back();
  *grid = last.grid, *block = last.block, *lds_bytes = last.lds_bytes, *stream = last.stream;
  return hipSuccess;
}
}

hipError_t hipLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, size_t lds_bytes, hipStream_t) {
  return launch(function, grid, block, arguments, lds_bytes, false);
}

hipError_t hipLaunchCooperativeKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                                      unsigned lds_bytes, hipStream_t) {
  return launch(function, grid, block, arguments, lds_bytes, true);
}

hipError_t hipMalloc(void** pointer, size_t bytes) {
  *pointer = bytes ? emulator_allocate(bytes) : nullptr;
  return *pointer || !bytes ? hipSuccess : error(hipErrorOutOfMemory);
}

hipError_t hipFree(void* pointer) {
  if (pointer && !emulator_has_memory(pointer, 1)) return error(hipErrorInvalidValue);
  emulator_free(pointer);
  return hipSuccess;
}

hipError_t hipMallocPitch(void** pointer, size_t* pitch, size_t width, size_t height) {
  return hipMalloc(pointer, (*pitch = (width + 255) / 256 * 256) * height);
}

hipError_t hipHostRegister(void* pointer, size_t bytes, unsigned) { return emulator_add_memory(pointer, bytes), hipSuccess; }
hipError_t hipHostUnregister(void* pointer) { return emulator_remove_memory(pointer), hipSuccess; }
hipError_t hipHostGetDevicePointer(void** device, void* host, unsigned) { return *device = host, hipSuccess; }
hipError_t hipMallocManaged(void** pointer, size_t bytes, unsigned) { return hipMalloc(pointer, bytes); }
hipError_t hipMallocAsync(void** pointer, size_t bytes, hipStream_t) { return hipMalloc(pointer, bytes); }
hipError_t hipHostMalloc(void** pointer, size_t bytes, unsigned) { return hipMalloc(pointer, bytes); }
hipError_t hipHostAlloc(void** pointer, size_t bytes, unsigned) { return hipMalloc(pointer, bytes); }
hipError_t hipMallocHost(void** pointer, size_t bytes) { return hipMalloc(pointer, bytes); }
hipError_t hipFreeAsync(void* pointer, hipStream_t) { return hipFree(pointer); }
hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }
hipError_t hipFreeHost(void* pointer) { return hipFree(pointer); }
hipError_t hipMemGetInfo(size_t* free, size_t* total) { return *free = *total = emulator_product.memory_bytes, hipSuccess; }

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind) {
  check_range(to, bytes, "hipMemcpy"), check_range(from, bytes, "hipMemcpy");
  std::memmove(to, from, bytes);
  return hipSuccess;
}

hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                       hipMemcpyKind kind) {
  for (size_t row = 0; row < height; ++row)
    (void)hipMemcpy((char*)to + row * to_pitch, (const char*)from + row * from_pitch, width, kind);
  return hipSuccess;
}

hipError_t hipMemset(void* to, int byte, size_t bytes) {
  check_range(to, bytes, "hipMemset");
  std::memset(to, byte, bytes);
  return hipSuccess;
}

hipError_t hipMemsetD32(hipDeviceptr_t to, int value, size_t count) {
  check_range(to, 4 * count, "hipMemsetD32");
  std::fill_n((int*)to, count, value);
  return hipSuccess;
}

hipError_t hipMemsetD8(hipDeviceptr_t to, unsigned char byte, size_t bytes) { return hipMemset(to, byte, bytes); }
hipError_t hipMemcpyDtoH(void* to, hipDeviceptr_t from, size_t bytes) { return hipMemcpy(to, from, bytes, {}); }
hipError_t hipMemcpyDtoD(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes) { return hipMemcpy(to, from, bytes, {}); }

hipError_t hipGetSymbolAddress(void** address, const void* symbol) {
  size_t bytes;
  return (*address = variable(symbol, &bytes)) ? hipSuccess : error(hipErrorInvalidSymbol);
}

hipError_t hipGetSymbolSize(size_t* bytes, const void* symbol) {
  return variable(symbol, bytes) ? hipSuccess : error(hipErrorInvalidSymbol);
}

hipError_t hipMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind) {
  size_t size;
  char* start = variable(symbol, &size);
  return start ? hipMemcpy(start + offset, from, bytes, kind) : error(hipErrorInvalidSymbol);
}

hipError_t hipMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind) {
  size_t size;
  char* start = variable(symbol, &size);
  return start ? hipMemcpy(to, start + offset, bytes, kind) : error(hipErrorInvalidSymbol);
}

// The same calls, with a stream.
#define ON_STREAM(name, call, ...) \
  hipError_t name(__VA_ARGS__, hipStream_t) { return call; }
ON_STREAM(hipMemcpyAsync, hipMemcpy(to, from, bytes, kind), void* to, const void* from, size_t bytes, hipMemcpyKind kind)
ON_STREAM(hipMemcpyWithStream, hipMemcpy(to, from, bytes, kind), void* to, const void* from, size_t bytes, hipMemcpyKind kind)
ON_STREAM(hipMemcpy2DAsync, hipMemcpy2D(to, to_pitch, from, from_pitch, width, height, kind), void* to, size_t to_pitch,
          const void* from, size_t from_pitch, size_t width, size_t height, hipMemcpyKind kind)
ON_STREAM(hipMemsetAsync, hipMemset(to, byte, bytes), void* to, int byte, size_t bytes)
ON_STREAM(hipMemsetD32Async, hipMemsetD32(to, value, count), hipDeviceptr_t to, int value, size_t count)
ON_STREAM(hipMemcpyToSymbolAsync, hipMemcpyToSymbol(symbol, from, bytes, offset, kind), const void* symbol,
          const void* from, size_t bytes, size_t offset, hipMemcpyKind kind)
ON_STREAM(hipMemcpyFromSymbolAsync, hipMemcpyFromSymbol(to, symbol, bytes, offset, kind), void* to,
          const void* symbol, size_t bytes, size_t offset, hipMemcpyKind kind)

#define NO_EFFECT(name, ...) \
  hipError_t name(__VA_ARGS__) { return hipSuccess; }
NO_EFFECT(hipInit, unsigned)
NO_EFFECT(hipSetDevice, int)
NO_EFFECT(hipSetDeviceFlags, unsigned)
NO_EFFECT(hipDeviceSynchronize, void)
NO_EFFECT(hipDeviceReset, void)
NO_EFFECT(hipDeviceSetCacheConfig, hipFuncCache_t)
NO_EFFECT(hipDeviceSetLimit, hipLimit_t, size_t)
NO_EFFECT(hipFuncSetAttribute, const void*, hipFuncAttribute, int)
NO_EFFECT(hipFuncSetCacheConfig, const void*, hipFuncCache_t)
NO_EFFECT(hipMemPrefetchAsync, const void*, size_t, int, hipStream_t)
NO_EFFECT(hipMemAdvise, const void*, size_t, hipMemoryAdvise, int)
NO_EFFECT(hipStreamSynchronize, hipStream_t)
NO_EFFECT(hipStreamQuery, hipStream_t)
NO_EFFECT(hipStreamWaitEvent, hipStream_t, hipEvent_t, unsigned)
NO_EFFECT(hipEventSynchronize, hipEvent_t)
NO_EFFECT(hipEventQuery, hipEvent_t)

hipError_t hipStreamCreate(hipStream_t* stream) { return create(stream); }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) { return create(stream); }
hipError_t hipStreamCreateWithPriority(hipStream_t* stream, unsigned, int) { return create(stream); }
hipError_t hipStreamDestroy(hipStream_t stream) { return delete (hipEvent_t)stream, hipSuccess; }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus* status) { return *status = hipStreamCaptureStatusNone, hipSuccess; }
hipError_t hipLaunchHostFunc(hipStream_t, hipHostFn_t function, void* data) { return function(data), hipSuccess; }
hipError_t hipEventCreate(hipEvent_t* event) { return create(event); }
hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return create(event); }
hipError_t hipEventDestroy(hipEvent_t event) { return delete event, hipSuccess; }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t) { return event->time = std::chrono::steady_clock::now(), hipSuccess; }

hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
  *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  return hipSuccess;
}

hipError_t hipPeekAtLastError() { return last_error; }

hipError_t hipGetLastError() {
  const hipError_t code = last_error;
  last_error = hipSuccess;
  return code;
}

const char* hipGetErrorString(hipError_t code) {
  switch (code) {
    case hipSuccess: return "no error";
    case hipErrorOutOfMemory: return "out of memory";
    case hipErrorInvalidSymbol: return "invalid device symbol";
    case hipErrorInvalidDeviceFunction: return "invalid device function";
    default: return "invalid argument";
  }
}
const char* hipGetErrorName(hipError_t code) { return code == hipSuccess ? "hipSuccess" : hipGetErrorString(code); }

hipError_t hipGetDevice(int* device) { return *device = 0, hipSuccess; }
hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
hipError_t hipRuntimeGetVersion(int* version) { return *version = HIP_VERSION, hipSuccess; }
hipError_t hipDriverGetVersion(int* version) { return hipRuntimeGetVersion(version); }

hipError_t hipGetDeviceProperties(hipDeviceProp_t* device, int) {
  const EmulatorProduct& product = emulator_product;
  std::memset(device, 0, sizeof *device);
  std::snprintf(device->name, sizeof device->name, "%s", product.name);
  std::snprintf(device->gcnArchName, sizeof device->gcnArchName, "%s", product.arch);
  device->major = product.major, device->minor = product.minor;
  device->warpSize = product.wave_size;
  device->multiProcessorCount = product.compute_units;
  device->clockRate = product.clock_khz;
  device->totalGlobalMem = product.memory_bytes;
  device->sharedMemPerBlock = device->sharedMemPerBlockOptin = product.lds_bytes;
  device->sharedMemPerMultiprocessor = device->maxSharedMemoryPerMultiProcessor = product.lds_bytes;
  device->maxThreadsPerBlock = 1024, device->maxThreadsPerMultiProcessor = 2048, device->regsPerBlock = 65536;
  std::fill_n(device->maxThreadsDim, 3, 1024);
  device->maxGridSize[0] = INT32_MAX, device->maxGridSize[1] = device->maxGridSize[2] = 65536;
  device->cooperativeLaunch = device->managedMemory = device->canMapHostMemory = device->concurrentKernels = 1;
  return hipSuccess;
}

hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int) {
  hipDeviceProp_t device;
  (void)hipGetDeviceProperties(&device, 0);
#define ATTRIBUTE(name, member) \
  if (attribute == hipDeviceAttribute##name) return *value = device.member, hipSuccess
  ATTRIBUTE(WarpSize, warpSize);
  ATTRIBUTE(MultiprocessorCount, multiProcessorCount);
  ATTRIBUTE(ClockRate, clockRate);
  ATTRIBUTE(ComputeCapabilityMajor, major);
  ATTRIBUTE(ComputeCapabilityMinor, minor);
  ATTRIBUTE(MaxSharedMemoryPerBlock, sharedMemPerBlock);
  ATTRIBUTE(SharedMemPerBlockOptin, sharedMemPerBlockOptin);
  ATTRIBUTE(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor);
  ATTRIBUTE(MaxThreadsPerBlock, maxThreadsPerBlock);
  ATTRIBUTE(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor);
  ATTRIBUTE(MaxBlockDimX, maxThreadsDim[0]);
  ATTRIBUTE(MaxGridDimX, maxGridSize[0]);
  ATTRIBUTE(MaxGridDimY, maxGridSize[1]);
  ATTRIBUTE(MaxGridDimZ, maxGridSize[2]);
  ATTRIBUTE(CooperativeLaunch, cooperativeLaunch);
  ATTRIBUTE(ManagedMemory, managedMemory);
  emulator_fail(kEmulatorCannotRun, ("hipDeviceGetAttribute for attribute " + std::to_string(attribute)).c_str());
  stop();
}

hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, const void* function) {
  std::memset(attributes, 0, sizeof *attributes);
  attributes->maxThreadsPerBlock = 1024;
  attributes->sharedSizeBytes = static_lds(function);
  attributes->maxDynamicSharedSizeBytes = emulator_product.lds_bytes - attributes->sharedSizeBytes;
  return hipSuccess;
}

// Registers are not counted here, so the answers are the safe ones.
hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* function, int, size_t lds_bytes) {
  return *blocks = static_lds(function) + lds_bytes <= size_t(emulator_product.lds_bytes), hipSuccess;
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* function, int threads,
                                                                 size_t lds_bytes, unsigned) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, lds_bytes);
}

hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, const void*, size_t, int limit) {
  return *grid = emulator_product.compute_units, *block = limit ? std::min(limit, 256) : 256, hipSuccess;
}

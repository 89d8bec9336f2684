// Makes the CPU PyTorch's GPU. Tensors and the rest of the API are PyTorch's own. Its stream, guard and context
// headers need a GPU build and refuse CPU tensors, so they all lead here, under their CUDA and HIP names.
#pragma once
#include <c10/core/Device.h>
#include <c10/core/DeviceGuard.h>
#include <c10/util/Exception.h>
#include <hip/hip_runtime.h>

namespace c10::cuda {

struct CUDAStream {
  hipStream_t stream() const { return nullptr; }
  operator hipStream_t() const { return nullptr; }
  void synchronize() const {}
  DeviceIndex device_index() const { return 0; }
  Device device() const { return Device(kCPU); }
};

struct CUDAGuard {
  template <class... Device>
  explicit CUDAGuard(const Device&...) {}
  void set_device(Device) {}
  void set_index(DeviceIndex) {}
};
using OptionalCUDAGuard = CUDAGuard;
using CUDAStreamGuard = CUDAGuard;

inline CUDAStream getCurrentCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultCUDAStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getStreamFromPool(bool = false, DeviceIndex = -1) { return {}; }
inline void setCurrentCUDAStream(CUDAStream) {}
inline DeviceIndex current_device() { return 0; }
inline DeviceIndex device_count() { return 1; }
inline void set_device(DeviceIndex) {}
inline void device_synchronize() {}
inline hipError_t GetDevice(DeviceIndex* device) { return *device = 0, hipSuccess; }
inline hipError_t SetDevice(DeviceIndex) { return hipSuccess; }
inline hipError_t MaybeSetDevice(DeviceIndex) { return hipSuccess; }

}  // namespace c10::cuda

namespace c10::hip {

using namespace c10::cuda;
using HIPStream = CUDAStream;
using HIPStreamMasqueradingAsCUDA = CUDAStream;
using HIPGuard = CUDAGuard;
using HIPGuardMasqueradingAsCUDA = CUDAGuard;
using OptionalHIPGuard = CUDAGuard;
using OptionalHIPGuardMasqueradingAsCUDA = CUDAGuard;
using HIPStreamGuard = CUDAGuard;
using HIPStreamGuardMasqueradingAsCUDA = CUDAGuard;
inline CUDAStream getCurrentHIPStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getCurrentHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultHIPStream(DeviceIndex = -1) { return {}; }
inline CUDAStream getDefaultHIPStreamMasqueradingAsCUDA(DeviceIndex = -1) { return {}; }

}  // namespace c10::hip

namespace at::cuda {

inline hipDeviceProp_t* getDeviceProperties(c10::DeviceIndex) {
  static hipDeviceProp_t properties;
  (void)hipGetDeviceProperties(&properties, 0);
  return &properties;
}
inline hipDeviceProp_t* getCurrentDeviceProperties() { return getDeviceProperties(0); }
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }
inline bool is_available() { return true; }

}  // namespace at::cuda

#define C10_HIP_CHECK(call)                                                    \
  do {                                                                         \
    const hipError_t status_ = (call);                                         \
    TORCH_CHECK(status_ == hipSuccess, "HIP error: ", hipGetErrorString(status_)); \
  } while (0)
#define C10_CUDA_CHECK C10_HIP_CHECK
#define AT_CUDA_CHECK C10_HIP_CHECK
#define C10_HIP_KERNEL_LAUNCH_CHECK() C10_HIP_CHECK(hipGetLastError())
#define C10_CUDA_KERNEL_LAUNCH_CHECK C10_HIP_KERNEL_LAUNCH_CHECK

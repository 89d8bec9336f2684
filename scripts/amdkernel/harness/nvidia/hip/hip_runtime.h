// Enough of HIP for nvcc to build a portable kernel, so that the loop also runs on an NVIDIA GPU.
#pragma once
#include <cuda_runtime.h>
// These declare overloads of __shfl, so they must be read before the macros below.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using hipStream_t = cudaStream_t;
using hipError_t = cudaError_t;
#define hipSuccess cudaSuccess
#define hipGetLastError cudaGetLastError
#define hipGetErrorString cudaGetErrorString
#define hipDeviceSynchronize cudaDeviceSynchronize
#define hipMemsetAsync cudaMemsetAsync
#define hipLaunchKernelGGL(kernel, grid, block, lds, stream, ...) \
  kernel<<<grid, block, lds, stream>>>(__VA_ARGS__)
#define HIP_KERNEL_NAME(...) __VA_ARGS__

#define __shfl(...) __shfl_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_up(...) __shfl_up_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_down(...) __shfl_down_sync(0xffffffffu, __VA_ARGS__)
#define __shfl_xor(...) __shfl_xor_sync(0xffffffffu, __VA_ARGS__)
#define __ballot(predicate) static_cast<unsigned long long>(__ballot_sync(0xffffffffu, predicate))

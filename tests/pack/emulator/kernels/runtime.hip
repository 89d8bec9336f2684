// HIP's runtime API, and kernels whose workgroups work together. Each line of output is one result.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include <cstdio>

__constant__ int factors[2];
__device__ int counter = 5;

__global__ void scale(int* values) { values[threadIdx.x] *= factors[threadIdx.x % 2] + atomicAdd(&counter, 0); }

__global__ void rotate(int* values) {
  const auto grid = cooperative_groups::this_grid();
  const int next = values[(grid.thread_rank() + 100) % grid.size()];
  grid.sync();
  values[grid.thread_rank()] = next;
}

// Each workgroup waits for the one after it, so none can run to its end alone.
__global__ void relay(int* flags) {
  if (threadIdx.x) return;
  int* next = flags + blockIdx.x + 1;
  while (blockIdx.x + 1 < gridDim.x && !atomicAdd(next, 0)) {}
  atomicExch(flags + blockIdx.x, blockIdx.x + 1 < gridDim.x ? atomicAdd(next, 0) + 1 : 1);
}

__global__ void greet(float value) { printf("thread %d has %.1f %s\n", threadIdx.x, value, "here"); }

int main(int count, char**) {
  hipDeviceProp_t device;
  (void)hipGetDeviceProperties(&device, 0);
  printf("%.6s %d %zu\n", device.gcnArchName, device.warpSize, device.sharedMemPerBlock);

  int* values;
  (void)hipMallocManaged(&values, 256 * sizeof(int));
  for (int i = 0; i < 256; ++i) values[i] = i;
  void* arguments[] = {&values};
  if (count > 1) rotate<<<4, 64>>>(values);
  (void)hipLaunchCooperativeKernel((void*)rotate, 4, 64, arguments, 0, nullptr);
  printf("%d %d\n", values[0], values[255]);

  const int host_factors[] = {2, 3};
  (void)hipMemcpyToSymbol(factors, host_factors, sizeof host_factors);
  scale<<<1, 2>>>(values);
  printf("%d %d\n", values[0], values[1]);

  (void)hipMemset(values, 0, 256 * sizeof(int));
  relay<<<20, 64>>>(values);
  printf("%d\n", values[0]);
  greet<<<1, 2>>>(1.5f);
}

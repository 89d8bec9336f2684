// Sums 256 ones in three ways, then does what the first argument asks.
#include <hip/hip_runtime.h>

#include <cstdio>

namespace sums {

// Shuffles over Width lanes, but takes one partial sum from each wave.
template <int Width>
__global__ void by_wave(float* total) {
  float sum = 1;
#pragma unroll
  for (int step = Width / 2; step; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % warpSize == 0) atomicAdd(total, sum);
}

}  // namespace sums

__global__ void all_in_32(float* total) {
  float sum = 1;
  for (int step = 16; step; step /= 2) sum += __shfl_down(sum, step);
  if (threadIdx.x % 32 == 0) atomicAdd(total, sum);
}

// The last steps rely on a wave's lanes moving together.
__global__ void in_lockstep(float* total) {
  __shared__ float partial[256];
  partial[threadIdx.x] = 1;
  for (int step = 128; step > 32; step /= 2) {
    __syncthreads();
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
  }
  __syncthreads();
  volatile float* shared = partial;
  if (threadIdx.x < 32)
    for (int step = 32; step; step /= 2) shared[threadIdx.x] = shared[threadIdx.x] + shared[threadIdx.x + step];
  if (threadIdx.x == 0) *total = partial[0];
}

__global__ void forever(volatile float* flag) {
  while (*flag != -1) {}
}

int main(int count, char** arguments) {
  float *device, host[3];
  (void)hipMalloc(&device, sizeof host);
  (void)hipMemset(device, 0, sizeof host);
  sums::by_wave<32><<<1, 256>>>(device);
  hipLaunchKernelGGL(all_in_32, dim3(1), dim3(256), 0, 0, device + 1);
  in_lockstep<<<1,
                256>>>(device + 2);
  (void)hipMemcpy(host, device, sizeof host, hipMemcpyDeviceToHost);
  printf("<<<%g %g %g>>>(\n", host[0], host[1], host[2]);

  const char action = count > 1 ? arguments[1][0] : 0;
  if (action == 'o') all_in_32<<<1, 64>>>(device + 3);
  if (action == 'h') forever<<<1, 1>>>(device);
  return 7;
}

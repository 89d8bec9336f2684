// What references/porting/ says of 32 and 64 lanes. The two headers are the pages' own code blocks.
#include <hip/hip_runtime.h>

#include <cstdio>

#include "wave64.h"
#if LANES == 64
#include "mfma.h"
#endif

// Each sums 128 ones, with shuffles over `span` lanes and one partial sum from every `group`.
__global__ void reduce(float* total, int span, int group) {
  float sum = 1;
  for (int offset = (span ? span : warpSize) / 2; offset; offset /= 2) sum += __shfl_down(sum, offset);
  if (threadIdx.x % (group ? group : warpSize) == 0) atomicAdd(total, sum);
}

__global__ void tail(float* total, int lanes, int first_step) {
  __shared__ float partial[256];
  volatile float* s = partial;
  const int tid = threadIdx.x;
  partial[tid] = 1, partial[tid + 128] = 0;
  __syncthreads();
  if (tid < 64) partial[tid] += partial[tid + 64];
  __syncthreads();
  if (tid < lanes)
    for (int step = first_step; step; step /= 2) s[tid] = s[tid] + s[tid + step];
  if (tid == 0) *total = s[0];
}

__global__ void groups(float* out) {
  const int group = threadIdx.x / 32;
  const float values[] = {float(__shfl(group, 0)), float(__shfl(group, 0, 32)), float(__popc(__ballot(1))),
                          sum_of_32(group), float(votes_of_32(threadIdx.x == 33)), sum_of_wave(1)};
  for (int i = 0; i < 6 && threadIdx.x == 32; ++i) out[i] = values[i];
}

int main() {
  float *out, *d;
  _Float16 *a, *b;
  (void)hipMallocManaged(&out, 13 * sizeof(float));
  (void)hipMemset(out, 0, 13 * sizeof(float));
  reduce<<<1, 128>>>(out, 32, 32);
  reduce<<<1, 128>>>(out + 1, 32, 0);
  reduce<<<1, 128>>>(out + 2, 0, 32);
  tail<<<1, 128>>>(out + 3, 32, 32);
  groups<<<1, 64>>>(out + 4);
  (void)hipDeviceSynchronize();
  for (int i = 0; i < 10; ++i) printf("%g ", out[i]);

#if LANES == 64
  tail<<<1, 128>>>(out + 10, 64, 32);
  tail<<<1, 128>>>(out + 11, 64, 64);
  (void)hipMallocManaged(&a, 512), (void)hipMallocManaged(&b, 256), (void)hipMallocManaged(&d, 512);
  for (int i = 0; i < 256; ++i) a[i] = i * 7 % 11 - 5, b[i / 2] = i * 5 % 13 - 6;
  tile_mfma<<<1, 64>>>((Halves*)a, (Halves*)b, d);
  (void)hipDeviceSynchronize();
  for (int i = 0; i < 128; ++i) {
    float expected = 0;
    for (int k = 0; k < 16; ++k) expected += float(a[i / 8 * 16 + k]) * float(b[i % 8 * 16 + k]);
    out[12] += expected == d[i];
  }
  printf("%g %g %g", out[10], out[11], out[12]);
#endif
}

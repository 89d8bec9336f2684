// One small kernel for each thing that the emulator models or must catch.
#include <hip/hip_bf16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#define KERNEL(name) extern "C" __global__ void name(const float* in, float* out)
#define T threadIdx.x

KERNEL(shuffle) { out[T] = __shfl(in[T], 3); }
KERNEL(shuffle_in_16) { out[T] = __shfl(in[T], 19, 16); }
KERNEL(shuffle_up) { out[T] = __shfl_up(in[T], 5); }
KERNEL(shuffle_down) { out[T] = __shfl_down(in[T], 5); }
KERNEL(shuffle_down_in_32) { out[T] = __shfl_down(in[T], 5, 32); }
KERNEL(shuffle_xor) { out[T] = __shfl_xor_sync(~0ull, in[T], 33); }
KERNEL(shuffle_from_inactive) { out[T] = T < 32 ? __shfl_xor(in[T], 32) : -1.0f; }
KERNEL(first_active_lane) { out[T] = T >= 7 ? __builtin_amdgcn_readfirstlane(int(in[T])) : -1; }
KERNEL(ballot) { out[T] = __popcll(__ballot(T % 2)); }
KERNEL(ballot_in_32_bits) { out[T] = __popc(__ballot(T % 2)); }
KERNEL(block_vote) { out[T] = __syncthreads_count(T < 10); }
KERNEL(atomic_ticket) {
  __shared__ int next;
  if (T == 0) next = 0;
  __syncthreads();
  out[atomicAdd(&next, 1)] = 1;
}
KERNEL(swizzle_xor) { out[T] = __builtin_amdgcn_ds_swizzle(T, 0x101f); }
KERNEL(swizzle_quad) { out[T] = __builtin_amdgcn_ds_swizzle(T, 0x801b); }
KERNEL(dpp_quad) { out[T] = __builtin_amdgcn_mov_dpp(int(T), 0x1b, 0xf, 0xf, true); }
KERNEL(dpp_shift_keeps_old) { out[T] = __builtin_amdgcn_update_dpp(-1, int(T), 0x112, 0xf, 0xf, false); }
KERNEL(dpp_shift_gives_zero) { out[T] = __builtin_amdgcn_update_dpp(-1, int(T), 0x102, 0xf, 0xf, true); }
KERNEL(dpp_masked) { out[T] = __builtin_amdgcn_update_dpp(-1, int(T), 0x140, 0x2, 0x1, false); }
KERNEL(dpp_sum) {
  float sum = in[T];
#define ADD(control, rows) sum += __builtin_amdgcn_update_dpp(0.0f, sum, control, rows, 0xf, false)
  ADD(0x111, 0xf), ADD(0x112, 0xf), ADD(0x114, 0xf), ADD(0x118, 0xf), ADD(0x142, 0xa), ADD(0x143, 0xc);
  out[T] = sum;
}
KERNEL(to_half) { out[T] = __half2float(__float2half(in[T])); }
KERNEL(to_bfloat16) { out[T] = __bfloat162float(__float2bfloat16(in[T])); }
KERNEL(to_native_bfloat16) { out[T] = float(__bf16(in[T])); }

template <bool Barrier>
__device__ void reverse_through_lds(const float* in, float* out) {
  __shared__ float tile[128];
  tile[T] = in[T];
  if (Barrier) __syncthreads();
  out[T] = tile[127 - T];
}
KERNEL(reverse) { reverse_through_lds<true>(in, out); }
KERNEL(reverse_without_barrier) { reverse_through_lds<false>(in, out); }
KERNEL(reverse_dynamic) {
  extern __shared__ float dynamic[];
  dynamic[T] = in[T];
  __syncthreads();
  out[T] = dynamic[127 - T];
}
KERNEL(reverse_by_assembly) {
  __shared__ float tile[128];
  tile[T] = in[T];
  asm volatile("s_waitcnt lgkmcnt(0)\n\t"
               "s_barrier" ::: "memory");
  out[T] = tile[127 - T];
}
KERNEL(buffer_load) {
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc((void*)in, 0, 40, 0x00020000);
  out[T] = __uint_as_float(__builtin_amdgcn_raw_buffer_load_b128(buffer, T / 4 * 16, 0, 0)[T % 4]);
}
KERNEL(buffer_store) {
  out[T] = -1;
  const auto buffer = __builtin_amdgcn_make_buffer_rsrc(out, 0, 40, 0x00020000);
  __builtin_amdgcn_raw_buffer_store_b32(__float_as_uint(in[T]), buffer, T * 4, 0, 0);
}
KERNEL(writes_nothing) {}
KERNEL(junk_is_discarded) {
  __shared__ float tile[128];
  if (T < 5) tile[T] = in[T];
  __syncthreads();
  const float junk = *(volatile float*)&tile[T];
  out[T] = T < 5 ? junk : -1;
}
KERNEL(sum_by_assembly) {
  float sum = in[T];
  asm("v_add_f32_dpp %0, %1, %0 row_shr:1 row_mask:0xf bank_mask:0xf" : "+v"(sum) : "v"(in[T]));
  out[T] = sum;
}
KERNEL(tile_sum) {
  namespace cg = cooperative_groups;
  const auto tile = cg::tiled_partition<16>(cg::this_thread_block());
  float sum = in[T];
  for (int step = 8; step; step /= 2) sum += tile.shfl_xor(sum, step);
  out[T] = sum + tile.meta_group_rank();
}

using Lds = __attribute__((address_space(3))) void*;
template <bool Waits, bool Barrier>
__device__ void load_directly(const float* in, float* out) {
  __shared__ float tile[128];
  __builtin_amdgcn_global_load_lds((void*)(in + T), (Lds)(tile + T / 64 * 64), 4, 0, 0);
  if (Waits) asm volatile("s_waitcnt vmcnt(0)" ::: "memory");
  if (Barrier) __builtin_amdgcn_s_barrier();
  out[T] = tile[127 - T];
}
KERNEL(direct_load) { load_directly<true, true>(in, out); }
KERNEL(direct_load_without_wait) { load_directly<false, true>(in, out); }
KERNEL(direct_load_without_barrier) { load_directly<true, false>(in, out); }

KERNEL(write_past_end) { out[T + 128] = 0; }
KERNEL(write_before_start) { out[int(T) - 1] = 0; }
KERNEL(copy_before_start) { out[int(T) - 1] = in[int(T) - 1]; }
KERNEL(read_past_end) { out[T] = in[T + 128]; }
KERNEL(lds_past_end) {
  __shared__ float tile[32];
  tile[T] = in[T];
  __syncthreads();
  out[T] = tile[0];
}
KERNEL(half_mask) { out[T] = __shfl_xor_sync(0xffffffffull, in[T], 1); }
KERNEL(divide_by_zero) { out[T] = int(in[5]) / int(in[0]); }
KERNEL(half_wave_mfma) {
  using f32x4 = float __attribute__((ext_vector_type(4)));
  if (T < 32) out[T] = __builtin_amdgcn_mfma_f32_16x16x4f32(in[T], in[T], f32x4{}, 0, 0, 0)[0];
}
KERNEL(unwritten_lds) {
  __shared__ float tile[128];
  if (T < 60) tile[T] = in[T];
  __syncthreads();
  out[T] = tile[63 - T];
}
KERNEL(overwritten_too_soon) {
  __shared__ float tile[128];
  float sum = 0;
  for (int step = 0; step < in[3]; ++step) {
    tile[T] = in[T] + step;
    __syncthreads();
    sum += tile[127 - T];
  }
  out[T] = sum;
}
KERNEL(local_past_end) {
  float local[300] = {};
  local[int(in[T]) + 292] = 1;
  out[T] = local[int(in[3])];
}
KERNEL(failed_assertion) { assert(in[T] < 10); }
KERNEL(assembly_with_a_label) {
  if (in[0] == 0) asm volatile("s_cbranch_scc1 end%=\nend%=:");
  out[T] = 1;
}

// What CUDA code often uses and HIP 7.2 lacks: cooperative groups' reduce and scans, and loads and stores with
// cache hints. Copy this file into the port, and include it in place of <cooperative_groups/reduce.h> or scan.h.
#pragma once

// nvcc includes these unasked. Without them, host code finds only the device's memset and isfinite.
#include <math.h>
#include <string.h>

#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

// A cache hint changes speed and not values, so these are plain accesses. HIP has its own for __half.
// __ldcg and __ldcv are missing on purpose: code uses them to see another block's writes, which needs an atomic.
template <class T> __device__ inline T __ldca(const T* address) { return *address; }
template <class T> __device__ inline T __ldcs(const T* address) { return *address; }
template <class T> __device__ inline T __ldlu(const T* address) { return *address; }
template <class T, class Value> __device__ inline void __stcg(T* address, Value value) { *address = value; }
template <class T, class Value> __device__ inline void __stcs(T* address, Value value) { *address = value; }
template <class T, class Value> __device__ inline void __stwb(T* address, Value value) { *address = value; }

#if __has_include(<hip/cooperative_groups/hip_reduce.h>)
#include <hip/cooperative_groups/hip_reduce.h>
#if __has_include(<hip/cooperative_groups/hip_scan.h>)
#include <hip/cooperative_groups/hip_scan.h>
#endif
#else
namespace cooperative_groups {

template <class T> struct plus {
  __device__ T operator()(T a, T b) const { return a + b; }
};
// As in CUDA, less and greater give the lesser and the greater value, and not a truth value.
template <class T> struct less {
  __device__ T operator()(T a, T b) const { return b < a ? b : a; }
};
template <class T> struct greater {
  __device__ T operator()(T a, T b) const { return a < b ? b : a; }
};
template <class T> struct bit_and {
  __device__ T operator()(T a, T b) const { return a & b; }
};
template <class T> struct bit_or {
  __device__ T operator()(T a, T b) const { return a | b; }
};
template <class T> struct bit_xor {
  __device__ T operator()(T a, T b) const { return a ^ b; }
};

namespace compat {
// Shuffles any trivially copyable value, a word at a time.
template <class T, class Shuffle> __device__ T by_words(T value, Shuffle shuffle) {
  unsigned words[(sizeof(T) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(T));
  for (unsigned& word : words) word = shuffle(word);
  __builtin_memcpy(&value, words, sizeof(T));
  return value;
}
}  // namespace compat

// Each lane combines the two halves in one order, so that all get the same bits.
template <unsigned Size, class Parent, class T, class Operation>
__device__ T reduce(const thread_block_tile<Size, Parent>& tile, T value, Operation operation) {
  for (unsigned step = Size / 2; step > 0; step /= 2) {
    const T other = compat::by_words(value, [&](unsigned word) { return tile.shfl_xor(word, step); });
    value = tile.thread_rank() & step ? operation(other, value) : operation(value, other);
  }
  return value;
}

template <unsigned Size, class Parent, class T, class Operation = plus<T>>
__device__ T inclusive_scan(const thread_block_tile<Size, Parent>& tile, T value, Operation operation = {}) {
  for (unsigned step = 1; step < Size; step *= 2) {
    const T earlier = compat::by_words(value, [&](unsigned word) { return tile.shfl_up(word, step); });
    if (tile.thread_rank() >= step) value = operation(earlier, value);
  }
  return value;
}

template <unsigned Size, class Parent, class T, class Operation = plus<T>>
__device__ T exclusive_scan(const thread_block_tile<Size, Parent>& tile, T value, Operation operation = {}) {
  value = inclusive_scan(tile, value, operation);
  value = compat::by_words(value, [&](unsigned word) { return tile.shfl_up(word, 1); });
  return tile.thread_rank() == 0 ? T{} : value;
}

}  // namespace cooperative_groups
#endif

// What every entry point and several kernels share.
#pragma once

#include <cuda_runtime.h>

#include "../interface.h"

constexpr unsigned kAllLanes = 0xFFFFFFFFu;

enum Counter { kPlaces, kLarge, kOverflow, kSpills, kCounters };  // a Frame's

inline unsigned blocks_for(int64_t items, int per_block) { return unsigned((items + per_block - 1) / per_block); }

// Runs `launches(stream)` on the caller's device, and reports what went wrong.
template <class Launches>
static const char* run(Launch* launch, Launches launches) {
  int previous = launch->device;
  cudaGetDevice(&previous);
  if (previous != launch->device) cudaSetDevice(launch->device);
  const auto stream = static_cast<cudaStream_t>(launch->stream);
  launches(stream);
  const char* problem = nullptr;
#ifdef CHECKED
  Fault found = {};
  const Fault none = {};
  cudaStreamSynchronize(stream);
  cudaMemcpyFromSymbol(&found, fault, sizeof(Fault));
  if (found.happened) {
    cudaMemcpyToSymbol(fault, &none, sizeof(Fault));
    launch->fault_buffer = found.buffer, launch->fault_index = found.index;
    problem = "index out of range";
  }
#endif
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) problem = cudaGetErrorString(status);
  if (previous != launch->device) cudaSetDevice(previous);
  return problem;
}

// Launches a kernel that begins with `await_earlier_kernels`, unless it has no blocks. From sm_90 on, the GPU then sets
// it up while the one before is still running.
template <class... Parameters, class... Arguments>
void enqueue(void (*kernel)(Parameters...), dim3 blocks, dim3 threads, cudaStream_t stream,
             const Arguments&... arguments) {
  cudaLaunchConfig_t config = {blocks, threads, 0, stream};
#if __CUDA_ARCH_LIST__ >= 900
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  config.attrs = &early, config.numAttrs = 1;
#endif
  if (blocks.x) cudaLaunchKernelEx(&config, kernel, arguments...);
}

INLINE void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

INLINE uint64_t add_to_counter(const Frame& f, Counter counter, uint64_t amount) {
  return atomicAdd(&f.counters.as<unsigned long long>()[counter], amount);
}

// Taken from lane 0, so that the compiler knows that all lanes agree on it and on what follows from it.
INLINE int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / 32, 0); }

// Over each group of kLanes neighbouring lanes.
template <int kLanes = 32>
INLINE unsigned warp_or(unsigned bits) {
#if __CUDA_ARCH__ >= 800
  constexpr int kShuffled = kLanes == 32 ? 1 : kLanes;
  if (kLanes == 32) bits = __reduce_or_sync(kAllLanes, bits);
#else
  constexpr int kShuffled = kLanes;
#endif
  UNROLL for (int distance = 1; distance < kShuffled; distance *= 2) bits |= __shfl_xor_sync(kAllLanes, bits, distance);
  return bits;
}

INLINE unsigned warp_sum(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kAllLanes, value);
#else
  UNROLL for (int distance = 1; distance < 32; distance *= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
#endif
}

INLINE unsigned warp_min(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, value);
#else
  UNROLL for (int d = 1; d < 32; d *= 2) value = min(value, __shfl_xor_sync(kAllLanes, value, d));
  return value;
#endif
}

INLINE unsigned warp_max(unsigned value) { return ~warp_min(~value); }

// The sum of `value` over the threads before this one, and over the whole block. Every thread must call it.
template <int kThreads, class T>
INLINE T block_prefix_sum(T value, T& total) {
  __shared__ T warp_sums[kThreads / 32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  T through = value;
  UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const T other = __shfl_up_sync(kAllLanes, through, distance);
    if (lane >= distance) through += other;
  }
  __syncthreads();  // an earlier call may still be reading
  if (lane == 31) warp_sums[warp] = through;
  __syncthreads();
  T before = through - value;
  total = 0;
  UNROLL for (int w = 0; w < kThreads / 32; ++w) {
    if (w < warp) before += warp_sums[w];
    total += warp_sums[w];
  }
  return before;
}

template <int kThreads>
INLINE float block_sum(float value) {
  float total;
  block_prefix_sum<kThreads>(value, total);
  return total;
}

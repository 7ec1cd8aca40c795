// What every entry point and several kernels share.
#pragma once

#include <cuda_runtime.h>

#include "../interface.h"

constexpr unsigned kAllLanes = 0xFFFFFFFFu;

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

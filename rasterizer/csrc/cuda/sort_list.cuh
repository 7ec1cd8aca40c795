// Sorting one tile's list: a short one by a warp in its registers, a long one by a block.
#pragma once

#include "../shared/constants.h"
#include "launch.cuh"

constexpr int kSortThreads = 256;
constexpr int kRunKeys = 2048;  // sorted at once in shared memory
constexpr int kBuckets = 1024;
constexpr int kWarpKeys = kRunKeys / (kSortThreads / 32);  // a warp's part of that memory

INLINE void put_in_order(uint64_t& first, uint64_t& second) {
  const uint64_t a = first, b = second;
  const bool swaps = b < a;
  first = swaps ? b : a, second = swaps ? a : b;
}

// Lane l's key k is at place l kKeys + k. This compares each place with place ^ flipped, and the lower takes the less.
template <int kKeys>
INLINE void compare_places(uint64_t (&own)[kKeys], int flipped) {
  const int lanes = flipped / kKeys, within = flipped % kKeys;
  if (lanes == 0) {
    UNROLL for (int k = 0; k < kKeys; ++k) {
      if (k < (k ^ within)) put_in_order(own[k], own[k ^ within]);
    }
    return;
  }
  const bool is_lower = threadIdx.x < (threadIdx.x ^ lanes);
  const auto keep = [&](uint64_t& key, uint64_t other) { key = (other < key) == is_lower ? other : key; };
  UNROLL for (int k = 0; k < kKeys; ++k) {
    if (k > (k ^ within)) continue;
    const uint64_t other = __shfl_xor_sync(kAllLanes, own[k ^ within], lanes);
    if (within) keep(own[k ^ within], __shfl_xor_sync(kAllLanes, own[k], lanes));
    keep(own[k], other);
  }
}

// A bitonic network over up to 32 kKeys keys. They leave through `staged`, so that lanes write neighbours.
template <int kLog2Keys>
INLINE void sort_in_warp(Span<uint64_t> keys, int start, int count, uint64_t* staged) {
  constexpr int kKeys = 1 << kLog2Keys;
  const int lane = threadIdx.x % 32;
  uint64_t own[kKeys];
  UNROLL for (int k = 0; k < kKeys; ++k) own[k] = 32 * k + lane < count ? keys[start + 32 * k + lane] : UINT64_MAX;
  UNROLL for (int level = 1; level <= kLog2Keys + 5; ++level) {
    compare_places(own, (1 << level) - 1);
    UNROLL for (int bit = kLog2Keys + 3; bit >= 0; --bit) {
      if (bit < level - 1) compare_places(own, 1 << bit);
    }
  }
  const auto spread = [](int place) { return (place ^ (place >> 4 & 15)) % kWarpKeys; };  // over the banks
  for (int first = 0; first < count; first += kWarpKeys) {
    __syncwarp();
    if (unsigned(lane * kKeys - first) < kWarpKeys) {
      UNROLL for (int k = 0; k < kKeys; ++k) staged[spread(lane * kKeys + k)] = own[k];
    }
    __syncwarp();
    for (int i = first + lane; i < min(count, first + kWarpKeys); i += 32) keys[start + i] = staged[spread(i)];
  }
}

// Sorts up to kRunKeys keys in place. They are dealt into buckets by depth; then each counts the smaller keys in its
// bucket, which holds only a few.
INLINE void sort_run(Span<uint64_t> keys, int start, int count, uint64_t* dealt) {
  constexpr int kOwned = kBuckets / kSortThreads;
  __shared__ int ends[kBuckets];
  __shared__ uint32_t nearest, farthest;
  __syncthreads();
  UNROLL for (int i = 0; i < kOwned; ++i) ends[i * kSortThreads + threadIdx.x] = 0;
  if (threadIdx.x == 0) nearest = UINT32_MAX, farthest = 0;
  uint32_t low = UINT32_MAX, high = 0;
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint32_t depth = keys[start + i] >> 32;
    low = min(low, depth), high = max(high, depth);
  }
  __syncthreads();
  if (low <= high) atomicMin(&nearest, low), atomicMax(&farthest, high);
  __syncthreads();
  low = nearest;
  const float scale = (kBuckets - 1) / (float(farthest - low) + 1.0f);
  const auto bucket_of = [&](uint64_t key) { return min(int(float(uint32_t(key >> 32) - low) * scale), kBuckets - 1); };

  for (int i = threadIdx.x; i < count; i += kSortThreads) atomicAdd(&ends[bucket_of(keys[start + i])], 1);
  __syncthreads();
  int sizes[kOwned], sum = 0, total;
  UNROLL for (int i = 0; i < kOwned; ++i) sum += sizes[i] = ends[threadIdx.x * kOwned + i];
  sum = block_prefix_sum<kSortThreads>(sum, total);
  UNROLL for (int i = 0; i < kOwned; ++i) ends[threadIdx.x * kOwned + i] = sum, sum += sizes[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = keys[start + i];
    dealt[atomicAdd(&ends[bucket_of(key)], 1)] = key;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = dealt[i];
    const int bucket = bucket_of(key), first = bucket ? ends[bucket - 1] : 0, end = ends[bucket];
    int rank = first;
    for (int other = first; other < end; ++other) rank += dealt[other] < key;
    keys[start + rank] = key;
  }
}

// Merges neighbouring sorted runs: each key finds its rank in the other run. No two keys are equal.
INLINE void merge_runs(Span<uint64_t> from, Span<uint64_t> to, int start, int count, int64_t run) {
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = from[start + i];
    const int64_t own = i & ~(run - 1), other = own ^ run;
    int64_t smaller = 0;
    for (int64_t step = run; step; step /= 2) {
      const int64_t probe = other + smaller + step - 1;
      if (smaller + step <= run && probe < count && from[start + probe] < key) smaller += step;
    }
    to[start + (own & ~run) + (i - own) + smaller] = key;
  }
}

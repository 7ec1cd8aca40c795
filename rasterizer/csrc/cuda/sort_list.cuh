// Sorting one tile's list: a short one by a warp in its registers, a long one by a block.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kSortThreads = 256;
constexpr int kRunKeys = 2048;  // sorted at once in shared memory
constexpr int kBuckets = 1024;

// Where a tile's keys lie before the sort, and where its rows go.
struct TileList {
  const Frame& f;
  int64_t bin;
  int bin_keys, start;

  INLINE uint64_t key(int place) const { return *(place < bin_keys ? &f.bins[bin + place] : &f.keys[start + place]); }
  INLINE void put(int rank, uint64_t key) const { f.hit_rows[start + rank] = key_row(key); }
};

// Lane l's key k is at place l kKeys + k. This compares each place with place ^ flipped, and the lower takes the less.
template <int kKeys>
INLINE void compare_places(uint32_t (&own)[kKeys], int flipped) {
  const int lanes = flipped / kKeys, within = flipped % kKeys;
  const bool is_lower = threadIdx.x < (threadIdx.x ^ lanes);
  uint32_t others[kKeys];
  UNROLL for (int k = 0; k < kKeys; ++k) {
    others[k] = lanes ? __shfl_xor_sync(kAllLanes, own[k ^ within], lanes) : own[k ^ within];
  }
  UNROLL for (int k = 0; k < kKeys; ++k) {
    own[k] = (lanes ? is_lower : k < (k ^ within)) ? min(own[k], others[k]) : max(own[k], others[k]);
  }
}

// A bitonic network over up to 32 kKeys short keys: the leading bits of the depth within the list's range, above the
// place. They leave through `sorted`, where the few that tie are ranked by their whole keys.
template <int kLog2Keys>
INLINE void sort_in_warp(const TileList& list, int count, uint32_t* sorted) {
  constexpr int kKeys = 1 << kLog2Keys, kPlaceBits = kLog2Keys + 5, kPlaces = 1 << kPlaceBits;
  const int lane = threadIdx.x % 32;
  uint32_t own[kKeys], low = UINT32_MAX, high = 0;
  UNROLL for (int k = 0; k < kKeys; ++k) own[k] = list.key(min(32 * k + lane, count - 1)) >> 32;
  UNROLL for (int k = 0; k < kKeys; ++k) low = min(low, own[k]), high = max(high, own[k]);
  low = warp_min(low);
  const int dropped_bits = max(kPlaceBits - __clz(warp_max(high) - low), 0);
  UNROLL for (int k = 0, place = lane; k < kKeys; ++k, place += 32) {
    own[k] = place < count ? (own[k] - low) >> dropped_bits << kPlaceBits | place : UINT32_MAX;
  }
  UNROLL for (int level = 1; level <= kPlaceBits; ++level) {
    compare_places(own, (1 << level) - 1);
    UNROLL for (int bit = kPlaceBits - 2; bit >= 0; --bit) {
      if (bit < level - 1) compare_places(own, 1 << bit);
    }
  }
  const auto at = [&](int rank) -> uint32_t& { return sorted[rank ^ rank >> 5]; };  // spread over the banks
  UNROLL for (int k = 0; k < kKeys; ++k) at(lane * kKeys + k) = own[k];
  __syncwarp();
  for (int i = lane; i < count; i += 32) {
    const uint32_t short_key = at(i);
    const uint64_t key = list.key(short_key % kPlaces);
    int rank = i;
    for (int j = i - 1; j >= 0 && (at(j) ^ short_key) < kPlaces; --j) rank -= list.key(at(j) % kPlaces) > key;
    for (int j = i + 1; j < count && (at(j) ^ short_key) < kPlaces; ++j) rank += list.key(at(j) % kPlaces) < key;
    list.put(rank, key);
  }
}

// Sorts up to kRunKeys keys from `first` on, for `put(rank, key)`. They are dealt into buckets by depth; then each
// counts the smaller keys in its bucket, which holds only a few.
template <class Put>
INLINE void sort_run(const TileList& list, int first, int count, uint64_t* dealt, Put put) {
  constexpr int kOwned = kBuckets / kSortThreads, kKeys = kRunKeys / kSortThreads;
  __shared__ int ends[kBuckets];
  __shared__ uint32_t nearest, farthest;
  const auto for_own_keys = [&](auto visit) {
    UNROLL for (int k = 0; k < kKeys; ++k) {
      if (k * kSortThreads + threadIdx.x < count) visit(k);
    }
  };
  uint64_t keys[kKeys] = {};
  for_own_keys([&](int k) { keys[k] = list.key(first + k * kSortThreads + threadIdx.x); });
  __syncthreads();
  UNROLL for (int i = 0; i < kOwned; ++i) ends[i * kSortThreads + threadIdx.x] = 0;
  if (threadIdx.x == 0) nearest = UINT32_MAX, farthest = 0;
  uint32_t low = UINT32_MAX, high = 0;
  for_own_keys([&](int k) { low = min(low, uint32_t(keys[k] >> 32)), high = max(high, uint32_t(keys[k] >> 32)); });
  low = warp_min(low), high = warp_max(high);
  __syncthreads();
  if (threadIdx.x % 32 == 0) atomicMin(&nearest, low), atomicMax(&farthest, high);
  __syncthreads();
  low = nearest;
  const float scale = (kBuckets - 1) / (float(farthest - low) + 1.0f);
  const auto bucket_of = [&](uint64_t key) { return min(int(float(uint32_t(key >> 32) - low) * scale), kBuckets - 1); };

  for_own_keys([&](int k) { atomicAdd(&ends[bucket_of(keys[k])], 1); });
  __syncthreads();
  int sizes[kOwned], sum = 0, total;
  UNROLL for (int i = 0; i < kOwned; ++i) sum += sizes[i] = ends[threadIdx.x * kOwned + i];
  sum = block_prefix_sum<kSortThreads>(sum, total);
  UNROLL for (int i = 0; i < kOwned; ++i) ends[threadIdx.x * kOwned + i] = sum, sum += sizes[i];
  __syncthreads();
  for_own_keys([&](int k) { dealt[atomicAdd(&ends[bucket_of(keys[k])], 1)] = keys[k]; });
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = dealt[i];
    const int bucket = bucket_of(key), begin = bucket ? ends[bucket - 1] : 0, end = ends[bucket];
    int rank = begin;
    for (int other = begin; other < end; ++other) rank += dealt[other] < key;
    put(rank, key);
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

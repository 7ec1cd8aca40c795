// Sums each touched Gaussian's slots, always in the same order.
#pragma once

#include "../shared/constants.h"
#include "launch.cuh"
#include "pieces.cuh"

constexpr int kSumThreads = 256;

struct SlotSum {
  Span<char> partials;  // [slots, width]
  int width;
  Span<char> sums;  // rows of `stride` values, of which `count` are written from `first` on
  bool sums_are_bfloat16, by_row;
  int stride, first, count;
};

// A group of kLanes threads reads one slot, 16 bytes a thread. The first blocks own one large Gaussian each, deal its
// slots to their groups and add those up in shared memory. In the other blocks a group owns a small Gaussian.
template <class T, int kLanes>
__global__ void __launch_bounds__(kSumThreads) sum_slots_kernel(const Frame f, const SlotSum job) {
  constexpr int kPer = 16 / sizeof(T), kGroups = kSumThreads / kLanes, kInFlight = 4;
  __shared__ float shares[kPer][kSumThreads];
  const int group = threadIdx.x / kLanes, offset = threadIdx.x % kLanes * kPer;
  const bool large = blockIdx.x < f.large;
  const int owner = large ? f.large_splats[blockIdx.x] : (blockIdx.x - f.large) * kGroups + group;
  if (owner >= f.visible) return;
  const int row = f.touched_rows[owner], first = f.first_slots[owner];
  const int end = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  if (row < 0 || (!large && end - first > kSmallSlots)) return;

  float sum[kPer] = {};
  const int step = large ? kGroups : 1;
  for (int slot = first + (large ? group : 0); slot < end && offset < job.count; slot += kInFlight * step) {
    bool hit[kInFlight];
    Pack<T, kPer> packs[kInFlight] = {};
    UNROLL for (int i = 0; i < kInFlight; ++i) hit[i] = slot + i * step < end && f.slot_is_hit[slot + i * step];
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      if (hit[i]) packs[i] = job.partials.as<Pack<T, kPer>>()[(int64_t(slot + i * step) * job.width + offset) / kPer];
    }
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      UNROLL for (int c = 0; c < kPer; ++c) sum[c] += float(packs[i].values[c]);
    }
  }
  if (large) {
    for (int half = kGroups / 2; half; half /= 2) {
      if (group >= half && group < 2 * half) {
        UNROLL for (int c = 0; c < kPer; ++c) shares[c][threadIdx.x] = sum[c];
      }
      __syncthreads();
      if (group < half) {
        UNROLL for (int c = 0; c < kPer; ++c) sum[c] += shares[c][threadIdx.x + half * kLanes];
      }
    }
    if (group) return;
  }
  const int64_t start = int64_t(job.by_row ? row : owner) * job.stride + job.first + offset;
  store_either(sum, job.sums, job.sums_are_bfloat16, start, job.count - offset);
}

template <class T, int kLanes>
static void sum_slots(const Frame& f, const SlotSum& job, cudaStream_t stream) {
  const unsigned blocks = f.large + blocks_for(f.visible, kSumThreads / kLanes);
  sum_slots_kernel<T, kLanes><<<blocks, kSumThreads, 0, stream>>>(f, job);
}

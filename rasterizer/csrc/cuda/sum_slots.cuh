// Sums each touched Gaussian's slots, always in the same order.
#pragma once

#include "../shared/constants.h"
#include "launch.cuh"
#include "pieces.cuh"

constexpr int kSumThreads = 128;

struct SlotSum {
  Span<char> partials;  // [slots, width]
  int width;
  Span<char> sums;  // rows of `stride` values, of which `count` are written from `first` on
  bool sums_are_bfloat16, by_row;
  int stride, first, count;
};

// A group of kLanes threads reads one slot, 16 bytes a thread. The first blocks own one large Gaussian each, deal its
// slots to their groups and add up their warps' shares in shared memory. In the other blocks a group owns a small one.
template <class T, int kLanes>
__global__ void __launch_bounds__(kSumThreads) sum_slots_kernel(const Frame f, const SlotSum job) {
  constexpr int kPer = 16 / sizeof(T), kGroups = kSumThreads / kLanes, kInFlight = 4;
  constexpr int kWarps = kSumThreads / 32;
  __shared__ Pack<float, kPer> shares[kWarps][kLanes];
  const int group = threadIdx.x / kLanes, member = threadIdx.x % kLanes, offset = member * kPer;
  const bool large = blockIdx.x < f.large;
  const int owner = large ? f.large_splats[blockIdx.x] : (blockIdx.x - f.large) * kGroups + group;
  if (owner >= f.visible) return;
  const int row = f.touched_rows[owner], first = f.first_slots[owner];
  const int end = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  if (row < 0 || (!large && end - first > kSmallSlots)) return;

  Pack<float, kPer> sum = {};
  const int step = large ? kGroups : 1;
  for (int slot = first + (large ? group : 0); slot < end && offset < job.count; slot += kInFlight * step) {
    bool hit[kInFlight];
    Pack<T, kPer> packs[kInFlight] = {};
    UNROLL for (int i = 0; i < kInFlight; ++i) hit[i] = slot + i * step < end && f.slot_is_hit[slot + i * step];
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      if (hit[i]) packs[i] = job.partials.as<Pack<T, kPer>>()[int64_t(slot + i * step) * (job.width / kPer) + member];
    }
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      UNROLL for (int c = 0; c < kPer; ++c) sum.values[c] += float(packs[i].values[c]);
    }
  }
  if (large) {
    UNROLL for (int distance = kLanes; distance < 32; distance *= 2) {
      UNROLL for (int c = 0; c < kPer; ++c) sum.values[c] += __shfl_xor_sync(kAllLanes, sum.values[c], distance);
    }
    if (threadIdx.x % 32 < kLanes) shares[threadIdx.x / 32][member] = sum;
    __syncthreads();
    if (group) return;
    UNROLL for (int warp = 1; warp < kWarps; ++warp) {
      UNROLL for (int c = 0; c < kPer; ++c) sum.values[c] += shares[warp][member].values[c];
    }
  }
  const int64_t start = int64_t(job.by_row ? row : owner) * job.stride + job.first + offset;
  store_either(sum.values, job.sums, job.sums_are_bfloat16, start, job.count - offset);
}

template <class T, int kLanes>
static void sum_slots(const Frame& f, const SlotSum& job, cudaStream_t stream) {
  const unsigned blocks = f.large + blocks_for(f.visible, kSumThreads / kLanes);
  sum_slots_kernel<T, kLanes><<<blocks, kSumThreads, 0, stream>>>(f, job);
}

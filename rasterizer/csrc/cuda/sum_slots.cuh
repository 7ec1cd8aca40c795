// Sums each touched Gaussian's slots of the features' gradient, always in the same order.
#pragma once

#include "../shared/constants.h"
#include "launch.cuh"
#include "pieces.cuh"

constexpr int kSumThreads = 128;
constexpr int kSlotLanes = kFloatChannels / 4;

struct SlotSum {
  Span<char> partials;  // [slots or parts, width]
  int width;
  Span<char> sums;  // rows of `stride` values, of which `count` are written from `first` on
  bool sums_are_bfloat16, by_row;
  int stride, first, count;
  bool adds = false;  // to what is there, in float
};

// Writes the values from `offset` on of a touched Gaussian's sum.
template <int kCount>
INLINE void store_sum(const SlotSum& job, int owner, int row, int offset, float (&sum)[kCount]) {
  const int64_t start = int64_t(job.by_row ? row : owner) * job.stride + job.first + offset;
  if (job.adds) {
    float before[kCount];
    load_piece(job.sums.as<float>(), start, job.count - offset, before);
    UNROLL for (int c = 0; c < kCount; ++c) sum[c] += before[c];
  }
  store_either(sum, job.sums, job.sums_are_bfloat16, start, job.count - offset);
}

// Adds up the sums of a block's groups of kLanes threads, through shared memory. True for the group that has the total.
template <int kLanes, int kCount>
INLINE bool add_up_groups(float (&sum)[kCount]) {
  constexpr int kWarps = kSumThreads / 32;
  __shared__ float shares[kWarps][kCount][kLanes];
  const int member = threadIdx.x % kLanes;
  UNROLL for (int c = 0; c < kCount; ++c) {
    UNROLL for (int distance = kLanes; distance < 32; distance *= 2) {
      sum[c] += __shfl_xor_sync(kAllLanes, sum[c], distance);
    }
    if (threadIdx.x % 32 < kLanes) shares[threadIdx.x / 32][c][member] = sum[c];
  }
  __syncthreads();
  if (threadIdx.x >= kLanes) return false;
  UNROLL for (int warp = 1; warp < kWarps; ++warp) {
    UNROLL for (int c = 0; c < kCount; ++c) sum[c] += shares[warp][c][member];
  }
  return true;
}

// In fp32. A group of 16 threads reads one slot, 16 bytes a thread. The first blocks own one large Gaussian each and
// deal its slots to their groups. In the other blocks a group owns a small one.
__global__ void __launch_bounds__(kSumThreads) sum_slots_kernel(const Frame f, const SlotSum job) {
  await_earlier_kernels();
  constexpr int kPer = 4, kGroups = kSumThreads / kSlotLanes, kInFlight = 4;
  const int group = threadIdx.x / kSlotLanes, member = threadIdx.x % kSlotLanes, offset = member * kPer;
  const bool large = blockIdx.x < f.large;
  const int owner = large ? f.large_splats[blockIdx.x] : (blockIdx.x - f.large) * kGroups + group;
  if (owner >= f.visible) return;
  const int row = f.touched_rows[owner], first = f.first_slots[owner];
  const int end = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  if (row < 0 || (!large && end - first > kSmallSlots)) return;

  using Piece = Pack<float, kPer>;
  Piece sum = {};
  const int step = large ? kGroups : 1;
  for (int slot = first + (large ? group : 0); slot < end && offset < job.count; slot += kInFlight * step) {
    bool hit[kInFlight];
    Piece packs[kInFlight] = {};
    UNROLL for (int i = 0; i < kInFlight; ++i) hit[i] = slot + i * step < end && f.slot_is_hit[slot + i * step];
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      if (hit[i]) packs[i] = job.partials.as<Piece>()[int64_t(slot + i * step) * (job.width / kPer) + member];
    }
    UNROLL for (int i = 0; i < kInFlight; ++i) {
      UNROLL for (int c = 0; c < kPer; ++c) sum.values[c] += packs[i].values[c];
    }
  }
  if (large && !add_up_groups<kSlotLanes>(sum.values)) return;
  store_sum(job, owner, row, offset, sum.values);
}

static void sum_slots(const Frame& f, const SlotSum& job, cudaStream_t stream) {
  const unsigned blocks = f.large + blocks_for(f.visible, kSumThreads / kSlotLanes);
  enqueue(sum_slots_kernel, blocks, kSumThreads, stream, f, job);
}

// Sums each touched Gaussian's SplatGradients over its slots, in an order that depends on their number alone.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kPartialThreads = 256;
constexpr int kPartialWarps = kPartialThreads / 32;
constexpr int kSmallLanes = 4;   // for a small Gaussian; three of them own four values each
constexpr int kSlotsAtOnce = 4;  // that a thread has on their way
constexpr int kWarpSlots = 384;  // a Gaussian with more takes the whole block

using GradientValues = Pack<float, kGradientFloats>;

struct OwnedSlots {
  int owner, first, end;  // the visible index; no slots if it was not touched
};

INLINE OwnedSlots slots_of(const Frame& f, int owner) {
  const int first = f.first_slots[owner], end = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  return {owner, first, f.touched_rows[owner] < 0 ? first : end};
}

// Over every `step`th slot that was hit: its values from kCount `piece` on.
template <int kCount>
INLINE Pack<float, kCount> sum_hits(const Frame& f, int64_t first, int end, int step, int piece) {
  constexpr int kPieces = kGradientFloats / kCount;
  Pack<float, kCount> sum = {};
  bool hit[kSlotsAtOnce];
  const auto look_at = [&](int64_t slot) {
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) hit[i] = slot + i * step < end && f.slot_is_hit[slot + i * step];
  };
  look_at(first);
  for (int64_t slot = first; slot < end; slot += kSlotsAtOnce * step) {
    Pack<float, kCount> packs[kSlotsAtOnce] = {};
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) {
      if (hit[i]) packs[i] = f.partials.as<Pack<float, kCount>>()[(slot + i * step) * kPieces + piece];
    }
    look_at(slot + kSlotsAtOnce * step);
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) {
      UNROLL for (int c = 0; c < kCount; ++c) sum.values[c] += packs[i].values[c];
    }
  }
  return sum;
}

// Over the lanes of a warp, which take the slots in turn. Lane c ends with value c.
INLINE float sum_in_warp(const Frame& f, int64_t first, int end, int step) {
  GradientValues sum = sum_hits<kGradientFloats>(f, first, end, step, 0);
  const int lane = threadIdx.x % 32;
  float values[16] = {};
  UNROLL for (int c = 0; c < kGradientFloats; ++c) values[c] = sum.values[c];
  UNROLL for (int half = 8; half; half /= 2) {  // a lane keeps one half of its values, and sends the other
    UNROLL for (int c = 0; c < 8; ++c) {
      if (c >= half) break;
      const float low = values[c], high = values[half + c];
      values[c] = (lane & half ? high : low) + __shfl_xor_sync(kAllLanes, lane & half ? low : high, half);
    }
  }
  return values[0] + __shfl_xor_sync(kAllLanes, values[0], 16);
}

// A warp owns a large Gaussian. The block then does those together that would keep one warp for too long.
INLINE void sum_large(const Frame& f, int blocks) {
  __shared__ OwnedSlots owned[kPartialWarps];
  __shared__ float by_warp[kPartialWarps][32];
  const int lane = threadIdx.x % 32, warp = warp_index(), index = warp * blocks + blockIdx.x;
  const auto store = [&](int owner, float sum) {
    if (lane < kGradientFloats) f.d_splats.as<float>()[int64_t(owner) * kGradientFloats + lane] = sum;
  };
  const OwnedSlots own = index < f.large ? slots_of(f, f.large_splats[index]) : OwnedSlots{};
  if (lane == 0) owned[warp] = own;
  __syncthreads();
  for (const OwnedSlots& slots : owned) {
    if (slots.end - slots.first <= kWarpSlots) continue;
    by_warp[warp][lane] = sum_in_warp(f, slots.first + threadIdx.x, slots.end, kPartialThreads);
    __syncthreads();
    float sum = 0.0f;
    UNROLL for (int other = 0; other < kPartialWarps; ++other) sum += by_warp[other][lane];
    if (warp == 0) store(slots.owner, sum);
    __syncthreads();
  }
  if (own.end > own.first && own.end - own.first <= kWarpSlots) {
    store(own.owner, sum_in_warp(f, own.first + lane, own.end, 32));
  }
}

// Four threads own a small Gaussian.
INLINE void sum_small(const Frame& f, int block) {
  const int owner = block * (kPartialThreads / kSmallLanes) + threadIdx.x / kSmallLanes;
  const int piece = threadIdx.x % kSmallLanes;
  if (owner >= f.visible || 4 * piece >= kGradientFloats) return;
  const OwnedSlots own = slots_of(f, owner);
  if (own.end == own.first || own.end - own.first > kSmallSlots) return;
  f.d_splats.as<Pack<float, 4>>()[int64_t(owner) * (kGradientFloats / 4) + piece] =
      sum_hits<4>(f, own.first, own.end, 1, piece);
}

// The first blocks take the large Gaussians. Shared memory holds a block's owners, and each warp's sums.
__global__ void __launch_bounds__(kPartialThreads, 6) sum_partials_kernel(const Frame f, int large_blocks) {
  blockIdx.x < large_blocks ? sum_large(f, large_blocks) : sum_small(f, blockIdx.x - large_blocks);
}

inline void sum_partials(const Frame& f, cudaStream_t stream) {
  const unsigned large_blocks = blocks_for(f.large, kPartialWarps);
  const unsigned blocks = large_blocks + blocks_for(f.visible, kPartialThreads / kSmallLanes);
  if (blocks) sum_partials_kernel<<<blocks, kPartialThreads, 0, stream>>>(f, large_blocks);
}

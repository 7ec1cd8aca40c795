// Sums each touched Gaussian's SplatGradients over its slots, in an order that depends on their number alone.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kPartialThreads = 256;
constexpr int kPartialWarps = kPartialThreads / 32;
constexpr int kSlotsAtOnce = 4;  // that a thread has on their way
constexpr int kWarpSlots = 384;  // a Gaussian with more takes the whole block

// A slot's values move in pieces of 16 bytes. A small Gaussian gets kLanes threads, one for each piece.
struct alignas(16) FloatPiece {
  static constexpr int kValues = 4, kLanes = 4;
  float values[kValues];

  INLINE void add_to(float* sums) const {
    UNROLL for (int c = 0; c < kValues; ++c) sums[c] += values[c];
  }
};

// With 12 bits of mantissa, a slot is one sector of memory. Every third value lies in the last bits of the two before.
struct alignas(16) NarrowPiece {
  static constexpr int kValues = 6, kLanes = 2;
  static constexpr uint32_t kLastBits = 0x7FF;
  uint32_t words[2][2];

  static INLINE NarrowPiece of(const float (&values)[kValues]) {
    NarrowPiece piece;
    UNROLL for (int i = 0; i < 2; ++i) {
      const uint32_t third = bits_as<uint32_t>(values[3 * i + 2]);
      piece.words[i][0] = (bits_as<uint32_t>(values[3 * i]) & ~kLastBits) | third >> 21;
      piece.words[i][1] = (bits_as<uint32_t>(values[3 * i + 1]) & ~kLastBits) | (third >> 10 & kLastBits);
    }
    return piece;
  }

  INLINE void add_to(float* sums) const {
    UNROLL for (int i = 0; i < 2; ++i) {
      sums[3 * i] += bits_as<float>(words[i][0]), sums[3 * i + 1] += bits_as<float>(words[i][1]);
      sums[3 * i + 2] += bits_as<float>(words[i][0] << 21 | (words[i][1] & kLastBits) << 10);
    }
  }
};

struct OwnedSlots {
  int owner, first, end;  // the visible index; no slots if it was not touched
};

INLINE OwnedSlots slots_of(const Frame& f, int owner) {
  const int first = f.first_slots[owner], end = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  return {owner, first, f.touched_rows[owner] < 0 ? first : end};
}

// Adds kCount pieces, from `piece` on, of every `step`th slot that was hit.
template <class Piece, int kCount>
INLINE void add_hits(const Frame& f, int64_t first, int end, int step, int piece, float* sums) {
  constexpr int kPieces = kGradientFloats / Piece::kValues;
  bool hit[kSlotsAtOnce];
  const auto look_at = [&](int64_t slot) {
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) hit[i] = slot + i * step < end && f.slot_is_hit[slot + i * step];
  };
  look_at(first);
  for (int64_t slot = first; slot < end; slot += kSlotsAtOnce * step) {
    Piece pieces[kSlotsAtOnce][kCount] = {};
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) {
      UNROLL for (int k = 0; k < kCount; ++k) {
        if (hit[i]) pieces[i][k] = f.partials.as<Piece>()[(slot + i * step) * kPieces + piece + k];
      }
    }
    look_at(slot + kSlotsAtOnce * step);
    UNROLL for (int i = 0; i < kSlotsAtOnce; ++i) {
      UNROLL for (int k = 0; k < kCount; ++k) pieces[i][k].add_to(sums + k * Piece::kValues);
    }
  }
}

// Over the lanes of a warp, which take the slots in turn. Lane c ends with value c.
template <class Piece>
INLINE float sum_in_warp(const Frame& f, int64_t first, int end, int step) {
  const int lane = threadIdx.x % 32;
  float values[16] = {};
  add_hits<Piece, kGradientFloats / Piece::kValues>(f, first, end, step, 0, values);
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
template <class Piece>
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
    by_warp[warp][lane] = sum_in_warp<Piece>(f, slots.first + threadIdx.x, slots.end, kPartialThreads);
    __syncthreads();
    float sum = 0.0f;
    UNROLL for (int other = 0; other < kPartialWarps; ++other) sum += by_warp[other][lane];
    if (warp == 0) store(slots.owner, sum);
    __syncthreads();
  }
  if (own.end > own.first && own.end - own.first <= kWarpSlots) {
    store(own.owner, sum_in_warp<Piece>(f, own.first + lane, own.end, 32));
  }
}

template <class Piece>
INLINE void sum_small(const Frame& f, int block) {
  const int owner = block * (kPartialThreads / Piece::kLanes) + threadIdx.x / Piece::kLanes;
  const int piece = threadIdx.x % Piece::kLanes;
  if (owner >= f.visible || piece * Piece::kValues >= kGradientFloats) return;
  const OwnedSlots own = slots_of(f, owner);
  if (own.end == own.first || own.end - own.first > kSmallSlots) return;
  float sums[Piece::kValues] = {};
  add_hits<Piece, 1>(f, own.first, own.end, 1, piece, sums);
  const int64_t place = int64_t(owner) * kGradientFloats + piece * Piece::kValues;
  UNROLL for (int i = 0; i < Piece::kValues; i += 2) f.d_splats.as<float2>()[(place + i) / 2] = {sums[i], sums[i + 1]};
}

// The first blocks take the large Gaussians. Shared memory holds a block's owners, and each warp's sums.
template <class Piece>
__global__ void __launch_bounds__(kPartialThreads, 6) sum_partials_kernel(const Frame f, int large_blocks) {
  await_earlier_kernels();
  blockIdx.x < large_blocks ? sum_large<Piece>(f, large_blocks) : sum_small<Piece>(f, blockIdx.x - large_blocks);
}

template <class Piece>
void sum_partials(const Frame& f, cudaStream_t stream) {
  const unsigned large_blocks = blocks_for(f.large, kPartialWarps);
  const unsigned blocks = large_blocks + blocks_for(f.visible, kPartialThreads / Piece::kLanes);
  enqueue(sum_partials_kernel<Piece>, blocks, kPartialThreads, stream, f, large_blocks);
}

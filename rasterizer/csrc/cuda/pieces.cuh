// Runs of channels, moved between memory of any float type and registers: 16 bytes at a time where alignment allows.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "../shared/numbers.h"

using bfloat16 = __nv_bfloat16;

INLINE void unpack_bfloat16(const uint4& piece, float (&to)[8]) {
  const uint32_t pairs[4] = {piece.x, piece.y, piece.z, piece.w};
  UNROLL for (int i = 0; i < 4; ++i) {
    to[2 * i] = bits_as<float>(pairs[i] << 16), to[2 * i + 1] = bits_as<float>(pairs[i] & 0xFFFF0000u);
  }
}

INLINE uint4 pack_bfloat16(const float (&v)[8]) {
  return {pack_bfloat16(v[0], v[1]), pack_bfloat16(v[2], v[3]), pack_bfloat16(v[4], v[5]), pack_bfloat16(v[6], v[7])};
}

// Reads min(count, kCount) values, `stride` apart, and zeroes the rest.
template <class T, int kCount>
INLINE void load_piece(Span<T> from, int64_t start, int count, float (&to)[kCount], int64_t stride = 1) {
  if (count >= kCount && stride == 1 && is_aligned(from.data + start)) {
    const auto pack = *reinterpret_cast<const Pack<T, kCount>*>(from.at(start, kCount));
    UNROLL for (int i = 0; i < kCount; ++i) to[i] = float(pack.values[i]);
  } else {
    UNROLL for (int i = 0; i < kCount; ++i) to[i] = i < count ? float(from[start + i * stride]) : 0.0f;
  }
}

// Writes min(count, kCount) values.
template <class T, int kCount>
INLINE void store_piece(const float (&from)[kCount], Span<T> to, int64_t start, int count) {
  if (count >= kCount && is_aligned(to.data + start)) {
    Pack<T, kCount> pack;
    UNROLL for (int i = 0; i < kCount; ++i) pack.values[i] = T(from[i]);
    *reinterpret_cast<Pack<T, kCount>*>(to.at(start, kCount)) = pack;
  } else {
    UNROLL for (int i = 0; i < kCount; ++i) {
      if (i < count) to[start + i] = T(from[i]);
    }
  }
}

// The same for a buffer that holds either bfloat16 or float.
template <int kCount>
INLINE void load_either(Span<char> from, bool is_bfloat16, int64_t start, int count, float (&to)[kCount],
                        int64_t stride = 1) {
  is_bfloat16 ? load_piece(from.as<bfloat16>(), start, count, to, stride)
              : load_piece(from.as<float>(), start, count, to, stride);
}

template <int kCount>
INLINE void store_either(const float (&from)[kCount], Span<char> to, bool is_bfloat16, int64_t start, int count) {
  is_bfloat16 ? store_piece(from, to.as<bfloat16>(), start, count) : store_piece(from, to.as<float>(), start, count);
}

// Eight float16 in a uint4, and products of such values on the tensor cores of sm_80 and later.
//
// A warp multiplies 16 rows at a time. Of each 32 channels, a lane holds the eight from 8 (lane % 4), in row lane / 4
// and in the row 8 further. Inputs and results both lie so, which lets one product feed the next from registers.
#pragma once

#include "../../../../rasterizer/csrc/cuda/launch.cuh"
#include "../../../../rasterizer/csrc/cuda/tensor_cores.cuh"
#include "../interface.h"

constexpr int kRowsAtOnce = 16;
constexpr int kTileWords = 32 * 32 / 8;  // a tile is 32 x 32 of a matrix, and a word is a uint4

using Halves = Pack<__half2, 4>;

INLINE void unpack(uint4 word, float (&to)[8]) {
  const auto pairs = bits_as<Halves>(word);
  UNROLL for (int i = 0; i < 4; ++i) {
    to[2 * i] = __low2float(pairs.values[i]), to[2 * i + 1] = __high2float(pairs.values[i]);
  }
}

INLINE uint4 packed(const float (&from)[8]) {
  Halves pairs;
  UNROLL for (int i = 0; i < 4; ++i) pairs.values[i] = __floats2half2_rn(from[2 * i], from[2 * i + 1]);
  return bits_as<uint4>(pairs);
}

INLINE uint4 operator+(uint4 first, uint4 second) {
  auto a = bits_as<Halves>(first), b = bits_as<Halves>(second);
  UNROLL for (int i = 0; i < 4; ++i) a.values[i] = __hadd2(a.values[i], b.values[i]);
  return bits_as<uint4>(a);
}

// Over each group of kLanes neighbouring lanes.
template <int kLanes>
INLINE float lanes_sum(float value) {
  UNROLL for (int distance = 1; distance < kLanes; distance *= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

// The end of a layer norm.
INLINE void normalise(float (&values)[8], float mean, float scale, uint4 weight_word, uint4 bias_word) {
  float weight[8], bias[8];
  unpack(weight_word, weight), unpack(bias_word, bias);
  UNROLL for (int i = 0; i < 8; ++i) values[i] = (values[i] - mean) * scale * weight[i] + bias[i];
}

// The whole block copies a matrix [32 kOut, 32 kIn], which begins at word `first`, into tiles [kOut, kIn]. A tile's
// words are in the order in which `add_product` reads them.
template <int kOut, int kIn>
INLINE void stage_tiles(Span<uint4> matrix, int64_t first, uint4* tiles) {
  for (int index = threadIdx.x; index < kOut * kIn * kTileWords; index += blockDim.x) {
    const int lane = index % 32, pair = index / 32 % 4, tile = index / kTileWords, column = lane / 4;
    const int result = tile / kIn * 32 + column / 2 * 8 + 2 * pair + column % 2;
    tiles[index] = matrix[first + (result * kIn + tile % kIn) * 4 + lane % 4];
  }
}

// Adds 8 of a product's results to the sums' columns 2 pair and the next. Lane i has weights of result i / 4.
template <int kColumns>
INLINE void add_eight(const uint4 (&rows)[2], uint4 weights, float (&sums)[2][kColumns], int pair) {
  [[maybe_unused]] const uint32_t parts[2][6] = {{rows[0].x, rows[1].x, rows[0].y, rows[1].y, weights.x, weights.y},
                                                 {rows[0].z, rows[1].z, rows[0].w, rows[1].w, weights.z, weights.w}};
  [[maybe_unused]] float *upper = sums[0] + 2 * pair, *lower = sums[1] + 2 * pair;
  UNROLL for (int k = 0; k < 2; ++k) {
    SM80_ASM("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
             "{%0, %1, %2, %3};"
             : "+f"(upper[0]), "+f"(upper[1]), "+f"(lower[0]), "+f"(lower[1])
             : "r"(parts[k][0]), "r"(parts[k][1]), "r"(parts[k][2]), "r"(parts[k][3]),
               "r"(parts[k][4]), "r"(parts[k][5]));
  }
}

// sums[16, 32] += rows[16, 32] times a tile.
INLINE void add_product(const uint4 (&rows)[2], const uint4* tile, float (&sums)[2][8]) {
  UNROLL for (int pair = 0; pair < 4; ++pair) add_eight(rows, tile[32 * pair + threadIdx.x % 32], sums, pair);
}

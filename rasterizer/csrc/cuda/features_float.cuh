// The features' backward in plain fp32: for precision="fp32", for cards before sm_80, and to the weights.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"
#include "pieces.cuh"

// The map's gradient at a pixel of a tile; zero outside the image and past the last channel.
INLINE float map_gradient(const Frame& f, int tile, int pixel, int channel) {
  const int x = tile % f.tiles_x * kTileSide + pixel % kTileSide, y = tile / f.tiles_x * kTileSide + pixel / kTileSide;
  if (x >= f.width || y >= f.height || channel >= f.channels) return 0.0f;
  return f.feature_map.as<float>()[y * f.map_strides[0] + x * f.map_strides[1] + channel * f.map_strides[2]];
}

// A block owns a tile; a thread owns one channel of all its pixels.
__global__ void __launch_bounds__(kFloatChannels) float_backward_kernel(const Frame f, int first_channel, int width) {
  await_earlier_kernels();
  if (threadIdx.x >= width) return;
  const int tile = blockIdx.x, start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  float gradients[kTilePixels];
  UNROLL for (int p = 0; p < kTilePixels; ++p) gradients[p] = map_gradient(f, tile, p, first_channel + threadIdx.x);
  for (int hit = start; hit < end; ++hit) {
    const auto weights = f.weights.as<Pack<float, kTilePixels>>()[hit];
    float sum = 0.0f;
    UNROLL for (int p = 0; p < kTilePixels; ++p) sum += weights.values[p] * gradients[p];
    f.feature_partials.as<float>()[int64_t(f.hit_slots[hit]) * width + threadIdx.x] = sum;
  }
}

// A block owns a tile; a thread owns a pixel, and takes 32 channels at a time through all hits.
__global__ void __launch_bounds__(kTilePixels) weights_backward_kernel(const Frame f) {
  await_earlier_kernels();
  constexpr int kRun = 32;
  const int tile = blockIdx.x, start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  for (int first = 0; first < f.channels; first += kRun) {
    float gradients[kRun], features[kRun];
    UNROLL for (int c = 0; c < kRun; ++c) gradients[c] = map_gradient(f, tile, threadIdx.x, first + c);
    for (int64_t hit = start; hit < end; ++hit) {
      load_piece(f.features, int64_t(f.hit_rows[hit]) * f.channels + first, f.channels - first, features);
      float sum = first ? f.d_weights[hit * kTilePixels + threadIdx.x] : 0.0f;
      UNROLL for (int c = 0; c < kRun; ++c) sum += features[c] * gradients[c];
      f.d_weights[hit * kTilePixels + threadIdx.x] = sum;
    }
  }
}

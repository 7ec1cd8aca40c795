// What the blend and its backward share. A warp owns a tile, and a lane two neighbouring pixels of one row.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kTileWarps = 2;  // per block; they share nothing

struct TileLane {
  int lane, tile, tile_x, tile_y;
  float x, y;     // of its first pixel, within the tile
  int64_t pixel;  // the same, in the image
  bool inside[2];

  INLINE TileLane(const Frame& f, int place) : lane(threadIdx.x % 32), tile(f.tile_order[place]) {
    tile_x = tile % f.tiles_x, tile_y = tile / f.tiles_x;
    const int column = 2 * lane % kTileSide, row = 2 * lane / kTileSide;
    const int image_x = tile_x * kTileSide + column, image_y = tile_y * kTileSide + row;
    x = column, y = row, pixel = int64_t(image_y) * f.width + image_x;
    UNROLL for (int p = 0; p < 2; ++p) inside[p] = image_x + p < f.width && image_y < f.height;
  }

  // Before the threshold and the clamp. The backward must get the same bits, so each rounding is spelled out.
  INLINE void alphas(const TileSplat& s, float (&alpha)[2]) const {
    const float v = fmaf(s.vy, y, s.v), height = fmaf(-v, v, s.log2_peak);
    const float u = fmaf(s.ux, x, fmaf(s.uy, y, s.u)), next_u = __fadd_rn(u, s.ux);
    alpha[0] = exp2f(fmaf(-u, u, height)), alpha[1] = exp2f(fmaf(-next_u, next_u, height));
  }
};

// Fills the places of a batch that lie past the end of a list.
INLINE Splat unseen_splat() {
  Splat s = {};
  s.log2_peak = -100.0f;
  return s;
}

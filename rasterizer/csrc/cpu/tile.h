// A tile's pixels, and sums over a Gaussian's slots.
#pragma once

#include "../shared/splat.h"
#include "launch.h"

// Calls visit(p, x, y) for each pixel of the tile that lies in the image.
template <class Visit>
INLINE void for_each_pixel(const Frame& f, int tile, Visit visit) {
  for (int p = 0; p < kTilePixels; ++p) {
    const int x = tile % f.tiles_x * kTileSide + p % kTileSide, y = tile / f.tiles_x * kTileSide + p / kTileSide;
    if (x < f.width && y < f.height) visit(p, int64_t(x), int64_t(y));
  }
}

// Adds up the first `count` of each slot's `width` values.
INLINE void sum_slots(const Frame& f, int row, Span<float> partials, int width, int count, float* sums) {
  std::fill_n(sums, count, 0.0f);
  const Splat& s = f.splats[row];
  for (int64_t slot = s.first_slot; slot < s.first_slot + s.slot_count(); ++slot) {
    if (!f.slot_is_hit[slot]) continue;
    const float* partial = partials.at(slot * width, count);
    VECTORISED for (int c = 0; c < count; ++c) sums[c] += partial[c];
  }
}

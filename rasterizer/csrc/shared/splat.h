// A Gaussian as the image sees it.
//
// Its shape is stored as the whitening map of its 2D covariance. At an offset (dx, dy) from the centre,
//   u = ux dx + uy dy,   v = vy dy,   alpha = 2^(log2_peak - u^2 - v^2).
// Unlike the inverse covariance, this form loses no precision on long, thin splats.
#pragma once

#include "../interface.h"
#include "constants.h"
#include "numbers.h"

struct alignas(16) Splat {
  float x, y, log2_peak, depth;
  float ux, uy, vy;
  int visible_index;
  Vec3 color;
  int first_slot;
  int tile_x, tile_y, tiles_wide, tiles_high;  // its box; tiles_high is 0 if it was culled after it got slots

  INLINE int slot_count() const { return tiles_wide * tiles_high; }
  INLINE int slot_at(int x, int y) const { return first_slot + (y - tile_y) * tiles_wide + (x - tile_x); }
};

// Sums over pixels. q is the gradient of the logarithm of the splat's alpha at a pixel, and w is its blend weight.
struct alignas(16) SplatGradient {
  float q, qu, qv, quu;
  float quv, qvv, abs_q, w;
  Vec3 color;
  float depth;
};
constexpr int kGradientFloats = sizeof(SplatGradient) / sizeof(float);

// A splat in one tile: u and v are given at the centre of the tile's first pixel.
struct alignas(16) TileSplat {
  float ux, uy, u, log2_peak;
  float vy, v;
  int slot, visible_index;
  Vec3 color;
  float depth;
};

INLINE TileSplat in_tile(const Splat& s, int tile_x, int tile_y) {
  const float dx = (tile_x * kTileSide + 0.5f) - s.x, dy = (tile_y * kTileSide + 0.5f) - s.y;
  const float u = fmaf(s.ux, dx, s.uy * dy);
  return {s.ux, s.uy, u, s.log2_peak, s.vy, s.vy * dy, s.slot_at(tile_x, tile_y), s.visible_index, s.color, s.depth};
}

// The u^2 + v^2 up to which a splat is binned.
INLINE float reach_of(const Frame& f, const Splat& s) {
  return lesser(s.log2_peak - kLog2MinAlpha, f.rough ? kRoughReach : INFINITY);
}

// Whether it reaches anywhere in the rectangle of the tile's pixel centres. The maximum lies on one of
// the two lines through the rectangle's point nearest to the centre.
INLINE bool reaches_tile(const Frame& f, const Splat& s, int tile_x, int tile_y) {
  const float left = (tile_x * kTileSide + 0.5f) - s.x, right = left + (kTileSide - 1);
  const float top = (tile_y * kTileSide + 0.5f) - s.y, bottom = top + (kTileSide - 1);
  const float near_x = clamp(0.0f, left, right), near_y = clamp(0.0f, top, bottom);
  const float best_x = clamp(-s.uy * near_y / s.ux, left, right);
  const float best_y = clamp(-s.ux * s.uy * near_x / (s.uy * s.uy + s.vy * s.vy), top, bottom);
  const float u0 = s.ux * best_x + s.uy * near_y, v0 = s.vy * near_y;
  const float u1 = s.ux * near_x + s.uy * best_y, v1 = s.vy * best_y;
  const float rounding = 0.01f;
  return lesser(u0 * u0 + v0 * v0, u1 * u1 + v1 * v1) <= reach_of(f, s) + rounding;
}

// Depths are positive, so their bits sort as they do. The row breaks ties.
INLINE uint64_t sort_key(const Splat& s, int row) { return uint64_t(bits_as<uint32_t>(s.depth)) << 32 | uint32_t(row); }
INLINE int key_row(uint64_t key) { return int(uint32_t(key)); }

struct alignas(16) Spill {
  uint64_t key;
  int tile, place;
};

INLINE void cull_late(const Frame& f, int row) {
  f.splats[row].tiles_high = 0;
  f.radii[row] = 0;
}

// The loss's gradients at one pixel.
struct PixelGradients {
  Vec3 color;
  float depth;
  float behind;  // in the light that passes every hit
};

INLINE PixelGradients pixel_gradients(const Frame& f, int64_t pixel) {
  const int64_t plane = int64_t(f.width) * f.height;
  PixelGradients gradients = {};
  if (f.d_rgb.data) gradients.color = {f.d_rgb[pixel], f.d_rgb[plane + pixel], f.d_rgb[2 * plane + pixel]};
  if (f.d_depth.data) gradients.depth = f.d_depth[pixel];
  if (f.d_alpha.data) gradients.behind = -f.d_alpha[pixel];
  if (f.rough) {
    const Vec3 color = {f.hidden[pixel], f.hidden[plane + pixel], f.hidden[2 * plane + pixel]};
    if (f.d_alpha.data) gradients.behind *= f.hidden[4 * plane + pixel];
    if (f.d_depth.data) gradients.behind += gradients.depth * f.hidden[3 * plane + pixel];
    gradients.behind += dot(gradients.color, color);
  } else if (f.background.data) {
    gradients.behind += dot(gradients.color, load_vec3(f.background, 0));
  }
  return gradients;
}

// What some splats at the front of a list add up to.
struct Pixel {
  Vec3 color;
  float depth;
  float transmittance;  // behind the last splat that gave it weight
  int reach;            // the hits up to that one
};

// `front` is of the hits alone, which in a rough frame are not all splats.
INLINE void store_pixel(const Frame& f, int64_t pixel, const Pixel& whole, const Pixel& front) {
  const int64_t plane = int64_t(f.width) * f.height;
  const Vec3 background = f.background.data ? whole.transmittance * load_vec3(f.background, 0) : Vec3{};
  const Vec3 color = whole.color + background;
  f.rgb[pixel] = color.x, f.rgb[plane + pixel] = color.y, f.rgb[2 * plane + pixel] = color.z;
  if (f.depth.data) f.depth[pixel] = whole.depth, f.alpha[pixel] = 1.0f - whole.transmittance;
  f.transmittance[pixel] = front.transmittance;
  f.pixel_hits[pixel] = front.reach;
  if (!f.rough) return;
  const float per_light = 1.0f / front.transmittance;
  const Vec3 hidden = per_light * (whole.color - front.color + background);
  f.hidden[pixel] = hidden.x, f.hidden[plane + pixel] = hidden.y, f.hidden[2 * plane + pixel] = hidden.z;
  if (!f.depth.data) return;
  f.hidden[3 * plane + pixel] = per_light * (whole.depth - front.depth);
  f.hidden[4 * plane + pixel] = per_light * whole.transmittance;
}

INLINE void record_hit(const Frame& f, int64_t hit, int row, const TileSplat& s) {
  f.hit_rows[hit] = row;
  f.slot_is_hit[s.slot] = 1;
  f.touched_rows[s.visible_index] = row;
  if (f.weights.data) f.hit_slots[hit] = s.slot;
}

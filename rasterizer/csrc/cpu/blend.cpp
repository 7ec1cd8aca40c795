// Blending of colour and depth, and its backward. A thread owns a tile, and its vector lanes own pixels.
#include "tile.h"

namespace {

using Plane = float[kTilePixels];

struct Grid {
  alignas(64) Plane x, y;
  constexpr Grid() : x(), y() {
    for (int p = 0; p < kTilePixels; ++p) x[p] = p % kTileSide, y[p] = p / kTileSide;
  }
};
constexpr Grid kGrid;

// 2^x to 2e-7, in a form that compilers vectorise.
INLINE float power_of_two(float x) {
  x = greater(x, -30.0f);
  const float shifted = x + 12582912.0f, r = x - (shifted - 12582912.0f);  // rounds x to a whole number
  const float tail = 0.05550743f + r * (0.00967547f + r * 0.00132670f);
  const float fraction = 1.00000007f + r * (0.69314695f + r * (0.24022122f + r * tail));
  return bits_as<float>(bits_as<uint32_t>(fraction) + (bits_as<uint32_t>(shifted) << 23));
}

// Before the threshold and the clamp. One copy of the code serves both directions, so they get the same bits.
__attribute__((noinline)) void tile_alphas(const TileSplat& splat, Plane& alphas) {
  const TileSplat s = splat;
  VECTORISED for (int p = 0; p < kTilePixels; ++p) {
    const float u = s.ux * kGrid.x[p] + (s.uy * kGrid.y[p] + s.u), v = s.vy * kGrid.y[p] + s.v;
    alphas[p] = power_of_two(s.log2_peak - u * u - v * v);
  }
}

void blend_tile(const Frame& f, int tile) {
  alignas(64) Plane red = {}, green = {}, blue = {}, depth = {}, open = {}, transmittance, w;
  alignas(64) int reach[kTilePixels] = {};
  std::fill_n(transmittance, kTilePixels, 1.0f);
  int inside = 0;
  for_each_pixel(f, tile, [&](int p, int64_t, int64_t) { open[p] = 1.0f, ++inside; });
  const auto pixel_at = [&](int p) { return Pixel{{red[p], green[p], blue[p]}, depth[p], transmittance[p], reach[p]}; };
  Pixel front[kTilePixels];
  bool is_hidden = false;
  const int tile_x = tile % f.tiles_x, tile_y = tile / f.tiles_x;
  const int64_t start = f.tile_starts[tile], end = start + f.tile_counts[tile];
  int hits = 0;
  for (int64_t index = start; index < end; ++index) {
    if (index + kLookAhead < end) __builtin_prefetch(&f.splats[f.hit_rows[index + kLookAhead]]);
    const int row = f.hit_rows[index];
    const TileSplat s = in_tile(f.splats[row], tile_x, tile_y);
    tile_alphas(s, w);
    int flags = 0;  // 1: a pixel got weight; 2: a pixel is still open
#pragma omp simd reduction(| : flags)
    for (int p = 0; p < kTilePixels; ++p) {
      const float alpha = w[p] >= kMinAlpha ? lesser(w[p], kMaxAlpha) : 0.0f;
      const float wanted = alpha * transmittance[p];
      open[p] = transmittance[p] - wanted >= kMinTransmittance ? open[p] : 0.0f;
      const float weight = w[p] = wanted * open[p];
      transmittance[p] -= weight;
      red[p] += weight * s.color.x, green[p] += weight * s.color.y, blue[p] += weight * s.color.z;
      depth[p] += weight * s.depth;
      reach[p] = weight > 0 ? hits + 1 : reach[p];
      flags |= (weight > 0 ? 1 : 0) | (open[p] > 0 ? 2 : 0);
    }
    if (flags & 1 && !is_hidden) {
      if (f.weights.data) memcpy(f.weights.as<float>().at((start + hits) * kTilePixels, kTilePixels), w, sizeof(w));
      record_hit(f, start + hits++, row, s);
    }
    if (!(flags & 2)) break;
    if (!f.rough || (index + 1 - start) % kGroup) continue;
    float light = 0.0f;
#pragma omp simd reduction(+ : light)
    for (int p = 0; p < kTilePixels; ++p) light += open[p] * transmittance[p];
    if (light <= kMinTransmittance * inside) break;
    if (is_hidden || light > kHiddenLight * inside) continue;
    is_hidden = true;
    for (int p = 0; p < kTilePixels; ++p) front[p] = pixel_at(p);
  }
  f.tile_hits[tile] = hits;
  for_each_pixel(f, tile, [&](int p, int64_t x, int64_t y) {
    store_pixel(f, y * f.width + x, pixel_at(p), is_hidden ? front[p] : pixel_at(p));
  });
}

constexpr int kLanes = 16;

// Adds up each of the kGradientFloats rows, halving all of them together.
INLINE SplatGradient add_lanes(const float (&sums)[kGradientFloats][kLanes]) {
  typedef float Four __attribute__((vector_size(16)));
  Pack<Four, kGradientFloats / 4> totals;
  UNROLL for (int group = 0; group < kGradientFloats / 4; ++group) {
    Four rows[4];
    UNROLL for (int r = 0; r < 4; ++r) {
      Four parts[kLanes / 4];
      memcpy(parts, sums[4 * group + r], sizeof(parts));
      rows[r] = (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
    const auto pair_up = [](Four a, Four b) { return Four{a[0], a[2], b[0], b[2]} + Four{a[1], a[3], b[1], b[3]}; };
    totals.values[group] = pair_up(pair_up(rows[0], rows[1]), pair_up(rows[2], rows[3]));
  }
  return bits_as<SplatGradient>(totals);
}

void blend_tile_backward(const Frame& f, int tile) {
  alignas(64) Plane red = {}, green = {}, blue = {}, depth = {}, behind = {}, transmittance = {}, none = {}, raw;
  alignas(64) int reach[kTilePixels] = {};
  for_each_pixel(f, tile, [&](int p, int64_t x, int64_t y) {
    const PixelGradients gradients = pixel_gradients(f, y * f.width + x);
    red[p] = gradients.color.x, green[p] = gradients.color.y, blue[p] = gradients.color.z;
    depth[p] = gradients.depth, behind[p] = gradients.behind;
    transmittance[p] = f.transmittance[y * f.width + x], reach[p] = f.pixel_hits[y * f.width + x];
  });
  const int tile_x = tile % f.tiles_x, tile_y = tile / f.tiles_x;
  const int64_t start = f.tile_starts[tile];
  for (int hit = f.tile_hits[tile] - 1; hit >= 0; --hit) {
    if (hit >= kLookAhead) __builtin_prefetch(&f.splats[f.hit_rows[start + hit - kLookAhead]]);
    const TileSplat s = in_tile(f.splats[f.hit_rows[start + hit]], tile_x, tile_y);
    __builtin_prefetch(&f.partials[s.slot], 1);
    const float* d_weights = f.d_weights.data ? f.d_weights.at((start + hit) * kTilePixels, kTilePixels) : none;
    tile_alphas(s, raw);
    alignas(64) float sums[kGradientFloats][kLanes] = {};
    UNROLL for (int first = 0; first < kTilePixels; first += kLanes) {
      VECTORISED for (int lane = 0; lane < kLanes; ++lane) {
        const int p = first + lane;
        const float alpha = (raw[p] >= kMinAlpha) & (hit < reach[p]) ? lesser(raw[p], kMaxAlpha) : 0.0f;
        transmittance[p] /= 1.0f - alpha;
        const float w = alpha * transmittance[p];
        const float gain = s.color.x * red[p] + s.color.y * green[p] + s.color.z * blue[p] + s.depth * depth[p] +
                           d_weights[p] - behind[p];
        behind[p] += alpha * gain;
        const float q = raw[p] <= kMaxAlpha ? w * gain : 0.0f;
        const float u = s.ux * kGrid.x[p] + (s.uy * kGrid.y[p] + s.u), v = s.vy * kGrid.y[p] + s.v;
        sums[0][lane] += q, sums[1][lane] += q * u, sums[2][lane] += q * v;
        sums[3][lane] += q * u * u, sums[4][lane] += q * u * v, sums[5][lane] += q * v * v;
        sums[6][lane] += fabsf(q), sums[7][lane] += w;
        sums[8][lane] += w * red[p], sums[9][lane] += w * green[p], sums[10][lane] += w * blue[p];
        sums[11][lane] += w * depth[p];
      }
    }
    f.partials[s.slot] = add_lanes(sums);
  }
}

}  // namespace

const char* blend(Frame* f, Launch* launch) {
  return run(launch, [&] { parallel_for(launch, f->tiles, 4, [&](int tile) { blend_tile(*f, tile); }); });
}

const char* blend_backward(Frame* frame, Launch* launch) {
  return run(launch, [&] {
    const Frame& f = *frame;
    for (const Span<float> gradient : {f.d_means, f.d_quats, f.d_scales, f.d_opacities, f.d_colors}) {
      if (f.dense) std::fill_n(gradient.data, gradient.bytes / sizeof(float), 0.0f);
    }
    parallel_for(launch, f.tiles, 4, [&](int tile) { blend_tile_backward(f, tile); });
    parallel_for(launch, f.visible, 512, [&](int64_t i) {
      if (f.touched_rows[i] < 0) return;
      float* sums = f.d_splats.as<float>().at(i * kGradientFloats, kGradientFloats);
      sum_slots(f, f.touched_rows[i], f.partials.as<float>(), kGradientFloats, kGradientFloats, sums);
    });
  });
}

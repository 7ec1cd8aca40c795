// The feature passes: products with the weights that the blend stored. A thread owns a tile, and lanes own channels.
#include "tile.h"

namespace {

constexpr int kRun = kRegisterFloats;  // channels at a time
typedef float Run __attribute__((vector_size(kRun * sizeof(float))));

INLINE void load_run(const float* from, int count, Run& run) {
  run = Run{};
  count >= kRun ? memcpy(&run, from, sizeof(Run)) : memcpy(&run, from, count * sizeof(float));
}

INLINE void load_features(const Frame& f, int64_t hit, int first, Run& run) {
  const int count = std::min(kRun, f.channels - first);
  load_run(f.features.at(int64_t(f.hit_rows[hit]) * f.channels + first, count), count, run);
}

INLINE const float* weights_of(const Frame& f, int64_t hit) {
  return f.weights.as<float>().at(hit * kTilePixels, kTilePixels);
}

INLINE void load_map_gradients(const Frame& f, int tile, int first, Run (&gradients)[kTilePixels]) {
  const int count = std::min(kRun, f.channels - first);
  memset(gradients, 0, sizeof(gradients));
  for_each_pixel(f, tile, [&](int p, int64_t x, int64_t y) {
    const int64_t place = y * f.map_strides[0] + x * f.map_strides[1] + first * f.map_strides[2];
    if (f.map_strides[2] == 1) return load_run(f.feature_map.as<float>().at(place, count), count, gradients[p]);
    for (int c = 0; c < count; ++c) gradients[p][c] = f.feature_map.as<float>()[place + c * f.map_strides[2]];
  });
}

void blend_tile_features(const Frame& f, int tile) {
  constexpr int kHits = 32;  // gathered at once; a row of pixels then stays in registers through all of them
  const int64_t start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  for (int first = 0; first < f.channels; first += kRun) {
    Run sums[kTileSide][kTileSide] = {}, features[kHits];
    for (int64_t hit = start; hit < end; hit += kHits) {
      const int count = int(std::min<int64_t>(kHits, end - hit));
      for (int i = 0; i < count; ++i) load_features(f, hit + i, first, features[i]);
      for (int y = 0; y < kTileSide; ++y) {
        Run row[kTileSide];
        UNROLL for (int x = 0; x < kTileSide; ++x) row[x] = sums[y][x];
        for (int i = 0; i < count; ++i) {
          const float* weights = weights_of(f, hit + i) + y * kTileSide;
          UNROLL for (int x = 0; x < kTileSide; ++x) row[x] += weights[x] * features[i];
        }
        UNROLL for (int x = 0; x < kTileSide; ++x) sums[y][x] = row[x];
      }
    }
    const int count = std::min(kRun, f.channels - first);
    for_each_pixel(f, tile, [&](int p, int64_t x, int64_t y) {
      float* to = f.feature_map.as<float>().at((y * f.width + x) * f.channels + first, count);
      memcpy(to, &sums[p / kTileSide][p % kTileSide], count * sizeof(float));
    });
  }
}

void tile_features_backward(const Frame& f, int tile, int first_channel, int width) {
  const int64_t start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  Run gradients[f.run_channels / kRun][kTilePixels];
  for (int r = 0; r < width / kRun; ++r) load_map_gradients(f, tile, first_channel + r * kRun, gradients[r]);
  for (int64_t hit = start; hit < end; hit += 2) {  // two hits use each gradient that is loaded
    const int64_t hits[2] = {hit, std::min(hit + 1, end - 1)};
    const float* weights[2] = {weights_of(f, hits[0]), weights_of(f, hits[1])};
    for (int r = 0; r < width / kRun; ++r) {
      Run sums[2][4] = {};
      for (int p = 0; p < kTilePixels; p += 4) {
        UNROLL for (int i = 0; i < 4; ++i) {
          UNROLL for (int h = 0; h < 2; ++h) sums[h][i] += weights[h][p + i] * gradients[r][p + i];
        }
      }
      UNROLL for (int h = 0; h < 2; ++h) {
        const Run sum = (sums[h][0] + sums[h][1]) + (sums[h][2] + sums[h][3]);
        const int64_t place = int64_t(f.hit_slots[hits[h]]) * width + r * kRun;
        memcpy(f.feature_partials.as<float>().at(place, kRun), &sum, sizeof(sum));
      }
    }
  }
}

void tile_weights_backward(const Frame& f, int tile) {
  const int64_t start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  for (int first = 0; first < f.channels; first += kRun) {
    Run gradients[kTilePixels], features, planes[kRun][kTilePixels / kRun];  // in a plane, lanes own pixels
    load_map_gradients(f, tile, first, gradients);
    for (int p = 0; p < kTilePixels; ++p) {
      for (int c = 0; c < kRun; ++c) planes[c][p / kRun][p % kRun] = gradients[p][c];
    }
    for (int64_t hit = start; hit < end; ++hit) {
      float* d_weights = f.d_weights.at(hit * kTilePixels, kTilePixels);
      load_features(f, hit, first, features);
      UNROLL for (int p = 0; p < kTilePixels; p += kRun) {
        Run sum = {};
        if (first > 0) memcpy(&sum, d_weights + p, sizeof(sum));
        UNROLL for (int c = 0; c < kRun; ++c) sum += features[c] * planes[c][p / kRun];
        memcpy(d_weights + p, &sum, sizeof(sum));
      }
    }
  }
}

}  // namespace

const char* cull_features(Frame* frame, Launch* launch) {
  return run(launch, [&] {
    const Frame& f = *frame;
    parallel_for(launch, f.visible, 1024, [&](int i) {
      const float* features = f.features.at(int64_t(f.visible_rows[i]) * f.channels, f.channels);
      int bad = 0;
      for (int c = 0; c < f.channels; ++c) bad |= !is_finite(features[c]);
      if (bad) cull_late(f, f.visible_rows[i]);
    });
  });
}

const char* blend_features(Frame* f, Launch* launch) {
  return run(launch, [&] { parallel_for(launch, f->tiles, 4, [&](int tile) { blend_tile_features(*f, tile); }); });
}

// One run of channels at a time, so that the slots' memory does not grow with D.
const char* blend_features_backward(Frame* frame, Launch* launch) {
  return run(launch, [&] {
    const Frame& f = *frame;
    for (int first = 0; first < f.channels; first += f.run_channels) {
      const int count = std::min(f.run_channels, f.channels - first), width = (count + kRun - 1) / kRun * kRun;
      parallel_for(launch, f.tiles, 4, [&](int tile) { tile_features_backward(f, tile, first, width); });
      parallel_for(launch, f.visible, 512, [&](int64_t i) {
        const int64_t row = f.touched_rows[i];
        if (row < 0) return;
        float sum[kFloatChannels];
        sum_slots(f, int(row), f.feature_partials.as<float>(), width, count, sum);
        float* to = f.d_features.as<float>().at((f.dense || f.adds_to_rows ? row : i) * f.channels + first, count);
        VECTORISED for (int c = 0; c < count; ++c) to[c] = f.adds_to_rows ? to[c] + sum[c] : sum[c];
      });
    }
  });
}

const char* weights_backward(Frame* f, Launch* launch) {
  return run(launch, [&] { parallel_for(launch, f->tiles, 4, [&](int tile) { tile_weights_backward(*f, tile); }); });
}

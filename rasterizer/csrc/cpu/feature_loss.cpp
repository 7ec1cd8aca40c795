// From a feature map to a teacher's cells and back, and the loss there.
#include "../shared/feature_loss.h"
#include "launch.h"

namespace {

// Of a finite float16. Its bits, moved into a float's places, are too small by 2^112.
INLINE float from_half(uint32_t bits) {
  return bits_as<float>((bits & 0x8000) << 16 | (bits & 0x7FFF) << 13) * 0x1p112f;
}

// Fills the channels of one result, and returns them. A map that keeps its size may be its own result.
INLINE float* resample_pixel(const Resample& r, int x, int64_t y) {
  float* sums = r.result.as<float>().at((y * r.x.results + x) * r.result_channels, r.result_channels);
  if (r.source.data == r.result.data) return sums;
  std::fill_n(sums, r.result_channels, 0.0f);
  for (int j = 0; j < r.y.count; ++j) {
    for (int i = 0; i < r.x.count; ++i) {
      const float weight = r.y.weights[y * r.y.count + j] * r.x.weights[x * r.x.count + i];
      if (weight == 0) continue;
      const int64_t pixel = int64_t(r.y.firsts[y] + j) * r.x.sources + r.x.firsts[x] + i;
      const float* values = r.source.as<float>().at(pixel * r.channels, r.channels);
      VECTORISED for (int c = 0; c < r.channels; ++c) sums[c] += weight * values[c];
    }
  }
  return sums;
}

}  // namespace

const char* resample(Resample* resampling, Launch* launch) {
  return run(launch, [&] {
    const Resample& r = *resampling;
    parallel_for(launch, r.y.results, 1, [&](int64_t y) {
      for (int x = 0; x < r.x.results; ++x) {
        float* sums = resample_pixel(r, x, y);
        if (r.result_channels > r.channels) sums[r.channels] = 1.0f;
      }
    });
  });
}

const char* feature_loss(FeatureLoss* loss, Launch* launch) {
  return run(launch, [&] {
    const int width = loss->cells.x.results, row_blocks = (width + kLossBlockCells - 1) / kLossBlockCells;
    parallel_for(launch, row_blocks * loss->cells.y.results, 16, [&](int block) {
      const FeatureLoss l = *loss;
      const int channels = l.cells.channels, first_x = block % row_blocks * kLossBlockCells;
      const int64_t y = block / row_blocks;
      float sum = 0.0f;
      for (int x = first_x; x < std::min(width, first_x + kLossBlockCells); ++x) {
        float* values = resample_pixel(l.cells, x, y);
        const int64_t cell = y * width + x, target = l.target_rows.data ? l.target_rows[cell] : cell;
        if (target < 0) {
          std::fill_n(values, channels, 0.0f);
          continue;
        }
        const uint16_t* targets = l.targets.at(target * channels, channels);
#pragma omp simd reduction(+ : sum)
        for (int c = 0; c < channels; ++c) values[c] = feature_gradient(l, values[c] - from_half(targets[c]), sum);
      }
      l.block_sums[block] = l.scale * sum;
    });
  });
}

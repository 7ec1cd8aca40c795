// The rendered surface against a sensor's depth, at one pixel.
#pragma once

#include "../interface.h"
#include "numbers.h"

constexpr float kLeastDepthAlpha = 1e-4f;

// Huber's loss on the relative error, plus the transmittance. Writes both gradients, and returns the loss.
INLINE float depth_pixel_loss(const DepthLoss& l, int x, int y) {
  const int64_t pixel = int64_t(y) * l.width + x;
  const int64_t sensor_x = (2 * int64_t(x) + 1) * l.sensor_width / (2 * l.width);
  const int64_t sensor_y = (2 * int64_t(y) + 1) * l.sensor_height / (2 * l.height);
  const float inverse = l.inverse_depth[sensor_y * l.sensor_width + sensor_x];
  if (!(inverse > 0) || (l.valid.data && !l.valid[pixel])) return l.d_depth[pixel] = l.d_alpha[pixel] = 0.0f;

  const float alpha = l.alpha[pixel], per_depth = inverse / (alpha + kLeastDepthAlpha);
  const float ratio = l.depth[pixel] * per_depth, error = ratio - 1.0f, d_ratio = clamp(error / l.noise, -1.0f, 1.0f);
  l.d_depth[pixel] = l.scale * d_ratio * per_depth;
  l.d_alpha[pixel] = -l.scale * (d_ratio * ratio / (alpha + kLeastDepthAlpha) + l.opaque_weight);
  return l.scale * (d_ratio * (error - 0.5f * l.noise * d_ratio) + l.opaque_weight * (1.0f - alpha));
}

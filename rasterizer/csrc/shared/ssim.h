// The photometric loss at one pixel: L1, and SSIM in an 11 x 11 Gaussian window with zero padding.
#pragma once

#include "../interface.h"
#include "constants.h"
#include "numbers.h"

constexpr int kSsimTaps = 2 * kSsimRadius + 1;

INLINE float ssim_tap(int tap) {
  constexpr float taps[kSsimTaps] = {0.00102838f, 0.00759876f, 0.03600077f, 0.10936069f, 0.21300554f, 0.26601172f,
                                     0.21300554f, 0.10936069f, 0.03600077f, 0.00759876f, 0.00102838f};
  return taps[tap];
}

// Where a pixel does not count, both pictures are black, as they are outside.
struct PixelPair {
  float image, photo;
  bool counts;
};

INLINE PixelPair pixel_pair(const PhotoLoss& l, int channel, int x, int y) {
  if (x < 0 || y < 0 || x >= l.width || y >= l.height) return {};
  const int64_t pixel = int64_t(y) * l.width + x;
  if (l.valid.data && !l.valid[pixel]) return {};
  return {l.image[int64_t(channel) * l.height * l.width + pixel], l.photo[3 * pixel + channel] * (1.0f / 255), true};
}

struct Similarity {
  float value;
  float d_mean, d_squares, d_product;  // its slopes in the three means that the image enters
};

// From the window's means of the image, the photo, their squares together and their product.
INLINE Similarity similarity(float image, float photo, float squares, float product) {
  const float mean_product = image * photo, mean_squares = image * image + photo * photo;
  const float light = 2 * mean_product + kSsimC1, light_scale = 1.0f / (mean_squares + kSsimC1);
  const float shape = 2 * (product - mean_product) + kSsimC2, shape_scale = 1.0f / (squares - mean_squares + kSsimC2);
  const float scale = light_scale * shape_scale, value = light * shape * scale;
  const float d_image = 2 * (photo * (shape - light) * scale + image * value * (shape_scale - light_scale));
  return {value, d_image, -value * shape_scale, 2 * light * scale};
}

// From the three slopes, blurred.
INLINE float photo_gradient(const PhotoLoss& l, PixelPair pair, float d_mean, float d_squares, float d_product) {
  const float sign = float(pair.image > pair.photo) - float(pair.image < pair.photo);
  const float d_ssim = d_mean + 2 * pair.image * d_squares + pair.photo * d_product;
  return pair.counts ? ((1 - l.ssim_weight) * sign - l.ssim_weight * d_ssim) / (3.0f * l.width * l.height) : 0.0f;
}

INLINE void store_totals(const PhotoLoss& l, float absolute, float ssim, float squared) {
  const float count = 3.0f * l.width * l.height;
  l.totals[0] = (1 - l.ssim_weight) * absolute / count + l.ssim_weight * (1 - ssim / count);
  l.totals[1] = absolute / count, l.totals[2] = ssim / count, l.totals[3] = squared / count;
}

// The photometric loss at one pixel: L1, and SSIM in an 11 x 11 Gaussian window with zero padding.
#pragma once

#include "../interface.h"
#include "constants.h"
#include "fixed_point.h"

constexpr int kSsimTaps = 2 * kSsimRadius + 1;

INLINE float ssim_tap(int tap) {
  constexpr float taps[kSsimTaps] = {0.00102838f, 0.00759876f, 0.03600077f, 0.10936069f, 0.21300554f, 0.26601172f,
                                     0.21300554f, 0.10936069f, 0.03600077f, 0.00759876f, 0.00102838f};
  return taps[tap];
}

// Where a pixel does not count, both pictures are black, as they are outside.
struct PixelPair {
  float image, photo;
  float gain;  // the exposed image's derivative in the given one; 0 where the pixel does not count
};

// A gain in linear light is one line through sRGB's toe and another above it; the curve between is within 1/255 of them.
// A clipped photo says only that the image is at least white.
INLINE PixelPair exposed(const PhotoLoss& l, int channel, float image, float photo) {
  const float gain = channel == 0 ? l.gains[0] : channel == 1 ? l.gains[1] : l.gains[2];
  const float encoded = channel == 0 ? l.encoded_gains[0] : channel == 1 ? l.encoded_gains[1] : l.encoded_gains[2];
  const float toe = gain * image, above = encoded * image + (encoded - 1) * kSrgbOffset;
  const bool in_toe = (toe < above) == (gain > 1);
  const float value = in_toe ? toe : above;
  if (value > 1 && value < INFINITY && photo > kClippedFrom) return {photo, photo, 0.0f};
  return {value, photo, in_toe ? gain : encoded};
}

// Over a view, the ratio of the two is the step in the logarithm of the encoded gain that cancels the error.
struct ExposureFit {
  float error, response;
};

INLINE ExposureFit exposure_fit(float image, float photo) {
  const float weight = photo > 0 && photo <= kClippedFrom ? 1 / (kExposureOutlier + fabsf(photo - image)) : 0.0f;
  return {weight * (photo - image), weight * (0.5f * (image + photo) + kSrgbOffset)};
}

INLINE uint64_t exposure_sum(const PhotoLoss& l, float block_sum) {
  return fixed_point<kSumBits>(block_sum / (float(l.width) * l.height));
}

// Of kCount pixels from (x, y) down. All their loads come first.
template <int kCount>
INLINE void load_pairs(const PhotoLoss& l, int channel, int x, int y, PixelPair (&pairs)[kCount]) {
  const int first = y * l.width + x, height = x >= 0 && x < l.width ? l.height : 0;
  const int64_t plane = int64_t(channel) * l.height * l.width;
  float images[kCount] = {};
  int levels[kCount] = {}, counts[kCount];
  UNROLL for (int i = 0; i < kCount; ++i) {
    const int64_t pixel = int64_t(first) + i * l.width;
    counts[i] = unsigned(y + i) < unsigned(height);
    if (counts[i]) images[i] = l.image[plane + pixel], levels[i] = l.photo[3 * pixel + channel];
  }
  UNROLL for (int i = 0; i < kCount; ++i) pairs[i] = {images[i], levels[i] * (1.0f / 255), 1.0f};
  if (!l.valid.data && !l.exposure_sums.data) return;
  UNROLL for (int i = 0; i < kCount; ++i) {
    if (l.valid.data && counts[i]) counts[i] = l.valid[first + i * l.width];
  }
  UNROLL for (int i = 0; i < kCount; ++i) {
    if (l.exposure_sums.data) pairs[i] = exposed(l, channel, pairs[i].image, pairs[i].photo);
    if (!counts[i]) pairs[i] = {};
  }
}

INLINE PixelPair pixel_pair(const PhotoLoss& l, int channel, int x, int y) {
  PixelPair pair[1];
  load_pairs(l, channel, x, y, pair);
  return pair[0];
}

struct Similarity {
  float value;
  float d_mean, d_squares, d_product;  // its gradients in the three means that the image enters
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

// From the three gradients, blurred.
INLINE float photo_gradient(const PhotoLoss& l, PixelPair pair, float d_mean, float d_squares, float d_product) {
  const float sign = float(pair.image > pair.photo) - float(pair.image < pair.photo);
  const float d_ssim = d_mean + 2 * pair.image * d_squares + pair.photo * d_product;
  const float d_exposed = ((1 - l.ssim_weight) * sign - l.ssim_weight * d_ssim) / (3.0f * l.width * l.height);
  return pair.gain > 0 ? pair.gain * d_exposed : 0.0f;
}

INLINE void store_totals(const PhotoLoss& l, float absolute, float ssim, float squared) {
  const float count = 3.0f * l.width * l.height;
  l.totals[0] = (1 - l.ssim_weight) * absolute / count + l.ssim_weight * (1 - ssim / count);
  l.totals[1] = absolute / count, l.totals[2] = ssim / count, l.totals[3] = squared / count;
}

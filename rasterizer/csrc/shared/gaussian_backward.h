// From one splat's summed gradient to its Gaussian's.
#pragma once

#include "harmonics.h"
#include "projection.h"

// What densification judges a Gaussian by, summed over the views that see it:
//   0  the views
//   1  the length of its centre's gradient, in half image sides
//   2  the same without the cancellation between pixels, from the sum of |q| and the splat's size; reduced close to
//      the camera, where more Gaussians would only paint floaters (as in Pixel-GS)
//   3  its blend weight, as a fraction of the image
INLINE void add_statistics(const Frame& f, int64_t row, const Projection& p, const SplatGradient& g, float x_px,
                           float y_px) {
  float sums[4];
  load_floats(f.statistics.at(4 * row, 4), 4, sums);
  const float x = 0.5f * f.width * x_px, y = 0.5f * f.height * y_px;
  const float radius_px = sqrtf(sqrtf(p.determinant)), pixels = float(f.width) * f.height;
  const float nearness = lesser(p.depth / f.usual_depth, 1.0f);
  const float error = 0.5f * sqrtf(pixels) * g.abs_q / radius_px * nearness * nearness;
  const float added[4] = {1.0f, sqrtf(x * x + y * y), error, g.w / pixels};
  UNROLL for (int i = 0; i < 4; ++i) sums[i] += is_finite(added[i]) ? added[i] : 0.0f;
  store_floats(sums, 4, f.statistics.at(4 * row, 4));
}

// False if it was not touched. The mean's gradient still lacks the colour's part.
INLINE bool gaussian_gradient(const Frame& f, int visible_index, GeometryGradient& d) {
  const int row = f.visible_rows[visible_index];
  if (f.touched_rows[visible_index] < 0) {
    if (f.statistics.data) f.statistics[4 * int64_t(row)] += 1.0f;
    return false;
  }
  const SplatGradient g = f.d_splats[visible_index];
  const Projection p = projection_of(f, row, load_vec3(f.means, row));
  d = geometry_gradient(f, p, g);
  if (f.statistics.data) add_statistics(f, row, p, g, d.x_px, d.y_px);
  return true;
}

INLINE void store_gradient(const Frame& f, int64_t out, const GeometryGradient& d) {
  store_vec3(f.d_means, out, d.mean);
  store_vec3(f.d_scales, out, d.scales);
  store_floats(d.quat, 4, f.d_quats.at(4 * out, 4));
  f.d_opacities[out] = d.opacity;
  if (f.d_centers.data) f.d_centers[2 * out] = d.x_px, f.d_centers[2 * out + 1] = d.y_px;
}

INLINE void gaussian_backward(const Frame& f, int visible_index) {
  const int row = f.visible_rows[visible_index], out = f.dense ? row : visible_index;
  GeometryGradient d;
  if (!gaussian_gradient(f, visible_index, d)) return;
  d.mean = d.mean + shade_backward(f, row, out, d.color);
  store_gradient(f, out, d);
}

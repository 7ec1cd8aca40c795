// From one splat's summed gradient to its part of the camera's.
//
// The pose [R | t] acts three times: the mean goes to R m + t, the rows of R span the linearised projection, and the
// eye -R^T t sets the direction of the colour. Parts are stored by the Gaussian's row and not by its place among the
// visible ones, which may differ from call to call, so their sum is repeatable.
#pragma once

#include "harmonics.h"
#include "projection.h"

INLINE void store_pose_row(const Frame& f, int64_t row, int axis, Vec3 rotation, float translation) {
  const float values[4] = {rotation.x, rotation.y, rotation.z, translation};
  store_floats(values, 4, f.d_poses.at(12 * row + 4 * axis, 4));
}

INLINE void gaussian_pose_backward(const Frame& f, int visible_index) {
  const int row = f.touched_rows[visible_index];
  if (row < 0) return;
  const SplatGradient g = f.d_splats[visible_index];
  const Vec3 mean = load_vec3(f.means, row);
  const Projection p = projection_of(f, row, mean);
  const GeometryGradient d = geometry_gradient(f, p, g);
  float unused[3 * kMaxHarmonics];
  const Vec3 d_ray = f.sh_stored ? harmonics_gradient(f, row, coefficients_of(f, row), g.color, unused) : Vec3{};

  const Vec3 d_right = (f.fx / p.depth) * d.to_x, d_down = (f.fy / p.depth) * d.to_y;
  const Vec3 d_axes[3] = {d_right, d_down, -p.linear_x * d_right - p.linear_y * d_down};
  const float d_point[3] = {d.in_camera.x, d.in_camera.y, d.in_camera.z};
  UNROLL for (int axis = 0; axis < 3; ++axis) {
    store_pose_row(f, row, axis, d_point[axis] * mean + d_axes[axis] + f.translation[axis] * d_ray,
                   d_point[axis] + dot(vec3(f.rotation + 3 * axis), d_ray));
  }
}

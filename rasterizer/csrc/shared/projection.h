// From a Gaussian in the world to its splat, and the gradient's way back.
#pragma once

#include "splat.h"

// What both directions need of one Gaussian's projection.
struct Projection {
  float depth, slope_x, slope_y;  // slope: x / z in the camera's frame
  float linear_x, linear_y;       // the slopes at which the projection is linearised
  bool x_clamped, y_clamped;
  float quat_w, quat_length;
  Vec3 quat_v;         // with quat_w, of unit length
  Vec3 axes[3];        // the Gaussian's, in the world
  Vec3 scales;
  float opacity;
  Vec3 to_x, to_y;     // pixels per unit step in the world
  Vec3 unit_x, unit_y; // pixels per unit step along each axis
  Vec3 span_x, span_y; // pixels per standard deviation along each axis: the rows of M, with covariance M M^T
  float xx, xy, yy;    // the covariance, dilated
  float bare_determinant, determinant;
};

INLINE float camera_depth(const Frame& f, Vec3 mean) { return dot(vec3(f.rotation + 6), mean) + f.translation[2]; }

INLINE void load_orientation(const Frame& f, int64_t row, Projection& p) {
  float q[4];
  load_floats(f.quats.at(4 * row, 4), 4, q);
  // Dividing by the largest part first keeps very short and very long quaternions in range.
  const float largest = greater(greater(fabsf(q[0]), fabsf(q[1])), greater(fabsf(q[2]), fabsf(q[3])));
  UNROLL for (int i = 0; i < 4; ++i) q[i] /= largest;
  const float length = sqrtf(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
  const float w = q[0] / length, x = q[1] / length, y = q[2] / length, z = q[3] / length;
  p.quat_w = w, p.quat_v = {x, y, z}, p.quat_length = length * largest;
  p.axes[0] = {1 - 2 * (y * y + z * z), 2 * (x * y + w * z), 2 * (x * z - w * y)};
  p.axes[1] = {2 * (x * y - w * z), 1 - 2 * (x * x + z * z), 2 * (y * z + w * x)};
  p.axes[2] = {2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)};
}

INLINE Projection projection_of(const Frame& f, int64_t row, Vec3 mean) {
  Projection p;
  load_orientation(f, row, p);
  p.scales = load_vec3(f.scales, row);
  p.opacity = f.opacities[row];
  if (f.activate) {
    p.scales = {expf(p.scales.x), expf(p.scales.y), expf(p.scales.z)};
    p.opacity = 1.0f / (1.0f + expf(-p.opacity));
  }

  const Vec3 right = vec3(f.rotation), down = vec3(f.rotation + 3), forward = vec3(f.rotation + 6);
  p.depth = camera_depth(f, mean);
  p.slope_x = (dot(right, mean) + f.translation[0]) / p.depth;
  p.slope_y = (dot(down, mean) + f.translation[1]) / p.depth;
  // The linearisation explodes far outside the image, so it is taken no further out than a margin.
  const float low = -kFrustumMargin, high = 1 + kFrustumMargin;
  const float slope_x = clamp(p.slope_x, (low * f.width - f.cx) / f.fx, (high * f.width - f.cx) / f.fx);
  const float slope_y = clamp(p.slope_y, (low * f.height - f.cy) / f.fy, (high * f.height - f.cy) / f.fy);
  p.linear_x = slope_x, p.linear_y = slope_y;
  p.x_clamped = slope_x != p.slope_x, p.y_clamped = slope_y != p.slope_y;
  p.to_x = (f.fx / p.depth) * (right - slope_x * forward);
  p.to_y = (f.fy / p.depth) * (down - slope_y * forward);

  p.unit_x = {dot(p.to_x, p.axes[0]), dot(p.to_x, p.axes[1]), dot(p.to_x, p.axes[2])};
  p.unit_y = {dot(p.to_y, p.axes[0]), dot(p.to_y, p.axes[1]), dot(p.to_y, p.axes[2])};
  p.span_x = p.scales * p.unit_x, p.span_y = p.scales * p.unit_y;
  const float xx = dot(p.span_x, p.span_x), yy = dot(p.span_y, p.span_y);
  p.xx = xx + kDilationPx2, p.xy = dot(p.span_x, p.span_y), p.yy = yy + kDilationPx2;
  // As a sum of squares: xx yy - xy^2 cancels for thin splats.
  const Vec3 normal = cross(p.span_x, p.span_y);
  p.bare_determinant = dot(normal, normal);
  p.determinant = p.bare_determinant + kDilationPx2 * (xx + yy + kDilationPx2);
  return p;
}

// The map L with L^T L = covariance^-1.
struct Whitening {
  float ux, uy, vy;
};

INLINE Whitening whitening_of(const Projection& p) {
  const float ux = sqrtf(p.yy / p.determinant);
  return {ux, -p.xy / p.yy * ux, 1.0f / sqrtf(p.yy)};
}

// Fills the splat's shape and box, and returns its radius in pixels; 0 if it is culled.
INLINE int project_gaussian(const Frame& f, int row, Splat& s) {
  if (f.given_splats.data) return (s = f.given_splats[row]).slot_count() > 0;
  const Vec3 mean = load_vec3(f.means, row);
  if (!(camera_depth(f, mean) > f.near)) return 0;
  const Projection p = projection_of(f, row, mean);
  float peak = p.opacity;
  if (f.antialiased) peak *= sqrtf(greater(p.bare_determinant / p.determinant, kMinAreaRatio));
  s.x = p.slope_x * f.fx + f.cx, s.y = p.slope_y * f.fy + f.cy, s.depth = p.depth;
  if (!(peak > kMinAlpha && is_finite(peak + p.determinant) && is_finite(Vec3{s.x, s.y, s.depth}))) return 0;

  s.log2_peak = log2f(f.rough ? lesser(peak, kMaxAlpha) : peak);
  const float reach2 = greater(reach_of(f, s), 0.0f) / (kWhiteningUnit * kWhiteningUnit);
  const float half_width = sqrtf(reach2 * p.xx), half_height = sqrtf(reach2 * p.yy);
  const float left = greater(ceilf(s.x - 0.5f - half_width), 0.0f);
  const float right = lesser(floorf(s.x - 0.5f + half_width), f.width - 1.0f);
  const float top = greater(ceilf(s.y - 0.5f - half_height), 0.0f);
  const float bottom = lesser(floorf(s.y - 0.5f + half_height), f.height - 1.0f);
  if (!(left <= right && top <= bottom)) return 0;
  s.tile_x = int(left) / kTileSide, s.tiles_wide = int(right) / kTileSide - s.tile_x + 1;
  s.tile_y = int(top) / kTileSide, s.tiles_high = int(bottom) / kTileSide - s.tile_y + 1;

  const Whitening l = whitening_of(p);
  s.ux = kWhiteningUnit * l.ux, s.uy = kWhiteningUnit * l.uy, s.vy = kWhiteningUnit * l.vy;
  s.color = {};
  return int(lesser(ceilf(greater(half_width, half_height)), float(1 << 30)));
}

// Gives a visible splat its place in the lists.
INLINE void enlist(const Frame& f, int row, Splat& s, int visible_index, int first_slot) {
  s.visible_index = visible_index, s.first_slot = first_slot;
  f.splats[row] = s;
  f.visible_rows[visible_index] = row;
  f.first_slots[visible_index] = first_slot;
  f.touched_rows[visible_index] = -1;
}

struct GeometryGradient {
  Vec3 mean, scales;
  float quat[4];
  float opacity;
  float x_px, y_px;  // of the splat's centre
  Vec3 in_camera;    // of the mean in the camera's frame
  Vec3 to_x, to_y;   // of the Projection's
  Vec3 color;        // of the splat's
};

INLINE GeometryGradient geometry_gradient(const Frame& f, const Projection& p, const SplatGradient& g) {
  GeometryGradient d;
  const Whitening l = whitening_of(p);
  const float unit = 1.0f / kWhiteningUnit, unit2 = unit * unit;
  d.x_px = unit * l.ux * g.qu;
  d.y_px = unit * (l.uy * g.qu + l.vy * g.qv);

  // With z = (u, v) and Z the sum of q z z^T, the gradient in M is L^T Z L M.
  const float uu = unit2 * g.quu - (f.antialiased ? g.q : 0.0f), uv = unit2 * g.quv;
  const float vv = unit2 * g.qvv - (f.antialiased ? g.q : 0.0f);
  const Vec3 span_u = l.ux * p.span_x + l.uy * p.span_y, span_v = l.vy * p.span_y;
  const Vec3 d_span_u = uu * span_u + uv * span_v, d_span_v = uv * span_u + vv * span_v;
  Vec3 d_span_x = l.ux * d_span_u, d_span_y = l.uy * d_span_u + l.vy * d_span_v;
  if (f.antialiased) {
    const Vec3 normal = (g.q / greater(p.bare_determinant, kMinAreaRatio)) * cross(p.span_x, p.span_y);
    d_span_x = d_span_x + cross(p.span_y, normal), d_span_y = d_span_y + cross(normal, p.span_x);
  }

  d.scales = d_span_x * p.unit_x + d_span_y * p.unit_y;
  d.scales = d.scales + f.scale_penalty * Vec3{1, 1, 1};
  if (f.activate) d.scales = d.scales * p.scales;
  const float d_log_opacity = g.q + f.opacity_penalty * p.opacity;
  d.opacity = f.activate ? d_log_opacity * (1.0f - p.opacity) : d_log_opacity / p.opacity;

  const Vec3 d_unit_x = p.scales * d_span_x, d_unit_y = p.scales * d_span_y;
  const Vec3 d_to_x = d_unit_x.x * p.axes[0] + d_unit_x.y * p.axes[1] + d_unit_x.z * p.axes[2];
  const Vec3 d_to_y = d_unit_y.x * p.axes[0] + d_unit_y.y * p.axes[1] + d_unit_y.z * p.axes[2];
  // The gradient in a small rotation about each world axis; a rotation w changes the quaternion by (0, w / 2) q.
  const Vec3 torque = (2.0f / p.quat_length) * (cross(d_to_x, p.to_x) + cross(d_to_y, p.to_y));
  const Vec3 d_quat_v = p.quat_w * torque + cross(torque, p.quat_v);
  d.quat[0] = -dot(torque, p.quat_v), d.quat[1] = d_quat_v.x, d.quat[2] = d_quat_v.y, d.quat[3] = d_quat_v.z;

  const Vec3 right = vec3(f.rotation), down = vec3(f.rotation + 3), forward = vec3(f.rotation + 6);
  const float d_x = f.fx / p.depth * (d.x_px - (p.x_clamped ? 0.0f : dot(d_to_x, forward) / p.depth));
  const float d_y = f.fy / p.depth * (d.y_px - (p.y_clamped ? 0.0f : dot(d_to_y, forward) / p.depth));
  const float d_z = g.depth - d_x * p.slope_x - d_y * p.slope_y - (dot(d_to_x, p.to_x) + dot(d_to_y, p.to_y)) / p.depth;
  d.mean = d_x * right + d_y * down + d_z * forward;
  d.in_camera = {d_x, d_y, d_z}, d.to_x = d_to_x, d.to_y = d_to_y, d.color = g.color;
  return d;
}

// Adam with both moments of a value in one word, as two bfloat16: a third less memory and traffic.
#pragma once

#include "../interface.h"
#include "numbers.h"

constexpr float kSizeExponent = 0.35f, kLeastBySize = 0.2f, kMostBySize = 50.0f;
constexpr float kThinnessExponent = 0.6f, kLeastByThinness = 0.15f;

struct AdamVisit {
  int64_t value_row, gradient_row;  // -1: skip the visit; -1: a zero gradient
};

INLINE AdamVisit adam_visit(const Adam& a, int visit) {
  if (a.loss.data && !is_finite(a.loss[0])) return {-1, -1};
  if (!a.touched_rows.data && !a.visible_index.data) return {visit, visit};
  if (!a.visible_index.data) return {a.touched_rows[visit], visit};
  const int visible = a.visible_index[visit];
  return {visit, visible >= 0 && a.touched_rows[visible] >= 0 ? visible : -1};
}

// The second moment moves by a thousandth a step, less than bfloat16 resolves, so it is rounded at random and stays
// right on average. The random bits depend only on the step and the value's place.
INLINE uint32_t rounding_noise(uint32_t seed, uint32_t place) {
  uint32_t bits = (place * 0x9E3779B1u) ^ (seed * 0x85EBCA77u);
  bits = (bits ^ (bits >> 15)) * 0x2C1B3C6Du;
  return ((bits ^ (bits >> 13)) * 0x297A2D39u) >> 16;
}

INLINE float adam_rate(const AdamColumn& column, int index) {
  return index < column.head ? column.head_rate : column.rate;
}

INLINE bool is_usable(float gradient) { return is_finite(gradient * gradient); }

INLINE void adam_update(const Adam& a, float rate, float second_correction, uint32_t place, float gradient,
                        float& value, uint32_t& moments) {
  const float smallest = 1e-34f;  // keeps a CPU away from slow subnormal numbers
  const float g = is_usable(gradient) ? gradient : 0.0f;
  float first = a.beta1 * bits_as<float>(moments & 0xFFFF0000u) + (1 - a.beta1) * g;
  float second = a.beta2 * bits_as<float>(moments << 16) + (1 - a.beta2) * g * g;
  first = fabsf(first) < smallest ? 0.0f : first;
  second = second < smallest ? smallest : second;
  value -= rate * first / (sqrtf(second) * second_correction + a.epsilon);
  const uint32_t noise = rounding_noise(a.seed, place);
  moments = ((bits_as<uint32_t>(first) + 0x8000u) & 0xFFFF0000u) | ((bits_as<uint32_t>(second) + noise) >> 16);
}

// Moves a mean by Adam along its Gaussian's own axes, in which its moments are kept. A larger Gaussian takes longer
// steps, and they are shorter across a thin axis, where the loss is steep. Returns how many gradients were not usable.
INLINE int step_along_axes(const Adam& a, const AdamColumn& column, int64_t row, Vec3 given) {
  const float* q = a.quats.at(4 * row, 4);
  const Vec3 logs = load_vec3(a.log_scales, row), v = vec3(q + 1);
  const float scale = 2.0f / (q[0] * q[0] + dot(v, v)), longest = greater(greater(logs.x, logs.y), logs.z);
  if (!is_finite(scale) || !is_finite(v) || !is_finite(logs)) return 0;  // the rasterizer culls such a Gaussian
  const auto turned = [&](Vec3 u, float w) { return u + scale * (w * cross(v, u) + cross(v, cross(v, u))); };

  const bool usable[3] = {is_usable(given.x), is_usable(given.y), is_usable(given.z)};
  const Vec3 own = turned({usable[0] ? given.x : 0.0f, usable[1] ? given.y : 0.0f, usable[2] ? given.z : 0.0f}, -q[0]);
  const float gradients[3] = {own.x, own.y, own.z}, log_scales[3] = {logs.x, logs.y, logs.z};
  const float rate = column.rate * clamp(expf(kSizeExponent * (longest - a.usual_log_scale)), kLeastBySize, kMostBySize);
  float steps[3] = {};
  UNROLL for (int i = 0; i < 3; ++i) {
    const float axis_rate = rate * greater(expf(kThinnessExponent * (log_scales[i] - longest)), kLeastByThinness);
    adam_update(a, axis_rate, column.second_correction, uint32_t(3 * row) + i, gradients[i], steps[i],
                column.moments[3 * row + i]);
  }
  store_vec3(column.values, row, load_vec3(column.values, row) + turned(vec3(steps), q[0]));
  return 3 - usable[0] - usable[1] - usable[2];
}

INLINE int step_along_axes(const Adam& a, const AdamColumn& column, AdamVisit visit) {
  const Vec3 given = visit.gradient_row < 0 ? Vec3{} : load_vec3(column.gradient.as<float>(), visit.gradient_row);
  return step_along_axes(a, column, visit.value_row, given);
}

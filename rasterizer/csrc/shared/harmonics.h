// View-dependent colour: real spherical harmonics to degree 3, in the order and signs of 3DGS files.
#pragma once

#include "splat.h"

constexpr int kMaxHarmonics = 16;

// Each harmonic is its factor times a polynomial in the direction.
INLINE float harmonic_factor(int k) {
  constexpr float factors[kMaxHarmonics] = {
      0.28209479f, -0.48860251f, 0.48860251f, -0.48860251f, 1.09254843f, -1.09254843f, 0.31539157f, -1.09254843f,
      0.54627422f, -0.59004359f, 2.89061144f, -0.45704580f, 0.37317633f, -0.45704580f, 1.44530572f, -0.59004359f};
  return factors[k];
}

INLINE void harmonics(Vec3 direction, float (&basis)[kMaxHarmonics]) {
  const float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
  const float polynomials[kMaxHarmonics] = {
      1, y, z, x,
      x * y, y * z, 3 * zz - 1, x * z, xx - yy,
      y * (3 * xx - yy), x * y * z, y * (5 * zz - 1), z * (5 * zz - 3), x * (5 * zz - 1), z * (xx - yy),
      x * (xx - 3 * yy)};
  UNROLL for (int k = 0; k < kMaxHarmonics; ++k) basis[k] = harmonic_factor(k) * polynomials[k];
}

// The gradient in the direction, from the gradients d in the polynomials. Only its part along the sphere has a meaning.
INLINE Vec3 harmonics_backward(Vec3 direction, const float (&d)[kMaxHarmonics]) {
  const float x = direction.x, y = direction.y, z = direction.z;
  const float xy = x * y, xz = x * z, yz = y * z, saddle = x * x - y * y, band = 5 * z * z - 1;
  return {d[3] + d[4] * y + d[7] * z + 2 * d[8] * x + 6 * d[9] * xy + d[10] * yz + d[13] * band + 2 * d[14] * xz +
              3 * d[15] * saddle,
          d[1] + d[4] * x + d[5] * z - 2 * d[8] * y + 3 * d[9] * saddle + d[10] * xz + d[11] * band - 2 * d[14] * yz -
              6 * d[15] * xy,
          d[2] + d[5] * y + 6 * d[6] * z + d[7] * x + d[10] * xy + 10 * d[11] * yz + 3 * d[12] * band +
              10 * d[13] * xz + d[14] * saddle};
}

struct Ray {
  Vec3 direction;
  float inverse_length;
};

INLINE Ray ray_to(const Frame& f, Vec3 mean) {
  const Vec3 offset = mean - vec3(f.eye);
  const float inverse_length = 1.0f / sqrtf(dot(offset, offset));
  return {inverse_length * offset, inverse_length};
}

INLINE const float* coefficients_of(const Frame& f, int64_t row) {
  return f.colors.at(row * 3 * f.sh_stored, 3 * f.sh_used);
}

// Gives a visible splat its colour, or culls it if that is not finite.
INLINE void shade(const Frame& f, int row, const float* coefficients) {
  Vec3 color = {0.5f, 0.5f, 0.5f};
  if (f.sh_stored == 0) {
    color = load_vec3(f.colors, row);
  } else {
    float sh[3 * kMaxHarmonics], basis[kMaxHarmonics];
    load_floats(coefficients, 3 * f.sh_used, sh);
    harmonics(ray_to(f, load_vec3(f.means, row)).direction, basis);
    UNROLL for (int k = 0; k < kMaxHarmonics; ++k) color = color + basis[k] * vec3(sh + 3 * k);
  }
  if (!is_finite(color)) return cull_late(f, row);
  f.splats[row].color =
      f.sh_stored ? Vec3{greater(color.x, 0.0f), greater(color.y, 0.0f), greater(color.z, 0.0f)} : color;
}

// Returns the gradient of the mean through the direction that it is seen from, and gives `sh` the coefficients'.
INLINE Vec3 harmonics_gradient(const Frame& f, int row, const float* coefficients, Vec3 d_color,
                               float (&sh)[3 * kMaxHarmonics]) {
  const Vec3 color = f.splats[row].color;
  d_color = {color.x > 0 ? d_color.x : 0.0f, color.y > 0 ? d_color.y : 0.0f, color.z > 0 ? d_color.z : 0.0f};
  const Ray ray = ray_to(f, load_vec3(f.means, row));
  float basis[kMaxHarmonics], d_polynomials[kMaxHarmonics];
  load_floats(coefficients, 3 * f.sh_used, sh);
  harmonics(ray.direction, basis);
  UNROLL for (int k = 0; k < kMaxHarmonics; ++k) {
    d_polynomials[k] = harmonic_factor(k) * dot(vec3(sh + 3 * k), d_color);
    const Vec3 d = (k < f.sh_used ? basis[k] : 0.0f) * d_color;
    sh[3 * k] = d.x, sh[3 * k + 1] = d.y, sh[3 * k + 2] = d.z;
  }
  const Vec3 d_direction = harmonics_backward(ray.direction, d_polynomials);
  return ray.inverse_length * (d_direction - dot(d_direction, ray.direction) * ray.direction);
}

// Writes the gradient of the colour's coefficients to row `out`, and returns the colour's part of the mean's.
INLINE Vec3 shade_backward(const Frame& f, int row, int64_t out, Vec3 d_color) {
  if (f.sh_stored == 0) {
    store_vec3(f.d_colors, out, d_color);
    return {};
  }
  float d[3 * kMaxHarmonics];
  const Vec3 d_mean = harmonics_gradient(f, row, coefficients_of(f, row), d_color, d);
  store_floats(d, 3 * f.sh_stored, f.d_colors.at(out * 3 * f.sh_stored, 3 * f.sh_stored));
  return d_mean;
}

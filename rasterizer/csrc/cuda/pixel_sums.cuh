// Two ways from a tile's per-pixel terms to each splat's SplatGradient. Both take a group of 8 splats at a time from
// shared memory, so that no sum over pixels needs a shuffle per splat.
#pragma once

#include "sum_partials.cuh"
#include "tensor_cores.cuh"
#include "tile_warp.cuh"

INLINE float4 as_float4(const PixelGradients& gradients) {
  return {gradients.color.x, gradients.color.y, gradients.color.z, gradients.depth};
}

// In fp32. A lane owns one splat of the group and two rows of pixels.
struct FloatSums {
  struct Memory {
    TileSplat batch[32];
    float4 terms[kGroup][32 + 1];  // q and w of a lane's first pixel, then of its second; one more spreads the banks
    float4 gradients[kTileSide][kTileSide + 1], mail[32];
    INLINE float4& mail_of(int lane) { return mail[lane]; }
  };
  Memory& memory;
  int lane;

  INLINE float4& gradients_at(int x, int y) const { return memory.gradients[y][x]; }

  INLINE FloatSums(Memory& memory, const PixelGradients (&gradients)[2]) : memory(memory), lane(threadIdx.x % 32) {
    UNROLL for (int p = 0; p < 2; ++p) {
      gradients_at(lane % 4 * 2 + p, lane / 4) = as_float4(gradients[p]);
    }
  }

  INLINE void put(int j, const float (&q)[2], const float (&w)[2]) const {
    memory.terms[j][lane] = {q[0], w[0], q[1], w[1]};
  }

  // Each lane ends with half of the values, summed with those of the lane `distance` away.
  template <int kCount>
  INLINE void fold(const float (&values)[kCount], int distance, float (&folded)[kCount / 2]) const {
    UNROLL for (int i = 0; i < kCount / 2; ++i) {
      const float low = values[i], high = values[kCount / 2 + i];
      folded[i] = (lane & distance ? high : low) + __shfl_xor_sync(kAllLanes, lane & distance ? low : high, distance);
    }
  }

  INLINE void add_group(const Frame& f, int group, int count) const {
    const int j = lane % kGroup, part = lane / kGroup;
    const TileSplat& s = memory.batch[group + j];
    SplatGradient g = {};
    UNROLL for (int r = 0; r < 2; ++r) {
      const int y = 2 * part + r;
      const float first_u = fmaf(s.uy, y, s.u), v = fmaf(s.vy, y, s.v);
      float row_q = 0.0f, row_qu = 0.0f;
      UNROLL for (int x = 0; x < kTileSide; ++x) {
        const float4 terms = memory.terms[j][(y * kTileSide + x) / 2], gradients = gradients_at(x, y);
        const float q = x % 2 ? terms.z : terms.x, w = x % 2 ? terms.w : terms.y;
        const float u = fmaf(s.ux, x, first_u), qu = q * u;
        row_q += q, row_qu += qu, g.quu += qu * u, g.abs_q += fabsf(q), g.w += w;
        g.color = g.color + w * Vec3{gradients.x, gradients.y, gradients.z}, g.depth += w * gradients.w;
      }
      g.q += row_q, g.qu += row_qu, g.qv += row_q * v, g.quv += row_qu * v, g.qvv += row_q * v * v;
    }
    const auto all = bits_as<Pack<float, kGradientFloats>>(g);
    float half[kGradientFloats / 2], quarter[kGradientFloats / 4];
    fold(all.values, 16, half);
    fold(half, 8, quarter);
    if (j < count) store_vec3(f.partials.as<float>(), int64_t(s.slot) * 4 + part, vec3(quarter));
  }

  INLINE void finish_splat(const Frame&, const TileSplat&) const {}
};

// On tensor cores, in bfloat16, which halves the traffic in shared memory. The group's q and w, [16, 64], multiply two
// [64, 8] matrices that stay in registers: each pixel's (1, x, y, xx, xy, yy) about the tile's centre, which are exact,
// and its gradients (r, g, b, depth, 1). The products replace their splats in the batch, and then each lane turns one
// splat's moments in x and y into moments in u and v.
struct TensorSums {
  static constexpr int kSteps = kTilePixels / 16;  // in each, a lane gives four neighbouring pixels
  static constexpr float kCenter = (kTileSide - 1) / 2.0f;
  struct Memory {
    TileSplat batch[32];
    struct {
      alignas(16) uint2 terms[32];  // q of a lane's two pixels, then w
      float4 mail[4];               // which also spreads a reader's lanes over the banks
    } rows[kGroup];
    INLINE float4& mail_of(int lane) { return rows[lane / 4].mail[lane % 4]; }
    INLINE float4* products(int splat) { return reinterpret_cast<float4*>(&batch[splat]); }
  };
  Memory& memory;
  int lane;
  uint32_t powers[kSteps][2], gradients[kSteps][2];  // column lane / 4

  INLINE const uint4& terms_at(int row, int step) const {
    return reinterpret_cast<const uint4*>(memory.rows[row].terms)[4 * step + lane % 4];
  }

  INLINE TensorSums(Memory& memory, const PixelGradients (&own)[2]) : memory(memory), lane(threadIdx.x % 32) {
    const auto first = bits_as<Pack<float, 4>>(as_float4(own[0])), second = bits_as<Pack<float, 4>>(as_float4(own[1]));
    UNROLL for (int c = 0; c < 4; ++c) memory.rows[c].terms[lane].x = pack_bfloat16(first.values[c], second.values[c]);
    __syncwarp();
    const int column = lane / 4;
    const auto power = [&](int x_px, int y_px) {
      const float x = x_px - kCenter, y = y_px - kCenter;
      const float of_x = column == 3 ? x * x : column == 1 || column == 4 ? x : 1.0f;
      return of_x * (column == 5 ? y * y : column == 2 || column == 4 ? y : 1.0f);
    };
    UNROLL for (int step = 0; step < kSteps; ++step) {
      UNROLL for (int k = 0; k < 2; ++k) {
        const int x = lane % 2 * 4 + 2 * k, y = 2 * step + lane % 4 / 2;
        const uint32_t given = memory.rows[column % 4].terms[(y * kTileSide + x) / 2].x;
        powers[step][k] = pack_bfloat16(power(x, y), power(x + 1, y));
        gradients[step][k] = column < 4 ? given : pack_bfloat16(1.0f, 1.0f);
        asm("" : "+r"(powers[step][k]));  // or the compiler works it out again in every group
      }
    }
  }

  INLINE void put(int j, const float (&q)[2], const float (&w)[2]) const {
    memory.rows[j].terms[lane] = {pack_bfloat16(q[0], q[1]), pack_bfloat16(w[0], w[1])};
  }

  INLINE void add_group(const Frame&, int group, int) const {
    constexpr uint32_t kNoSigns = 0x7FFF7FFFu;
    float moments[2][2] = {}, colors[2][2] = {};
    UNROLL for (int step = 0; step < kSteps; ++step) {
      const uint4 t = terms_at(lane / 4, step);
      multiply_add({t.x, t.y, t.z, t.w}, powers[step][0], powers[step][1], moments, 0);
      multiply_add({t.x & kNoSigns, t.y, t.z & kNoSigns, t.w}, gradients[step][0], gradients[step][1], colors, 0);
    }
    const float4 sums = {moments[0][0], moments[0][1], colors[1][0], lane % 4 == 2 ? colors[0][0] : colors[1][1]};
    if (lane % 4 < 3) memory.products(group + lane / 4)[lane % 4] = sums;
  }

  INLINE void finish_splat(const Frame& f, const TileSplat& s) const {
    const auto [q, qx, red, green] = memory.products(lane)[0];
    const auto [qy, qxx, blue, depth] = memory.products(lane)[1];
    const auto [qxy, qyy, w, abs_q] = memory.products(lane)[2];
    const float u = s.u + kCenter * (s.ux + s.uy), v = s.v + kCenter * s.vy;
    const float qu = u * q + s.ux * qx + s.uy * qy, qv = v * q + s.vy * qy;
    const float qux = u * qx + s.ux * qxx + s.uy * qxy, quy = u * qy + s.ux * qxy + s.uy * qyy;
    const float quu = u * qu + s.ux * qux + s.uy * quy, quv = v * qu + s.vy * quy;
    const float qvv = v * qv + s.vy * (v * qy + s.vy * qyy);
    f.partials.as<Pack<NarrowPiece, 2>>()[s.slot] = {
        {NarrowPiece::of({q, qu, qv, quu, quv, qvv}), NarrowPiece::of({abs_q, w, red, green, blue, depth})}};
  }
};

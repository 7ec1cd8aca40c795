// Two ways from a tile's per-pixel terms to each splat's SplatGradient. Both take a group of 8 splats at a time from
// shared memory, so that no sum over pixels needs a shuffle per splat.
#pragma once

#include "tile_warp.cuh"

template <int kRowLength>  // at least 32; the rest spreads a reader's lanes over the banks
struct WarpMemory {
  TileSplat batch[32];
  float4 terms[kGroup][kRowLength];  // q and w of a lane's first pixel, then of its second
};

INLINE float4 as_float4(const PixelGradients& gradients) {
  return {gradients.color.x, gradients.color.y, gradients.color.z, gradients.depth};
}

// In fp32. A lane owns one splat of the group and two rows of pixels.
struct FloatSums {
  struct Memory : WarpMemory<33> {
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

// On tensor cores, in tf32. The group's q and w, [16, 64], multiply two [64, 8] matrices that stay in registers: each
// pixel's (1, x, y, xx, xy, yy) about the tile's centre, and its gradients (r, g, b, depth, 1). The products
// replace their splats in the batch, and then each lane turns one splat's moments in x and y into moments in u and v.
struct TensorSums {
  struct Memory : WarpMemory<36> {  // four blocks of these fill the 100 KB of an RTX card's multiprocessor
    INLINE float4& mail_of(int lane) { return terms[lane / 4][32 + lane % 4]; }
    INLINE float4* products(int splat) { return reinterpret_cast<float4*>(&batch[splat]); }
  };
  static constexpr float kCenter = (kTileSide - 1) / 2.0f;
  Memory& memory;
  int lane;
  float powers[kTileSide][2], gradients[kTileSide][2];  // column lane / 4, at this lane's two x in each row of pixels

  static INLINE void multiply_add(float4 a, const float (&b)[2], float (&sums)[4]) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(bits_as<int>(a.x)), "r"(bits_as<int>(a.y)), "r"(bits_as<int>(a.z)), "r"(bits_as<int>(a.w)),
          "r"(bits_as<int>(b[0])), "r"(bits_as<int>(b[1])));
#endif
  }

  INLINE TensorSums(Memory& memory, const PixelGradients (&own)[2]) : memory(memory), lane(threadIdx.x % 32) {
    UNROLL for (int p = 0; p < 2; ++p) memory.terms[p][lane] = as_float4(own[p]);
    __syncwarp();
    const int column = lane / 4;
    UNROLL for (int row = 0; row < kTileSide; ++row) {
      UNROLL for (int p = 0; p < 2; ++p) {
        const float x = lane % 4 * 2 + p - kCenter, y = row - kCenter;
        const float of_x = column == 3 ? x * x : column == 1 || column == 4 ? x : 1.0f;
        powers[row][p] = of_x * (column == 5 ? y * y : column == 2 || column == 4 ? y : 1.0f);
        gradients[row][p] = column < 4 ? (&memory.terms[p][4 * row + lane % 4].x)[column] : 1.0f;
        asm("" : "+f"(powers[row][p]));  // or the compiler works it out again in every group
      }
    }
  }

  INLINE void add_group(const Frame&, int group, int) const {
    float moments[4] = {}, colors[4] = {};
    UNROLL for (int row = 0; row < kTileSide; ++row) {
      const float4 terms = memory.terms[lane / 4][4 * row + lane % 4];
      multiply_add(terms, powers[row], moments);
      multiply_add({fabsf(terms.x), terms.y, fabsf(terms.z), terms.w}, gradients[row], colors);
    }
    const float4 sums = {moments[0], moments[1], colors[2], lane % 4 == 2 ? colors[0] : colors[3]};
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
    f.partials[s.slot] = {q, qu, qv, quu, quv, qvv, abs_q, w, {red, green, blue}, depth};
  }
};

// From the images' gradients to each splat's, back to front over the hits that the blend listed.
#include "sum_slots.cuh"
#include "tile_warp.cuh"

namespace {

constexpr int kChunk = 8;  // splats between two turns from pixels to splats
constexpr int kChunkRows = kTileSide * kChunk / 32;

struct WarpMemory {
  TileSplat batch[32];
  float4 terms[kChunk][33];           // w and q of a lane's two pixels; the odd length spreads the banks
  float4 slopes[kTileSide][kTileSide + 1];  // of each pixel, in colour and depth
};

// Each lane ends with half of the values, summed with those of the lane `distance` away.
template <int kCount>
INLINE void fold(const float (&values)[kCount], int distance, float (&folded)[kCount / 2]) {
  const bool upper = threadIdx.x & distance;
  UNROLL for (int i = 0; i < kCount / 2; ++i) {
    const float low = values[i], high = values[kCount / 2 + i];
    folded[i] = (upper ? high : low) + __shfl_xor_sync(kAllLanes, upper ? low : high, distance);
  }
}

// Here a lane owns one splat of the chunk and two rows of pixels, so a sum over pixels needs almost no shuffles.
INLINE void sum_over_pixels(const Frame& f, const WarpMemory& memory, int lane, int chunk_start, int count) {
  const int j = lane % kChunk, part = lane / kChunk;
  const TileSplat& s = memory.batch[chunk_start + j];
  SplatGradient g = {};
  UNROLL for (int r = 0; r < kChunkRows; ++r) {
    const int y = part * kChunkRows + r;
    const float first_u = fmaf(s.uy, y, s.u), v = fmaf(s.vy, y, s.v);
    float row_q = 0.0f, row_qu = 0.0f;
    UNROLL for (int x = 0; x < kTileSide; ++x) {
      const float4 terms = memory.terms[j][(y * kTileSide + x) / 2], slopes = memory.slopes[y][x];
      const float w = x % 2 ? terms.z : terms.x, q = x % 2 ? terms.w : terms.y;
      const float u = fmaf(s.ux, x, first_u), qu = q * u;
      row_q += q, row_qu += qu, g.quu += qu * u, g.abs_q += fabsf(q), g.w += w;
      g.color = g.color + w * Vec3{slopes.x, slopes.y, slopes.z}, g.depth += w * slopes.w;
    }
    g.q += row_q, g.qu += row_qu, g.qv += row_q * v, g.quv += row_qu * v, g.qvv += row_q * v * v;
  }
  const auto all = bits_as<Pack<float, kGradientFloats>>(g);
  float half[kGradientFloats / 2], quarter[kGradientFloats / 4];
  fold(all.values, 16, half);
  fold(half, 8, quarter);
  if (j < count) store_vec3(f.partials.as<float>(), int64_t(s.slot) * 4 + part, vec3(quarter));
}

// Shared memory holds each warp's WarpMemory. With kFeatures, the feature loss's slope in each weight joins in.
template <bool kFeatures>
__global__ void __launch_bounds__(32 * kTileWarps) blend_backward_kernel(const Frame f) {
  __shared__ WarpMemory memories[kTileWarps];
  const int place = blockIdx.x * kTileWarps + threadIdx.x / 32;
  if (place >= f.tiles) return;
  const TileLane me(f, place);
  WarpMemory& memory = memories[threadIdx.x / 32];
  const int start = f.tile_starts[me.tile], hits = f.tile_hits[me.tile];
  const auto row_at = [&](int index) { return index >= 0 ? f.hit_rows[start + index] : -1; };
  const auto splat_at = [&](int row) { return row >= 0 ? f.splats[row] : unseen_splat(); };
  Splat splat = splat_at(row_at(hits - 1 - me.lane));
  int next_row = row_at(hits - 33 - me.lane);

  PixelSlopes slopes[2] = {};  // `behind` grows to cover everything behind the current splat
  float transmittance[2] = {};
  int reach[2] = {};
  UNROLL for (int p = 0; p < 2; ++p) {
    if (me.inside[p]) {
      slopes[p] = pixel_slopes(f, me.pixel + p);
      transmittance[p] = f.transmittance[me.pixel + p], reach[p] = f.pixel_hits[me.pixel + p];
    }
    const Vec3 color = slopes[p].color;
    memory.slopes[int(me.y)][int(me.x) + p] = {color.x, color.y, color.z, slopes[p].depth};
  }

  for (int left = hits; left > 0; left -= 32) {
    memory.batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    splat = splat_at(next_row), next_row = row_at(left - 65 - me.lane);
    __syncwarp();
    for (int chunk = 0; chunk < min(32, left); chunk += kChunk) {
      const int end = left - chunk;
      float4 terms[kChunk];
      UNROLL for (int j = 0; j < kChunk; ++j) {
        const TileSplat s = memory.batch[chunk + j];
        float2 d_weight = {};
        if (kFeatures && j < end) d_weight = f.d_weights.as<float2>()[int64_t(start + end - 1 - j) * 32 + me.lane];
        float raw[2], w[2], q[2];
        me.alphas(s, raw);
        UNROLL for (int p = 0; p < 2; ++p) {
          const float alpha = raw[p] >= kMinAlpha && end - reach[p] <= j ? fminf(raw[p], kMaxAlpha) : 0.0f;
          transmittance[p] /= 1.0f - alpha;
          w[p] = alpha * transmittance[p];
          float gain = fmaf(s.depth, slopes[p].depth, -slopes[p].behind);
          gain = fmaf(s.color.x, slopes[p].color.x, gain), gain = fmaf(s.color.y, slopes[p].color.y, gain);
          gain = fmaf(s.color.z, slopes[p].color.z, gain);
          if (kFeatures) gain += p ? d_weight.y : d_weight.x;
          slopes[p].behind += alpha * gain;
          q[p] = raw[p] <= kMaxAlpha ? w[p] * gain : 0.0f;
        }
        terms[j] = {w[0], q[0], w[1], q[1]};
      }
      UNROLL for (int j = 0; j < kChunk; ++j) memory.terms[j][me.lane] = terms[j];
      __syncwarp();
      sum_over_pixels(f, memory, me.lane, chunk, end);
      __syncwarp();
    }
  }
}

}  // namespace

const char* blend_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    if (!f->visible) return;
    const auto kernel = f->d_weights.data ? blend_backward_kernel<true> : blend_backward_kernel<false>;
    kernel<<<blocks_for(f->tiles, kTileWarps), 32 * kTileWarps, 0, stream>>>(*f);
    const Span<char> partials = {reinterpret_cast<char*>(f->partials.data), f->partials.bytes};
    const Span<char> sums = {reinterpret_cast<char*>(f->d_splats.data), f->d_splats.bytes};
    sum_slots<float, 4>(*f, {partials, kGradientFloats, sums, false, false, kGradientFloats, 0, kGradientFloats}, stream);
  });
}

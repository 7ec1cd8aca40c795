// Front-to-back blending of colour and depth. It also lists each tile's hits and, for features, their weights.
#include "tile_warp.cuh"

namespace {

enum class Weights { kNone, kBfloat16, kFloat };
constexpr int kGroup = 8;  // splats between two looks at the other lanes

// 1 above a positive threshold, otherwise 0. Comparisons and selects run at half the rate of this one multiply-add.
INLINE float is_above(float value, float threshold) { return __saturatef(fmaf(value, 0x1p40f, -0x1p40f * threshold)); }

INLINE unsigned low_bits(int count) { return __funnelshift_lc(kAllLanes, 0, count); }

struct Pixel {
  Vec3 color;
  float depth;
  float light;          // what all splats so far let through; once below the threshold, it stays there
  float transmittance;  // the same, up to the last splat that counted
  float open_for;       // how many of this batch's splats left the light above the threshold

  template <bool kDepth>
  INLINE float add(const TileSplat& s, float raw_alpha) {
    const float wanted = __fmul_rn(fminf(raw_alpha, kMaxAlpha) * is_above(raw_alpha, kMinAlpha), light);
    light = __fsub_rn(light, wanted);
    const float open = is_above(light, kMinTransmittance), weight = wanted * open;
    transmittance -= weight, open_for += open;
    color = color + weight * s.color;
    if (kDepth) depth += weight * s.depth;
    return weight;
  }
};

// Shared memory holds each warp's batch of 32 splats; the next batch is on its way to registers meanwhile.
template <Weights kWeights, bool kDepth>
__global__ void __launch_bounds__(32 * kTileWarps) blend_kernel(const Frame f) {
  __shared__ TileSplat batches[kTileWarps][32];
  const int place = blockIdx.x * kTileWarps + warp_index();
  if (place >= f.tiles) return;
  const TileLane me(f, place);
  TileSplat* batch = batches[warp_index()];
  const int start = f.tile_starts[me.tile], count = f.tile_counts[me.tile];
  const auto row_at = [&](int index) { return index < count ? key_row(f.keys[start + index]) : -1; };
  const auto splat_at = [&](int row) { return row >= 0 ? f.splats[row] : unseen_splat(); };

  Pixel pixels[2] = {};
  UNROLL for (int p = 0; p < 2; ++p) pixels[p].light = pixels[p].transmittance = me.inside[p];
  int reach[2] = {}, hits = 0;
  int row = row_at(me.lane), next_row = row_at(32 + me.lane);
  Splat splat = splat_at(row);

  bool open = true;
  for (int done = 0; done < count && open; done += 32) {
    batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    const int own_row = row;
    row = next_row, splat = splat_at(row), next_row = row_at(done + 64 + me.lane);
    __syncwarp();

    unsigned hit_lanes = 0;
    for (int group = 0; group < min(32, count - done) && open; group += kGroup) {
      float w[kGroup][2];
      unsigned group_hits = 0;
      UNROLL for (int j = 0; j < kGroup; ++j) {
        const TileSplat s = batch[group + j];
        me.alphas(s, w[j]);
        UNROLL for (int p = 0; p < 2; ++p) w[j][p] = pixels[p].add<kDepth>(s, w[j][p]);
        if (bits_as<int>(w[j][0]) | bits_as<int>(w[j][1])) group_hits |= 1u << j;
      }
      group_hits = warp_or(group_hits);
      const int64_t first = int64_t(start + hits + __popc(hit_lanes)) * 32 + me.lane;
      UNROLL for (int j = 0, stored = 0; j < kGroup && kWeights != Weights::kNone; ++j) {
        if (!(group_hits >> j & 1)) continue;
        if (kWeights == Weights::kBfloat16) f.weights.as<uint32_t>()[first + stored] = pack_bfloat16(w[j][0], w[j][1]);
        if (kWeights == Weights::kFloat) f.weights.as<float2>()[first + stored] = {w[j][0], w[j][1]};
        stored += 32;
      }
      hit_lanes |= group_hits << group;
      open = __any_sync(kAllLanes, fmaxf(pixels[0].light, pixels[1].light) > kMinTransmittance);
    }

    if (hit_lanes >> me.lane & 1) {
      record_hit(f, start + hits + __popc(hit_lanes & low_bits(me.lane)), own_row, batch[me.lane]);
    }
    UNROLL for (int p = 0; p < 2; ++p) reach[p] += __popc(hit_lanes & low_bits(pixels[p].open_for)), pixels[p].open_for = 0;
    hits += __popc(hit_lanes);
    __syncwarp();
  }

  if (me.lane == 0) f.tile_hits[me.tile] = hits;
  UNROLL for (int p = 0; p < 2; ++p) {
    if (me.inside[p]) store_pixel(f, me.pixel + p, pixels[p].color, pixels[p].depth, pixels[p].transmittance, reach[p]);
  }
}

template <Weights kWeights>
auto kernel_for(const Frame& f) {
  return f.depth.data ? blend_kernel<kWeights, true> : blend_kernel<kWeights, false>;
}

}  // namespace

const char* blend(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = !f->weights.data  ? kernel_for<Weights::kNone>(*f)
                        : f->tensor_cores ? kernel_for<Weights::kBfloat16>(*f)
                                          : kernel_for<Weights::kFloat>(*f);
    kernel<<<blocks_for(f->tiles, kTileWarps), 32 * kTileWarps, 0, stream>>>(*f);
  });
}

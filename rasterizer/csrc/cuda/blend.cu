// Front-to-back blending of colour and depth. It also lists each tile's hits and, for features, their weights.
#include "pieces.cuh"
#include "tile_warp.cuh"

namespace {

enum class Weights { kNone, kBfloat16, kFloat };
constexpr int kUnrolled = 8;

// Shared memory holds each warp's batch of 32 splats; the next batch is on its way to registers meanwhile.
template <Weights kWeights>
__global__ void __launch_bounds__(32 * kTileWarps) blend_kernel(const Frame f) {
  __shared__ TileSplat batches[kTileWarps][32];
  const int place = blockIdx.x * kTileWarps + threadIdx.x / 32;
  if (place >= f.tiles) return;
  const TileLane me(f, place);
  TileSplat* batch = batches[threadIdx.x / 32];
  const int start = f.tile_starts[me.tile], count = f.tile_counts[me.tile];
  const auto row_at = [&](int index) { return index < count ? key_row(f.keys[start + index]) : -1; };
  const auto splat_at = [&](int row) { return row >= 0 ? f.splats[row] : unseen_splat(); };

  Vec3 color[2] = {};
  float depth[2] = {}, transmittance[2] = {1.0f, 1.0f};
  bool open[2] = {me.inside[0], me.inside[1]};
  int reach[2] = {}, hits = 0;
  int row = row_at(me.lane), next_row = row_at(32 + me.lane);
  Splat splat = splat_at(row);

  for (int done = 0; done < count && __any_sync(kAllLanes, open[0] || open[1]); done += 32) {
    batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    const int own_row = row;
    row = next_row, splat = splat_at(row), next_row = row_at(done + 64 + me.lane);
    __syncwarp();

    const int first_hit = start + hits;
    unsigned hit_lanes = 0;
    for (int group = 0; group < min(32, count - done); group += kUnrolled) {
      unsigned group_hits = 0;
      UNROLL for (int j = 0; j < kUnrolled; ++j) {
        const TileSplat s = batch[group + j];
        float w[2];
        bool gives[2];
        me.alphas(s, w);
        UNROLL for (int p = 0; p < 2; ++p) {
          const bool passes = w[p] >= kMinAlpha;
          w[p] = fminf(w[p], kMaxAlpha) * transmittance[p];
          open[p] &= !passes || transmittance[p] - w[p] >= kMinTransmittance;
          gives[p] = passes && open[p];
          w[p] = gives[p] ? w[p] : 0.0f;
          transmittance[p] -= w[p];
          color[p] = color[p] + w[p] * s.color, depth[p] += w[p] * s.depth;
        }
        if (__any_sync(kAllLanes, gives[0] || gives[1])) {
          const int64_t pair = int64_t(start + hits) * 32 + me.lane;
          if constexpr (kWeights == Weights::kBfloat16) f.weights.as<uint32_t>()[pair] = pack_bfloat16(w[0], w[1]);
          if constexpr (kWeights == Weights::kFloat) f.weights.as<float2>()[pair] = {w[0], w[1]};
          group_hits |= 1u << j;
          ++hits;
        }
        UNROLL for (int p = 0; p < 2; ++p) reach[p] = gives[p] ? hits : reach[p];
      }
      hit_lanes |= group_hits << group;
    }
    if (hit_lanes >> me.lane & 1) {
      record_hit(f, first_hit + __popc(hit_lanes & ((1u << me.lane) - 1)), own_row, batch[me.lane]);
    }
    __syncwarp();
  }

  if (me.lane == 0) f.tile_hits[me.tile] = hits;
  UNROLL for (int p = 0; p < 2; ++p) {
    if (me.inside[p]) store_pixel(f, me.pixel + p, color[p], depth[p], transmittance[p], reach[p]);
  }
}

}  // namespace

const char* blend(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = !f->weights.data  ? blend_kernel<Weights::kNone>
                        : f->tensor_cores ? blend_kernel<Weights::kBfloat16>
                                          : blend_kernel<Weights::kFloat>;
    kernel<<<blocks_for(f->tiles, kTileWarps), 32 * kTileWarps, 0, stream>>>(*f);
  });
}

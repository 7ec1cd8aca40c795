// The feature map. Per tile, with W the [hits, 64] weights that the blend stored: map = W^T F.
#include "../shared/splat.h"
#include "launch.cuh"
#include "pieces.cuh"
#include "tensor_cores.cuh"

namespace {

constexpr int kCullThreads = 256;
constexpr int kCullLanes = 8;

// Eight threads own a visible Gaussian, and cull it if a feature is not finite.
__global__ void __launch_bounds__(kCullThreads) cull_features_kernel(const Frame f) {
  await_earlier_kernels();
  const int owner = blockIdx.x * (kCullThreads / kCullLanes) + threadIdx.x / kCullLanes;
  if (owner >= f.visible) return;
  const int row = f.visible_rows[owner];
  bool finite = true;
  const auto check = [&](auto piece) {
    constexpr int kPer = sizeof(piece) / sizeof(float);
#pragma unroll 4
    for (int i = threadIdx.x % kCullLanes; i < f.channels / kPer; i += kCullLanes) {
      piece = f.features.as<decltype(piece)>()[int64_t(row) * (f.channels / kPer) + i];
      UNROLL for (int c = 0; c < kPer; ++c) finite &= is_finite(piece.values[c]);
    }
  };
  f.channels % 4 == 0 && is_aligned(f.features.data) ? check(Pack<float, 4>{}) : check(Pack<float, 1>{});
  if (!finite) cull_late(f, row);
}

// A block owns a tile and 64 channels; a thread owns one channel of all its pixels.
__global__ void __launch_bounds__(kFloatChannels) float_forward_kernel(const Frame f, int channel_blocks) {
  await_earlier_kernels();
  const int tile = blockIdx.x / channel_blocks, channel = blockIdx.x % channel_blocks * kFloatChannels + threadIdx.x;
  if (channel >= f.channels) return;
  const int start = f.tile_starts[tile], end = start + f.tile_hits[tile];
  float sums[kTilePixels] = {};
  for (int hit = start; hit < end; ++hit) {
    const float feature = f.features[int64_t(f.hit_rows[hit]) * f.channels + channel];
    const auto weights = f.weights.as<Pack<float, kTilePixels>>()[hit];
    UNROLL for (int p = 0; p < kTilePixels; ++p) sums[p] += weights.values[p] * feature;
  }
  UNROLL for (int p = 0; p < kTilePixels; ++p) {
    const int x = tile % f.tiles_x * kTileSide + p % kTileSide, y = tile / f.tiles_x * kTileSide + p / kTileSide;
    if (x < f.width && y < f.height)
      f.feature_map.as<float>()[(int64_t(y) * f.width + x) * f.channels + channel] = sums[p];
  }
}

// A block owns a tile and 128 channels, and a warp 32 of the channels. Shared memory holds a ring of stages, each the
// weights and the float features of 16 hits. Tiles go in the image's order, so that neighbours find their features in
// the cache.
__global__ void __launch_bounds__(kTensorThreads) tensor_forward_kernel(const Frame f, int channel_blocks) {
  await_earlier_kernels();
  constexpr int kStages = 4, kStageHits = 16, kListedStages = 8;
  __shared__ alignas(16) uint16_t weights[kStages][kStageHits][kTilePixels + kRowPadding / 2];
  __shared__ alignas(16) float features[kStages][kStageHits][kBlockChannels + kRowPadding / 4];
  const int tile = blockIdx.x / channel_blocks, first_channel = blockIdx.x % channel_blocks * kBlockChannels;
  const int start = f.tile_starts[tile], hits = f.tile_hits[tile];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warp_channel = warp * kWarpChannels;

  // Eight threads copy one hit. A warp's lanes list the rows of its four hits in each of eight stages.
  const int own_hit = threadIdx.x / 8, own_piece = threadIdx.x % 8;
  const bool in_fours = f.channels % 4 == 0 && is_aligned(f.features.data);
  const auto list_rows = [&](int stage) {
    const int hit = (stage + lane / 4) * kStageHits + 4 * warp + lane % 4;
    return hit < hits ? f.hit_rows[start + hit] : -1;
  };
  int rows = 0, next_rows = list_rows(0);
  const auto start_copy = [&](int stage) {
    if (stage * kStageHits < hits) {
      if (stage % kListedStages == 0) rows = next_rows, next_rows = list_rows(stage + kListedStages);
      const int row = __shfl_sync(kAllLanes, rows, stage % kListedStages * 4 + lane / 8);
      const int64_t hit = start + stage * kStageHits + own_hit, from = int64_t(row) * f.channels + first_channel;
      const int count = min(kBlockChannels, f.channels - first_channel);
      float* to = features[stage % kStages][own_hit];
      copy_async(&weights[stage % kStages][own_hit][8 * own_piece], f.weights.as<uint4>(), 8 * hit + own_piece,
                 row >= 0);
      if (in_fours) {
        UNROLL for (int c = 4 * own_piece, i = 0; i < kBlockChannels / 32; ++i, c += 32) {
          copy_async(to + c, f.features.as<uint4>(), (from >> 2) + own_piece + 8 * i, row >= 0 && c < count);
        }
      } else {
#pragma unroll 1
        for (int c = own_piece; c < count; c += 8) copy_async(to + c, f.features, from + c, row >= 0);
      }
    }
    commit_copies();
  };
  UNROLL for (int stage = 0; stage < kStages - 1; ++stage) start_copy(stage);

  float sums[kTilePixels / 16][2][8] = {};
  for (int stage = 0; stage * kStageHits < hits; ++stage) {
    wait_for_copies<kStages - 2>();
    start_copy(stage + kStages - 1);
    if (first_channel + warp_channel >= f.channels) continue;
    uint32_t a[4], b[2][4];
    UNROLL for (int k = 0; k < 2; ++k) {
      const auto* pair = &features[stage % kStages][8 * k + lane % 4 * 2];
      const auto even = *reinterpret_cast<const Pack<float, 4>*>(&pair[0][warp_channel + lane / 4 * 4]);
      const auto odd = *reinterpret_cast<const Pack<float, 4>*>(&pair[1][warp_channel + lane / 4 * 4]);
      UNROLL for (int n = 0; n < 4; ++n) b[k][n] = pack_bfloat16(even.values[n], odd.values[n]);
    }
    UNROLL for (int m = 0; m < kTilePixels / 16; ++m) {
      load_transposed(&weights[stage % kStages][lane / 16 * 8 + lane % 8][16 * m + (lane & 8)], a);
      UNROLL for (int n = 0; n < 4; ++n) multiply_add(a, b[0][n], b[1][n], sums[m], n);
    }
  }

  const int x = tile % f.tiles_x * kTileSide + lane / 4, channel = first_channel + warp_channel + lane % 4 * 8;
  UNROLL for (int row = 0; row < kTileSide; ++row) {
    const int y = tile / f.tiles_x * kTileSide + row;
    if (x >= f.width || y >= f.height || channel >= f.channels) break;
    float values[8];
    in_channel_order(sums[row / 2][row % 2], values);
    const int64_t pixel = int64_t(y) * f.width + x;
    store_either(values, f.feature_map, f.map_is_bfloat16, pixel * f.channels + channel, f.channels - channel);
  }
}

}  // namespace

const char* cull_features(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const unsigned blocks = blocks_for(f->visible, kCullThreads / kCullLanes);
    enqueue(cull_features_kernel, blocks, kCullThreads, stream, *f);
  });
}

const char* blend_features(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const int blocks = blocks_for(f->channels, f->tensor_cores ? kBlockChannels : kFloatChannels);
    if (f->tensor_cores) {
      enqueue(tensor_forward_kernel, f->tiles * blocks, kTensorThreads, stream, *f, blocks);
    } else {
      enqueue(float_forward_kernel, f->tiles * blocks, kFloatChannels, stream, *f, blocks);
    }
  });
}

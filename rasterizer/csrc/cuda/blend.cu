// Front-to-back blending of colour and depth. It also lists each tile's hits and, for features, their weights.
#include <type_traits>

#include "tile_warp.cuh"

namespace {

enum class Weights { kNone, kBfloat16, kFloat };

// 1 above a positive threshold, otherwise 0. Comparisons and selects run at half the rate of this one multiply-add.
INLINE float is_above(float value, float threshold) { return __saturatef(fmaf(value, 0x1p40f, -0x1p40f * threshold)); }

INLINE int bits_below(unsigned bits, int count) { return __popc(bits & __funnelshift_l(kAllLanes, 0, count)); }

struct BlockMemory {
  TileSplat batches[kBlockWarps][32];
  float2 passed[kBlockWarps][32];  // the fraction of the light that each warp's group lets through
  Pack<Pixel, 2> pixels[kBlockWarps][32];  // as they were where the rest became hidden; and a team's results
  int hit_counts[kBlockWarps];
};

// The light in front of this warp's group. `light` moves on to behind the whole team's.
INLINE void share_light(BlockMemory& memory, const TileLane<kBlockWarps>& me, const float (&alphas)[kGroup][2],
                        float (&light)[2], float (&own)[2]) {
  float2 passed = {1.0f, 1.0f};
  UNROLL for (int j = 0; j < kGroup; ++j) passed.x -= passed.x * alphas[j][0], passed.y -= passed.y * alphas[j][1];
  memory.passed[me.rank][me.lane] = passed;
  __syncthreads();
  UNROLL for (int rank = 0; rank < kBlockWarps; ++rank) {
    if (rank == me.rank) own[0] = light[0], own[1] = light[1];
    passed = memory.passed[rank][me.lane];
    light[0] *= passed.x, light[1] *= passed.y;
  }
}

// The hits in front of this warp's group. `hits` moves on likewise.
template <int kTeam>
INLINE int share_hits(BlockMemory& memory, const TileLane<kTeam>& me, int own_count, int& hits) {
  if (kTeam > 1) {
    if (me.lane == 0) memory.hit_counts[me.rank] = own_count;
    __syncthreads();
  }
  int before = hits;
  UNROLL for (int rank = 0; rank < kTeam; ++rank) {
    if (rank == me.rank) before = hits;
    hits += kTeam > 1 ? memory.hit_counts[rank] : own_count;
  }
  return before;
}

// The whole team's results, from those that its warps left in shared memory.
template <int kTeam>
INLINE Pack<Pixel, 2> gather_pixels(BlockMemory& memory, const TileLane<kTeam>& me) {
  if (kTeam == 1) return memory.pixels[warp_index()][me.lane];
  __syncthreads();
  Pack<Pixel, 2> all = memory.pixels[0][me.lane];
  for (int rank = 1; rank < kTeam && me.rank == 0; ++rank) {
    const Pack<Pixel, 2> others = memory.pixels[rank][me.lane];
    UNROLL for (int p = 0; p < 2; ++p) {
      const Pixel &own = all.values[p], &other = others.values[p];
      all.values[p] = {own.color + other.color, own.depth + other.depth, fminf(own.transmittance, other.transmittance),
                       max(own.reach, other.reach)};
    }
  }
  __syncthreads();
  return all;
}

// Over the tile, in any unit: whole numbers add up in one instruction.
INLINE float total_light(const float (&light)[2]) { return warp_sum(unsigned(0x1p20f * (light[0] + light[1]))); }

template <Weights kWeights>
INLINE void store_weights(const Frame& f, int64_t first_hit, unsigned group_hits, const float (&w)[kGroup][2]) {
  if (kWeights == Weights::kNone || !group_hits) return;
  using Pair = std::conditional_t<kWeights == Weights::kFloat, float2, uint32_t>;
  Pair* next = f.weights.as<Pair>().at(first_hit * 32 + threadIdx.x % 32, 32 * (__popc(group_hits) - 1) + 1);
  UNROLL for (int j = 0; j < kGroup; ++j) {
    if constexpr (kWeights == Weights::kFloat) {
      if (group_hits >> j & 1) *next = {w[j][0], w[j][1]}, next += 32;
    } else {  // the compiler would branch round each store
      asm volatile("{ .reg .pred hit; setp.ne.u32 hit, %2, 0; @hit st.global.u32 [%0], %1; @hit add.u64 %0, %0, 128; }"
                   : "+l"(next)
                   : "r"(pack_bfloat16(w[j][0], w[j][1])), "r"(group_hits & 1u << j));
    }
  }
}

// The hits take the place of the rows that were read before them.
// In a rough frame no alpha needs the clamp, and a pixel stops only between groups.
template <Weights kWeights, bool kDepth, bool kRough, int kTeam>
INLINE void blend_tile(const Frame& f, const TileLane<kTeam>& me, BlockMemory& memory) {
  TileSplat* batch = memory.batches[warp_index()];
  const int start = f.tile_starts[me.tile], count = f.tile_counts[me.tile];
  const auto row_in = [&](int first) {
    const int index = first + me.place_of(me.lane);
    return index < count ? f.hit_rows[start + index] : -1;
  };
  int row = row_in(0), next_row = row_in(me.kBatch), hits = 0;
  Splat splat = splat_or_unseen(f, row);
  Pixel pixels[2] = {{{}, 0.0f, 1.0f, 0}, {{}, 0.0f, 1.0f, 0}};
  float light[2] = {float(me.inside[0]), float(me.inside[1])};  // once below the threshold, it stays there
  const float full_light = kRough ? total_light(light) : 0.0f;
  Pack<Pixel, 2>& saved = memory.pixels[warp_index()][me.lane];

  bool open = true, is_hidden = false;
  for (int done = 0; done < count && open; done += me.kBatch) {
    batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    const int own_row = row;
    int own_hit = -1;
    row = next_row, splat = splat_or_unseen(f, row), next_row = row_in(done + 2 * me.kBatch);
    __syncwarp();

    for (int group = 0; group < 32 && done + group * kTeam < count && open; group += kGroup) {
      float w[kGroup][2], front[2] = {light[0], light[1]};
      UNROLL for (int j = 0; j < kGroup; ++j) {
        me.alphas(batch[group + j], w[j]);
        UNROLL for (float& each : w[j]) each = (kRough ? each : fminf(each, kMaxAlpha)) * is_above(each, kMinAlpha);
      }
      if constexpr (kTeam > 1) share_light(memory, me, w, light, front);
      UNROLL for (int p = 0; p < 2 && kRough; ++p) front[p] *= is_above(front[p], kMinTransmittance);

      // Counting from 2^23 leaves the count in the float's lowest bits.
      float running[2] = {front[0], front[1]}, kept[2] = {front[0], front[1]}, open_for[2] = {0x1p23f, 0x1p23f};
      unsigned group_hits = 0;
      UNROLL for (int j = 0; j < kGroup; ++j) {
        const TileSplat& s = batch[group + j];
        UNROLL for (int p = 0; p < 2; ++p) {
          const float wanted = __fmul_rn(w[j][p], running[p]);
          running[p] = __fsub_rn(running[p], wanted);
          const float counts = kRough ? 1.0f : is_above(running[p], kMinTransmittance);
          w[j][p] = wanted * counts;
          kept[p] = kRough ? running[p] : kept[p] - w[j][p], open_for[p] += counts;
          pixels[p].color = pixels[p].color + w[j][p] * s.color;
          if (kDepth) pixels[p].depth += w[j][p] * s.depth;
        }
        if (bits_as<int>(w[j][0]) | bits_as<int>(w[j][1])) group_hits |= 1u << j;
      }
      group_hits = is_hidden ? 0 : warp_or(group_hits);
      const int before = share_hits(memory, me, __popc(group_hits), hits);
      store_weights<kWeights>(f, start + before, group_hits, w);
      if ((group_hits << group) >> me.lane & 1) own_hit = before + bits_below(group_hits, me.lane % kGroup);
      UNROLL for (int p = 0; p < 2; ++p) {
        if (kTeam == 1) light[p] = running[p];
        if (kept[p] == front[p]) continue;
        pixels[p].transmittance = kept[p], pixels[p].reach = before + bits_below(group_hits, bits_as<int>(open_for[p]));
      }
      if (kRough) {
        const float left = total_light(light);
        open = left > kMinTransmittance * full_light;
        if (!is_hidden && left <= kHiddenLight * full_light) is_hidden = true, saved = {{pixels[0], pixels[1]}};
      } else {
        open = __any_sync(kAllLanes, fmaxf(light[0], light[1]) > kMinTransmittance);
      }
    }
    if (own_hit >= 0) record_hit(f, start + own_hit, own_row, batch[me.lane]);
    __syncwarp();
  }

  Pack<Pixel, 2> whole = {{pixels[0], pixels[1]}}, front;
  if (is_hidden) front = gather_pixels(memory, me);
  if (kTeam > 1) saved = whole, whole = gather_pixels(memory, me);
  if (!is_hidden) front = whole;
  if (me.rank) return;
  if (me.lane == 0) f.tile_hits[me.tile] = hits;
  UNROLL for (int p = 0; p < 2; ++p) {
    if (me.inside[p]) store_pixel(f, me.pixel + p, whole.values[p], front.values[p]);
  }
}

// Shared memory holds each warp's batch of 32 splats; the next batch is on its way to registers meanwhile.
template <Weights kWeights, bool kDepth, bool kRough>
__global__ void __launch_bounds__(kTileThreads, 5) blend_kernel(const Frame f) {
  await_earlier_kernels();
  __shared__ BlockMemory memory;
  for_own_tile(f, blockIdx.x, [&](const auto& me) { blend_tile<kWeights, kDepth, kRough>(f, me, memory); });
}

template <Weights kWeights>
auto kernel_for(const Frame& f) {
  if (f.rough) return f.depth.data ? blend_kernel<kWeights, true, true> : blend_kernel<kWeights, false, true>;
  return f.depth.data ? blend_kernel<kWeights, true, false> : blend_kernel<kWeights, false, false>;
}

}  // namespace

const char* blend(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = !f->weights.data  ? kernel_for<Weights::kNone>(*f)
                        : f->tensor_cores ? kernel_for<Weights::kBfloat16>(*f)
                                          : kernel_for<Weights::kFloat>(*f);
    enqueue(kernel, tile_blocks(*f), kTileThreads, stream, *f);
  });
}

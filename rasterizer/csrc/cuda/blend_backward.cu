// From the images' gradients to each splat's, back to front over the hits that the blend listed.
#include "pixel_sums.cuh"
#include "sum_partials.cuh"

namespace {

constexpr int kClearingBlocks = 128;

// What lies behind a splat, as one pixel sees it.
struct Behind {
  float transmittance;  // in front of all that
  float gain;           // the loss's gradient in the light that reaches it
};

template <class Sums>
using BlockMemory = typename Sums::Memory[kBlockWarps];

// The state behind this warp's group. `state` moves on to behind the whole team's next.
template <class Memory>
INLINE void share_state(Memory (&warps)[kBlockWarps], const TileLane<kBlockWarps>& me,
                        const float (&alphas)[kGroup][2], const float (&gains)[kGroup][2], Behind (&state)[2],
                        Behind (&own)[2]) {
  Pack<Behind, 2> effect = {{{1.0f, 0.0f}, {1.0f, 0.0f}}};
  UNROLL for (int j = 0; j < kGroup; ++j) {
    UNROLL for (int p = 0; p < 2; ++p) {
      Behind& e = effect.values[p];
      e.transmittance -= e.transmittance * alphas[j][p], e.gain += alphas[j][p] * (gains[j][p] - e.gain);
    }
  }
  warps[me.rank].mail_of(me.lane) = bits_as<float4>(effect);
  __syncthreads();
  UNROLL for (int rank = 0; rank < kBlockWarps; ++rank) {
    effect = bits_as<Pack<Behind, 2>>(warps[rank].mail_of(me.lane));
    UNROLL for (int p = 0; p < 2; ++p) {
      const Behind& e = effect.values[p];
      if (rank == me.rank) own[p] = state[p];
      state[p] = {state[p].transmittance / e.transmittance, state[p].gain * e.transmittance + e.gain};
    }
  }
  __syncthreads();
}

// kRare adds the gradients that few losses have: in depth, and the feature loss's in each weight. Without kClamps,
// no alpha may be above kMaxAlpha.
template <class Sums, bool kRare, bool kClamps, int kTeam>
INLINE void blend_tile_backward(const Frame& f, const TileLane<kTeam>& me, BlockMemory<Sums>& block_memory) {
  auto& memory = block_memory[warp_index()];
  const int start = f.tile_starts[me.tile], hits = f.tile_hits[me.tile];
  const auto row_in = [&](int left) {
    const int index = left - 1 - me.place_of(me.lane);
    return index >= 0 ? f.hit_rows[start + index] : -1;
  };
  Splat splat = splat_or_unseen(f, row_in(hits));
  int next_row = row_in(hits - me.kBatch);

  PixelGradients gradients[2] = {};
  Behind state[2] = {};
  int reach[2] = {};
  UNROLL for (int p = 0; p < 2; ++p) {
    if (!me.inside[p]) continue;
    gradients[p] = pixel_gradients(f, me.pixel + p);
    state[p] = {f.transmittance[me.pixel + p], gradients[p].behind}, reach[p] = f.pixel_hits[me.pixel + p];
  }
  const Sums sums(memory, gradients);

  for (int left = hits; left > 0; left -= me.kBatch) {
    __syncwarp();
    const TileSplat own_splat = memory.batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    splat = splat_or_unseen(f, next_row), next_row = row_in(left - 2 * me.kBatch);
    __syncwarp();
    for (int group = 0; group < 32 && group * kTeam < left; group += kGroup) {
      const int end = left - me.place_of(group);  // of the hits that are not behind this group
      float alphas[kGroup][2], gains[kGroup][2];
      UNROLL for (int j = 0; j < kGroup; ++j) {
        const TileSplat s = memory.batch[group + j];
        float2 d_weight = {};
        if (kRare && f.d_weights.data && j < end) {
          d_weight = f.d_weights.as<float2>()[int64_t(start + end - 1 - j) * 32 + me.lane];
        }
        me.alphas(s, alphas[j]);
        UNROLL for (int p = 0; p < 2; ++p) {
          const float alpha = kClamps ? fminf(alphas[j][p], kMaxAlpha) : alphas[j][p];
          alphas[j][p] = alphas[j][p] > kMinAlpha && end - reach[p] <= j ? alpha : 0.0f;
          gains[j][p] = dot(s.color, gradients[p].color);
          if (kRare) gains[j][p] += fmaf(s.depth, gradients[p].depth, p ? d_weight.y : d_weight.x);
        }
      }
      Behind own[2] = {state[0], state[1]};
      if constexpr (kTeam > 1) share_state(block_memory, me, alphas, gains, state, own);

      UNROLL for (int j = 0; j < kGroup; ++j) {
        float w[2], q[2];
        UNROLL for (int p = 0; p < 2; ++p) {
          const float alpha = alphas[j][p], advantage = gains[j][p] - own[p].gain;
          own[p] = {own[p].transmittance / (1.0f - alpha), own[p].gain + alpha * advantage};
          w[p] = alpha * own[p].transmittance;
          q[p] = !kClamps || alpha < kMaxAlpha ? w[p] * advantage : 0.0f;
        }
        sums.put(j, q, w);
      }
      if (kTeam == 1) state[0] = own[0], state[1] = own[1];
      __syncwarp();
      sums.add_group(f, group, end);
      __syncwarp();
    }
    if (me.place_of(me.lane) < left) sums.finish_splat(f, own_splat);
  }
}

INLINE void clear(Span<float> values) {
  const int64_t count = values.bytes / sizeof(float), first = blockIdx.x * kTileThreads + threadIdx.x;
#pragma unroll 4
  for (int64_t i = first; i < count / 4; i += kClearingBlocks * kTileThreads) __stcs(&values.as<float4>()[i], float4{});
  if (first < count % 4) values[count - 1 - first] = 0.0f;
}

// Shared memory holds a BlockMemory. The blend is bound by arithmetic, so the first blocks clear dense gradients
// meanwhile.
template <class Sums, bool kRare, bool kClamps>
__global__ void __launch_bounds__(kTileThreads, 4) blend_backward_kernel(const Frame f) {
  await_earlier_kernels();
  __shared__ BlockMemory<Sums> memory;
  const int block = int(blockIdx.x) - (f.dense ? kClearingBlocks : 0);
  if (block < 0) {
    clear(f.d_means), clear(f.d_quats), clear(f.d_scales), clear(f.d_opacities), clear(f.d_colors);
  } else {
    for_own_tile(f, block, [&](const auto& me) { blend_tile_backward<Sums, kRare, kClamps>(f, me, memory); });
  }
}

template <class Sums, bool kClamps = true>
auto kernel_for(const Frame& f) {
  const bool is_rare = f.d_weights.data || f.d_depth.data;
  return is_rare ? blend_backward_kernel<Sums, true, kClamps> : blend_backward_kernel<Sums, false, kClamps>;
}

}  // namespace

const char* blend_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = !f->tensor_cores ? kernel_for<FloatSums>(*f)
                        : f->rough       ? kernel_for<TensorSums, false>(*f)
                                         : kernel_for<TensorSums>(*f);
    enqueue(kernel, tile_blocks(*f) + (f->dense ? kClearingBlocks : 0), kTileThreads, stream, *f);
    (f->tensor_cores ? sum_partials<NarrowPiece> : sum_partials<FloatPiece>)(*f, stream);
  });
}

// From the images' gradients to each splat's, back to front over the hits that the blend listed.
#include "pixel_sums.cuh"
#include "sum_slots.cuh"

namespace {

constexpr int kThreads = 32 * kTileWarps;
constexpr int kClearingBlocks = 256;

INLINE void clear(Span<float> values) {
  const int64_t count = values.bytes / sizeof(float), first = blockIdx.x * kThreads + threadIdx.x;
#pragma unroll 4
  for (int64_t i = first; i < count / 4; i += kClearingBlocks * kThreads) __stcs(&values.as<float4>()[i], float4{});
  if (first < count % 4) values[count - 1 - first] = 0.0f;
}

// Shared memory holds each warp's WarpMemory. kRare adds the slopes that few losses have: in depth, and the feature
// loss's in each weight. The blend is bound by arithmetic, so the first blocks clear dense gradients meanwhile.
template <class Sums, bool kRare>
__global__ void __launch_bounds__(kThreads) blend_backward_kernel(const Frame f) {
  __shared__ typename Sums::Memory memories[kTileWarps];
  const int place = (int(blockIdx.x) - (f.dense ? kClearingBlocks : 0)) * kTileWarps + warp_index();
  if (place < 0) clear(f.d_means), clear(f.d_quats), clear(f.d_scales), clear(f.d_opacities), clear(f.d_colors);
  if (place < 0 || place >= f.tiles) return;
  const TileLane me(f, place);
  auto& memory = memories[warp_index()];
  const int start = f.tile_starts[me.tile], hits = f.tile_hits[me.tile];
  const auto row_at = [&](int index) { return index >= 0 ? f.hit_rows[start + index] : -1; };
  const auto splat_at = [&](int row) { return row >= 0 ? f.splats[row] : unseen_splat(); };
  Splat splat = splat_at(row_at(hits - 1 - me.lane));
  int next_row = row_at(hits - 33 - me.lane);

  PixelSlopes slopes[2] = {};  // `behind` grows to cover everything behind the current splat
  float transmittance[2] = {};
  int reach[2] = {};
  UNROLL for (int p = 0; p < 2; ++p) {
    if (!me.inside[p]) continue;
    slopes[p] = pixel_slopes(f, me.pixel + p);
    transmittance[p] = f.transmittance[me.pixel + p], reach[p] = f.pixel_hits[me.pixel + p];
  }
  const Sums sums(memory, me, slopes);

  for (int left = hits; left > 0; left -= 32) {
    __syncwarp();
    memory.batch[me.lane] = in_tile(splat, me.tile_x, me.tile_y);
    splat = splat_at(next_row), next_row = row_at(left - 65 - me.lane);
    __syncwarp();
    for (int chunk = 0; chunk < min(32, left); chunk += kChunk) {
      const int end = left - chunk;
      UNROLL for (int j = 0; j < kChunk; ++j) {
        const TileSplat s = memory.batch[chunk + j];
        float2 d_weight = {};
        if (kRare && f.d_weights.data && j < end) {
          d_weight = f.d_weights.as<float2>()[int64_t(start + end - 1 - j) * 32 + me.lane];
        }
        float raw[2], w[2], q[2];
        me.alphas(s, raw);
        UNROLL for (int p = 0; p < 2; ++p) {
          const float alpha = raw[p] > kMinAlpha && end - reach[p] <= j ? fminf(raw[p], kMaxAlpha) : 0.0f;
          transmittance[p] /= 1.0f - alpha;
          w[p] = alpha * transmittance[p];
          float gain = kRare ? fmaf(s.depth, slopes[p].depth, p ? d_weight.y : d_weight.x) - slopes[p].behind
                             : -slopes[p].behind;
          gain = fmaf(s.color.x, slopes[p].color.x, gain), gain = fmaf(s.color.y, slopes[p].color.y, gain);
          gain = fmaf(s.color.z, slopes[p].color.z, gain);
          slopes[p].behind += alpha * gain;
          q[p] = raw[p] <= kMaxAlpha ? w[p] * gain : 0.0f;
        }
        memory.terms[j][me.lane] = {q[0], w[0], q[1], w[1]};
      }
      __syncwarp();
      sums.add_chunk(f, chunk, left);
      __syncwarp();
    }
    sums.finish_batch(f, left);
  }
}

template <class Sums>
auto kernel_for(const Frame& f) {
  return f.d_weights.data || f.d_depth.data ? blend_backward_kernel<Sums, true> : blend_backward_kernel<Sums, false>;
}

}  // namespace

const char* blend_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = f->tensor_cores ? kernel_for<TensorSums>(*f) : kernel_for<FloatSums>(*f);
    kernel<<<blocks_for(f->tiles, kTileWarps) + (f->dense ? kClearingBlocks : 0), kThreads, 0, stream>>>(*f);
    const Span<char> partials = {reinterpret_cast<char*>(f->partials.data), f->partials.bytes};
    const Span<char> sums = {reinterpret_cast<char*>(f->d_splats.data), f->d_splats.bytes};
    const SlotSum job = {partials, kGradientFloats, sums, false, false, kGradientFloats, 0, kGradientFloats};
    if (f->visible) sum_slots<float, 4>(*f, job, stream);
  });
}

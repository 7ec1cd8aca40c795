// The feature passes: products with the weights that the blend stored.
#include "features_float.cuh"
#include "features_tensor.cuh"
#include "sum_slots.cuh"

namespace {

constexpr int kPackThreads = 256;
constexpr int kPackLanes = 4;

// Four threads own a visible Gaussian. They cull it if a feature is not finite, and copy its features to the layout
// that the tensor cores read.
__global__ void __launch_bounds__(kPackThreads) pack_features_kernel(const Frame f) {
  const int owner = blockIdx.x * (kPackThreads / kPackLanes) + threadIdx.x / kPackLanes,
            part = threadIdx.x % kPackLanes;
  if (owner >= f.visible) return;
  const int row = f.visible_rows[owner], padded = padded_channels(f.channels);
  const float* features = f.features.at(int64_t(row) * f.channels, f.channels);
  const bool in_pairs = f.channels % 2 == 0 && is_aligned(f.features.data);
  bool finite = true;
#pragma unroll 4
  for (int first = 0; first < padded; first += kWarpChannels) {
    Pack<uint32_t, 4> packed;
    UNROLL for (int i = 0; i < 4; ++i) {
      const int channel = first + 2 * transposed_pair(4 * part + i);
      float2 pair = {};
      if (in_pairs && channel < f.channels) pair = __ldg(reinterpret_cast<const float2*>(features + channel));
      if (!in_pairs && channel < f.channels) pair.x = __ldg(features + channel);
      if (!in_pairs && channel + 1 < f.channels) pair.y = __ldg(features + channel + 1);
      finite &= is_finite(pair.x) && is_finite(pair.y);
      packed.values[i] = pack_bfloat16(pair.x, pair.y);
    }
    if (f.tensor_cores)
      f.packed_features.as<Pack<uint32_t, 4>>()[(int64_t(owner) * padded + first) / 8 + part] = packed;
  }
  if (!finite) cull_late(f, row);
}

}  // namespace

const char* pack_features(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const unsigned blocks = blocks_for(f->visible, kPackThreads / kPackLanes);
    if (blocks) pack_features_kernel<<<blocks, kPackThreads, 0, stream>>>(*f);
  });
}

const char* blend_features(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const int blocks = blocks_for(f->channels, f->tensor_cores ? kBlockChannels : kFloatChannels);
    if (f->tensor_cores) {
      tensor_forward_kernel<<<f->tiles * blocks, kTensorThreads, 0, stream>>>(*f, blocks);
    } else {
      float_forward_kernel<<<f->tiles * blocks, kFloatChannels, 0, stream>>>(*f, blocks);
    }
  });
}

// One run of channels at a time, so that the slots' memory does not grow with D.
const char* blend_features_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const int most = f->tensor_cores ? kBlockChannels : kFloatChannels;
    for (int first = 0; first < f->channels && f->visible; first += most) {
      const int count = min(most, f->channels - first), width = padded_channels(count);
      const SlotSum job = {f->feature_partials, width, f->d_features, bool(f->d_features_is_bfloat16), bool(f->dense),
                           f->channels, first, count};
      if (f->tensor_cores) {
        tensor_backward_kernel<<<f->tiles, kTensorThreads, 0, stream>>>(*f, first, width);
        (count <= 32 ? sum_slots<bfloat16, 4> : sum_slots<bfloat16, 16>)(*f, job, stream);
      } else {
        float_backward_kernel<<<f->tiles, kFloatChannels, 0, stream>>>(*f, first, width);
        sum_slots<float, 16>(*f, job, stream);
      }
    }
  });
}

const char* weights_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) { weights_backward_kernel<<<f->tiles, kTilePixels, 0, stream>>>(*f); });
}

// The features' gradient. On tensor cores it is W dMap for each patch, with W the [parts, 256] weights.
#include "features_float.cuh"
#include "patch_gradient.cuh"
#include "sum_parts.cuh"

namespace {

// Where shared memory holds no third block, the two may have more registers.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ / 100 == 9 || __CUDA_ARCH__ / 100 == 10
constexpr int kResidentBlocks = 3;
#else
constexpr int kResidentBlocks = 2;
#endif

// A block owns a batch and up to 128 channels of the run, and a warp 32 of the channels, whose gradient over the patch
// stays in its registers. Shared memory holds the batch's hits, and a ring of stages, each the weights of 16 parts.
template <class Source>
__global__ void __launch_bounds__(kTensorThreads, kResidentBlocks)
    tensor_backward_kernel(const Frame f, int first_channel, int width, int channel_blocks) {
  await_earlier_kernels();
  constexpr int kStages = 4, kStageParts = 16, kPatchPixels = kPatchTiles * kTilePixels;
  __shared__ PartHits hits[kBatchParts];
  __shared__ union {
    CellWindows windows[kTensorThreads / 32];  // until the ring starts
    uint16_t weights[kStages][kStageParts][kPatchPixels + kRowPadding / 2];
  } memory;
  const Batch batch = f.batch_parts.as<Batch>()[blockIdx.x / channel_blocks];
  const int lane = threadIdx.x % 32, warp = warp_index();
  const int warp_channel = blockIdx.x % channel_blocks * blockDim.x + warp * kWarpChannels;
  for (int i = threadIdx.x; i < batch.count; i += blockDim.x) {
    copy_async(&hits[i], f.part_hits.as<uint4>(), batch.first + i, true);
  }
  commit_copies();
  PatchGradient b;
  if (warp_channel < width) Source::load(f, batch, first_channel + warp_channel, memory.windows[warp], b);
  wait_for_copies<0>();

  const auto start_copy = [&](int stage) {  // eight threads copy one part
    const int parts = min(kStageParts, batch.count - stage * kStageParts), piece = threadIdx.x % 8;
#pragma unroll 1
    for (int part = threadIdx.x / 8; part < parts; part += blockDim.x / 8) {
      const PartHits own = hits[stage * kStageParts + part];
      UNROLL for (int t = 0; t < kPatchTiles; ++t) {
        copy_async(&memory.weights[stage % kStages][part][t * kTilePixels + 8 * piece], f.weights.as<uint4>(),
                   8 * int64_t(own.values[t]) + piece, own.values[t] >= 0);
      }
    }
    commit_copies();
  };
  UNROLL for (int stage = 0; stage < kStages - 1; ++stage) start_copy(stage);

  for (int stage = 0; stage * kStageParts < batch.count; ++stage) {
    wait_for_copies<kStages - 2>();
    start_copy(stage + kStages - 1);
    if (warp_channel >= width) continue;
    float sums[2][8] = {}, values[8];
    UNROLL for (int pixel = 0; pixel < kPatchPixels; pixel += 16) {
      const auto* rows = &b[pixel / kTilePixels][pixel % kTilePixels / kTileSide];
      uint32_t a[4];
      load_matrices(&memory.weights[stage % kStages][lane % 16][pixel + lane / 16 * 8], a);
      UNROLL for (int n = 0; n < 4; ++n) multiply_add(a, rows[0][n], rows[1][n], sums, n);
    }
    UNROLL for (int h = 0; h < 2; ++h) {
      const int part = stage * kStageParts + 8 * h + lane / 4;
      const int64_t place = int64_t(batch.first + part) * (width / 8) + (warp_channel / 8 + lane % 4);
      in_channel_order(sums[h], values);
      if (part < batch.count) f.feature_partials.as<uint4>()[place] = pack_bfloat16(values);
    }
  }
}

template <class T>
auto map_kernel_for(const Frame& f) {
  const bool in_pieces = f.map_strides[2] == 1 && (f.channels | f.map_strides[0] | f.map_strides[1]) % 8 == 0 &&
                         uintptr_t(f.feature_map.data) % 16 == 0;
  return in_pieces ? tensor_backward_kernel<FromMap<T, true>> : tensor_backward_kernel<FromMap<T, false>>;
}

void tensor_backward(const Frame& f, const SlotSum& job, cudaStream_t stream) {
  const auto kernel = f.x_taps.count      ? tensor_backward_kernel<FromCells>
                      : f.map_is_bfloat16 ? map_kernel_for<bfloat16>(f)
                                          : map_kernel_for<float>(f);
  const int blocks = blocks_for(job.width, kBlockChannels), warps = blocks_for(job.width, blocks * kWarpChannels);
  enqueue(kernel, f.batches * blocks, 32 * warps, stream, f, job.first, job.width, blocks);
  (job.count <= 32 ? sum_parts<4> : job.count <= 64 ? sum_parts<8> : sum_parts<16>)(f, job, stream);
}

}  // namespace

const char* list_parts(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    cudaMemsetAsync(f->part_counts.data, 0, f->part_counts.bytes, stream);
    if (f->slots) cudaMemsetAsync(f->slot_parts.data, 0xFF, f->slots * sizeof(int), stream);
    const dim3 patches(blocks_for(f->tiles_x, kPatchSide), blocks_for(f->tiles / f->tiles_x, kPatchSide));
    enqueue(list_parts_kernel, patches, kListThreads, stream, *f);
  });
}

const char* blend_features_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    for (int first = 0; first < f->channels && (f->tensor_cores ? f->parts : f->visible); first += f->run_channels) {
      const int count = min(f->run_channels, f->channels - first);
      const int width = blocks_for(count, kWarpChannels) * kWarpChannels;
      const SlotSum job = {f->feature_partials, width, f->d_features, bool(f->d_features_is_bfloat16),
                           f->dense || f->adds_to_rows, f->channels, first, count, bool(f->adds_to_rows)};
      if (f->tensor_cores) {
        tensor_backward(*f, job, stream);
      } else {
        enqueue(float_backward_kernel, f->tiles, kFloatChannels, stream, *f, first, width);
        sum_slots(*f, job, stream);
      }
    }
  });
}

const char* weights_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) { enqueue(weights_backward_kernel, f->tiles, kTilePixels, stream, *f); });
}

// L1 behind a linear decoder, with the gradients of the latents and of the decoder. The decoded map stays in registers;
// only the signs of its errors reach memory, in two bits each: the first two of a bfloat16 that is 2, -2 or 0.
#include "../shared/constants.h"
#include "launch.cuh"
#include "pieces.cuh"
#include "tensor_cores.cuh"

namespace {

constexpr int kThreads = 128;
constexpr int kWarps = kThreads / 32;
constexpr int kRun = 32;  // channels
constexpr int kRowBlocks = kDecodedBlockCells / kWarps / 16;
constexpr uint32_t kSignBits = 0xC000C000u;

__host__ INLINE int runs_of(const DecodedLoss& l) { return (l.channels + kRun - 1) / kRun; }

// A product leaves a thread two neighbouring columns of each 8. With each run's pairs transposed, 4 x 4, those are 8
// neighbouring channels, which move as one piece.
INLINE int transposed_pairs(int index) { return (index & ~30) | (index & 6) << 2 | (index >> 2 & 6); }

INLINE uint32_t signs_of(float low, float high) {
  const uint32_t pair = pack_bfloat16(low, high), not_zero = (pair & 0x7FFF7FFFu) + 0x7FFF7FFFu;
  return (pair & 0x80008000u) | (not_zero >> 1 & 0x40004000u);
}

// A thread owns a pair of the weight. It is stored in blocks of 16 x 16, each as four matrices, which go across first.
template <int kDim>
__global__ void __launch_bounds__(kThreads) pack_decoder_kernel(const DecodedLoss l) {
  static_assert(kThreads == 16 * 16 / 2);
  const int matrix = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int channel = transposed_pairs(blockIdx.x / (kDim / 16) * 16 + matrix / 2 * 8 + lane / 4);
  const int column = transposed_pairs(blockIdx.x % (kDim / 16) * 16 + matrix % 2 * 8 + lane % 4 * 2);
  const int place = channel * l.dim + column;
  l.packed_weight[blockIdx.x * kThreads + threadIdx.x] =
      channel < l.channels && column < l.dim ? pack_bfloat16(l.weight[place], l.weight[place + 1]) : 0;
}

// A block owns 128 cells and a warp 32, whose latents and their gradient stay in its registers. Shared memory holds a
// ring of stages, each the weight and the targets of a run of channels.
template <int kDim>
__global__ void __launch_bounds__(kThreads, 2) decode_kernel(const DecodedLoss l) {
  constexpr int kStages = 3, kRowPieces = kDim / 8, kRows = 2 * kRowBlocks;
  __shared__ uint4 weights[kStages][kRun * kRowPieces];
  __shared__ uint4 targets[kStages][kRows][kThreads];  // each thread copies those that it reads
  const int lane = threadIdx.x % 32, warp = blockIdx.x * kWarps + threadIdx.x / 32, runs = runs_of(l);
  const int first_cell = warp * 16 * kRowBlocks + lane / 4;  // the thread's others follow at steps of 8
  // Registers are scarce, so each lane keeps the target's row of one cell, and the bias of one channel, for all.
  const int own_cell = warp * 16 * kRowBlocks + lane;
  const int own_row = own_cell >= l.cells ? -1 : l.target_rows.data ? l.target_rows[own_cell] : own_cell;
  const unsigned counting = __ballot_sync(kAllLanes, own_row >= 0) >> lane / 4;
  const auto counts = [&](int i) { return counting >> 8 * i & 1; };
  const auto bias_of = [&](int run) { return run * kRun + lane < l.channels ? l.bias[run * kRun + lane] : 0.0f; };

  const auto start_copy = [&](int run) {
    if (run < runs) {
      UNROLL for (int i = threadIdx.x, n = 0; n < kRun * kRowPieces / kThreads; ++n, i += kThreads) {
        copy_async(&weights[run % kStages][i], l.packed_weight.as<uint4>(), run * kRun * kRowPieces + i, true);
      }
      const int piece = 4 * run + lane % 4;
      UNROLL for (int i = 0; i < kRows; ++i) {
        const int64_t row = __shfl_sync(kAllLanes, own_row, 8 * i + lane / 4);
        copy_async(&targets[run % kStages][i][threadIdx.x], l.targets.as<uint4>(),
                   row * (l.channels >> 3) + piece, row >= 0 && piece < l.channels / 8);
      }
    }
    commit_copies();
  };
  UNROLL for (int run = 0; run < kStages - 1; ++run) start_copy(run);

  uint32_t latents[kRowBlocks][kDim / 16][4];
  UNROLL for (int i = 0; i < kRows; ++i) {
    UNROLL for (int k = 0, piece = lane % 4; k < kDim / 16; k += 2, piece += 4) {
      uint4 v = {};
      if (counts(i) && piece < l.dim / 8) v = l.latents.as<uint4>()[int64_t(first_cell + 8 * i) * (l.dim / 8) + piece];
      auto& to = latents[i / 2];
      to[k][i % 2] = v.x, to[k][2 + i % 2] = v.y, to[k + 1][i % 2] = v.z, to[k + 1][2 + i % 2] = v.w;
    }
  }

  float gradients[kRowBlocks][kDim / kRun][2][8] = {}, loss = 0.0f, next_bias = bias_of(0);
  for (int run = 0; run < runs; ++run) {
    const float biases = next_bias;
    next_bias = bias_of(run + 1);  // a load waits behind the copies even if it is cached
    wait_for_copies<kStages - 2>();
    start_copy(run + kStages - 1);
    uint32_t signs[kRowBlocks] = {};
#pragma unroll 1
    for (int half = 0; half < 2; ++half) {
      const uint4* weight = &weights[run % kStages][half * 16 * kRowPieces + lane];
      float bias[4], errors[kRowBlocks][2][4];
      UNROLL for (int c = 0; c < 4; ++c) bias[c] = __shfl_sync(kAllLanes, biases, lane % 4 * 8 + 4 * half + c);
      UNROLL for (int i = 0; i < kRows; ++i) {
        const auto target = reinterpret_cast<const Pack<__half, 4>*>(&targets[run % kStages][i][threadIdx.x])[half];
        UNROLL for (int c = 0; c < 4; ++c) {
          errors[i / 2][i % 2][c] = counts(i) ? bias[c] - float(target.values[c]) : 0.0f;
        }
      }
      uint32_t a[kRowBlocks][4], b[4];
      UNROLL for (int k = 0; k < kDim / 16; ++k) {
        load_matrices(weight + 32 * k, b);
        UNROLL for (int m = 0; m < kRowBlocks; ++m) {
          UNROLL for (int n = 0; n < 2; ++n) multiply_add(latents[m][k], b[2 * n], b[2 * n + 1], errors[m], n);
        }
      }
      UNROLL for (int m = 0; m < kRowBlocks; ++m) {
        UNROLL for (int i = 0; i < 4; ++i) {
          const float low = errors[m][i % 2][i / 2 * 2], high = errors[m][i % 2][i / 2 * 2 + 1];
          loss += fabsf(low) + fabsf(high);
          a[m][i] = signs_of(low, high), signs[m] |= a[m][i] >> 2 * (4 * half + i);
        }
      }
      UNROLL for (int j = 0; j < kDim / 16; ++j) {
        load_transposed(weight + 32 * j, b);
        UNROLL for (int m = 0; m < kRowBlocks; ++m) {
          UNROLL for (int n = 0; n < 2; ++n) multiply_add(a[m], b[n], b[2 + n], gradients[m][j / 2], j % 2 * 2 + n);
        }
      }
    }
    // A word holds eight matrices, and all are transposed at once for the decoder's gradient.
    UNROLL for (int m = 0; m < kRowBlocks; ++m) {
      l.signs[(int64_t(warp * kRowBlocks + m) * runs + run) * 32 + lane] = transposed(signs[m]);
    }
  }

  UNROLL for (int i = 0, cell = first_cell; i < kRows; ++i, cell += 8) {
    UNROLL for (int j = 0, piece = lane % 4; j < kDim / kRun; ++j, piece += 4) {
      float (&values)[8] = gradients[i / 2][j][i % 2];
      UNROLL for (int c = 0; c < 8; ++c) values[c] *= l.scale / 2;
      if (cell >= l.cells || piece >= l.dim / 8) break;
      l.d_latents.as<uint4>()[int64_t(cell) * (l.dim / 8) + piece] = pack_bfloat16(values);
    }
  }
  UNROLL for (int distance = 1; distance < 32; distance *= 2) loss += __shfl_xor_sync(kAllLanes, loss, distance);
  if (lane == 0) l.warp_sums[warp] = l.scale * loss;
}

// A block owns a slice of the cells, and a warp a run of channels. Shared memory holds a ring of stages, each the
// latents and the signs of 32 cells.
template <int kDim>
__global__ void __launch_bounds__(kThreads, 2) decoder_gradient_kernel(const DecodedLoss l) {
  constexpr int kStages = 4, kStageCells = 32, kRowPieces = kDim / 8;
  constexpr uint32_t kOnes = 0x3F803F80u;
  __shared__ uint4 latents[kStages][kStageCells][kRowPieces + 1];
  __shared__ alignas(16) uint32_t signs[kStages][kWarps][kStageCells / 16][32];
  const int lane = threadIdx.x % 32, warp = warp_index(), run = blockIdx.x * kWarps + warp, runs = runs_of(l);
  const int64_t all_stages = (l.cells + kStageCells - 1) / kStageCells;
  const int first = all_stages * blockIdx.y / kDecoderSlices, end = all_stages * (blockIdx.y + 1) / kDecoderSlices;

  const auto start_copy = [&](int stage) {
    if (stage < end) {
      UNROLL for (int i = threadIdx.x, n = 0; n < kStageCells * kRowPieces / kThreads; ++n, i += kThreads) {
        const int cell = stage * kStageCells + i / kRowPieces, piece = i % kRowPieces;
        copy_async(&latents[stage % kStages][i / kRowPieces][piece], l.latents.as<uint4>(),
                   int64_t(cell) * (l.dim / 8) + piece, cell < l.cells && piece < l.dim / 8);
      }
      if (lane < kStageCells / 2) {
        const int64_t row_block = stage * (kStageCells / 16) + lane / 8;
        copy_async(&signs[stage % kStages][warp][lane / 8][lane % 8 * 4], l.signs.as<uint4>(),
                   (row_block * runs + run) * 8 + lane % 8, run < runs);
      }
    }
    commit_copies();
  };
  UNROLL for (int i = 0; i < kStages - 1; ++i) start_copy(first + i);

  float d_weight[2][2][kDim / 4] = {}, d_bias[2][2][2] = {};
  for (int stage = first; stage < end; ++stage) {
    wait_for_copies<kStages - 2>();
    start_copy(stage + kStages - 1);
    UNROLL for (int k = 0; k < kStageCells / 16; ++k) {
      const uint32_t word = signs[stage % kStages][warp][k][lane];
      uint32_t a[2][4], b[4];
      UNROLL for (int m = 0; m < 2; ++m) {
        UNROLL for (int i = 0; i < 4; ++i) a[m][i] = word << 2 * (4 * m + i % 2 * 2 + i / 2) & kSignBits;
        multiply_add(a[m], kOnes, kOnes, d_bias[m], 0);
      }
      UNROLL for (int j = 0; j < kDim / 16; ++j) {
        load_transposed(&latents[stage % kStages][16 * k + lane % 16][2 * j + lane / 16], b);
        UNROLL for (int m = 0; m < 2; ++m) {
          UNROLL for (int n = 0; n < 2; ++n) multiply_add(a[m], b[2 * n], b[2 * n + 1], d_weight[m], 2 * j + n);
        }
      }
    }
  }

  const int64_t slice = int64_t(blockIdx.y) * l.channels * (l.dim + 1);
  const float scale = l.scale / 2;
  UNROLL for (int i = 0; i < 4; ++i) {
    const int channel = transposed_pairs(run * kRun + 8 * i + lane / 4);
    if (channel >= l.channels) continue;
    const float (&row)[kDim / 4] = d_weight[i / 2][i % 2];
    UNROLL for (int n = 0, column = lane % 4 * 2; n < kDim / 8; ++n, column += 8) {
      if (column >= l.dim) break;
      l.d_decoder.as<float2>()[(slice + channel * l.dim + column) / 2] = {scale * row[2 * n], scale * row[2 * n + 1]};
    }
    if (lane % 4 == 0) l.d_decoder[slice + l.channels * l.dim + channel] = scale * d_bias[i / 2][i % 2][0];
  }
}

template <int kDim>
void launch_all(const DecodedLoss& l, cudaStream_t stream) {
  const dim3 slices(blocks_for(runs_of(l), kWarps), kDecoderSlices);
  pack_decoder_kernel<kDim><<<runs_of(l) * kRun * kDim / 2 / kThreads, kThreads, 0, stream>>>(l);
  decode_kernel<kDim><<<blocks_for(l.cells, kDecodedBlockCells), kThreads, 0, stream>>>(l);
  decoder_gradient_kernel<kDim><<<slices, kThreads, 0, stream>>>(l);
}

}  // namespace

const char* decoded_loss(DecodedLoss* l, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    (l->dim <= kMostDecodedDim / 2 ? launch_all<kMostDecodedDim / 2> : launch_all<kMostDecodedDim>)(*l, stream);
  });
}

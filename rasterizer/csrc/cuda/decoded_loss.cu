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
constexpr int kDecodeThreads = kDecodedBlockCells / 16 * 32;
constexpr uint32_t kSignBits = 0xC000C000u;

__host__ INLINE int runs_of(const DecodedLoss& l) { return (l.channels + kRun - 1) / kRun; }
__host__ INLINE int cells_of(const DecodedLoss& l) { return l.latents.x.results * l.latents.y.results; }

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
  await_earlier_kernels();
  static_assert(kThreads == 16 * 16 / 2);
  const int matrix = threadIdx.x / 32, lane = threadIdx.x % 32;
  const int channel = transposed_pairs(blockIdx.x / (kDim / 16) * 16 + matrix / 2 * 8 + lane / 4);
  const int column = transposed_pairs(blockIdx.x % (kDim / 16) * 16 + matrix % 2 * 8 + lane % 4 * 2);
  const int dim = l.latents.channels, place = channel * dim + column;
  l.packed_weight[blockIdx.x * kThreads + threadIdx.x] =
      channel < l.channels && column < dim ? pack_bfloat16(l.weight[place], l.weight[place + 1]) : 0;
}

// Resamples a cell's latents from the map: every fourth piece of 8, from lane % 4 on. Nothing branches, so many
// loads are in flight.
template <int kPieces>
INLINE void resample_latents(const Resample& r, int cell, bool counts, uint4 (&pieces)[kPieces]) {
  const int row_pieces = r.channels / 8, first_piece = threadIdx.x % 4;
  const int x = cell % r.x.results, y = min(cell / r.x.results, r.y.results - 1);
  int64_t places[4];
  float weights[4];
  UNROLL for (int tap = 0; tap < 4; ++tap) {
    const int i = min(tap % 2, r.x.count - 1), j = min(tap / 2, r.y.count - 1);
    const int64_t row = min(r.y.firsts[y] + j, r.y.sources - 1);
    places[tap] = (row * r.x.sources + min(r.x.firsts[x] + i, r.x.sources - 1)) * row_pieces;
    weights[tap] = r.y.weights[y * r.y.count + j] * r.x.weights[x * r.x.count + i] * (counts && tap == 2 * j + i);
  }
  uint4 taps[kPieces][4];
  UNROLL for (int i = 0; i < 4 * kPieces; ++i) {
    taps[i / 4][i % 4] = __ldg(&r.source.as<uint4>()[places[i % 4] + min(first_piece + i / 4 * 4, row_pieces - 1)]);
  }
  UNROLL for (int p = 0; p < kPieces; ++p) {
    float sums[8] = {}, values[8];
    UNROLL for (int tap = 0; tap < 4; ++tap) {
      unpack_bfloat16(taps[p][tap], values);
      UNROLL for (int c = 0; c < 8; ++c) sums[c] += weights[tap] * values[c];
    }
    pieces[p] = pack_bfloat16(sums);
  }
}

// A warp owns 16 cells, whose latents and their gradient stay in its registers; a thread has those of two cells.
// Shared memory holds a ring of stages, each the weight and the targets of a run of channels.
template <int kDim>
__global__ void __launch_bounds__(kDecodeThreads, kDim > 128 ? 2 : 3) decode_kernel(const DecodedLoss l) {
  await_earlier_kernels();
  constexpr int kStages = 3, kRunPieces = kRun * kDim / 8;
  __shared__ uint4 weights[kStages][kRunPieces];
  __shared__ uint4 targets[kStages][2][kDecodeThreads];  // each thread copies those that it reads
  const int lane = threadIdx.x % 32, warp = (blockIdx.x * kDecodeThreads + threadIdx.x) / 32, runs = runs_of(l);
  const int cells[2] = {16 * warp + lane / 4, 16 * warp + lane / 4 + 8}, row_pieces = l.latents.channels / 8;
  int rows[2];
  UNROLL for (int h = 0; h < 2; ++h) {
    rows[h] = cells[h] >= cells_of(l) ? -1 : l.target_rows.data ? l.target_rows[cells[h]] : cells[h];
  }
  const auto bias_of = [&](int run) { return run * kRun + lane < l.channels ? l.bias[run * kRun + lane] : 0.0f; };

  const auto start_copy = [&](int run, int stage) {
    if (run < runs) {
      UNROLL for (int i = 0; i < kRunPieces; i += kDecodeThreads) {
        const int own = i + threadIdx.x;
        copy_async(&weights[stage][own], l.packed_weight.as<uint4>(), run * kRunPieces + own, true);
      }
      UNROLL for (int h = 0, piece = 4 * run + lane % 4; h < 2; ++h) {
        copy_async(&targets[stage][h][threadIdx.x], l.targets.as<uint4>(), int64_t(rows[h]) * (l.channels >> 3) + piece,
                   rows[h] >= 0 && piece < l.channels >> 3);
      }
    }
    commit_copies();
  };
  UNROLL for (int run = 0; run < kStages - 1; ++run) start_copy(run, run);

  // Where a cell does not count, its latents, its target and its bias are 0, and so is its error.
  uint4 latents[2][kDim / kRun];
  UNROLL for (int h = 0; h < 2; ++h) resample_latents(l.latents, cells[h], rows[h] >= 0, latents[h]);
  const auto store = [&](Span<uint4> to, int h, int p, uint4 values) {
    const int piece = 4 * p + lane % 4;
    if (cells[h] < cells_of(l) && piece < row_pieces) to[int64_t(cells[h]) * row_pieces + piece] = values;
  };
  UNROLL for (int h = 0; h < 2; ++h) {
    UNROLL for (int p = 0; p < kDim / kRun; ++p) store(l.latents.result.as<uint4>(), h, p, latents[h][p]);
  }

  float gradients[kDim / kRun][2][8] = {}, loss = 0.0f, next_bias = bias_of(0);
  for (int run = 0, stage = 0; run < runs; ++run, stage = stage + 1 < kStages ? stage + 1 : 0) {
    const float biases = next_bias;
    next_bias = bias_of(run + 1);  // a load waits behind the copies even if it is cached
    wait_for_copies<kStages - 2>();
    start_copy(run + kStages - 1, stage ? stage - 1 : kStages - 1);
    const uint4* weight = &weights[stage][lane];
    float errors[2][8];
    UNROLL for (int c = 0; c < 8; ++c) errors[0][c] = errors[1][c] = __shfl_sync(kAllLanes, biases, lane % 4 * 8 + c);
    UNROLL for (int h = 0; h < 2; ++h) {
      const auto target = bits_as<Pack<__half, 8>>(targets[stage][h][threadIdx.x]);
      UNROLL for (int c = 0; c < 8; ++c) errors[h][c] = errors[h][c] * float(rows[h] >= 0) - float(target.values[c]);
    }
    uint32_t a[2][4], b[4], signs = 0;
    UNROLL for (int k = 0; k < kDim / 16; ++k) {
      const uint4 &upper = latents[0][k / 2], &lower = latents[1][k / 2];
      const uint32_t own[2][4] = {{upper.x, lower.x, upper.y, lower.y}, {upper.z, lower.z, upper.w, lower.w}};
      UNROLL for (int half = 0; half < 2; ++half) {
        load_matrices(weight + 32 * (half * kDim / 16 + k), b);
        UNROLL for (int n = 0; n < 2; ++n) multiply_add(own[k % 2], b[2 * n], b[2 * n + 1], errors, 2 * half + n);
      }
    }
    UNROLL for (int i = 0; i < 8; ++i) {
      const float low = errors[i % 2][i / 2 * 2], high = errors[i % 2][i / 2 * 2 + 1];
      loss += fabsf(low) + fabsf(high);
      a[i / 4][i % 4] = signs_of(low, high), signs |= a[i / 4][i % 4] >> 2 * i;
    }
    // A word holds eight matrices, and all are transposed at once for the decoder's gradient.
    l.signs[(int64_t(warp) * runs + run) * 32 + lane] = transposed(signs);
    UNROLL for (int half = 0; half < 2; ++half) {
      UNROLL for (int j = 0; j < kDim / 16; ++j) {
        load_transposed(weight + 32 * (half * kDim / 16 + j), b);
        UNROLL for (int n = 0; n < 2; ++n) multiply_add(a[half], b[n], b[2 + n], gradients[j / 2], j % 2 * 2 + n);
      }
    }
  }

  UNROLL for (int h = 0; h < 2; ++h) {
    UNROLL for (int p = 0; p < kDim / kRun; ++p) {
      UNROLL for (int c = 0; c < 8; ++c) gradients[p][h][c] *= l.scale / 2;
      store(l.d_latents.as<uint4>(), h, p, pack_bfloat16(gradients[p][h]));
    }
  }
  UNROLL for (int distance = 1; distance < 32; distance *= 2) loss += __shfl_xor_sync(kAllLanes, loss, distance);
  if (lane == 0) l.warp_sums[warp] = l.scale * loss;
}

// A block owns a slice of the cells, and a warp a run of channels. Shared memory holds a ring of stages, each the
// latents and the signs of 32 cells.
template <int kDim>
__global__ void __launch_bounds__(kThreads, 2) decoder_gradient_kernel(const DecodedLoss l) {
  await_earlier_kernels();
  constexpr int kStages = kDim > 128 ? 3 : 4, kStageCells = 32, kRowPieces = kDim / 8;
  constexpr uint32_t kOnes = 0x3F803F80u;
  __shared__ uint4 latents[kStages][kStageCells][kRowPieces + 1];
  __shared__ alignas(16) uint32_t signs[kStages][kWarps][kStageCells / 16][32];
  const int lane = threadIdx.x % 32, warp = warp_index(), run = blockIdx.x * kWarps + warp, runs = runs_of(l);
  const int cells = cells_of(l), dim = l.latents.channels;
  const int64_t all_stages = (cells + kStageCells - 1) / kStageCells;
  const int first = all_stages * blockIdx.y / kDecoderSlices, end = all_stages * (blockIdx.y + 1) / kDecoderSlices;

  const auto start_copy = [&](int stage) {
    if (stage < end) {
      UNROLL for (int i = threadIdx.x, n = 0; n < kStageCells * kRowPieces / kThreads; ++n, i += kThreads) {
        const int cell = stage * kStageCells + i / kRowPieces, piece = i % kRowPieces;
        copy_async(&latents[stage % kStages][i / kRowPieces][piece], l.latents.result.as<uint4>(),
                   int64_t(cell) * (dim / 8) + piece, cell < cells && piece < dim / 8);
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

  const int64_t slice = int64_t(blockIdx.y) * l.channels * (dim + 1);
  const float scale = l.scale / 2;
  UNROLL for (int i = 0; i < 4; ++i) {
    const int channel = transposed_pairs(run * kRun + 8 * i + lane / 4);
    if (channel >= l.channels) continue;
    const float (&row)[kDim / 4] = d_weight[i / 2][i % 2];
    UNROLL for (int n = 0, column = lane % 4 * 2; n < kDim / 8; ++n, column += 8) {
      if (column >= dim) break;
      l.d_decoder.as<float2>()[(slice + channel * dim + column) / 2] = {scale * row[2 * n], scale * row[2 * n + 1]};
    }
    if (lane % 4 == 0) l.d_decoder[slice + l.channels * dim + channel] = scale * d_bias[i / 2][i % 2][0];
  }
}

template <int kDim>
void launch_all(const DecodedLoss& l, cudaStream_t stream) {
  const dim3 slices(blocks_for(runs_of(l), kWarps), kDecoderSlices);
  enqueue(pack_decoder_kernel<kDim>, runs_of(l) * kRun * kDim / 2 / kThreads, kThreads, stream, l);
  enqueue(decode_kernel<kDim>, blocks_for(cells_of(l), kDecodedBlockCells), kDecodeThreads, stream, l);
  enqueue(decoder_gradient_kernel<kDim>, slices, kThreads, stream, l);
}

}  // namespace

const char* decoded_loss(DecodedLoss* l, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    static_assert(kMostDecodedDim == 192);
    const int dim = l->latents.channels;
    (dim <= 64 ? launch_all<64> : dim <= 128 ? launch_all<128> : launch_all<192>)(*l, stream);
  });
}

// From a feature map to a teacher's cells and back, and the loss there.
#include <type_traits>

#include "../shared/feature_loss.h"
#include "launch.cuh"
#include "pieces.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kPer = 8;

// 8 channels on their way from memory. They stay words until they are used, so that no load waits for another.
template <class T, bool kInPieces>
struct Piece {
  using Words = Pack<uint32_t, kPer * sizeof(T) / 4>;
  Words words = {};

  // With kInPieces, `count` is at least 8 and the place is aligned.
  INLINE void load(Span<T> from, int64_t start, int count) {
    if (kInPieces) words = *reinterpret_cast<const Words*>(from.at(start, kPer));
    if (kInPieces) return;
    Pack<T, kPer> values = {};
    UNROLL for (int c = 0; c < kPer; ++c) {
      if (c < count) values.values[c] = from[start + c];
    }
    words = bits_as<Words>(values);
  }

  INLINE float operator[](int c) const {
    if constexpr (std::is_same_v<T, bfloat16>) {
      return bits_as<float>(c % 2 ? words.values[c / 2] & 0xFFFF0000u : words.values[c / 2] << 16);
    }
    return float(bits_as<Pack<T, kPer>>(words).values[c]);
  }
};

// 8 channels of one result. With kInPieces, 2 x 2 taps are in flight at a time.
template <class T, bool kInPieces>
INLINE void resample_piece(const Resample& r, int x, int y, int channel, float (&sums)[kPer]) {
  constexpr int kSide = kInPieces ? 2 : 1;
  const int64_t row_step = int64_t(r.x.sources) * r.channels;
  const int64_t first = r.y.firsts[y] * row_step + (r.x.firsts[x] * r.channels + channel);
  const auto weight_at = [](const Taps& taps, int result, int tap) {
    return tap < taps.count ? taps.weights[result * taps.count + tap] : 0.0f;
  };
  for (int top = 0; top < r.y.count; top += kSide) {
    for (int left = 0; left < r.x.count; left += kSide) {
      float weights[kSide * kSide];
      Piece<T, kInPieces> pieces[kSide * kSide];
      const int64_t corner = first + top * row_step + left * r.channels;
      UNROLL for (int tap = 0; tap < kSide * kSide; ++tap) {
        weights[tap] = weight_at(r.y, y, top + tap / kSide) * weight_at(r.x, x, left + tap % kSide);
        const int64_t place = corner + tap / kSide * row_step + tap % kSide * r.channels;
        if (weights[tap] != 0) pieces[tap].load(r.source.as<T>(), place, r.channels - channel);
      }
      UNROLL for (int tap = 0; tap < kSide * kSide; ++tap) {
        UNROLL for (int c = 0; c < kPer; ++c) sums[c] += weights[tap] * pieces[tap][c];
      }
    }
  }
}

// A thread owns 8 channels of one result pixel. Rows of blocks are rows of the result.
template <class T, bool kInPieces>
__global__ void __launch_bounds__(kThreads) resample_kernel(const Resample r) {
  await_earlier_kernels();
  const int pieces = (r.result_channels + kPer - 1) / kPer, index = blockIdx.x * kThreads + threadIdx.x;
  const int x = index / pieces, y = blockIdx.y, channel = index % pieces * kPer;
  if (x >= r.x.results) return;
  float sums[kPer] = {};
  if (channel < r.channels) resample_piece<T, kInPieces>(r, x, y, channel, sums);
  UNROLL for (int c = 0; c < kPer; ++c) sums[c] = channel + c == r.channels ? 1.0f : sums[c];
  const int64_t place = (int64_t(y) * r.x.results + x) * r.result_channels + channel;
  store_piece(sums, r.result.as<T>(), place, r.result_channels - channel);
}

// A block owns 16 cells of a row; a thread owns 8 channels at a time.
template <class T, bool kInPieces>
__global__ void __launch_bounds__(kThreads, 4) feature_loss_kernel(const FeatureLoss l) {
  await_earlier_kernels();
  const Resample& r = l.cells;
  const int pieces = (r.channels + kPer - 1) / kPer, first_x = blockIdx.x * kLossBlockCells, y = blockIdx.y;
  const int count = min(kLossBlockCells, r.x.results - first_x) * pieces;
  float loss = 0.0f;
  for (int index = threadIdx.x; index < count; index += kThreads) {
    const int x = first_x + index / pieces, channel = index % pieces * kPer, left = r.channels - channel;
    const int64_t cell = int64_t(y) * r.x.results + x, target = l.target_rows.data ? l.target_rows[cell] : cell;
    float values[kPer] = {};
    if (target >= 0) {
      Piece<__half, kInPieces> targets;
      targets.load(l.targets.as<__half>(), target * r.channels + channel, left);
      resample_piece<T, kInPieces>(r, x, y, channel, values);
      UNROLL for (int c = 0; c < kPer; ++c) values[c] = feature_gradient(l, values[c] - targets[c], loss);
    }
    store_piece(values, r.result.as<T>(), cell * r.channels + channel, left);
  }
  loss = block_sum<kThreads>(loss);
  if (threadIdx.x == 0) l.block_sums[y * gridDim.x + blockIdx.x] = l.scale * loss;
}

// Calls launch(T, whether all can be read in whole pieces).
template <class Launcher>
void by_layout(const Resample& r, const void* targets, Launcher launch) {
  const bool in_pieces = r.channels % kPer == 0 && (uintptr_t(r.source.data) | uintptr_t(targets)) % 16 == 0;
  const auto by_type = [&](auto whole) { r.is_bfloat16 ? launch(bfloat16(), whole) : launch(float(), whole); };
  in_pieces ? by_type(std::true_type()) : by_type(std::false_type());
}

}  // namespace

const char* resample(Resample* r, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const dim3 blocks(blocks_for(int64_t(r->x.results) * blocks_for(r->result_channels, kPer), kThreads), r->y.results);
    by_layout(*r, nullptr, [&](auto type, auto whole) {
      enqueue(resample_kernel<decltype(type), decltype(whole)::value>, blocks, kThreads, stream, *r);
    });
  });
}

const char* feature_loss(FeatureLoss* l, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const dim3 blocks(blocks_for(l->cells.x.results, kLossBlockCells), l->cells.y.results);
    by_layout(l->cells, l->targets.data, [&](auto type, auto whole) {
      enqueue(feature_loss_kernel<decltype(type), decltype(whole)::value>, blocks, kThreads, stream, *l);
    });
  });
}

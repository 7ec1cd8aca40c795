// L1 and SSIM against a photo, with the gradient, in two launches.
//
// A block owns 32 x 32 pixels of one colour channel. In each pass of a blur a thread owns a run of pixels along it, and
// the lanes lie across it. Shared memory holds the first pass's results. The slopes between the launches are stored
// column by column, so that every load and store of global memory has neighbouring lanes at neighbouring values.
#include "../shared/ssim.h"
#include "launch.cuh"

namespace {

constexpr int kSide = kSsimBlockSide, kMargin = 2 * kSsimRadius, kWide = kSide + kMargin;
constexpr int kFirstRun = 11, kFirstRuns = 3, kSecondRun = 8;
constexpr int kThreads = kSide * kSide / kSecondRun;
static_assert(kFirstRun * kFirstRuns >= kSide && kWide * kFirstRuns <= kThreads);

template <int kCount>
struct alignas(kCount == 4 ? 16 : 4) Planes {
  float values[kCount];
};

// Blurs a run, whose inputs start kSsimRadius before it.
template <int kRun, int kCount, class Input>
INLINE void blur_run(Input input, Planes<kCount> (&sums)[kRun]) {
  UNROLL for (int i = 0; i < kRun + kMargin; ++i) {
    const Planes<kCount> planes = input(i);
    UNROLL for (int r = 0; r < kRun; ++r) {
      UNROLL for (int k = 0; k < kCount; ++k) {
        if (i == r) sums[r].values[k] = ssim_tap(0) * planes.values[k];
        if (i > r && i - r < kSsimTaps) sums[r].values[k] += ssim_tap(i - r) * planes.values[k];
      }
    }
  }
}

// Where a thread's run lies in the block, in each pass.
INLINE int first_across() { return int(threadIdx.x % kWide) - kSsimRadius; }
INLINE int first_along() { return threadIdx.x / kWide * kFirstRun; }
INLINE int second_across() { return threadIdx.x % kSide; }
INLINE int second_along() { return threadIdx.x / kSide * kSecondRun; }

template <int kCount, class Input>
INLINE void blur(Input input, Planes<kCount> (&blurred)[kSecondRun]) {
  __shared__ Planes<kCount> halfway[kFirstRuns * kFirstRun][kWide + 1];
  if (threadIdx.x < kWide * kFirstRuns) {
    Planes<kCount> sums[kFirstRun];
    blur_run(input, sums);
    UNROLL for (int r = 0; r < kFirstRun; ++r) halfway[first_along() + r][first_across() + kSsimRadius] = sums[r];
  }
  __syncthreads();
  blur_run([&](int i) { return halfway[second_across()][second_along() + i]; }, blurred);
}

INLINE float* slopes_of(const PhotoLoss& l, int plane) {
  return l.slopes.at(int64_t(plane) * l.width * l.height, l.width * l.height);
}

// Thread k ends with the block's sum of value k.
template <int kCount>
INLINE float block_sums(float (&values)[kCount]) {
  __shared__ float by_warp[kThreads / 32][kCount];
  UNROLL for (int k = 0; k < kCount; ++k) {
    UNROLL for (int apart = 16; apart; apart /= 2) values[k] += __shfl_xor_sync(kAllLanes, values[k], apart);
    if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32][k] = values[k];
  }
  __syncthreads();
  float sum = 0.0f;
  UNROLL for (const auto& sums : by_warp) sum += sums[threadIdx.x % kCount];
  return sum;
}

// A block blurs down its columns, and then along its rows.
__global__ void __launch_bounds__(kThreads, 5) similarity_kernel(const PhotoLoss l) {
  await_earlier_kernels();
  enum { kAbsolute, kSimilarity, kSquared, kFitError, kFitResponse, kSums };
  const int channel = blockIdx.z, left = blockIdx.x * kSide, top = blockIdx.y * kSide;
  PixelPair pairs[kFirstRun + kMargin];
  load_pairs(l, channel, left + first_across(), top + first_along() - kSsimRadius, pairs);
  float sums[kSums] = {};
  const int owned = unsigned(first_across()) < kSide ? kSide - first_along() : 0;  // of the run's pixels
  UNROLL for (int r = 0; r < kFirstRun; ++r) {
    const float error = r < owned ? pairs[kSsimRadius + r].image - pairs[kSsimRadius + r].photo : 0.0f;
    sums[kAbsolute] += fabsf(error), sums[kSquared] += error * error;
  }
  if (l.exposure_sums.data) {
    UNROLL for (int r = 0; r < kFirstRun; ++r) {
      const ExposureFit fit = exposure_fit(pairs[kSsimRadius + r].image, pairs[kSsimRadius + r].photo);
      if (r < owned) sums[kFitError] += fit.error, sums[kFitResponse] += fit.response;
    }
  }

  Planes<4> means[kSecondRun];
  blur(
      [&](int i) {
        const float image = pairs[i].image, photo = pairs[i].photo;
        return Planes<4>{{image, photo, image * image + photo * photo, image * photo}};
      },
      means);
  const int x = left + second_along(), y = top + second_across();
  UNROLL for (int r = 0; r < kSecondRun; ++r) {
    const auto& [image, photo, squares, product] = means[r].values;
    const Similarity s = similarity(image, photo, squares, product);
    if (x + r >= l.width || y >= l.height) continue;
    const float slopes[3] = {s.d_mean, s.d_squares, s.d_product};
    UNROLL for (int k = 0; k < 3; ++k) slopes_of(l, 3 * channel + k)[(x + r) * l.height + y] = slopes[k];
    sums[kSimilarity] += s.value;
  }
  const float sum = block_sums(sums);
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x, k = threadIdx.x;
  if (k < kFitError) {
    l.block_sums[3 * block + k] = sum;
  } else if (k < kSums && l.exposure_sums.data) {
    atomicAdd(&l.exposure_sums.as<unsigned long long>()[2 * channel + k - kFitError], exposure_sum(l, sum));
  }
}

// A block blurs along its rows, and then down its columns. The first also adds up the loss. Blocks go in the reverse
// order, so that they begin with the slopes that are still in the cache.
__global__ void __launch_bounds__(kThreads, 5) photo_gradient_kernel(const PhotoLoss l) {
  await_earlier_kernels();
  const int channel = 2 - blockIdx.z, left = blockIdx.x * kSide, top = (gridDim.y - 1 - blockIdx.y) * kSide;
  const int column = left + first_along() - kSsimRadius, row = min(max(top + first_across(), 0), l.height - 1);
  Planes<3> given[kFirstRun + kMargin];  // loaded without a branch, so that all are on their way at once
  UNROLL for (int i = 0; i < kFirstRun + kMargin; ++i) {
    const unsigned place = min(max(column + i, 0), l.width - 1) * l.height + row;
    UNROLL for (int k = 0; k < 3; ++k) given[i].values[k] = slopes_of(l, 3 * channel + k)[place];
  }
  const unsigned width = row == top + first_across() ? l.width : 0;
  Planes<3> slopes[kSecondRun];
  blur([&](int i) { return column + i < width ? given[i] : Planes<3>{}; }, slopes);

  const int x = left + second_across(), y = top + second_along();
  PixelPair pairs[kSecondRun];
  load_pairs(l, channel, x, y, pairs);
  const int64_t first = (int64_t(channel) * l.height + y) * l.width + x;
  UNROLL for (int r = 0; r < kSecondRun; ++r) {
    const auto& [d_mean, d_squares, d_product] = slopes[r].values;
    const float gradient = photo_gradient(l, pairs[r], d_mean, d_squares, d_product);
    if (x < l.width && y + r < l.height) l.d_image[first + r * l.width] = gradient;
  }
  if (blockIdx.x || blockIdx.y || blockIdx.z) return;
  float sums[3] = {};
  for (int block = threadIdx.x; block < gridDim.x * gridDim.y * gridDim.z; block += kThreads) {
    UNROLL for (int k = 0; k < 3; ++k) sums[k] += l.block_sums[3 * block + k];
  }
  const float sum = block_sums(sums);
  const float similarities = __shfl_sync(kAllLanes, sum, 1), squares = __shfl_sync(kAllLanes, sum, 2);
  if (threadIdx.x == 0) store_totals(l, sum, similarities, squares);
}

}  // namespace

const char* photo_loss(PhotoLoss* l, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const dim3 blocks(blocks_for(l->width, kSide), blocks_for(l->height, kSide), 3);
    enqueue(similarity_kernel, blocks, kThreads, stream, *l);
    enqueue(photo_gradient_kernel, blocks, kThreads, stream, *l);
  });
}

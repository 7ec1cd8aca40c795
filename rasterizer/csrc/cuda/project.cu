// Gaussians to splats, and back.
#include "../shared/camera_sums.h"
#include "../shared/gaussian_backward.h"
#include "../shared/pose_backward.h"
#include "coefficient_rows.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kShadeThreads = 128;
constexpr int kSplatsPerSum = 4;  // for each thread, so that adding up across threads is the smaller part
constexpr int kVisibleBits = 30;  // one counter holds the slots above the visible Gaussians, so both rise together
constexpr uint64_t kVisibleMask = (1ull << kVisibleBits) - 1;

// Host memory that the device writes to.
struct Mailbox {
  uint64_t counters[3];
  int ready;
};

// Not a memset, which would end the overlap of launches.
__global__ void clear_kernel(const Frame f) {
  await_earlier_kernels();
  f.counters[threadIdx.x] = 0;
}

// A thread owns a Gaussian. A block claims the list places and slots of its visible ones with one atomic.
__global__ void __launch_bounds__(kThreads) project_kernel(const Frame f) {
  await_earlier_kernels();
  __shared__ uint64_t block_start;
  const int row = blockIdx.x * kThreads + threadIdx.x;
  for (int tile = row; tile < f.tiles; tile += gridDim.x * kThreads) f.tile_counts[tile] = 0;

  Splat s;
  const int radius = row < f.gaussians ? project_gaussian(f, row, s) : 0;
  uint64_t total;
  uint64_t place = block_prefix_sum<kThreads>(radius ? uint64_t(s.slot_count()) << kVisibleBits | 1 : 0, total);
  if (threadIdx.x == 0 && total) {
    block_start = add_to_counter(f, kPlaces, total);
    if ((block_start >> kVisibleBits) + (total >> kVisibleBits) > kMaxSlots) add_to_counter(f, kOverflow, 1);
  }
  __syncthreads();
  if (row >= f.gaussians) return;
  int visible_index = -1;
  if (radius) {
    place += block_start;
    visible_index = int(place & kVisibleMask);
    enlist(f, row, s, visible_index, int(place >> kVisibleBits));
    if (s.slot_count() > kSmallSlots) f.large_splats[add_to_counter(f, kLarge, 1)] = visible_index;
  }
  f.radii[row] = radius;
  f.visible_index[row] = visible_index;
}

// A thread owns a visible Gaussian. The counts go to the host first, which sizes the next buffers while this runs.
__global__ void __launch_bounds__(kShadeThreads) shade_kernel(const Frame f, volatile Mailbox* mailbox) {
  await_earlier_kernels();
  __shared__ CoefficientRows by_warp[kShadeThreads / 32];
  CoefficientRows& rows = by_warp[warp_index()];
  const int first = blockIdx.x * kShadeThreads + threadIdx.x, lane = threadIdx.x % 32;
  if (first == 0) {
    for (int i = 0; i < 3; ++i) mailbox->counters[i] = f.counters[i];
    __threadfence_system();
    mailbox->ready = 1;
  }
  const int visible = f.given_splats.data ? 0 : int(f.counters[kPlaces] & kVisibleMask);
  for (int i = first; i - lane < visible; i += gridDim.x * kShadeThreads) {
    const int row = i < visible ? f.visible_rows[i] : -1;
    if (CoefficientRows::suit(f)) {
      rows.start_loading(f, row), rows.finish_loading();
      if (row >= 0) shade(f, row, rows.own());
    } else if (row >= 0) {
      shade(f, row, coefficients_of(f, row));
    }
  }
}

// A thread owns a visible Gaussian. Shared memory holds its coefficients, and then their gradient.
__global__ void __launch_bounds__(kShadeThreads, 5) project_backward_kernel(const Frame f) {
  await_earlier_kernels();
  __shared__ CoefficientRows by_warp[kShadeThreads / 32];
  CoefficientRows& rows = by_warp[warp_index()];
  const int visible_index = blockIdx.x * kShadeThreads + threadIdx.x;
  const bool is_visible = visible_index < f.visible;
  if (!CoefficientRows::suit(f)) return is_visible ? gaussian_backward(f, visible_index) : void();
  const int row = is_visible ? f.touched_rows[visible_index] : -1, out = f.dense || row < 0 ? row : visible_index;
  rows.start_loading(f, row);
  GeometryGradient d;
  if (is_visible) gaussian_gradient(f, visible_index, d);
  rows.finish_loading();
  if (row >= 0) {
    float d_coefficients[kCoefficients];
    d.mean = d.mean + harmonics_gradient(f, row, rows.own(), d.color, d_coefficients);
    store_floats(d_coefficients, kCoefficients, rows.own());
    store_gradient(f, out, d);
  }
  rows.for_each_piece(out, kCoefficients, [&](int64_t to, int index, CoefficientRows::Piece piece) {
    f.d_colors.as<CoefficientRows::Piece>()[to * CoefficientRows::kPieces + index] = piece;
  });
}

// A thread owns a visible Gaussian.
__global__ void __launch_bounds__(kShadeThreads) pose_backward_kernel(const Frame f) {
  await_earlier_kernels();
  const int visible_index = blockIdx.x * kShadeThreads + threadIdx.x;
  if (visible_index < f.visible) gaussian_pose_backward(f, visible_index);
}

// A thread owns a few visible Gaussians. Shared memory holds every thread's sums, and then a thread owns one sum.
__global__ void __launch_bounds__(kShadeThreads) sum_camera_kernel(const Frame f) {
  await_earlier_kernels();
  __shared__ uint64_t by_thread[kCameraSums][kShadeThreads + 1];
  uint64_t sums[kCameraSums] = {};
  for (int i = blockIdx.x * kShadeThreads + threadIdx.x; i < f.visible; i += gridDim.x * kShadeThreads) {
    add_camera_sums(f, i, sums);
  }
  UNROLL for (int k = 0; k < kCameraSums; ++k) by_thread[k][threadIdx.x] = sums[k];
  __syncthreads();
  if (threadIdx.x >= kCameraSums) return;
  uint64_t total = 0;
  for (int thread = 0; thread < kShadeThreads; ++thread) total += by_thread[threadIdx.x][thread];
  atomicAdd(&f.camera_sums.as<unsigned long long>()[threadIdx.x], total);
}

struct ThreadMailbox {
  Mailbox* box = nullptr;
  ~ThreadMailbox() { cudaFreeHost(box); }
};

}  // namespace

const char* project(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    thread_local ThreadMailbox owned;
    if (!owned.box && cudaHostAlloc(&owned.box, sizeof(Mailbox), cudaHostAllocPortable) != cudaSuccess) return;
    volatile Mailbox* mailbox = owned.box;
    mailbox->ready = 0;
    enqueue(clear_kernel, 1, kCounters, stream, *f);
    enqueue(project_kernel, blocks_for(max(f->gaussians, f->tiles), kThreads), kThreads, stream, *f);
    enqueue(shade_kernel, blocks_for(f->gaussians / 4 + 1, kShadeThreads), kShadeThreads, stream, *f, mailbox);
    // The stream is asked now and then, so that a failed kernel cannot leave this waiting.
    for (unsigned spins = 1; !mailbox->ready; ++spins) {
      if (spins % (1 << 20) == 0 && cudaStreamQuery(stream) != cudaErrorNotReady) break;
    }
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    f->visible = int(mailbox->counters[kPlaces] & kVisibleMask);
    f->large = int(mailbox->counters[kLarge]);
    f->slots = mailbox->counters[kOverflow] ? -1 : int64_t(mailbox->counters[kPlaces] >> kVisibleBits);
  });
}

const char* project_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    enqueue(project_backward_kernel, blocks_for(f->visible, kShadeThreads), kShadeThreads, stream, *f);
  });
}

const char* pose_backward(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    enqueue(pose_backward_kernel, blocks_for(f->visible, kShadeThreads), kShadeThreads, stream, *f);
  });
}

const char* sum_camera(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const unsigned blocks = blocks_for(f->visible, kShadeThreads * kSplatsPerSum);
    enqueue(sum_camera_kernel, blocks, kShadeThreads, stream, *f);
  });
}

// Adam over the chosen rows of all columns, in one launch. Means that follow their shapes go before, in another; or
// all five columns of a frame do, fused with the projection's backward.
#include "../shared/adam.h"
#include "../shared/gaussian_backward.h"
#include "coefficient_rows.cuh"
#include "pieces.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kBlockPieces = 2 * kThreads;
constexpr int kMaxColumns = sizeof(Adam::columns) / sizeof(AdamColumn);
constexpr int kGeometryThreads = 128;
enum GeometryColumn { kMeans, kQuats, kScales, kOpacities, kColors, kGeometryColumns };

struct Plan {
  unsigned block_ends[kMaxColumns];
  int block_rows[kMaxColumns];
  bool in_fours[kMaxColumns];
};

INLINE void count_dropped(const Adam& a, unsigned dropped) {
  if (dropped && a.dropped.data) atomicAdd(&a.dropped.as<unsigned long long>()[0], dropped);
}

// A row's kPer values from `index` on.
template <int kPer>
INLINE void update_piece(const Adam& a, const AdamColumn& column, int64_t row, int index, const float* gradient) {
  const int64_t row_start = row * column.width, place = (row_start + index) / kPer;
  auto values = column.values.as<Pack<float, kPer>>()[place];
  auto moments = column.moments.as<Pack<uint32_t, kPer>>()[place];
  unsigned dropped = 0;
  UNROLL for (int i = 0; i < kPer; ++i) dropped += !is_usable(gradient[i]);
  UNROLL for (int i = 0; i < kPer; ++i) {
    adam_update(a, adam_rate(column, index + i), column.second_correction, uint32_t(row_start) + index + i, gradient[i],
                values.values[i], moments.values[i]);
  }
  column.values.as<Pack<float, kPer>>()[place] = values;
  column.moments.as<Pack<uint32_t, kPer>>()[place] = moments;
  count_dropped(a, dropped);
}

template <int kPer>
INLINE void update_rows(const Adam& a, const AdamColumn& column, int first_visit, int visits) {
  const int pieces = column.width / kPer;
  for (int piece = threadIdx.x; piece < visits * pieces; piece += kThreads) {
    const AdamVisit visit = adam_visit(a, first_visit + piece / pieces);
    if (visit.value_row < 0) continue;
    const int index = piece % pieces * kPer;
    float gradient[kPer] = {};
    const int64_t gradient_place = (visit.gradient_row * column.width + index) / kPer;
    if (visit.gradient_row >= 0 && column.gradient_is_bfloat16) {
      const auto pack = column.gradient.as<Pack<bfloat16, kPer>>()[gradient_place];
      UNROLL for (int i = 0; i < kPer; ++i) gradient[i] = float(pack.values[i]);
    } else if (visit.gradient_row >= 0) {
      const auto pack = column.gradient.as<Pack<float, kPer>>()[gradient_place];
      UNROLL for (int i = 0; i < kPer; ++i) gradient[i] = pack.values[i];
    }
    update_piece<kPer>(a, column, visit.value_row, index, gradient);
  }
}

// A block owns some rows of one column; a thread owns four values at a time where the width allows it.
__global__ void __launch_bounds__(kThreads)
    adam_kernel(const __grid_constant__ Adam a, const __grid_constant__ Plan plan) {
  await_earlier_kernels();
  int c = 0;
  while (blockIdx.x >= plan.block_ends[c]) ++c;
  const int first_visit = (blockIdx.x - (c ? plan.block_ends[c - 1] : 0)) * plan.block_rows[c];
  const int visits = min(plan.block_rows[c], a.rows - first_visit);
  plan.in_fours[c] ? update_rows<4>(a, a.columns[c], first_visit, visits)
                   : update_rows<1>(a, a.columns[c], first_visit, visits);
}

// A thread owns a row.
__global__ void __launch_bounds__(kThreads) means_adam_kernel(const __grid_constant__ Adam a) {
  await_earlier_kernels();
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const AdamVisit visit = index < a.rows ? adam_visit(a, index) : AdamVisit{-1, -1};
  if (visit.value_row >= 0) count_dropped(a, step_along_axes(a, a.columns[a.means_column], visit));
}

INLINE void update_vec3(const Adam& a, const AdamColumn& column, int row, Vec3 given) {
  const float gradient[3] = {given.x, given.y, given.z};
  UNROLL for (int i = 0; i < 3; ++i) update_piece<1>(a, column, row, i, gradient + i);
}

// The moments are wanted only after the gradient, which takes long enough for them to reach the cache.
INLINE void prefetch_moments(const Adam& a, int64_t row, int coefficients) {
  const auto prefetch = [&](const AdamColumn& column, int index) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(&column.moments[row * column.width + index]));
  };
  UNROLL for (int c = 0; c < kColors; ++c) prefetch(a.columns[c], 0);
  for (int index = 0; index < coefficients; index += 16) prefetch(a.columns[kColors], index);
}

// A thread owns a visible Gaussian, from its splat's gradient to its new values. Shared memory holds its
// coefficients, and then their gradient. Those of a degree that is not yet in use have none, and are left alone.
__global__ void __launch_bounds__(kGeometryThreads, 5)
    geometry_adam_kernel(const __grid_constant__ Frame f, const __grid_constant__ Adam a) {
  await_earlier_kernels();
  __shared__ CoefficientRows by_warp[kGeometryThreads / 32];
  CoefficientRows& rows = by_warp[warp_index()];
  const int visible_index = blockIdx.x * kGeometryThreads + threadIdx.x;
  const int row = visible_index < f.visible ? int(adam_visit(a, visible_index).value_row) : -1;
  rows.start_loading(f, row);
  if (row >= 0) prefetch_moments(a, row, 3 * f.sh_used);
  GeometryGradient d;
  if (visible_index < f.visible) gaussian_gradient(f, visible_index, d);
  rows.finish_loading();
  if (row >= 0) {
    float d_coefficients[kCoefficients];
    d.mean = d.mean + harmonics_gradient(f, row, rows.own(), d.color, d_coefficients);
    store_floats(d_coefficients, kCoefficients, rows.own());
    if (a.quats.data) {
      count_dropped(a, step_along_axes(a, a.columns[kMeans], row, d.mean));
    } else {
      update_vec3(a, a.columns[kMeans], row, d.mean);
    }
    update_piece<4>(a, a.columns[kQuats], row, 0, d.quat);
    update_vec3(a, a.columns[kScales], row, d.scales);
    update_piece<1>(a, a.columns[kOpacities], row, 0, &d.opacity);
  }
  rows.for_each_piece<2>(row, 3 * f.sh_used, [&](int64_t owner, int index, CoefficientRows::Piece gradient) {
    update_piece<4>(a, a.columns[kColors], owner, 4 * index, gradient.values);
  });
}

}  // namespace

const char* adam(Adam* a, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    Plan plan = {};
    unsigned blocks = 0;
    for (int c = 0; c < a->column_count; ++c) {
      const AdamColumn& column = a->columns[c];
      const uintptr_t addresses = uintptr_t(column.values.data) | uintptr_t(column.moments.data) |
                                  uintptr_t(column.gradient.data);
      plan.in_fours[c] = column.width % 4 == 0 && addresses % 16 == 0;
      plan.block_rows[c] = max(1, kBlockPieces / (column.width / (plan.in_fours[c] ? 4 : 1)));
      const bool goes_before = a->frame ? c < kGeometryColumns : a->quats.data && c == a->means_column;
      plan.block_ends[c] = blocks += goes_before ? 0 : blocks_for(a->rows, plan.block_rows[c]);
    }
    if (const Frame* f = static_cast<const Frame*>(a->frame)) {
      enqueue(geometry_adam_kernel, blocks_for(f->visible, kGeometryThreads), kGeometryThreads, stream, *f, *a);
    } else if (a->quats.data && a->rows) {
      enqueue(means_adam_kernel, blocks_for(a->rows, kThreads), kThreads, stream, *a);
    }
    enqueue(adam_kernel, blocks, kThreads, stream, *a, plan);
  });
}

// Adam over the chosen rows of all columns, in one launch. Means that follow their shapes go before, in another.
#include "../shared/adam.h"
#include "launch.cuh"
#include "pieces.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kBlockPieces = 2 * kThreads;
constexpr int kMaxColumns = sizeof(Adam::columns) / sizeof(AdamColumn);

struct Plan {
  unsigned block_ends[kMaxColumns];
  int block_rows[kMaxColumns];
  bool in_fours[kMaxColumns];
};

template <int kPer>
INLINE void update_rows(const Adam& a, const AdamColumn& column, int first_visit, int visits) {
  const int pieces = column.width / kPer;
  for (int piece = threadIdx.x; piece < visits * pieces; piece += kThreads) {
    const AdamVisit visit = adam_visit(a, first_visit + piece / pieces);
    if (visit.value_row < 0) continue;
    const int index = piece % pieces * kPer;
    const int64_t row_start = visit.value_row * column.width, place = (row_start + index) / kPer;
    auto values = column.values.as<Pack<float, kPer>>()[place];
    auto moments = column.moments.as<Pack<uint32_t, kPer>>()[place];
    float gradient[kPer] = {};
    const int64_t gradient_place = (visit.gradient_row * column.width + index) / kPer;
    if (visit.gradient_row >= 0 && column.gradient_is_bfloat16) {
      const auto pack = column.gradient.as<Pack<bfloat16, kPer>>()[gradient_place];
      UNROLL for (int i = 0; i < kPer; ++i) gradient[i] = float(pack.values[i]);
    } else if (visit.gradient_row >= 0) {
      const auto pack = column.gradient.as<Pack<float, kPer>>()[gradient_place];
      UNROLL for (int i = 0; i < kPer; ++i) gradient[i] = pack.values[i];
    }
    unsigned dropped = 0;
    UNROLL for (int i = 0; i < kPer; ++i) dropped += !is_usable(gradient[i]);
    UNROLL for (int i = 0; i < kPer; ++i) {
      adam_update(a, adam_rate(column, index + i), column.second_correction, uint32_t(row_start) + index + i,
                  gradient[i], values.values[i], moments.values[i]);
    }
    column.values.as<Pack<float, kPer>>()[place] = values;
    column.moments.as<Pack<uint32_t, kPer>>()[place] = moments;
    if (dropped && a.dropped.data) atomicAdd(&a.dropped.as<unsigned long long>()[0], dropped);
  }
}

// A block owns some rows of one column; a thread owns four values at a time where the width allows it.
__global__ void __launch_bounds__(kThreads)
    adam_kernel(const __grid_constant__ Adam a, const __grid_constant__ Plan plan) {
  int c = 0;
  while (blockIdx.x >= plan.block_ends[c]) ++c;
  const int first_visit = (blockIdx.x - (c ? plan.block_ends[c - 1] : 0)) * plan.block_rows[c];
  const int visits = min(plan.block_rows[c], a.rows - first_visit);
  plan.in_fours[c] ? update_rows<4>(a, a.columns[c], first_visit, visits)
                   : update_rows<1>(a, a.columns[c], first_visit, visits);
}

// A thread owns a row.
__global__ void __launch_bounds__(kThreads) means_adam_kernel(const __grid_constant__ Adam a) {
  const int index = blockIdx.x * kThreads + threadIdx.x;
  const AdamVisit visit = index < a.rows ? adam_visit(a, index) : AdamVisit{-1, -1};
  const int dropped = visit.value_row < 0 ? 0 : step_along_axes(a, a.columns[a.means_column], visit);
  if (dropped && a.dropped.data) atomicAdd(&a.dropped.as<unsigned long long>()[0], dropped);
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
      const bool goes_before = a->quats.data && c == a->means_column;
      plan.block_ends[c] = blocks += goes_before ? 0 : blocks_for(a->rows, plan.block_rows[c]);
    }
    if (a->quats.data && a->rows) means_adam_kernel<<<blocks_for(a->rows, kThreads), kThreads, 0, stream>>>(*a);
    if (blocks) adam_kernel<<<blocks, kThreads, 0, stream>>>(*a, plan);
  });
}

// Adam over the chosen rows of all columns.
#include "../shared/adam.h"
#include "launch.h"

namespace {

constexpr int kBatch = 1024;

void count_dropped(const Adam& a, const float* gradients, int count) {
  int dropped = 0;
  for (int i = 0; i < count; ++i) dropped += !is_usable(gradients[i]);
  if (dropped && a.dropped.data) __atomic_fetch_add(&a.dropped[0], dropped, __ATOMIC_RELAXED);
}

// Narrow rows are gathered into a batch, so that they fill the vector lanes.
struct Batch {
  float values[kBatch], gradients[kBatch], rates[kBatch];
  uint32_t moments[kBatch];
  int64_t places[kBatch];
  int size = 0;

  void apply(const Adam& adam, const AdamColumn& column) {
    const Adam a = adam;
    const float correction = column.second_correction;
    VECTORISED for (int i = 0; i < size; ++i) {
      adam_update(a, rates[i], correction, uint32_t(places[i]), gradients[i], values[i], moments[i]);
    }
    for (int i = 0; i < size; ++i) column.values[places[i]] = values[i], column.moments[places[i]] = moments[i];
    count_dropped(a, gradients, size);
    size = 0;
  }
};

void update_narrow(const Adam& a, const AdamColumn& column, const AdamVisit* visits, int count) {
  Batch batch;
  for (const AdamVisit* visit = visits; visit < visits + count; ++visit) {
    for (int index = 0; index < column.width; ++index) {
      const int64_t place = batch.places[batch.size] = visit->value_row * column.width + index;
      batch.values[batch.size] = column.values[place], batch.moments[batch.size] = column.moments[place];
      batch.rates[batch.size] = adam_rate(column, index);
      batch.gradients[batch.size++] =
          visit->gradient_row < 0 ? 0.0f : column.gradient.as<float>()[visit->gradient_row * column.width + index];
    }
  }
  batch.apply(a, column);
}

void update_wide(const Adam a, const AdamColumn column, AdamVisit visit) {
  const int64_t start = visit.value_row * column.width;
  float* values = column.values.at(start, column.width);
  uint32_t* moments = column.moments.at(start, column.width);
  if (visit.gradient_row < 0) {
    VECTORISED for (int i = 0; i < column.width; ++i) {
      adam_update(a, adam_rate(column, i), column.second_correction, uint32_t(start) + i, 0.0f, values[i], moments[i]);
    }
    return;
  }
  const float* gradient = column.gradient.as<float>().at(visit.gradient_row * column.width, column.width);
  VECTORISED for (int i = 0; i < column.width; ++i) {
    adam_update(a, adam_rate(column, i), column.second_correction, uint32_t(start) + i, gradient[i], values[i],
                moments[i]);
  }
  count_dropped(a, gradient, column.width);
}

}  // namespace

const char* adam(Adam* a, Launch* launch) {
  constexpr int kNarrow = 8, kRows = kBatch / kNarrow;
  return run(launch, [&] {
    parallel_for(launch, (a->rows + kRows - 1) / kRows, 4, [&](int block) {
      AdamVisit visits[kRows];
      int count = 0;
      for (int i = block * kRows; i < std::min(a->rows, (block + 1) * kRows); ++i) {
        visits[count] = adam_visit(*a, i);
        count += visits[count].value_row >= 0;
      }
      const AdamColumn* shaped = a->quats.data ? a->columns + a->means_column : nullptr;
      int dropped = 0;
      for (int i = 0; i < count && shaped; ++i) dropped += step_along_axes(*a, *shaped, visits[i]);
      if (dropped && a->dropped.data) __atomic_fetch_add(&a->dropped[0], dropped, __ATOMIC_RELAXED);
      for (const AdamColumn* column = a->columns; column < a->columns + a->column_count; ++column) {
        if (column == shaped) continue;
        if (column->width <= kNarrow) update_narrow(*a, *column, visits, count);
        for (int i = 0; i < count && column->width > kNarrow; ++i) update_wide(*a, *column, visits[i]);
      }
    });
  });
}

// A warp's 32 rows of colour coefficients in shared memory. A thread works on its own row there, while neighbouring
// lanes move neighbouring values to and from global memory.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "../shared/harmonics.h"
#include "launch.cuh"

constexpr int kCoefficients = 3 * kMaxHarmonics;

struct CoefficientRows {
  using Piece = Pack<float, 4>;
  static constexpr int kPieces = kCoefficients / 4;
  Piece pieces[32][kPieces + 1];

  static INLINE bool suit(const Frame& f) { return f.sh_stored == kMaxHarmonics && is_aligned(f.colors.data); }

  INLINE float* own() { return pieces[threadIdx.x % 32][0].values; }

  // Calls visit(row, index, piece) for the first `count` values of each lane's `row`, unless that is -1.
  template <int kAtOnce = kPieces, class Visit>
  INLINE void for_each_piece(int row, int count, Visit visit) {
    __syncwarp();
#pragma unroll kAtOnce
    for (int i = 0; i < kPieces; ++i) {
      const unsigned place = 32 * i + threadIdx.x % 32, owner = place / kPieces, index = place % kPieces;
      const int owners_row = __shfl_sync(kAllLanes, row, owner);
      if (owners_row >= 0 && 4 * index < count) visit(int64_t(owners_row), index, pieces[owner][index]);
    }
  }

  INLINE void start_loading(const Frame& f, int row) {
    for_each_piece(row, 3 * f.sh_used, [&](int64_t from, int index, Piece& piece) {
      __pipeline_memcpy_async(&piece, &f.colors.as<Piece>()[from * kPieces + index], sizeof(Piece));
    });
    __pipeline_commit();
  }

  INLINE void finish_loading() { __pipeline_wait_prior(0), __syncwarp(); }
};

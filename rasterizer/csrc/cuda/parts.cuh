// Lists the parts of a view. There are about half as many as hits, and the features' backward is bound by the memory
// that it writes and reads for each.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kPatchSide = 2;  // in tiles
constexpr int kPatchTiles = kPatchSide * kPatchSide;
constexpr int kListThreads = 256;

using PartHits = Pack<int, kPatchTiles>;

struct alignas(16) Batch {
  int tile_x, tile_y, first, count;
};

// A block owns a patch, and a thread a few of its hits. In shared memory, a hash table by row brings a Gaussian's hits
// together, and the first of them lists the part. Lists too long for that go in pieces, which leaves a few Gaussians
// with two parts. The order of the parts may differ from call to call, which changes no sum.
__global__ void __launch_bounds__(kListThreads) list_parts_kernel(const Frame f) {
  await_earlier_kernels();
  constexpr int kOwned = 7, kCellBits = 11, kCells = 1 << kCellBits;
  constexpr int kPieceHits = kOwned * kListThreads - kPatchTiles;  // each tile's share is rounded
  static_assert(kOwned * kListThreads < kCells);
  using Members = Pack<int16_t, kPatchTiles>;  // a hit in each tile, counted through the piece, or -1
  __shared__ int cell_rows[kCells], first_part;
  __shared__ Members cell_members[kCells];
  const int left = kPatchSide * blockIdx.x, top = kPatchSide * blockIdx.y;
  int starts[kPatchTiles], lengths[kPatchTiles], total = 0;
  UNROLL for (int t = 0; t < kPatchTiles; ++t) {
    const int x = left + t % kPatchSide, tile = (top + t / kPatchSide) * f.tiles_x + x;
    const bool inside = x < f.tiles_x && tile < f.tiles;
    starts[t] = inside ? f.tile_starts[tile] : 0, total += lengths[t] = inside ? f.tile_hits[tile] : 0;
  }

  for (int pieces = (total + kPieceHits - 1) / kPieceHits; pieces; --pieces) {
    int offsets[kPatchTiles], ends[kPatchTiles], hits = 0;  // the piece's hit i is offsets[t] + i, below ends[t]
    UNROLL for (int t = 0; t < kPatchTiles; ++t) {
      const int share = lengths[t] / pieces;
      offsets[t] = starts[t] - hits, ends[t] = hits += share;
      starts[t] += share, lengths[t] -= share;
    }
    int rows[kOwned], slots[kOwned], tiles[kOwned] = {}, cells[kOwned];
    UNROLL for (int i = 0, index = threadIdx.x; i < kOwned; ++i, index += kListThreads) {
      int hit = offsets[0] + index;
      UNROLL for (int t = 1; t < kPatchTiles; ++t) {
        if (index >= ends[t - 1]) tiles[i] = t, hit = offsets[t] + index;
      }
      rows[i] = index < hits ? f.hit_rows[hit] : -1, slots[i] = index < hits ? f.hit_slots[hit] : -1;
    }
    __syncthreads();
    UNROLL for (int i = 0; i < kCells; i += kListThreads) {
      cell_rows[i + threadIdx.x] = -1, cell_members[i + threadIdx.x] = {{-1, -1, -1, -1}};
    }
    __syncthreads();
    UNROLL for (int i = 0; i < kOwned; ++i) {
      if (rows[i] < 0) break;
      int& cell = cells[i] = rows[i] * 0x9E3779B1u >> (32 - kCellBits);
      for (;; cell = (cell + 1) % kCells) {
        const int held = atomicCAS(&cell_rows[cell], -1, rows[i]);
        if (held < 0 || held == rows[i]) break;
      }
      cell_members[cell].values[tiles[i]] = i * kListThreads + threadIdx.x;
    }
    __syncthreads();
    unsigned leads = 0;
    UNROLL for (int i = 0; i < kOwned; ++i) {
      if (rows[i] < 0) break;
      const Members members = cell_members[cells[i]];
      bool is_first = true;
      UNROLL for (int t = 0; t < kPatchTiles - 1; ++t) is_first &= t >= tiles[i] || members.values[t] < 0;
      leads |= is_first << i;
    }

    int count;
    int part = block_prefix_sum<kListThreads>(__popc(leads), count);
    if (threadIdx.x == 0) {
      const int batches = (count + kBatchParts - 1) / kBatchParts, each = (count + batches - 1) / batches;
      const uint64_t before = atomicAdd(&f.part_counts.as<unsigned long long>()[0], uint64_t(batches) << 32 | count);
      first_part = int(uint32_t(before));
      for (int i = 0; i < batches; ++i) {
        f.batch_parts.as<Batch>()[(before >> 32) + i] = {left, top, first_part + i * each, min(each, count - i * each)};
      }
    }
    __syncthreads();
    part += first_part;
    UNROLL for (int i = 0; i < kOwned; ++i) {
      if (!(leads >> i & 1)) continue;
      f.slot_parts[slots[i]] = part;
      const Members members = cell_members[cells[i]];
      PartHits own;
      UNROLL for (int t = 0; t < kPatchTiles; ++t) {
        own.values[t] = members.values[t] < 0 ? -1 : offsets[t] + members.values[t];
      }
      f.part_hits.as<PartHits>()[part++] = own;
    }
  }
}

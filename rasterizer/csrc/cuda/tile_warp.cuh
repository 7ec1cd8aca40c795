// What the blend and its backward share.
//
// A warp owns a tile, and a lane two neighbouring pixels of one row. A few tiles have lists ten times the usual length,
// and one warp would still be at such a list when all others are done. So the long ones go to a *team*, the four warps
// of a block, which take groups of 8 splats in turn. Each works out what its group does to the light, they tell each
// other through shared memory, and each then knows the state that its own group starts from.
#pragma once

#include "../shared/splat.h"
#include "launch.cuh"

constexpr int kBlockWarps = 4;
constexpr int kTileThreads = 32 * kBlockWarps;

// Enough for any number of long lists; the spare blocks end at once.
inline unsigned tile_blocks(const Frame& f) {
  return blocks_for(f.tiles, kBlockWarps) + unsigned(min(int64_t(f.tiles), f.slots / kLongList));
}

template <int kTeam>
struct TileLane {
  static constexpr int kRound = kGroup * kTeam,
                       kBatch = 32 * kTeam;  // splats that the team takes at once; loads at once
  int lane, rank, tile, tile_x, tile_y;
  float x, y;     // of its first pixel, within the tile
  int64_t pixel;  // the same, in the image
  bool inside[2];

  INLINE TileLane(const Frame& f, int place) : lane(threadIdx.x % 32), rank(kTeam > 1 ? warp_index() : 0) {
    tile = f.tile_order[place], tile_x = tile % f.tiles_x, tile_y = tile / f.tiles_x;
    const int column = 2 * lane % kTileSide, row = 2 * lane / kTileSide;
    const int image_x = tile_x * kTileSide + column, image_y = tile_y * kTileSide + row;
    x = column, y = row, pixel = int64_t(image_y) * f.width + image_x;
    UNROLL for (int p = 0; p < 2; ++p) inside[p] = image_x + p < f.width && image_y < f.height;
  }

  // Where the warp's splat number `own` lies in the team's batch.
  INLINE int place_of(int own) const { return own / kGroup * kRound + rank * kGroup + own % kGroup; }

  // Before the threshold and the clamp. The backward must get the same bits, so each rounding is spelled out.
  INLINE void alphas(const TileSplat& s, float (&alpha)[2]) const {
    const float v = fmaf(s.vy, y, s.v), height = fmaf(-v, v, s.log2_peak);
    const float u = fmaf(s.ux, x, fmaf(s.uy, y, s.u)), next_u = __fadd_rn(u, s.ux);
    alpha[0] = exp2f(fmaf(-u, u, height)), alpha[1] = exp2f(fmaf(-next_u, next_u, height));
  }
};

// Calls work(TileLane) for this warp's tile, if it has one. The first blocks are the teams.
template <class Work>
INLINE void for_own_tile(const Frame& f, int block, Work work) {
  const int teams = f.tile_order[f.tiles], place = teams + (block - teams) * kBlockWarps + warp_index();
  if (block < teams) {
    work(TileLane<kBlockWarps>(f, block));
  } else if (place < f.tiles) {
    work(TileLane<1>(f, place));
  }
}

// Fills the places of a batch that lie past the end of a list.
INLINE Splat splat_or_unseen(const Frame& f, int row) {
  Splat unseen = {};
  unseen.log2_peak = -100.0f;
  return row >= 0 ? f.splats[row] : unseen;
}

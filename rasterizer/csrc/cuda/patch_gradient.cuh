// A warp's 32 channels of the map's gradient over a patch, brought into registers as the second operand of a product.
// What lies outside the image or past the last channel meets a weight of zero, or is never used.
#pragma once

#include "parts.cuh"
#include "pieces.cuh"
#include "tensor_cores.cuh"

using PatchGradient = uint32_t[kPatchTiles][kTileSide][4];  // a matrix for each row of pixels and each product

// Shared memory of one warp: the cells that two tiles draw on.
using CellWindows = uint4[kPatchSide][kTileSide][kTileSide][kWarpChannels / 8];

// From a map with any strides; with kInPieces, 16 bytes at a time. Nothing branches, so many loads are in flight.
template <class T, bool kInPieces>
struct FromMap {
  static INLINE void load(const Frame& f, const Batch& batch, int first_channel, CellWindows&, PatchGradient& to) {
    const int lane = threadIdx.x % 32, channel = first_channel + lane % 4 * 8;
    const Span<T> map = f.feature_map.as<T>();
    UNROLL for (int i = 0; i < kPatchTiles * kTileSide; ++i) {
      const int t = i / kTileSide, row = i % kTileSide;
      const int x = min((batch.tile_x + t % kPatchSide) * kTileSide + lane / 4, f.width - 1);
      const int y = min((batch.tile_y + t / kPatchSide) * kTileSide + row, f.height - 1);
      const int64_t pixel = y * f.map_strides[0] + x * f.map_strides[1];
      Pack<T, 8> piece;
      if (kInPieces) piece = *reinterpret_cast<const Pack<T, 8>*>(map.at(pixel + min(channel, f.channels - 8), 8));
      UNROLL for (int c = 0; c < 8 && !kInPieces; ++c) {
        piece.values[c] = map[pixel + min(channel + c, f.channels - 1) * f.map_strides[2]];
      }
      UNROLL for (int n = 0; n < 4; ++n) {
        to[t][row][n] = transposed(pack_bfloat16(float(piece.values[n]), float(piece.values[4 + n])));
      }
    }
  }
};

// From contiguous bfloat16 cells. A row of a tile's pixels draws on 2 rows of 8 cells, which makes it one more product.
struct FromCells {
  struct PixelTaps {
    int first_cell;  // of the pixel's tile
    int place;       // of the pixel's first cell, counted from that one
    float weights[2];

    INLINE PixelTaps(const Taps& taps, int tile, int offset) {
      const int pixel = min(tile * kTileSide + offset, taps.results - 1);
      first_cell = taps.firsts[pixel & -kTileSide], place = taps.firsts[pixel] - first_cell;
      UNROLL for (int i = 0; i < 2; ++i) weights[i] = i < taps.count ? taps.weights[pixel * taps.count + i] : 0.0f;
    }
  };

  static INLINE void load(const Frame& f, const Batch& batch, int first_channel, CellWindows& windows,
                          PatchGradient& to) {
    const int lane = threadIdx.x % 32, channel = first_channel + lane % 4 * 8;
    const PixelTaps down(f.y_taps, batch.tile_y, lane % (kPatchSide * kTileSide));  // a lane keeps a row's for all

    // In each tile, a lane copies cell column lane / 4, and weighs columns lane % 4 and 4 more for pixel lane / 4.
    int copied_columns[kPatchSide];
    float column_weights[kPatchSide][2];
    UNROLL for (int side = 0; side < kPatchSide; ++side) {
      const PixelTaps across(f.x_taps, batch.tile_x + side, lane / 4);
      const int x = across.first_cell + lane / 4;
      copied_columns[side] = lane / 4 < f.x_taps.tile_sources && x < f.x_taps.sources && channel < f.channels ? x : -1;
      UNROLL for (int k = 0; k < 2; ++k) {
        const int tap = lane % 4 + 4 * k - across.place;
        column_weights[side][k] = tap == 0 ? across.weights[0] : tap == 1 ? across.weights[1] : 0.0f;
      }
    }
    const auto piece_in = [](int column, int piece) { return piece ^ (column & 2); };  // to meet every bank once

    UNROLL for (int half = 0; half < kPatchSide; ++half) {
      const int top = __shfl_sync(kAllLanes, down.first_cell, half * kTileSide);
      const int rows = min(f.y_taps.tile_sources, f.y_taps.sources - top);
      __syncwarp();
#pragma unroll 1
      for (int row = 0; row < kTileSide; ++row) {
        UNROLL for (int side = 0; side < kPatchSide; ++side) {
          const int64_t cell = int64_t(top + row) * f.x_taps.sources + copied_columns[side];
          copy_async(&windows[side][row][lane / 4][piece_in(lane / 4, lane % 4)], f.feature_map.as<uint4>(),
                     cell * (f.channels >> 3) + (channel >> 3), copied_columns[side] >= 0 && row < rows);
        }
      }
      commit_copies(), wait_for_own_copies<0>(), __syncwarp();

      UNROLL for (int row = 0; row < kTileSide; ++row) {
        const int upper = __shfl_sync(kAllLanes, down.place, half * kTileSide + row);
        const int lower = min(upper + 1, kTileSide - 1);
        const float upper_weight = __shfl_sync(kAllLanes, down.weights[0], half * kTileSide + row);
        const float lower_weight = __shfl_sync(kAllLanes, down.weights[1], half * kTileSide + row);
        UNROLL for (int side = 0; side < kPatchSide; ++side) {
          uint32_t cells[2][4], weights[2];
          UNROLL for (int k = 0, column = lane % 4; k < 2; ++k, column += 4) {
            const auto channels_in = [&](int cell_row) {
              const uint4& piece = windows[side][cell_row][column][piece_in(column, lane / 8)];
              return reinterpret_cast<const Pack<uint32_t, 2>*>(&piece)[lane / 4 % 2];
            };
            const Pack<uint32_t, 2> above = channels_in(upper), below = channels_in(lower);
            UNROLL for (int n = 0; n < 4; ++n) {
              const unsigned halves = n % 2 ? 0x7632 : 0x5410;
              cells[n / 2][2 * k + n % 2] = __byte_perm(above.values[n / 2], below.values[n / 2], halves);
            }
            const float weight = column_weights[side][k];
            weights[k] = pack_bfloat16(weight * upper_weight, weight * lower_weight);
          }
          UNROLL for (int m = 0; m < 2; ++m) {
            float pixels[2][2] = {};
            multiply_add(cells[m], weights[0], weights[1], pixels, 0);
            UNROLL for (int h = 0; h < 2; ++h) {
              to[half * kPatchSide + side][row][2 * m + h] = pack_bfloat16(pixels[h][0], pixels[h][1]);
            }
          }
        }
      }
    }
  }
};

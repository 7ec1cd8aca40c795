// Splats to one list per tile, front to back: a sort by depth, then a counting sort by tile that keeps the order.
#include "../shared/splat.h"
#include "launch.h"

namespace {

// A radix sort on the depth's bits. The keys arrive in row order, and ties stay in it.
std::vector<uint64_t> keys_front_to_back(const Frame& f) {
  std::vector<uint64_t> keys(f.visible), dealt(f.visible);
  for (int i = 0; i < f.visible; ++i) keys[i] = sort_key(f.splats[f.visible_rows[i]], f.visible_rows[i]);
  for (int shift = 32; shift < 64; shift += 11) {
    int starts[2049] = {};
    for (const uint64_t key : keys) ++starts[(key >> shift & 2047) + 1];
    for (int digit = 0; digit < 2048; ++digit) starts[digit + 1] += starts[digit];
    for (const uint64_t key : keys) dealt[starts[key >> shift & 2047]++] = key;
    keys.swap(dealt);
  }
  return keys;
}

}  // namespace

// Each thread takes one stretch of the depth order, and so fills one stretch of every tile's list.
const char* bin(Frame* frame, Launch* launch) {
  return run(launch, [&] {
    const Frame& f = *frame;
    const std::vector<uint64_t> keys = keys_front_to_back(f);
    const Span<int> tiles = f.spills.as<int>();  // of each slot, or -1
    const int parts = launch->threads;
    std::vector<int> cursors(int64_t(parts) * f.tiles);
    const auto splat_at = [&](size_t i) -> const Splat& {
      return f.splats[key_row(keys[std::min(i, keys.size() - 1)])];
    };
    const auto for_each_splat = [&](auto visit) {
      parallel_for(launch, parts, 1, [&](int64_t part) {
        for (int64_t i = part * f.visible / parts; i < (part + 1) * f.visible / parts; ++i) {
          __builtin_prefetch(&splat_at(i + 2 * kLookAhead));
          __builtin_prefetch(tiles.data + splat_at(i + kLookAhead).first_slot);
          visit(keys[i], splat_at(i), &cursors[part * f.tiles]);
        }
      });
    };

    for_each_splat([&](uint64_t, const Splat s, int* counts) {
      int64_t slot = s.first_slot;
      const bool narrow = s.tiles_wide == 1 || s.tiles_high == 1;  // such a box has no empty corner
      for (int y = s.tile_y; y < s.tile_y + s.tiles_high; ++y) {
        for (int x = s.tile_x; x < s.tile_x + s.tiles_wide; ++x, ++slot) {
          const bool reached = narrow || reaches_tile(f, s, x, y);
          tiles[slot] = reached ? y * f.tiles_x + x : -1;
          counts[y * f.tiles_x + x] += reached;
        }
      }
    });
    for (int tile = 0, start = 0; tile < f.tiles; ++tile) {
      f.tile_starts[tile] = start;
      for (int64_t part = 0; part < parts; ++part) start += std::exchange(cursors[part * f.tiles + tile], start);
      f.tile_counts[tile] = start - f.tile_starts[tile];
    }
    for_each_splat([&](uint64_t key, const Splat s, int* next) {
      for (int slot = s.first_slot; slot < s.first_slot + s.slot_count(); ++slot) {
        if (tiles[slot] >= 0) f.hit_rows[next[tiles[slot]]++] = key_row(key);
      }
    });
    std::fill_n(f.slot_is_hit.at(0, f.slots), f.slots, 0);
  });
}

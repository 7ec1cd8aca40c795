// Splats to one list per tile, front to back: a counting sort by tile, then a short sort inside each tile.
#include "../shared/splat.h"
#include "sort_list.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kThreadSlots = 4;
constexpr int kPlanThreads = 1024;
constexpr int kLengthStep = 8;  // tiles are ordered by their length in steps of this
static_assert(kLongList % kLengthStep == 0);
constexpr int kSortWarps = kSortThreads / 32;
constexpr int kWindowSide = 32;  // in tiles

// The visible index of the Gaussian that a slot belongs to. The warp searches together, 32 ways at a time.
INLINE int owner_of(const Frame& f, int slot) {
  const int lane = threadIdx.x % 32;
  int owner = 0;
  for (int step = 1 << (31 - __clz(f.visible)) / 5 * 5; step; step /= 32) {
    const int probe = owner + lane * step;
    owner += step * (__popc(__ballot_sync(kAllLanes, probe < f.visible && f.first_slots[probe] <= slot)) - 1);
  }
  return owner;
}

// Gives each slot its place in its tile's list. A block's splats lie together, so it counts in shared memory first, in
// a window of tiles that wraps around, and then claims places once for each tile.
INLINE void claim_places(const Frame& f, const int (&cells)[kThreadSlots], int2 (&places)[kThreadSlots]) {
  constexpr int kCells = kWindowSide * kWindowSide;
  __shared__ int tiles[kCells], counts[kCells];
  UNROLL for (int i = 0; i < kCells; i += kThreads) counts[i + threadIdx.x] = 0, tiles[i + threadIdx.x] = -1;
  __syncthreads();
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    if (places[i].x >= 0) atomicMax(&tiles[cells[i]], places[i].x);
  }
  __syncthreads();
  bool in_window[kThreadSlots];
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    in_window[i] = places[i].x >= 0 && tiles[cells[i]] == places[i].x;
    if (in_window[i]) {
      places[i].y = atomicAdd(&counts[cells[i]], 1);
    } else if (places[i].x >= 0) {
      places[i].y = atomicAdd(&f.tile_counts[places[i].x], 1);
    }
  }
  __syncthreads();
  int firsts[kCells / kThreads] = {};
  UNROLL for (int i = 0; i < kCells / kThreads; ++i) {
    const int cell = i * kThreads + threadIdx.x;
    if (counts[cell]) firsts[i] = atomicAdd(&f.tile_counts[tiles[cell]], counts[cell]);
  }
  UNROLL for (int i = 0; i < kCells / kThreads; ++i) counts[i * kThreads + threadIdx.x] = firsts[i];
  __syncthreads();
  UNROLL for (int i = 0; i < kThreadSlots; ++i) places[i].y += in_window[i] ? counts[cells[i]] : 0;
}

// A thread owns a few slots, so that a splat that fills the image costs no thread more than a small one does.
__global__ void __launch_bounds__(kThreads) count_kernel(const Frame f) {
  const int lane = threadIdx.x % 32, first = (blockIdx.x * (kThreads / 32) + warp_index()) * 32 * kThreadSlots;
  int rows[kThreadSlots], owner = owner_of(f, first);
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const int later = owner + 1 + lane, begins = later < f.visible ? f.first_slots[later] - (first + 32 * i) : 32;
    const unsigned beginnings = warp_or(begins < 32 ? 1u << begins : 0);
    rows[i] = f.visible_rows[owner + __popc(beginnings << (31 - lane))];
    owner += __popc(beginnings);
  }
  uint64_t keys[kThreadSlots];
  int2 places[kThreadSlots];
  int cells[kThreadSlots];
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const Splat s = f.splats[rows[i]];
    const unsigned index = first + 32 * i + lane - s.first_slot;
    const int x = s.tile_x + index % s.tiles_wide, y = s.tile_y + index / s.tiles_wide;
    keys[i] = sort_key(s, rows[i]);
    places[i] = {index < s.slot_count() && reaches_tile(s, x, y) ? y * f.tiles_x + x : -1, 0};
    cells[i] = unsigned(y) % kWindowSide * kWindowSide + unsigned(x) % kWindowSide;
  }
  claim_places(f, cells, places);
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const int slot = first + 32 * i + lane;
    if (slot < f.slots) f.spare_keys[slot] = keys[i], f.places.as<int2>()[slot] = places[i], f.slot_is_hit[slot] = 0;
  }
}

INLINE int length_class(int count) { return kPlanThreads - 1 - min(count / kLengthStep, kPlanThreads - 1); }

// Two blocks. One finds where each tile's list starts. The other orders the tiles longest first, so that the blend
// does not end on a long one; shared memory holds its count of tiles per length.
__global__ void __launch_bounds__(kPlanThreads) plan_kernel(const Frame f) {
  __shared__ int cursors[kPlanThreads];
  int total;
  if (blockIdx.x == 0) {
    int sum = 0;
    for (int tile = threadIdx.x; tile < f.tiles; tile += kPlanThreads) sum += f.tile_counts[tile];
    int start = block_prefix_sum<kPlanThreads>(sum, total);
    for (int tile = threadIdx.x; tile < f.tiles; tile += kPlanThreads) {
      f.tile_starts[tile] = start;
      start += f.tile_counts[tile];
    }
    return;
  }
  cursors[threadIdx.x] = 0;
  __syncthreads();
  for (int tile = threadIdx.x; tile < f.tiles; tile += kPlanThreads) {
    atomicAdd(&cursors[length_class(f.tile_counts[tile])], 1);
  }
  __syncthreads();
  cursors[threadIdx.x] = block_prefix_sum<kPlanThreads>(cursors[threadIdx.x], total);
  if (threadIdx.x == length_class(kLongList - 1)) f.tile_order[f.tiles] = cursors[threadIdx.x];
  __syncthreads();
  for (int tile = threadIdx.x; tile < f.tiles; tile += kPlanThreads) {
    f.tile_order[atomicAdd(&cursors[length_class(f.tile_counts[tile])], 1)] = tile;
  }
}

// A thread owns a few slots.
__global__ void __launch_bounds__(kThreads) scatter_kernel(const Frame f) {
  uint64_t keys[kThreadSlots];
  int places[kThreadSlots];
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const int slot = min((blockIdx.x * kThreadSlots + i) * kThreads + threadIdx.x, unsigned(f.slots - 1));
    const int2 place = f.places.as<int2>()[slot];
    keys[i] = f.spare_keys[slot], places[i] = place.x >= 0 ? f.tile_starts[place.x] + place.y : -1;
  }
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const int slot = (blockIdx.x * kThreadSlots + i) * kThreads + threadIdx.x;
    if (slot < f.slots && places[i] >= 0) f.keys[places[i]] = keys[i];
  }
}

// The first blocks own a long list each. In the others, a warp owns a short one.
__global__ void __launch_bounds__(kSortThreads, 4) sort_kernel(const Frame f) {
  static_assert(kLongList <= 16 * 32);
  __shared__ uint64_t staged[kRunKeys];
  const int block = blockIdx.x, long_lists = f.tile_order[f.tiles];
  const int place = block < long_lists ? block : long_lists + (block - long_lists) * kSortWarps + warp_index();
  if (place >= f.tiles) return;
  const int tile = f.tile_order[place], start = f.tile_starts[tile], count = f.tile_counts[tile];
  if (count < 2) return;
  if (block >= long_lists) {
    uint64_t* own = staged + warp_index() * kWarpKeys;
    if (count <= 64) return sort_in_warp<1>(f.keys, start, count, own);
    if (count <= 128) return sort_in_warp<2>(f.keys, start, count, own);
    if (count <= 256) return sort_in_warp<3>(f.keys, start, count, own);
    return sort_in_warp<4>(f.keys, start, count, own);
  }
  for (int done = 0; done < count; done += kRunKeys) {
    sort_run(f.keys, start + done, min(kRunKeys, count - done), staged);
  }
  for (int64_t run = kRunKeys; run < count; run *= 4) {
    __syncthreads();
    merge_runs(f.keys, f.spare_keys, start, count, run);
    __syncthreads();
    merge_runs(f.spare_keys, f.keys, start, count, 2 * run);
  }
}

}  // namespace

const char* bin(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const unsigned slot_blocks = blocks_for(f->slots, kThreads * kThreadSlots);
    if (f->slots) count_kernel<<<slot_blocks, kThreads, 0, stream>>>(*f);
    plan_kernel<<<2, kPlanThreads, 0, stream>>>(*f);
    if (f->slots) scatter_kernel<<<slot_blocks, kThreads, 0, stream>>>(*f);
    const unsigned long_lists = unsigned(min(int64_t(f->tiles), f->slots / kLongList));  // at most
    if (f->slots) sort_kernel<<<long_lists + blocks_for(f->tiles, kSortWarps), kSortThreads, 0, stream>>>(*f);
  });
}

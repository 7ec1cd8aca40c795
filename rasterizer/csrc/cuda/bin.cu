// Splats to one list per tile, front to back. Keys go straight to their tile's bin, and the few that find it full
// follow when every list's start is known. Then each list is sorted.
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
__global__ void __launch_bounds__(kThreads) count_kernel(const Frame f, int bin_keys) {
  await_earlier_kernels();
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
    places[i] = {index < s.slot_count() && reaches_tile(f, s, x, y) ? y * f.tiles_x + x : -1, 0};
    cells[i] = unsigned(y) % kWindowSide * kWindowSide + unsigned(x) % kWindowSide;
  }
  claim_places(f, cells, places);
  int spills[kThreadSlots], spilled = 0;  // counted through the warp
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const auto [tile, place] = places[i];
    if (first + 32 * i + lane < f.slots) f.slot_is_hit[first + 32 * i + lane] = 0;
    if (tile >= 0 && place < bin_keys) f.bins[int64_t(tile) * bin_keys + place] = keys[i];
    const unsigned spilling = __ballot_sync(kAllLanes, tile >= 0 && place >= bin_keys);
    spills[i] = spilling >> lane & 1 ? spilled + __popc(spilling & ((1u << lane) - 1)) : -1;
    spilled += __popc(spilling);
  }
  if (!spilled) return;
  const int before = __shfl_sync(kAllLanes, lane ? 0 : int(add_to_counter(f, kSpills, spilled)), 0);
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    if (spills[i] >= 0) f.spills[before + spills[i]] = {keys[i], places[i].x, places[i].y};
  }
}

INLINE int length_class(int count) { return kPlanThreads - 1 - min(count / kLengthStep, kPlanThreads - 1); }

// Two blocks. One finds where each tile's list starts. The other orders the tiles longest first, so that the blend
// does not end on a long one; shared memory holds its count of tiles per length.
__global__ void __launch_bounds__(kPlanThreads) plan_kernel(const Frame f) {
  await_earlier_kernels();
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

// A thread owns a spilled key at a time.
__global__ void __launch_bounds__(kThreads) scatter_kernel(const Frame f) {
  await_earlier_kernels();
  const int64_t count = f.counters[kSpills];
  for (int64_t i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads) {
    const Spill spill = f.spills[i];
    f.keys[f.tile_starts[spill.tile] + spill.place] = spill.key;
  }
}

// The first blocks own a long list each. In the others, a warp owns a short one.
__global__ void __launch_bounds__(kSortThreads, 4) sort_kernel(const Frame f, int bin_keys) {
  await_earlier_kernels();
  static_assert(kLongList == 16 * 32 && kLongList * kSortWarps <= 2 * kRunKeys);
  __shared__ uint64_t staged[kRunKeys];
  const int block = blockIdx.x, long_lists = f.tile_order[f.tiles];
  const int place = block < long_lists ? block : long_lists + (block - long_lists) * kSortWarps + warp_index();
  if (place >= f.tiles) return;
  const int tile = f.tile_order[place], start = f.tile_starts[tile], count = f.tile_counts[tile];
  const TileList list = {f, int64_t(tile) * bin_keys, bin_keys, start};
  if (count == 0) return;
  if (block >= long_lists) {
    uint32_t* own = reinterpret_cast<uint32_t*>(staged) + warp_index() * kLongList;
    if (count <= 64) return sort_in_warp<1>(list, count, own);
    if (count <= 128) return sort_in_warp<2>(list, count, own);
    if (count <= 256) return sort_in_warp<3>(list, count, own);
    return sort_in_warp<4>(list, count, own);
  }
  for (int done = 0; done < count; done += kRunKeys) {
    sort_run(list, done, min(kRunKeys, count - done), staged, [&](int rank, uint64_t key) {
      count <= kRunKeys ? list.put(rank, key) : void(f.keys[start + done + rank] = key);
    });
  }
  if (count <= kRunKeys) return;
  Span<uint64_t> from = f.keys, to = f.spills.as<uint64_t>();
  for (int64_t run = kRunKeys; run < count; run *= 2) {
    __syncthreads();
    merge_runs(from, to, start, count, run);
    const Span<uint64_t> merged = to;
    to = from, from = merged;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) list.put(i, from[start + i]);
}

}  // namespace

const char* bin(Frame* f, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const int bin_keys = int(min(f->bins.bytes / int64_t(sizeof(uint64_t)) / f->tiles, f->slots));
    const unsigned slot_blocks = blocks_for(f->slots, kThreads * kThreadSlots);
    const unsigned long_lists = unsigned(min(int64_t(f->tiles), f->slots / kLongList));  // at most
    enqueue(count_kernel, slot_blocks, kThreads, stream, *f, bin_keys);
    enqueue(plan_kernel, 2, kPlanThreads, stream, *f);
    enqueue(scatter_kernel, blocks_for(slot_blocks, 4), kThreads, stream, *f);
    enqueue(sort_kernel, long_lists + blocks_for(f->tiles, kSortWarps), kSortThreads, stream, *f, bin_keys);
  });
}

// Splats to one list per tile, front to back: a counting sort by tile, then a short sort inside each tile.
#include "../shared/splat.h"
#include "launch.cuh"

namespace {

constexpr int kThreads = 256;
constexpr int kThreadSlots = 4;
constexpr int kPlanThreads = 1024;
constexpr int kLengthStep = 8;  // tiles are ordered by their length in steps of this
static_assert(kLongList % kLengthStep == 0);
constexpr int kSortThreads = 256;
constexpr int kRunKeys = 2048;  // sorted at once in shared memory
constexpr int kBuckets = 1024;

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

// A thread owns a few slots, so that a splat that fills the image costs no thread more than a small one does.
__global__ void __launch_bounds__(kThreads) count_kernel(const Frame f) {
  const int lane = threadIdx.x % 32, first = (blockIdx.x * (kThreads / 32) + warp_index()) * 32 * kThreadSlots;
  if (first >= f.slots) return;
  int rows[kThreadSlots], owner = owner_of(f, first);
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const int later = owner + 1 + lane, begins = later < f.visible ? f.first_slots[later] - (first + 32 * i) : 32;
    const unsigned beginnings = warp_or(begins < 32 ? 1u << begins : 0);
    rows[i] = f.visible_rows[owner + __popc(beginnings << (31 - lane))];
    owner += __popc(beginnings);
  }
  uint64_t keys[kThreadSlots];
  int2 places[kThreadSlots];
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    const Splat s = f.splats[rows[i]];
    const unsigned index = first + 32 * i + lane - s.first_slot;
    const int x = s.tile_x + index % s.tiles_wide, y = s.tile_y + index / s.tiles_wide;
    keys[i] = sort_key(s, rows[i]);
    places[i] = {index < s.slot_count() && reaches_tile(s, x, y) ? y * f.tiles_x + x : -1, 0};
  }
  UNROLL for (int i = 0; i < kThreadSlots; ++i) {
    if (places[i].x >= 0) places[i].y = atomicAdd(&f.tile_counts[places[i].x], 1);
  }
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

// Sorts up to kRunKeys keys in place. They are dealt into buckets by depth; then each counts the smaller keys in its
// bucket, which holds only a few.
INLINE void sort_run(Span<uint64_t> keys, int start, int count) {
  constexpr int kOwned = kBuckets / kSortThreads;
  __shared__ uint64_t dealt[kRunKeys];
  __shared__ int ends[kBuckets];
  __shared__ uint32_t nearest, farthest;
  __syncthreads();
  UNROLL for (int i = 0; i < kOwned; ++i) ends[i * kSortThreads + threadIdx.x] = 0;
  if (threadIdx.x == 0) nearest = UINT32_MAX, farthest = 0;
  uint32_t low = UINT32_MAX, high = 0;
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint32_t depth = keys[start + i] >> 32;
    low = min(low, depth), high = max(high, depth);
  }
  __syncthreads();
  if (low <= high) atomicMin(&nearest, low), atomicMax(&farthest, high);
  __syncthreads();
  low = nearest;
  const float scale = (kBuckets - 1) / (float(farthest - low) + 1.0f);
  const auto bucket_of = [&](uint64_t key) { return min(int(float(uint32_t(key >> 32) - low) * scale), kBuckets - 1); };

  for (int i = threadIdx.x; i < count; i += kSortThreads) atomicAdd(&ends[bucket_of(keys[start + i])], 1);
  __syncthreads();
  int sizes[kOwned], sum = 0, total;
  UNROLL for (int i = 0; i < kOwned; ++i) sum += sizes[i] = ends[threadIdx.x * kOwned + i];
  sum = block_prefix_sum<kSortThreads>(sum, total);
  UNROLL for (int i = 0; i < kOwned; ++i) ends[threadIdx.x * kOwned + i] = sum, sum += sizes[i];
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = keys[start + i];
    dealt[atomicAdd(&ends[bucket_of(key)], 1)] = key;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = dealt[i];
    const int bucket = bucket_of(key), first = bucket ? ends[bucket - 1] : 0, end = ends[bucket];
    int rank = first;
    for (int other = first; other < end; ++other) rank += dealt[other] < key;
    keys[start + rank] = key;
  }
}

// Merges neighbouring sorted runs: each key finds its rank in the other run. No two keys are equal.
INLINE void merge_runs(Span<uint64_t> from, Span<uint64_t> to, int start, int count, int64_t run) {
  for (int i = threadIdx.x; i < count; i += kSortThreads) {
    const uint64_t key = from[start + i];
    const int64_t own = i & ~(run - 1), other = own ^ run;
    int64_t smaller = 0;
    for (int64_t step = run; step; step /= 2) {
      const int64_t probe = other + smaller + step - 1;
      if (smaller + step <= run && probe < count && from[start + probe] < key) smaller += step;
    }
    to[start + (own & ~run) + (i - own) + smaller] = key;
  }
}

// A block owns a tile.
__global__ void __launch_bounds__(kSortThreads) sort_kernel(const Frame f) {
  const int tile = f.tile_order[blockIdx.x], start = f.tile_starts[tile], count = f.tile_counts[tile];
  if (count < 2) return;
  for (int done = 0; done < count; done += kRunKeys) sort_run(f.keys, start + done, min(kRunKeys, count - done));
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
    if (f->slots) sort_kernel<<<f->tiles, kSortThreads, 0, stream>>>(*f);
  });
}

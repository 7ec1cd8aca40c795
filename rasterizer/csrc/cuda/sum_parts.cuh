// Sums each touched Gaussian's parts, always in the same order.
#pragma once

#include "sum_slots.cuh"

// A group of kLanes threads looks at as many slots, and then reads the parts among them in order, 16 bytes a thread.
// The first blocks own one large Gaussian each, as in sum_slots_kernel. In the others a group owns a few small ones,
// and looks at each one's slots while the last one's parts are on their way.
template <int kLanes, int kOwned>
__global__ void __launch_bounds__(kSumThreads) sum_parts_kernel(const Frame f, const SlotSum job, int channel_blocks) {
  await_earlier_kernels();
  constexpr int kGroups = kSumThreads / kLanes, kInFlight = 4;
  static_assert(kOwned <= kLanes);
  const int block = blockIdx.x / channel_blocks, group = threadIdx.x / kLanes, member = threadIdx.x % kLanes;
  const int offset = (blockIdx.x % channel_blocks * kLanes + member) * 8;
  const bool large = block < f.large;
  const int first_owner = large ? f.large_splats[block] : ((block - f.large) * kGroups + group) * kOwned;
  const int owned = large ? 1 : kOwned, step = large ? kSumThreads : kLanes;

  int rows = -1, firsts = 0, ends = 0;  // member i has those of the group's Gaussian i
  if (const int owner = first_owner + member; member < owned && owner < f.visible) {
    rows = f.touched_rows[owner], firsts = f.first_slots[owner];
    ends = owner + 1 < f.visible ? f.first_slots[owner + 1] : int(f.slots);
  }
  if (rows < 0 || (!large && ends - firsts > kSmallSlots)) rows = -1, ends = 0;

  int slot, end, part;
  const auto look = [&] { part = slot < end ? f.slot_parts[slot] : -1; };
  const auto turn_to = [&](int i) {
    slot = __shfl_sync(kAllLanes, firsts, i, kLanes) + (large ? threadIdx.x : member);
    end = i < owned ? __shfl_sync(kAllLanes, ends, i, kLanes) : 0;
  };
  turn_to(0), look();
#pragma unroll 1
  for (int i = 0; i < owned; ++i) {
    float sums[8] = {};
    for (bool more = true; more;) {
      const int own = part;
      more = __any_sync(kAllLanes, (slot += step) < end);
      if (!more) turn_to(i + 1);
      look();
      unsigned found = __ballot_sync(kAllLanes, own >= 0) >> (threadIdx.x % 32 - member) & (kAllLanes >> (32 - kLanes));
      while (__any_sync(kAllLanes, found)) {
        uint4 pieces[kInFlight] = {};
        UNROLL for (int j = 0; j < kInFlight; ++j, found &= found - 1) {
          const int64_t next = __shfl_sync(kAllLanes, own, __ffs(found) - 1, kLanes);
          if (found && offset < job.count) pieces[j] = job.partials.as<uint4>()[next * (job.width / 8) + offset / 8];
        }
        UNROLL for (int j = 0; j < kInFlight; ++j) {
          float values[8];
          unpack_bfloat16(pieces[j], values);
          UNROLL for (int c = 0; c < 8; ++c) sums[c] += values[c];
        }
      }
    }
    const int row = __shfl_sync(kAllLanes, rows, i, kLanes);
    if (large && !add_up_groups<kLanes>(sums)) return;
    if (row >= 0 && offset < job.count) store_sum(job, first_owner + i, row, offset, sums);
  }
}

template <int kLanes>
static void sum_parts(const Frame& f, const SlotSum& job, cudaStream_t stream) {
  constexpr int kOwned = 4;
  const unsigned channel_blocks = blocks_for(job.count, 8 * kLanes);
  const unsigned blocks = (f.large + blocks_for(f.visible, kSumThreads / kLanes * kOwned)) * channel_blocks;
  enqueue(sum_parts_kernel<kLanes, kOwned>, blocks, kSumThreads, stream, f, job, channel_blocks);
}

// A block owns one photo, and a thread every kThreads-th of its cells. Shared memory holds the farthest so far.
#include "../../../../rasterizer/csrc/cuda/launch.cuh"
#include "../interface.h"

constexpr int kThreads = 1024;

__global__ void __launch_bounds__(kThreads) farthest_cells_kernel(const FarthestCells job) {
  __shared__ unsigned long long of_warps[kThreads / 32];
  const auto warp_most = [](unsigned long long key) {
  UNROLL for (int distance = 1; distance < 32; distance *= 2) key = max(key, __shfl_xor_sync(kAllLanes, key, distance));
    return key;
  };
  const int64_t first = int64_t(blockIdx.x) * job.cells;
  unsigned chosen = 0;
  for (int round = 0; round < job.count; ++round) {
    unsigned long long best = 0;  // a gap's bits, and below them a number that is larger for an earlier cell
    for (unsigned cell = threadIdx.x; cell < job.cells; cell += kThreads) {
      float& gap = job.gaps[first + cell];
      if (round) gap = fminf(gap, job.distances[(first + chosen) * job.cells + cell]);
      best = max(best, (unsigned long long)__float_as_uint(fabsf(gap)) << 32 | ~cell);
    }
    best = warp_most(best);
    __syncthreads();  // the last round has been read
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = best;
    __syncthreads();
    chosen = ~unsigned(warp_most(of_warps[threadIdx.x % 32]));
    if (threadIdx.x == 0) job.chosen[int64_t(blockIdx.x) * job.count + round] = chosen;
  }
}

extern "C" const char* farthest_cells(const FarthestCells* job, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) { farthest_cells_kernel<<<job->photos, kThreads, 0, stream>>>(*job); });
}

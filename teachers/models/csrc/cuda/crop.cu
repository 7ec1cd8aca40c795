// A thread owns one value of one crop, and nothing is in shared memory.
#include "../../../../rasterizer/csrc/cuda/launch.cuh"
#include "../interface.h"

constexpr int kThreads = 256;

// One axis of a triangle filter, which is as wide as a pixel of the crop where that is larger than the picture's.
struct Triangle {
  float place, reach, total = 0;
  int first, last;

  INLINE Triangle(const float* window, int index, int side, int count) {
    place = (window[0] + window[1] * ((index + 0.5f) / side - 0.5f)) * count - 0.5f;
    reach = fmaxf(window[1] * count / side, 1);
    first = max(int(ceilf(place - reach)), 0), last = min(int(floorf(place + reach)), count - 1);
    for (int source = first; source <= last; ++source) total += weight(source);
    total = fmaxf(total, 0.9f * reach);
  }

  INLINE float weight(int source) const { return 1 - fabsf(place - source) / reach; }
};

__global__ void __launch_bounds__(kThreads) crop_kernel(const Crop job) {
  const int pixel = blockIdx.x * kThreads + threadIdx.x, channel = blockIdx.y, crop = blockIdx.z;
  if (pixel >= job.side * job.side) return;
  const float* window = job.windows.at(4 * crop, 4);
  const Triangle down(window, pixel / job.side, job.side, job.height);
  const Triangle across(window + 2, pixel % job.side, job.side, job.width);
  const int64_t top = (job.owners[crop] * job.channels + channel) * job.height;
  float sum = 0;
  for (int y = down.first; y <= down.last; ++y) {
    float of_row = 0;
    for (int x = across.first; x <= across.last; ++x)
      of_row += across.weight(x) * job.pictures[(top + y) * job.width + x];
    sum += down.weight(y) * of_row;
  }
  job.crops[(int64_t(crop) * job.channels + channel) * job.side * job.side + pixel] = sum / (down.total * across.total);
}

extern "C" const char* crop(const Crop* job, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    crop_kernel<<<dim3(blocks_for(job->side * job->side, kThreads), job->channels, job->count), kThreads, 0, stream>>>(
        *job);
  });
}

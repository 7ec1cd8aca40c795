// The depth loss with its gradients. A block owns a row of pixels.
#include "../shared/depth_loss.h"
#include "launch.cuh"

namespace {

constexpr int kThreads = 256;

__global__ void __launch_bounds__(kThreads) depth_loss_kernel(const DepthLoss l) {
  await_earlier_kernels();
  float sum = 0.0f;
  for (int x = threadIdx.x; x < l.width; x += kThreads) sum += depth_pixel_loss(l, x, blockIdx.x);
  sum = block_sum<kThreads>(sum);
  if (threadIdx.x == 0) l.row_sums[blockIdx.x] = sum;
}

}  // namespace

const char* depth_loss(DepthLoss* l, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) { enqueue(depth_loss_kernel, l->height, kThreads, stream, *l); });
}

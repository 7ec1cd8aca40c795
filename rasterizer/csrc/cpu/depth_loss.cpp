// The depth loss with its gradients.
#include "../shared/depth_loss.h"
#include "launch.h"

const char* depth_loss(DepthLoss* l, Launch* launch) {
  return run(launch, [&] {
    parallel_for(launch, l->height, 16, [&](int y) {
      float sum = 0.0f;
      for (int x = 0; x < l->width; ++x) sum += depth_pixel_loss(*l, x, y);
      l->row_sums[y] = sum;
    });
  });
}

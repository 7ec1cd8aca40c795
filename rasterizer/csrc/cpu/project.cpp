// Gaussians to splats, and back.
#include "../shared/camera_sums.h"
#include "../shared/gaussian_backward.h"
#include "../shared/pose_backward.h"
#include "launch.h"

const char* project(Frame* frame, Launch* launch) {
  return run(launch, [&] {
    Frame& f = *frame;
    parallel_for(launch, f.gaussians, 1024, [&](int row) {
      f.radii[row] = project_gaussian(f, row, f.splats[row]);
      if (f.radii[row] && !f.given_splats.data) shade(f, row, coefficients_of(f, row));
    });
    f.visible = f.large = 0, f.slots = 0;
    for (int row = 0; row < f.gaussians; ++row) {
      f.visible_index[row] = f.radii[row] ? f.visible : -1;
      if (!f.radii[row]) continue;
      enlist(f, row, f.splats[row], f.visible++, int(f.slots));
      f.slots += f.splats[row].slot_count();
    }
    if (f.slots > kMaxSlots) f.slots = -1;
  });
}

const char* project_backward(Frame* f, Launch* launch) {
  return run(launch, [&] { parallel_for(launch, f->visible, 512, [&](int i) { gaussian_backward(*f, i); }); });
}

const char* pose_backward(Frame* f, Launch* launch) {
  return run(launch, [&] { parallel_for(launch, f->visible, 512, [&](int i) { gaussian_pose_backward(*f, i); }); });
}

const char* sum_camera(Frame* f, Launch* launch) {
  return run(launch, [&] {
    constexpr int kRun = 2048;
    parallel_for(launch, (f->visible + kRun - 1) / kRun, 1, [&](int index) {
      uint64_t sums[kCameraSums] = {};
      for (int i = index * kRun; i < std::min((index + 1) * kRun, f->visible); ++i) add_camera_sums(*f, i, sums);
      for (int k = 0; k < kCameraSums; ++k) __atomic_fetch_add(&f->camera_sums[k], sums[k], __ATOMIC_RELAXED);
    });
  });
}

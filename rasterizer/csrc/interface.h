// The C interface of both backends. structs.py reads the structs below, so keep to one plain declaration per line.
// PyTorch owns all memory. N counts Gaussians, V the visible ones and D the feature channels.
//
// A *slot* is one (Gaussian, tile) pair of a Gaussian's bounding box. A Gaussian's slots are adjacent, and each tile
// writes its share of a gradient to its own slot. Summing slots in order makes gradients exactly repeatable, although
// the order of the visible Gaussians, and so the place of their slots, may differ from call to call.
// A *hit* is a pair that gave weight to at least one pixel.
#pragma once

#include "shared/span.h"

struct Splat;
struct SplatGradient;

struct Launch {
  void* stream;
  int device;
  int threads;
  void* fault_buffer;  // set by a checked build: the buffer that was indexed out of range
  int64_t fault_index;
};

struct Frame {
  float rotation[9];  // world to camera, by rows
  float translation[3];
  float eye[3];
  float fx, fy, cx, cy, near;
  int width, height, tiles_x, tiles;
  int gaussians, channels;
  int sh_stored, sh_used;  // coefficients per colour channel; 0 for plain colours
  int antialiased;
  int activate;  // scales are logarithms and opacities are logits
  int tensor_cores;

  Span<float> means, quats, scales, opacities, colors, features, background;
  Span<Splat> given_splats;  // [N], optional: projected elsewhere for this camera, in place of the five tensors

  // project
  int visible, large;  // results; a large Gaussian has more than kSmallSlots slots
  int64_t slots;       // result; -1 if there are too many
  Span<uint64_t> counters;  // [3]
  Span<Splat> splats;       // [N], set where visible
  Span<int> radii;          // [N]
  Span<int> visible_index;  // [N], -1 where not visible
  Span<int> visible_rows, first_slots;  // [V]
  Span<int> large_splats;   // visible indices
  Span<int> touched_rows;   // [V], the row if it has a hit and -1 if not
  Span<int> tile_counts;    // [tiles]

  // pack_features and bin
  Span<uint16_t> packed_features;   // [V, D rounded up to 32] bfloat16; tensor cores only
  Span<uint64_t> keys, spare_keys;  // [slots], depth above row; by tile, front to back
  Span<int> places;                 // [slots, 2], tile and place in it
  Span<uint8_t> slot_is_hit;        // [slots]
  Span<int> tile_starts;            // [tiles]
  Span<int> tile_order;             // [tiles + 1], longest first; then how many reach kLongList

  // blend
  Span<float> rgb, depth, alpha, transmittance;  // [3, H, W] and [H, W]
  Span<int> pixel_hits;                          // [H, W], how far into its tile's hits a pixel reaches
  Span<int> tile_hits;                           // [tiles]
  Span<int> hit_rows, hit_splats, hit_slots;     // [slots], from each tile's start
  Span<char> weights;                            // [slots, 64] per hit, bfloat16 on tensor cores; only with features

  // blend_features and its backward
  Span<char> feature_map;  // [H, W, D], or its gradient at the strides below
  int map_is_bfloat16;
  int64_t map_strides[3];
  Span<char> feature_partials;  // [slots, 256 bytes]
  Span<char> d_features;
  int d_features_is_bfloat16;
  Span<float> d_weights;  // [slots, 64] per hit; only when features move geometry

  // blend_backward and project_backward
  Span<float> d_rgb, d_depth, d_alpha;          // any may be absent
  Span<SplatGradient> partials, d_splats;       // [slots] and [V]
  // Dense gradients have N rows: blend_backward clears those below, and d_features comes cleared. Otherwise they have
  // V rows, set only where touched.
  int dense;
  float opacity_penalty, scale_penalty;  // loss per unit, on touched Gaussians
  Span<float> d_means, d_quats, d_scales, d_opacities, d_colors;
  int d_colors_is_bfloat16;  // for 16 coefficients only
  Span<float> d_centers;   // [rows, 2] in pixels, optional
  float usual_depth;       // errors count for less in Gaussians much nearer than this
  Span<float> statistics;  // [N, 4], optional: see add_statistics

  // pose_backward, which follows blend_backward
  Span<float> d_poses;  // [N, 3, 4], cleared by the caller: each touched Gaussian's part of world_to_camera's gradient

  // sum_camera, which follows blend_backward
  Span<uint64_t> camera_sums;  // [kCameraSums], added to: see add_camera_sums
};

struct AdamColumn {
  Span<float> values;      // [N, width]
  Span<uint32_t> moments;  // [N, width], two bfloat16 each
  Span<char> gradient;     // [V, width]
  int gradient_is_bfloat16;
  int width, head;  // the first `head` values of a row take head_rate
  float rate, head_rate;  // both divided by the first moment's bias correction
  float second_correction;
};

struct Adam {
  AdamColumn columns[8];
  int column_count;
  int rows;  // how many are visited
  Span<int> touched_rows;   // [V], the row that each gradient belongs to or -1; if absent, all rows in order
  Span<int> visible_index;  // [N], optional: visit every row, with a zero gradient where it has none
  Span<float> loss;                     // optional: nothing changes unless it is finite
  Span<uint64_t> dropped;               // [1], optional: counts the gradients that were not finite, and taken as 0
  float beta1, beta2, epsilon;
  int seed;
  Span<float> quats, log_scales;  // optional: column `means_column` follows these shapes, see step_along_axes
  int means_column;
  float usual_log_scale;
};

struct PhotoLoss {
  int width, height;
  float ssim_weight;
  Span<float> image;           // [3, H, W]
  Span<uint8_t> photo, valid;  // [H, W, 3] and, optionally, [H, W]
  Span<float> slopes;          // [3, 3, H, W], of SSIM in each window's mean, mean square and mean product
  Span<float> block_sums;      // [blocks of 32 x 32 x 1, 3]
  Span<float> d_image;         // [3, H, W]
  Span<float> totals;          // [4]: loss, L1, SSIM and mean squared error
  Span<uint64_t> exposure_sums;  // [3, 2], optional and added to: see exposure_fit. With it, the image is exposed
  float gains[3], encoded_gains[3];  // in linear light, and their roots by sRGB's exponent
};

struct Resample {
  int source_width, width, height, channels;
  int result_channels;  // if more than C, channel C is 1 and the rest are 0
  int is_bfloat16;
  Span<int> x_starts, y_starts, x_taps, y_taps;  // per axis, a sparse matrix by rows
  Span<float> x_weights, y_weights;
  Span<char> source, result;  // [H, W, C] and [height, width, result_channels]
};

struct FeatureLoss {
  int cells, channels;
  int is_bfloat16, squared;
  float scale;
  Span<char> values;       // [cells, C]; replaced by the gradient
  Span<uint16_t> targets;  // [M, C] float16
  Span<int> target_rows;   // [cells], -1 where nothing counts; an absent list counts up from 0
  Span<float> block_sums;  // [blocks of 16 cells]
};

// Each returns null, or what went wrong.
extern "C" {
const char* project(Frame*, Launch*);
const char* pack_features(Frame*, Launch*);
const char* bin(Frame*, Launch*);
const char* blend(Frame*, Launch*);
const char* blend_features(Frame*, Launch*);
const char* blend_features_backward(Frame*, Launch*);
const char* weights_backward(Frame*, Launch*);
const char* blend_backward(Frame*, Launch*);
const char* project_backward(Frame*, Launch*);
const char* pose_backward(Frame*, Launch*);
const char* sum_camera(Frame*, Launch*);
const char* adam(Adam*, Launch*);
const char* photo_loss(PhotoLoss*, Launch*);
const char* resample(Resample*, Launch*);
const char* feature_loss(FeatureLoss*, Launch*);
}

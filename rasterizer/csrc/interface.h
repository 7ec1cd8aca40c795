// The C interface of both backends. structs.py reads the structs below, so keep to one plain declaration per line.
// PyTorch owns all memory. N counts Gaussians, V the visible ones and D the feature channels.
//
// A *slot* is one (Gaussian, tile) pair of a Gaussian's bounding box. A Gaussian's slots are adjacent, and each tile
// writes its part of a gradient to its own slot. Summing slots in order makes gradients exactly repeatable, although
// the order of the visible Gaussians, and so the place of their slots, may differ from call to call.
// A *hit* is a pair that gave weight to at least one pixel.
// A *patch* is 2 x 2 tiles, and a *part* is one Gaussian's hits in one patch.
#pragma once

#include "shared/span.h"

struct Splat;
struct SplatGradient;
struct Spill;

struct Launch {
  void* stream;
  int device;
  int threads;
  void* fault_buffer;  // set by a checked build: the buffer that was indexed out of range
  int64_t fault_index;
};

// One axis of a resampling. Each result is a weighted sum of neighbouring sources.
struct Taps {
  int sources, results, count;
  int tile_sources;     // the most that the results in one tile draw on
  Span<int> firsts;     // [results], never falling
  Span<float> weights;  // [results, count]; 0 past the last source
};

// The fields up to usual_depth are written at once and in this order, by frame.py.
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
  // Dense gradients have N rows: blend_backward clears those that it is given, and the rest come cleared. Otherwise
  // they have V rows, set only where touched.
  int dense;
  int rough;  // see kRoughReach and kHiddenLight
  float opacity_penalty, scale_penalty;  // loss per unit, on touched Gaussians
  float usual_depth;                     // errors count for less in Gaussians much nearer than this

  Span<float> means, quats, scales, opacities, colors, features, background;
  Span<Splat> given_splats;  // [N], optional: projected elsewhere for this camera, in place of the five tensors

  // project
  int visible, large;  // results; a large Gaussian has more than kSmallSlots slots
  int64_t slots;       // result; -1 if there are too many
  Span<uint64_t> counters;  // [4]
  Span<Splat> splats;       // [N], set where visible
  Span<int> radii;          // [N]
  Span<int> visible_index;  // [N], -1 where not visible
  Span<int> visible_rows, first_slots;  // [V]
  Span<int> large_splats;   // visible indices
  Span<int> touched_rows;   // [V], the row if it has a hit and -1 if not
  Span<int> tile_counts;    // [tiles]

  // bin
  Span<uint64_t> bins;              // scratch of any length: each tile's first keys, in an equal part of it
  Span<Spill> spills;               // scratch, [slots]: the other keys, as they come
  Span<uint64_t> keys;              // scratch, [slots]: the same from each tile's start on
  Span<int> hit_rows;               // [pairs]: by tile, front to back. The blend moves each tile's hits to its start
  Span<uint8_t> slot_is_hit;        // [slots]
  Span<int> tile_starts;            // [tiles]
  Span<int> tile_order;             // [tiles + 1], longest first; then how many reach kLongList

  // blend
  Span<float> rgb, depth, alpha, transmittance;  // [3, H, W] and [H, W]
  Span<int> pixel_hits;                          // [H, W], how far into its tile's hits a pixel reaches
  Span<int> tile_hits;                           // [tiles]
  Span<float> hidden;                            // [5, H, W] if rough: colour, depth and light from behind the hits
  Span<int> hit_slots;                           // [pairs], from each tile's start; only with weights
  Span<char> weights;                            // [pairs, 64] per hit, bfloat16 on tensor cores; only with features

  // list_parts, for the features' backward on tensor cores
  Span<int> part_counts;  // [2], of parts and of batches
  int parts, batches;     // the same, which the caller copies here
  Span<int> part_hits;    // [pairs, 4]: a part's hit in each tile of its patch, or -1
  Span<int> batch_parts;  // [batches, 4]: x and y of a patch's first tile, then a first part and a count
  Span<int> slot_parts;   // [slots]: the part whose first hit is there, or -1

  // blend_features and its backward
  Span<char> feature_map;  // [H, W, D], or its gradient at the strides below
  int map_is_bfloat16;
  int64_t map_strides[3];
  Taps x_taps, y_taps;  // optional, on tensor cores: the gradient is at cells, up to 2 x 2 a pixel and 8 x 8 a tile
  int run_channels;     // so many go backward at a time
  Span<char> feature_partials;  // [slots, run_channels], or on tensor cores [parts, run_channels] in bfloat16
  Span<char> d_features;
  int d_features_is_bfloat16;
  int adds_to_rows;  // d_features has N rows, and is added to
  Span<float> d_weights;  // [slots, 64] per hit; only when features move geometry

  // blend_backward and project_backward
  Span<float> d_rgb, d_depth, d_alpha;          // any may be absent
  Span<SplatGradient> partials, d_splats;       // [slots], on tensor cores of 32 bytes; and [V]
  Span<float> d_means, d_quats, d_scales, d_opacities, d_colors;
  Span<float> d_centers;   // [rows, 2] in pixels, optional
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
  // Optional, and CUDA only: a Frame with 16 coefficients, after blend_backward. Its five tensors are then the first
  // columns, which have no gradient, and this stage does project_backward's work too.
  void* frame;
};

struct PhotoLoss {
  int width, height;
  float ssim_weight;
  Span<float> image;           // [3, H, W]
  Span<uint8_t> photo, valid;  // [H, W, 3] and, optionally, [H, W]
  Span<float> slopes;          // scratch, [9 H W]: SSIM's gradients in each window's mean, mean square and mean product
  Span<float> block_sums;      // [blocks of 32 x 32 x 1, 3]
  Span<float> d_image;         // [3, H, W]
  Span<float> totals;          // [4]: loss, L1, SSIM and mean squared error
  Span<uint64_t> exposure_sums;  // [3, 2], optional and added to: see exposure_fit. With it, the image is exposed
  float gains[3], encoded_gains[3];  // in linear light, and their roots by sRGB's exponent
};

struct DepthLoss {
  int width, height, sensor_width, sensor_height;
  float scale, noise, opaque_weight;
  Span<float> depth, alpha;   // [H, W]
  Span<float> inverse_depth;  // the sensor's, at its own size; 0 where there is none
  Span<uint8_t> valid;        // [H, W], optional
  Span<float> d_depth, d_alpha;
  Span<float> row_sums;  // [H]
};

struct Resample {
  Taps x, y;
  int channels;
  int result_channels;  // if more than C, channel C is 1 and the rest are 0
  int is_bfloat16;
  Span<char> source, result;  // [H, W, C] and [h, w, result_channels]
};

struct FeatureLoss {
  Resample cells;  // the values are compared as they are resampled, and the result is their gradient
  int squared;
  float scale;
  Span<uint16_t> targets;  // [M, C] float16
  Span<int> target_rows;   // [h w], -1 where nothing counts; an absent list counts up from 0
  Span<float> block_sums;  // [h, blocks of 16 cells]
};

// L1 behind a linear decoder, on tensor cores. D and C are multiples of 8.
struct DecodedLoss {
  Resample latents;  // bfloat16 of D channels, with up to 2 x 2 taps; the result is scratch
  int channels;
  float scale;
  Span<float> weight, bias;  // [C, D] and [C]
  Span<uint16_t> targets;    // as above
  Span<int> target_rows;
  Span<uint32_t> packed_weight;  // scratch: [C rounded up to 32, kMostDecodedDim] bfloat16
  Span<uint32_t> signs;          // scratch: two bits for each error, with the cells rounded up to kDecodedBlockCells
  Span<float> warp_sums;         // [the same cells / 16]
  Span<uint16_t> d_latents;
  Span<float> d_decoder;  // [kDecoderSlices, C D + C]: sums over slices of the cells, for weight and bias
};

// Each returns null, or what went wrong.
extern "C" {
const char* project(Frame*, Launch*);
const char* cull_features(Frame*, Launch*);
const char* bin(Frame*, Launch*);
const char* blend(Frame*, Launch*);
const char* list_parts(Frame*, Launch*);  // CUDA only
const char* blend_features(Frame*, Launch*);
const char* blend_features_backward(Frame*, Launch*);
const char* weights_backward(Frame*, Launch*);
const char* blend_backward(Frame*, Launch*);
const char* project_backward(Frame*, Launch*);
const char* pose_backward(Frame*, Launch*);
const char* sum_camera(Frame*, Launch*);
const char* adam(Adam*, Launch*);
const char* photo_loss(PhotoLoss*, Launch*);
const char* depth_loss(DepthLoss*, Launch*);
const char* resample(Resample*, Launch*);
const char* feature_loss(FeatureLoss*, Launch*);
const char* decoded_loss(DecodedLoss*, Launch*);  // CUDA only
}

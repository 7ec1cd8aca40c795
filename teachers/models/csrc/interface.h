// The teachers' kernels. kernels.py reads the structs below, so keep to one plain declaration per line.
// Each stage has a PyTorch version beside its call, which other devices run and tests compare it with.
// A uint4 holds eight float16.
#pragma once

#include <cuda_fp16.h>

#include "../../../rasterizer/csrc/shared/span.h"

// rows += added, and normed is their layer norm.
struct AddAndNorm {
  int64_t count;
  int channels;  // a multiple of 8, and at most 2,048
  float eps;
  Span<uint4> rows, added, normed;  // [count, channels]
  Span<uint4> weight, bias;         // [channels]
};

// Each cell of a picture attends to a prompt's 8 tokens with 8 heads. What it reads is added, and a layer norm follows.
struct WritePicture {
  int prompts, cells;
  int sharing;  // prompts that start from one picture. With 1, `written` may be `pictures`
  float eps;
  Span<uint4> pictures;      // [prompts / sharing, cells, 256]
  Span<uint4> positions;     // [cells, 256]
  Span<uint4> keys;          // [prompts, heads, tokens, 256]
  Span<uint4> offsets;       // [prompts, heads, tokens], added to the scores
  Span<uint4> values;        // [prompts, 256, heads, tokens]
  Span<uint4> weight, bias;  // [256]
  Span<uint4> written;       // [prompts, cells, 256]
};

// SAM's two transposed convolutions, and the product of their result with each mask's filter.
struct MaskLogits {
  int prompts, cells;
  int masks;  // at most 8
  float eps;
  Span<uint4> pictures;             // [prompts, cells, 256]
  Span<uint4> first, first_bias;    // [4 * 64, 256] and [4 * 64]; each 64 results have a mean of zero
  Span<uint4> weight, bias;         // [64], of the layer norm
  Span<uint4> second, second_bias;  // [4 * 32, 64] and [4 * 32]
  Span<uint4> filters;              // [prompts, masks, 32]
  Span<uint2> logits;               // [prompts, masks, cells, 4, 4]
};

// Farthest point sampling.
struct FarthestCells {
  int photos, cells, count;
  Span<float> distances;  // [photos, cells, cells]
  Span<float> gaps;       // [photos, cells]: to the nearest cell that is chosen; overwritten
  Span<int64_t> chosen;   // [photos, count]
};

// Windows of pictures, resampled with a triangle filter.
struct Crop {
  int count, channels, height, width, side;
  Span<float> pictures;  // [B, channels, height, width]
  Span<int64_t> owners;  // [count]: each window's picture
  Span<float> windows;   // [count, 2, 2]: the middle and the length of its rows, and of its columns, in 0..1
  Span<__half> crops;    // [count, channels, side, side]
};

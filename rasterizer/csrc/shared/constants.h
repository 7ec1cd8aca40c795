#pragma once

#include <stdint.h>

constexpr int kTileSide = 8;
constexpr int kTilePixels = kTileSide * kTileSide;
constexpr int kGroup = 8;        // splats that are blended between two looks at a tile's light
constexpr int kSmallSlots = 32;  // a Gaussian with more slots has them summed by a whole block
constexpr int kLongList = 512;   // from this length on, several warps share a tile's list
constexpr int64_t kMaxSlots = INT32_MAX - 4096;
constexpr int kFloatChannels = 64;  // that go backward at a time in fp32
constexpr int kBatchParts = 512;    // the most that one block takes backward

constexpr float kDilationPx2 = 0.3f;
constexpr float kFrustumMargin = 0.15f;
constexpr float kMinAlpha = 1.0f / 255.0f;
constexpr float kLog2MinAlpha = -7.99435344f;
constexpr float kMaxAlpha = 0.99f;
constexpr float kMinTransmittance = 1e-4f;
constexpr float kMinAreaRatio = 1e-12f;
constexpr float kWhiteningUnit = 0.84932180f;  // sqrt(log2(e) / 2): exp(-z^2 / 2) = 2^-(kWhiteningUnit z)^2

// A rough frame spares what hardly shows. Light is the mean transmittance of a tile.
constexpr float kRoughReach = 3.6f;    // a splat skips the tiles in which it stays below 2^-this of its peak
constexpr float kHiddenLight = 0.03f;  // splats that get less light are blended, but are no hits, and get no gradient

constexpr int kSsimRadius = 5;
constexpr int kSsimBlockSide = 32;
constexpr float kSsimC1 = 0.0001f;
constexpr float kSsimC2 = 0.0009f;

constexpr float kSrgbOffset = 0.055f;
constexpr float kClippedFrom = 0.98f;     // a photo's value; compression leaves a clipped one a little below 1
constexpr float kExposureOutlier = 0.03f; // a pixel with this error counts half in the fit of the exposure

constexpr int kCameraParameters = 7;
constexpr int kCameraSums = 35;    // the gradient and the Gauss-Newton Hessian's lower triangle
constexpr int kSumBits = 44;       // binary places of the sums over a view
constexpr int kGradientBits = 52;  // and of the camera's gradient, which is smaller

constexpr int kLossBlockCells = 16;
constexpr int kDecodedBlockCells = 64;
constexpr int kMostDecodedDim = 192;
constexpr int kDecoderSlices = 64;

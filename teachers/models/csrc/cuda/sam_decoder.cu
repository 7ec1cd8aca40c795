// The parts of SAM's mask decoder that have a picture for each prompt. Layer by layer, they are bound by memory.
//
// A block owns a span of one prompt's cells, and a warp 16 of them at a time. The matrices are in shared memory.
#include "halves.cuh"

constexpr int kThreads = 256, kWarps = kThreads / 32;
constexpr int kBlockCells = 768;
constexpr int kGroups = 8, kCellWords = 4 * kGroups;  // a cell has 256 channels, in groups of 32

constexpr int kTokenGroups = 2;  // of 8 heads with 8 tokens each, so that a lane has one head's
constexpr int kTokenMatrixWords = kTokenGroups * kGroups * kTileWords;

// A cell splits into four quarters of 64 channels, and each of those into four pixels of 32. A block has two quarters.
constexpr int kQuarters = 2, kQuarterGroups = 2, kPixels = 4;
constexpr int kFirstWords = kQuarters * kQuarterGroups * kGroups * kTileWords;
constexpr int kSecondWords = kPixels * kQuarterGroups * kTileWords;

// Calls body(cells) with this lane's two of each 16. Past the picture's end, they repeat its last.
template <class Body>
INLINE void for_own_cells(int count, int span, Body body) {
  const int end = min(count, (span + 1) * kBlockCells), row = threadIdx.x % 32 / 4;
  for (int first = span * kBlockCells + warp_index() * kRowsAtOnce; first < end; first += kWarps * kRowsAtOnce) {
    const int cells[2] = {min(first + row, count - 1), min(first + row + 8, count - 1)};
    const bool is_own[2] = {first + row < count, first + row + 8 < count};
    body(cells, is_own);
  }
}

INLINE uint4 softmax(float (&scores)[8]) {
  float most = scores[0], total = 0;
  UNROLL for (int i = 1; i < 8; ++i) most = greater(most, scores[i]);
  UNROLL for (int i = 0; i < 8; ++i) total += scores[i] = __expf(scores[i] - most);
  UNROLL for (int i = 0; i < 8; ++i) scores[i] /= total;
  return packed(scores);
}

// By tanh, which differs by less than float16 resolves.
INLINE uint4 gelu(float (&values)[8]) {
  UNROLL for (int i = 0; i < 8; ++i) {
    const float x = values[i];
    float tanh = x * (0.7978845608f + 0.0356774081f * x * x);
    SM80_ASM("tanh.approx.f32 %0, %0;" : "+f"(tanh));
    values[i] = 0.5f * x * tanh + 0.5f * x;
  }
  return packed(values);
}

INLINE void start_from(uint4 bias, float (&sums)[2][8]) { unpack(bias, sums[0]), unpack(bias, sums[1]); }

__global__ void __launch_bounds__(kThreads, 2) write_picture_kernel(const WritePicture job) {
  extern __shared__ uint4 tiles[];
  uint4 *keys = tiles, *values = tiles + kTokenMatrixWords;
  const int64_t prompt = blockIdx.y, from = prompt / job.sharing * job.cells, to = prompt * job.cells;
  const int word = threadIdx.x % 4;
  stage_tiles<kTokenGroups, kGroups>(job.keys, prompt * kTokenMatrixWords, keys);
  stage_tiles<kGroups, kTokenGroups>(job.values, prompt * kTokenMatrixWords, values);
  __syncthreads();

  for_own_cells(job.cells, blockIdx.x, [&](const int(&cells)[2], const bool(&is_own)[2]) {
    uint4 picture[kGroups][2], attention[kTokenGroups][2];
    UNROLL for (int g = 0; g < kGroups; ++g) {
      UNROLL for (int r = 0; r < 2; ++r) picture[g][r] = job.pictures[(from + cells[r]) * kCellWords + 4 * g + word];
    }
    float scores[kTokenGroups][2][8];
    UNROLL for (int t = 0; t < kTokenGroups; ++t) {
      start_from(job.offsets[(prompt * kTokenGroups + t) * 4 + word], scores[t]);
    }
    UNROLL for (int g = 0; g < kGroups; ++g) {
      uint4 placed[2];
      UNROLL for (int r = 0; r < 2; ++r) {
        placed[r] = picture[g][r] + job.positions[cells[r] * kCellWords + 4 * g + word];
      }
      UNROLL for (int t = 0; t < kTokenGroups; ++t) {
        add_product(placed, keys + (t * kGroups + g) * kTileWords, scores[t]);
      }
    }
    UNROLL for (int t = 0; t < kTokenGroups; ++t) {
      UNROLL for (int r = 0; r < 2; ++r) attention[t][r] = softmax(scores[t][r]);
    }

    float totals[2] = {}, squares[2] = {};
    UNROLL for (int g = 0; g < kGroups; ++g) {
      float sums[2][8];
      UNROLL for (int r = 0; r < 2; ++r) unpack(picture[g][r], sums[r]);
      UNROLL for (int t = 0; t < kTokenGroups; ++t) {
        add_product(attention[t], values + (g * kTokenGroups + t) * kTileWords, sums);
      }
      UNROLL for (int r = 0; r < 2; ++r) {
        UNROLL for (int i = 0; i < 8; ++i) totals[r] += sums[r][i], squares[r] += sums[r][i] * sums[r][i];
        picture[g][r] = packed(sums[r]);
      }
    }
    __syncwarp();  // a repeated cell is read before its owner writes it
    UNROLL for (int r = 0; r < 2; ++r) {
      const float mean = lanes_sum<4>(totals[r]) / (32 * kGroups);
      const float scale = rsqrtf(greater(lanes_sum<4>(squares[r]) / (32 * kGroups) - mean * mean, 0) + job.eps);
      UNROLL for (int g = 0; g < kGroups; ++g) {
        float channels[8];
        unpack(picture[g][r], channels);
        normalise(channels, mean, scale, job.weight[4 * g + word], job.bias[4 * g + word]);
        if (is_own[r]) job.written[(to + cells[r]) * kCellWords + 4 * g + word] = packed(channels);
      }
    }
  });
}

// A quarter's layer norm and activation.
INLINE void activate(const MaskLogits& job, float (&sums)[kQuarterGroups][2][8], uint4 (&quarter)[kQuarterGroups][2]) {
  const int word = threadIdx.x % 4;
  UNROLL for (int r = 0; r < 2; ++r) {
    float squares = 0;
    UNROLL for (int i = 0; i < 8 * kQuarterGroups; ++i) squares += sums[i / 8][r][i % 8] * sums[i / 8][r][i % 8];
    const float scale = rsqrtf(lanes_sum<4>(squares) / (32 * kQuarterGroups) + job.eps);
    UNROLL for (int g = 0; g < kQuarterGroups; ++g) {
      normalise(sums[g][r], 0, scale, job.weight[4 * g + word], job.bias[4 * g + word]);
      quarter[g][r] = gelu(sums[g][r]);
    }
  }
}

__global__ void __launch_bounds__(kThreads, 2) mask_logits_kernel(const MaskLogits job) {
  extern __shared__ uint4 tiles[];
  uint4 *first = tiles, *second = tiles + kFirstWords;
  const int64_t prompt = blockIdx.y;
  const int half = blockIdx.x % 2, word = threadIdx.x % 4, own_filter = threadIdx.x % 32 / 4;
  stage_tiles<kQuarters * kQuarterGroups, kGroups>(job.first, half * kFirstWords, first);
  stage_tiles<kPixels, kQuarterGroups>(job.second, 0, second);
  const uint4 filter = own_filter < job.masks ? job.filters[(prompt * job.masks + own_filter) * 4 + word] : uint4{};
  __syncthreads();

  for_own_cells(job.cells, blockIdx.x / 2, [&](const int(&cells)[2], const bool(&is_own)[2]) {
    float sums[kQuarters][kQuarterGroups][2][8];
    constexpr int kResults = kQuarters * kQuarterGroups;
    UNROLL for (int o = 0; o < kResults; ++o) {
      start_from(job.first_bias[(half * kResults + o) * 4 + word], sums[o / 2][o % 2]);
    }
    UNROLL for (int g = 0; g < kGroups; ++g) {
      uint4 picture[2];
      UNROLL for (int r = 0; r < 2; ++r) {
        picture[r] = job.pictures[(prompt * job.cells + cells[r]) * kCellWords + 4 * g + word];
      }
      UNROLL for (int o = 0; o < kResults; ++o) {
        add_product(picture, first + (o * kGroups + g) * kTileWords, sums[o / 2][o % 2]);
      }
    }

    UNROLL for (int q = 0; q < kQuarters; ++q) {
      __syncwarp();  // or the second matrix would be kept for the next quarter, in too many registers
      uint4 quarter[kQuarterGroups][2];
      activate(job, sums[q], quarter);
      float logits[kPixels][2][2] = {};  // of masks 2 word and the next
      UNROLL for (int p = 0; p < kPixels; ++p) {
        float pixel[2][8];
        start_from(job.second_bias[4 * p + word], pixel);
        UNROLL for (int g = 0; g < kQuarterGroups; ++g) {
          add_product(quarter[g], second + (p * kQuarterGroups + g) * kTileWords, pixel);
        }
        const uint4 activated[2] = {gelu(pixel[0]), gelu(pixel[1])};
        add_eight(activated, filter, logits[p], 0);
      }
      UNROLL for (int i = 0; i < 4; ++i) {
        const int r = i / 2, m = i % 2, mask = 2 * word + m;
        if (!is_own[r] || mask >= job.masks) continue;
        const Pack<__half2, 2> four = {__floats2half2_rn(logits[0][r][m], logits[1][r][m]),
                                       __floats2half2_rn(logits[2][r][m], logits[3][r][m])};
        const int64_t cell = (prompt * job.masks + mask) * job.cells + cells[r];
        job.logits[4 * cell + half * kQuarters + q] = bits_as<uint2>(four);
      }
    }
  });
}

template <class Job>
static const char* for_prompts(void (*kernel)(Job), const Job& job, int blocks_of_span, int words, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const dim3 blocks(blocks_of_span * blocks_for(job.cells, kBlockCells), job.prompts);
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, words * sizeof(uint4));
    kernel<<<blocks, kThreads, words * sizeof(uint4), stream>>>(job);
  });
}

extern "C" const char* write_picture(const WritePicture* job, Launch* launch) {
  return for_prompts(write_picture_kernel, *job, 1, 2 * kTokenMatrixWords, launch);
}

extern "C" const char* mask_logits(const MaskLogits* job, Launch* launch) {
  return for_prompts(mask_logits_kernel, *job, 4 / kQuarters, kFirstWords + kSecondWords, launch);
}

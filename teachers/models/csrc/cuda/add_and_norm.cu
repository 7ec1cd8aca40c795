// A warp owns one row, which it keeps in registers. Nothing is in shared memory.
#include "halves.cuh"

constexpr int kThreads = 128;

template <int kLaneWords>
__global__ void __launch_bounds__(kThreads) add_and_norm_kernel(const AddAndNorm job) {
  const int64_t row = int64_t(blockIdx.x) * (kThreads / 32) + warp_index();
  if (row >= job.count) return;
  const int lane = threadIdx.x % 32, words = job.channels / 8;
  uint4 sums[kLaneWords] = {};
  UNROLL for (int w = 0, word = lane; w < kLaneWords; ++w, word += 32) {
    if (word < words) sums[w] = job.rows[row * words + word] + job.added[row * words + word];
  }
  float values[kLaneWords][8], total = 0, squares = 0;
  UNROLL for (int w = 0; w < kLaneWords; ++w) {
    unpack(sums[w], values[w]);
    UNROLL for (int i = 0; i < 8; ++i) total += values[w][i];
  }
  const float mean = lanes_sum<32>(total) / job.channels;
  UNROLL for (int w = 0, word = lane; w < kLaneWords; ++w, word += 32) {
    UNROLL for (int i = 0; i < 8; ++i) squares += word < words ? (values[w][i] - mean) * (values[w][i] - mean) : 0;
  }
  const float scale = rsqrtf(lanes_sum<32>(squares) / job.channels + job.eps);
  UNROLL for (int w = 0, word = lane; w < kLaneWords; ++w, word += 32) {
    if (word >= words) continue;
    normalise(values[w], mean, scale, job.weight[word], job.bias[word]);
    job.rows[row * words + word] = sums[w], job.normed[row * words + word] = packed(values[w]);
  }
}

extern "C" const char* add_and_norm(const AddAndNorm* job, Launch* launch) {
  return run(launch, [&](cudaStream_t stream) {
    const auto kernel = job->channels <= 768 ? add_and_norm_kernel<3> : add_and_norm_kernel<8>;
    kernel<<<blocks_for(job->count, kThreads / 32), kThreads, 0, stream>>>(*job);
  });
}

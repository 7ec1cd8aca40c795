// The instructions of sm_80 and later that the feature kernels are made of. For older cards, which never launch those
// kernels, they compile to nothing.
//
// In an 8 x 8 matrix of bfloat16, a lane holds columns 2 (lane % 4) and the next of row lane / 4.
#pragma once

#include "../shared/numbers.h"

constexpr int kTensorThreads = 128;
constexpr int kWarpChannels = 32;
constexpr int kBlockChannels = 128;
constexpr int kRowPadding = 16;  // bytes, of a row in shared memory, so that a load meets every bank once

// A product leaves a thread two neighbouring columns of 8. So of a warp's four products, column i of product n is
// channel 4 i + n: a thread then gives 4 neighbouring channels, and ends up with 8.
INLINE void in_channel_order(const float (&sums)[8], float (&channels)[8]) {
  UNROLL for (int c = 0; c < 8; ++c) channels[c] = sums[c % 4 * 2 + c / 4];
}

#if __CUDA_ARCH__ >= 800
#define SM80_ASM(...) asm volatile(__VA_ARGS__)
#else
#define SM80_ASM(...)
#endif

INLINE uint32_t shared_address(const void* pointer) { return uint32_t(__cvta_generic_to_shared(pointer)); }

// Starts a copy of 16 bytes, or of 4, to shared memory; or fills them with zeros.
INLINE void copy_async(void* to, Span<uint4> from, int64_t index, bool wanted) {
  SM80_ASM("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)),
           "l"(wanted ? from.at(index, 1) : from.data), "r"(wanted ? 16 : 0)
           : "memory");
}

INLINE void copy_async(void* to, Span<float> from, int64_t index, bool wanted) {
  SM80_ASM("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
           "l"(wanted ? from.at(index, 1) : from.data), "r"(wanted ? 4 : 0)
           : "memory");
}

// Closes a group of copies.
INLINE void commit_copies() { SM80_ASM("cp.async.commit_group;" ::: "memory"); }

// For this thread's groups but the last kPending.
template <int kPending>
INLINE void wait_for_own_copies() {
  SM80_ASM("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

template <int kPending>
INLINE void wait_for_copies() {
  wait_for_own_copies<kPending>();
  __syncthreads();
}

// Four matrices from shared memory. Lane i names row i % 8 of matrix i / 8.
INLINE void load_matrices(const void* row, uint32_t (&to)[4]) {
  SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
           : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
           : "r"(shared_address(row))
           : "memory");
}

INLINE void load_transposed(const void* row, uint32_t (&to)[4]) {
  SM80_ASM("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
           : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
           : "r"(shared_address(row))
           : "memory");
}

INLINE uint32_t transposed(uint32_t matrix) {
  SM80_ASM("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(matrix));
  return matrix;
}

// sums[16, 8] += a[16, 16] b[16, 8]. The matrices of `a` go down first, those of `b` are transposed, and sums[h] is of
// row lane / 4 + 8 h. Only its columns 2 n and the next take part.
template <int kColumns>
INLINE void multiply_add(const uint32_t (&a)[4], uint32_t b_upper, uint32_t b_lower, float (&sums)[2][kColumns],
                         int n) {
  SM80_ASM("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
           "{%0, %1, %2, %3};"
           : "+f"(sums[0][2 * n]), "+f"(sums[0][2 * n + 1]), "+f"(sums[1][2 * n]), "+f"(sums[1][2 * n + 1])
           : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_upper), "r"(b_lower));
}

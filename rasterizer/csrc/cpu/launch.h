// What every entry point shares.
#pragma once

#include <omp.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "../interface.h"

#define VECTORISED _Pragma("omp simd")

// A vector type must be no wider than this: GCC keeps a wider one in memory, which is many times slower.
#if defined(__AVX512F__)
constexpr int kRegisterFloats = 16;
#elif defined(__AVX__)
constexpr int kRegisterFloats = 8;
#else
constexpr int kRegisterFloats = 4;
#endif

constexpr int kLookAhead = 6;  // splats lie scattered in memory, so they are asked for this early

// Runs `work()`, and reports what went wrong.
template <class Work>
static const char* run([[maybe_unused]] Launch* launch, Work work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    return "out of memory";
  }
#ifdef CHECKED
  if (fault.happened) {
    launch->fault_buffer = fault.buffer, launch->fault_index = fault.index;
    fault = {};
    return "index out of range";
  }
#endif
  return nullptr;
}

// Calls body(i) for every i below count; threads take `grain` of them at a time. The body must not throw.
template <class Body>
static void parallel_for(const Launch* launch, int64_t count, int grain, Body body) {
#pragma omp parallel for schedule(dynamic, grain) num_threads(launch->threads) if (count > grain)
  for (int64_t i = 0; i < count; ++i) body(i);
}

// Every buffer is reached through a Span. A build with CHECKED records an index out of range and diverts the access.
#pragma once

#include <stdint.h>

#ifdef __CUDACC__
#define INLINE __device__ __forceinline__
#define GLOBAL static __device__
#define UNROLL _Pragma("unroll")
#else
#define INLINE inline __attribute__((always_inline))
#define GLOBAL static
#define UNROLL _Pragma("GCC unroll 48")
#endif

#ifdef CHECKED
struct Fault {
  void* buffer;
  int64_t index;
  int happened;
};
struct alignas(64) Sink {
  char bytes[1 << 16];
};
GLOBAL Fault fault;
GLOBAL Sink sink;
#endif

template <class T>
struct Span {
  T* data;
  int64_t bytes;

  INLINE T* at(int64_t index, [[maybe_unused]] int64_t count) const {
#ifdef CHECKED
    if (index < 0 || (index + count) * int64_t(sizeof(T)) > bytes) {
      fault = {data, index < 0 ? index : index + count - 1, 1};
      return reinterpret_cast<T*>(&sink);
    }
#endif
    return data + index;
  }

  INLINE T& operator[](int64_t index) const { return *at(index, 1); }

  template <class U>
  INLINE Span<U> as() const {
    return {reinterpret_cast<U*>(data), bytes};
  }
};

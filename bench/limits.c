// The loops that find a core's limits. limits.py compiles them for the host, and runs them on each thread.
#include <stddef.h>

#if defined(__AVX512F__)
enum { kLanes = 16 };
#elif defined(__AVX__)
enum { kLanes = 8 };
#else
enum { kLanes = 4 };
#endif
typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));

// Enough independent sums to hide the latency, and few enough for sixteen registers.
enum { kSums = 12, kStreams = 4 };

// The compiler can neither know what is read from here, nor drop what is written.
static volatile Vector opaque;

// Returns the count of floating-point operations.
size_t multiply_add(size_t steps) {
  const Vector factor = opaque, term = opaque;
  Vector sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = opaque;
  for (size_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + term;
  }
  for (int i = 0; i < kSums; ++i) opaque = sums[i];
  return steps * kSums * kLanes * 2;
}

// Returns the count of bytes read. Several streams keep more loads in flight than one.
size_t read_memory(const volatile Vector* data, size_t bytes, size_t passes) {
  const size_t length = bytes / sizeof(Vector) / kStreams;
  for (size_t pass = 0; pass < passes; ++pass) {
    for (size_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
      for (int stream = 0; stream < kStreams; ++stream) {
        const Vector loaded = data[stream * length + i];
        (void)loaded;
      }
    }
  }
  return passes * length * kStreams * sizeof(Vector);
}

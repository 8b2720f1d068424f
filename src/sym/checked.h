// Integer arithmetic that throws where it has no answer: a coefficient that wrapped would make a wrong address.
#pragma once

#include <cstdint>
#include <stdexcept>

namespace fusee::sym::checked {

inline int64_t add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) throw std::overflow_error("a size or an index does not fit in 64 bits");
  return sum;
}

inline int64_t mul(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) throw std::overflow_error("a size or an index does not fit in 64 bits");
  return product;
}

inline void require_positive(int64_t divisor) {
  if (divisor <= 0) throw std::domain_error("the divisor of a size or an index must be positive");
}

inline int64_t floor_div(int64_t a, int64_t b) {
  require_positive(b);
  return a / b - (a % b < 0 ? 1 : 0);
}

inline int64_t mod(int64_t a, int64_t b) {
  require_positive(b);
  return a % b + (a % b < 0 ? b : 0);
}

}  // namespace fusee::sym::checked

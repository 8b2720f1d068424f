// How a formula leaves a call to ATen.
#pragma once

#include <exception>

namespace fusee::ops {

struct Declined : std::exception {};

inline void decline_unless(bool condition) {
  if (!condition) throw Declined();
}

}  // namespace fusee::ops

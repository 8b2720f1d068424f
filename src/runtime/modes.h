// The thread's and the process's settings that decide which operators a function reaches.
#pragma once

#include <c10/core/DispatchKeySet.h>
#include <c10/core/ScalarType.h>

#include <string>

namespace fusee::runtime {

/// Settings that only a kernel reads, such as the matmul precision, are not here: it reads them when it runs.
struct Modes {
  /// These two also tell inference mode, autocast, dispatch modes and functorch's transforms.
  c10::DispatchKeySet included;
  c10::DispatchKeySet excluded;
  /// The flags that composite operators choose a back end by.
  uint32_t backends = 0;
  c10::ScalarType default_dtype = c10::ScalarType::Float;
  /// Undefined where autocast is off.
  c10::ScalarType cpu_autocast = c10::ScalarType::Undefined;
  c10::ScalarType cuda_autocast = c10::ScalarType::Undefined;
  bool grad = false;
  /// Whether autograd runs the user's code, or takes note of the user's line, as it records an operator.
  bool is_observed = false;

  static Modes current();
  bool operator==(const Modes&) const = default;
};

/// What differs, as "the grad mode". They must differ.
const char* difference(const Modes& a, const Modes& b);
/// The same as a clause: "the grad mode is off, and was on".
std::string tell_change(const Modes& now, const Modes& before);

}  // namespace fusee::runtime

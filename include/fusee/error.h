#pragma once

#include <stdexcept>

namespace fusee {

/// What fusee throws itself. An error in the compiled function is thrown as eager PyTorch throws it.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace fusee

// Keeps torch.compile out of a trace, which would otherwise record Dynamo's own work and miss what Inductor's code
// does.
#pragma once

#include <optional>

#include "binding/with.h"

namespace fusee::binding {

/// From `renew` on and while it lives, this thread runs `torch.compile`d functions as plain Python. It never imports
/// Dynamo.
class DynamoPause {
 public:
  DynamoPause() = default;
  ~DynamoPause();
  DynamoPause(const DynamoPause&) = delete;
  DynamoPause& operator=(const DynamoPause&) = delete;

  /// Takes effect if Dynamo has been imported by now.
  void renew();

 private:
  py::object set_eval_frame_;
  py::object previous_callback_;
  std::optional<With> eager_context_;
};

}  // namespace fusee::binding

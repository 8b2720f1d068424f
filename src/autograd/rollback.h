// Puts back what a replay has changed outside itself, so that something else can answer the call.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

namespace fusee::autograd {

class Rollback {
 public:
  /// Its elements, which must not share memory, and its version.
  void save(const at::Tensor& tensor);
  void save(at::Generator generator);
  void restore();

 private:
  std::vector<std::function<void()>> actions_;
};

}  // namespace fusee::autograd

// Puts back what a run has changed outside itself, so that something else can answer the call.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "runtime/journal.h"

namespace fusee::runtime {

class Rollback {
 public:
  /// Its elements, which must not share memory, and its version.
  void save(const at::Tensor& tensor);
  /// Only the elements at these addresses, counted from its first.
  void save(const at::Tensor& tensor, const at::Tensor& addresses);
  void save(at::Generator generator);
  /// It may be called again. Collectives cannot be put back, so the journal is wound back to where it stood at first.
  void restore() const;

 private:
  size_t journal_position_ = Journal::position();
  std::vector<std::function<void()>> actions_;
};

}  // namespace fusee::runtime

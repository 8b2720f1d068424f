// Writes down what a rehearsed backward pass takes and gives.
#pragma once

#include <span>
#include <vector>

#include "trace/gradients/backward.h"
#include "trace/ledger.h"

namespace fusee::tracing {

/// For use while a rehearsal is on. Its functions throw Untraceable.
class PassWriter {
 public:
  explicit PassWriter(Ledger& ledger) : ledger_(&ledger) {}

  /// Gives a gradient of ones like each tensor. Any may be undefined, here and at the end.
  std::vector<at::Tensor> begin(std::span<const at::Tensor> models);
  void end(std::span<const at::Tensor> gradients);

  /// `input_of` has the input that each outsider is.
  std::vector<Backward::Pass> bind(std::span<const int> input_of) const;

 private:
  Opened open(const at::Tensor& gradient) const;
  AliasId fresh_alias(const at::Tensor& part) const;
  void add_part(const Opened& opened, const at::Tensor& part, Backward::Bundle& bundle, std::vector<AliasId>& aliases,
                c10::function_ref<AliasId()> alias) const;

  Ledger* ledger_;
  /// With outsiders in the place of inputs.
  std::vector<Backward::Pass> passes_;
};

}  // namespace fusee::tracing

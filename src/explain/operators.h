// Puts the primitives of a scheduled graph together again, as the operators that the function called.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "driver/contents.h"
#include "explain/report.h"

namespace fusee::explain {

/// It must be shown the steps in order. Its arguments must outlive it.
class OperatorFinder {
 public:
  /// `inputs` are the names of the graph's first inputs.
  OperatorFinder(const graph::Graph& graph, std::span<const std::string> inputs);

  /// Views and numbers are left out.
  std::vector<Operator> operators_in(const driver::Nodes& nodes);
  Operator operator_of(const schedule::CopyStep& copy);

 private:
  /// An operator, a named input, or neither.
  struct Origin {
    int op = -1;
    const std::string* input = nullptr;
  };

  void add_operand(Operator& op, int number, graph::ValueId operand) const;

  const graph::Graph& graph_;
  std::vector<Origin> origins_;
  std::vector<bool> is_output_;
  int count_ = 0;
};

}  // namespace fusee::explain

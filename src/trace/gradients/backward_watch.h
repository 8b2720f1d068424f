// A backward pass that the function runs is recorded like any other work. But where it goes depends on autograd's
// graph, and so it must keep to the part that the function has built.
#pragma once

#include <ATen/record_function.h>

#include "trace/gradients/history.h"
#include "trace/ledger.h"
#include "trace/verdict.h"

namespace fusee::tracing {

/// Lives for as long as the function runs, and keeps its backward passes on this thread.
class BackwardWatch {
 public:
  BackwardWatch(Ledger& ledger, const History& history, Verdict& verdict);
  ~BackwardWatch();
  BackwardWatch(const BackwardWatch&) = delete;
  BackwardWatch& operator=(const BackwardWatch&) = delete;

  /// Once the function has returned.
  void check_captures();

 private:
  void on_node(const Node& node);
  void note_captures();

  Ledger* ledger_;
  const History* history_;
  Verdict* verdict_;
  at::CallbackHandle callback_;
  bool was_multithreaded_;
  int task_ = -1;
  /// The nodes of inputs at which `autograd.grad` has asked for a gradient.
  std::unordered_set<const Node*> captured_;
};

}  // namespace fusee::tracing

// One backward pass of a trace, compiled for each request as it is first made.
#pragma once

#include <atomic>
#include <functional>
#include <list>
#include <mutex>

#include "autograd/slice.h"
#include "runtime/shape.h"
#include "runtime/tensors.h"

namespace fusee::autograd {

/// Runs a graph as a Program does, and may let go of the inputs. Safe for many threads at once.
using Executable =
    std::function<runtime::Outcome(std::span<at::Tensor> inputs, std::span<int64_t> free, runtime::Tensors& outputs)>;
using Compiler = std::function<Executable(graph::Graph)>;

/// Safe for many threads at once.
class BackwardPass {
 public:
  struct Plan {
    Request request;
    /// Its graph has gone into `run`.
    Slice slice;
    Executable run;
    /// The saved values that no other request needs, once this one has freed its part of the graph.
    std::vector<int> frees;
    const Plan* older;
  };

  /// `split` and `compiler` must outlive it. Throws fusee::Error.
  BackwardPass(const Split& split, int index, const Compiler& compiler, sym::CalculatorBuilder& calculator);

  const Plan& plan_for(const Request& request) const;

  /// The saved values that any request needs.
  const std::vector<int>& needs() const { return needs_; }
  /// How it takes each gradient. Empty for one that never comes.
  const std::vector<std::optional<runtime::Shape>>& tangents() const { return tangents_; }

 private:
  const Plan* find_plan(const Request& request) const;

  const Split* split_;
  int index_;
  const Compiler* compiler_;
  std::vector<int> readers_;
  std::vector<int> needs_;
  std::vector<std::optional<runtime::Shape>> tangents_;

  /// Held to add a plan. Calls search them from the newest, without it.
  mutable std::mutex mutex_;
  mutable std::list<Plan> plans_;
  mutable std::atomic<const Plan*> newest_ = nullptr;
};

}  // namespace fusee::autograd

// Records the backward pass of a function's results, by running it once on gradients of ones.
#pragma once

#include <span>
#include <vector>

#include "trace/boundary/declarations.h"
#include "trace/gradients/backward.h"
#include "trace/gradients/pass_writer.h"
#include "trace/gradients/segments.h"
#include "trace/ledger.h"

namespace fusee::tracing {

inline constexpr std::string_view kRebasesInput =
    "writes a value that needs a gradient into a view or a wrapper from outside. Write to a clone, or detach() the "
    "value.";

/// Its functions throw Untraceable. The graph that autograd built stays as it is, for the traced call's caller.
class Rehearsal {
 public:
  Rehearsal(Ledger& ledger, const History& history) : ledger_(&ledger), history_(&history) {}

  /// Whether a result is a tensor of the function's making that requires a gradient.
  bool is_differentiable(const at::Tensor& result) const;

  /// The inputs that the function has given a history by a write, as it has them.
  std::vector<at::Tensor> rebased_inputs() const;

  /// While the hook is on. Adds the passes to the recording. Gives the tensors that must become results too: the
  /// rebased inputs, and the bases of results that are views of shared memory. What the pass itself throws passes
  /// through.
  std::vector<at::Tensor> run(std::span<const at::Tensor> results, bool allows_hooks);

  /// Once the results are declared and the inputs bound. Only with a tape can a pass be answered that misses.
  Backward bind(const Declarations& declared, std::span<const Outsider* const> inputs, bool has_tape) const;

 private:
  using Hooks = std::vector<std::unique_ptr<torch::autograd::FunctionPreHook>>;

  struct Root {
    runtime::WeakTensor tensor;
    Edge edge;
    bool retains_grad = false;
    uint8_t view_kind = 0;
  };

  std::vector<at::Tensor> shared_bases(std::span<const at::Tensor> results) const;
  void find_inlets();
  std::vector<Segment> cut_at(std::span<const Edge> roots) const;
  void record(std::span<const at::Tensor> roots, bool allows_hooks);
  void record_hooks(std::span<const at::Tensor> roots, std::span<const Hooks> hooks);
  void follow_exits(const Segment& segment, std::span<const at::Tensor> gradients,
                    std::unordered_map<Edge, at::Tensor>& models);
  bool always_raises(std::span<const at::Tensor> roots);
  bool takes_zeros(const Segment& segment) const;
  Backward::Target target_of(const Edge& exit, const std::unordered_map<const c10::TensorImpl*, int>& results,
                             const std::vector<int>& input_of) const;

  Ledger* ledger_;
  const History* history_;
  PassWriter writer_{*ledger_};
  std::vector<Root> roots_;
  std::vector<Segment> segments_;
  std::unordered_map<Edge, Backward::Entry> entries_;
  /// The outsider that each edge out of the function leads to.
  std::unordered_map<Edge, int> inlets_;
  std::vector<Backward::Entry> hooks_;
  std::optional<std::string> error_;
};

}  // namespace fusee::tracing

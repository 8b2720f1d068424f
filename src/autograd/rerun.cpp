#include "autograd/rerun.h"

#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/variable.h>

#include "autograd/relay.h"
#include "fusee/error.h"
#include "runtime/geometry.h"
#include "runtime/guards.h"
#include "runtime/rollback.h"
#include "trace/gradients/segments.h"

namespace fusee::autograd {
namespace {

using torch::autograd::Edge;

at::Tensor copy_of(const at::Tensor& tensor) { return runtime::copy_as(tensor, runtime::Geometry::of(tensor)); }

}  // namespace

Rerun::Rerun(const Replay& replay, std::span<const at::Tensor> inputs, std::span<const int> written)
    : replay_(&replay), inputs_(inputs.size()) {
  for (const int input : replay.inputs()) {
    // Any other tensor may be given a history that leads here, and would then own itself.
    inputs_[input].tensor = tracing::is_leaf_with_gradient(inputs[input]) ? inputs[input] : inputs[input].tensor_data();
    inputs_[input].version = runtime::version_of(inputs[input].unsafeGetTensorImpl()->version_counter());
  }
  for (const int input : written) inputs_[input] = {copy_of(inputs[input]), std::nullopt, {}};
  states_.reserve(replay.generators().size());
  for (at::Generator generator : replay.generators()) {
    const std::scoped_lock lock(generator.mutex());
    states_.push_back(generator.clone());
  }
}

std::vector<at::Tensor> Rerun::run(const tracing::Backward& backward, int pass, std::span<const int64_t> free,
                                   std::span<const at::Tensor> gradients) const {
  const tracing::History history;
  const runtime::Tensors results = replay(free);
  std::vector<Edge> roots;
  roots.reserve(backward.roots.size());
  for (const tracing::Backward::Root& root : backward.roots) {
    roots.push_back(torch::autograd::impl::gradient_edge(results[root.result]));
  }
  const std::vector<tracing::Segment> segments = tracing::cut(roots, [&](const torch::autograd::Node& node) {
    return history.is_new(node) && dynamic_cast<const Relay*>(&node) == nullptr;
  });
  if (segments.size() != backward.nodes.size() || segments[pass].entries.size() != gradients.size() ||
      segments[pass].exits.size() != backward.nodes[pass].size()) {
    throw Error("fusee: running the function's operators again gave autograd another graph than they did at first.");
  }
  return segments[pass].run(gradients);
}

at::Tensor Rerun::revive(const Input& input) {
  if (!input.tensor.defined()) return {};
  if (input.version && *input.version != runtime::version_of(input.tensor.unsafeGetTensorImpl()->version_counter())) {
    throw Error(
        "fusee: this backward pass must run the compiled function again, as one with create_graph=True does, but an "
        "input has been modified by an inplace operation since the call. Pass a clone of that input.");
  }
  at::Tensor tensor = input.version ? input.tensor.tensor_data() : copy_of(input.tensor);
  if (input.edge.is_valid()) {
    torch::autograd::impl::set_gradient_edge(tensor, {c10::make_intrusive<Relay>(tensor, input.edge), 0});
  }
  return tensor;
}

runtime::Tensors Rerun::replay(std::span<const int64_t> free) const {
  runtime::Tensors inputs;
  for (const Input& input : inputs_) inputs.push_back(revive(input));
  runtime::Rollback rollback;
  const auto restore = c10::make_scope_exit([&] { rollback.restore(); });
  for (size_t i = 0; i < states_.size(); ++i) {
    at::Generator generator = replay_->generators()[i];
    rollback.save(generator);
    const std::scoped_lock lock(generator.mutex());
    generator.set_state(states_[i].get_state());
  }
  return replay_->repeat({inputs.data(), inputs.size()}, free);
}

}  // namespace fusee::autograd

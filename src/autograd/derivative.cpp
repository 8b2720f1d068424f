#include "autograd/derivative.h"

#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/variable.h>

#include "autograd/node.h"
#include "driver/freeze.h"

namespace fusee::autograd {
namespace {

namespace impl = torch::autograd::impl;
using torch::autograd::Edge;
using tracing::Backward;

/// A window has no version of its own.
const at::Tensor& owner_of(int input, const runtime::Boundary& boundary, const runtime::Tensors& inputs) {
  const int window = input - static_cast<int>(boundary.guards.tensors.size());
  return inputs[window < 0 ? input : boundary.windows[window].input];
}

/// Takes those that are no results off the outputs. The others are kept as tensors apart, since the caller may give
/// them other sizes, and a result will own the node.
std::vector<SavedTensor> take_saved(const Split& split, const runtime::Boundary& boundary,
                                    const runtime::Tensors& inputs, runtime::Tensors& outputs) {
  std::vector<SavedTensor> saved;
  saved.reserve(split.saved.size());
  for (const Saved& entry : split.saved) {
    if (!entry.is_shared) {
      saved.push_back({std::move(outputs[entry.position])});
      continue;
    }
    const at::Tensor& tensor = entry.is_input ? inputs[entry.position] : outputs[entry.position];
    const at::Tensor& owner = entry.is_input ? owner_of(entry.position, boundary, inputs) : tensor;
    saved.push_back({tensor.tensor_data(), owner.unsafeGetTensorImpl()->version_counter()});
  }
  outputs.resize(split.joint.graph.outputs.size());
  return saved;
}

void give_history(const at::Tensor& result, const Backward::Root& root, Edge edge) {
  impl::materialize_autograd_meta(result)->requires_grad_ = false;
  impl::set_gradient_edge(result, std::move(edge));
  if (result.is_view()) {
    impl::get_view_autograd_meta(result)->set_creation_meta(static_cast<torch::autograd::CreationMeta>(root.view_kind));
  }
  if (root.retains_grad) result.retain_grad();
}

void give_error(const Backward& backward, const runtime::Tensors& results) {
  const auto error = c10::make_intrusive<torch::autograd::Error>(*backward.error);
  for (const Backward::Root& root : backward.roots) {
    give_history(results[root.result], root, {error, error->add_input_metadata(results[root.result])});
  }
}

/// The nodes are made from the inputs to the results, as autograd's are.
void give_nodes(const Forward& forward, const runtime::Tensors& inputs, const runtime::Tensors& results) {
  const Backward& backward = forward.derivative->backward;
  c10::SmallVector<c10::intrusive_ptr<torch::autograd::Node>, 4> nodes(backward.nodes.size());
  const auto edge_to = [&](const Backward::Target& target) -> Edge {
    switch (target.kind) {
      case Backward::Target::Kind::Input: {
        Edge edge = impl::gradient_edge(inputs[target.index]);
        if (forward.rerun) forward.rerun->connect(target.index, edge);
        return edge;
      }
      case Backward::Target::Kind::Leaf: return impl::gradient_edge(results[target.index]);
      case Backward::Target::Kind::Pass: return {nodes[target.index], static_cast<uint32_t>(target.slot)};
      default: return {};
    }
  };
  for (auto pass = static_cast<int>(nodes.size()); pass-- > 0;) {
    torch::autograd::edge_list edges(backward.nodes[pass].size());
    std::ranges::transform(backward.nodes[pass], edges.begin(), edge_to);
    nodes[pass] = make_node(forward, pass, std::move(edges));
  }
  for (size_t hook = 0; hook < backward.hooks.size(); ++hook) {
    const Backward::Entry& entry = backward.hooks[hook];
    nodes[entry.pass]->add_tensor_pre_hook(make_hook(forward, static_cast<int>(nodes.size() + hook), entry.slot));
  }
  for (const Backward::Root& root : backward.roots) {
    give_history(results[root.result], root, {nodes[root.entry.pass], static_cast<uint32_t>(root.entry.slot)});
  }
}

}  // namespace

Derivative::Derivative(Parts parts)
    : name(std::move(parts.name)),
      split(std::move(parts.joint)),
      backward(std::move(parts.backward)),
      replay(std::move(parts.replay)),
      differentiated_twice(std::move(parts.differentiated_twice)),
      compiler(std::move(parts.compiler)),
      written(driver::written_inputs(split.joint.graph)) {
  sym::CalculatorBuilder builder(split.backward_scope.get(), sym::CalculatorBuilder::Checks::None);
  for (int pass = 0; pass < std::ssize(split.joint.passes); ++pass) passes.emplace_back(split, pass, compiler, builder);
  calculator = std::move(builder).finish();
}

runtime::Outcome run_forward(const std::shared_ptr<const Derivative>& derivative, const runtime::Boundary& boundary,
                             const runtime::Tensors& inputs, runtime::Words& words, runtime::Tensors& outputs,
                             c10::function_ref<runtime::Outcome()> run) {
  Forward forward{.derivative = derivative};
  if (derivative->replay) {
    forward.rerun =
        std::make_shared<Rerun>(*derivative->replay, std::span(inputs.data(), inputs.size()), derivative->written);
  }
  if (const runtime::Outcome outcome = run(); outcome != runtime::Outcome::Done) return outcome;
  forward.free = words;
  forward.registers = runtime::calculate(derivative->calculator, words);
  forward.saved = take_saved(derivative->split, boundary, inputs, outputs);
  boundary.leave(inputs, outputs, words);
  for (SavedTensor& saved : forward.saved) saved.version = version_of(saved.counter);
  derivative->backward.error ? give_error(derivative->backward, outputs) : give_nodes(forward, inputs, outputs);
  return runtime::Outcome::Done;
}

}  // namespace fusee::autograd

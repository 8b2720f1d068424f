#include "autograd/derivative.h"

#include <torch/csrc/autograd/functions/basic_ops.h>
#include <torch/csrc/autograd/variable.h>

#include "autograd/node.h"
#include "autograd/relay.h"
#include "driver/freeze.h"

namespace fusee::autograd {
namespace {

namespace impl = torch::autograd::impl;
using torch::autograd::Edge;
using tracing::Backward;

using Result = runtime::Boundary::Result;

/// Nothing for an output that is in no wrapper: its results share its version.
Derivative::Owner owner_of(const Saved& saved, const runtime::Boundary& boundary) {
  if (!saved.is_shared) return {};
  if (saved.is_input) return {boundary.owner_of(saved.position), true};
  const auto is_saved = [&](int part) {
    return boundary.results[part].from == Result::From::Output && boundary.results[part].index == saved.position;
  };
  const auto wrapper = std::ranges::find_if(boundary.results, [&](const Result& result) {
    return result.from == Result::From::Parts && std::ranges::any_of(boundary.assemblies[result.index].parts, is_saved);
  });
  return {wrapper == boundary.results.end() ? -1 : static_cast<int>(wrapper - boundary.results.begin())};
}

/// Takes those that are no results off the outputs. The others are kept as tensors apart, since the caller may give
/// them other sizes, and a result will own the node.
std::vector<SavedTensor> take_saved(const Split& split, const runtime::Tensors& inputs, runtime::Tensors& outputs) {
  std::vector<SavedTensor> saved;
  saved.reserve(split.saved.size());
  for (const Saved& entry : split.saved) {
    if (entry.is_shared) {
      const at::Tensor& tensor = entry.is_input ? inputs[entry.position] : outputs[entry.position];
      saved.push_back({tensor.tensor_data(), tensor.unsafeGetTensorImpl()->version_counter()});
    } else {
      saved.push_back({std::move(outputs[entry.position])});
    }
  }
  outputs.resize(split.joint.graph.outputs.size());
  return saved;
}

void note_versions(Forward& forward, const runtime::Tensors& results) {
  for (size_t i = 0; i < forward.saved.size(); ++i) {
    SavedTensor& saved = forward.saved[i];
    if (const auto [position, is_input] = forward.derivative->owners[i]; position >= 0) {
      saved.counter = (is_input ? *forward.inputs : results)[position].unsafeGetTensorImpl()->version_counter();
    }
    saved.version = runtime::version_of(saved.counter);
  }
}

void give_history(const at::Tensor& result, const Backward::Root& root, Edge edge) {
  impl::materialize_autograd_meta(result)->requires_grad_ = false;
  if (root.is_input) {
    impl::rebase_history(result, std::move(edge));
    return;
  }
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

/// Makes the nodes of one call.
class Wiring {
 public:
  Wiring(const Forward& forward, const runtime::Tensors& results)
      : forward_(&forward), results_(&results), entries_(forward.derivative->backward.nodes.size()) {}

  /// From the inputs to the results, as autograd's own are made.
  void run() {
    const Backward& backward = forward_->derivative->backward;
    const auto count = static_cast<int>(backward.nodes.size());
    for (int pass = count; pass-- > 0;) add_node(backward, pass);
    for (int hook = 0; hook < std::ssize(backward.hooks); ++hook) {
      const Edge& edge = edge_at(backward.hooks[hook]);
      edge.function->add_tensor_pre_hook(make_hook(*forward_, count + hook, static_cast<int>(edge.input_nr)));
    }
    for (const Backward::Root& root : backward.roots) give_history((*results_)[root.result], root, edge_at(root.entry));
  }

 private:
  Edge& edge_at(const Backward::Entry& entry) { return entries_[entry.pass][entry.slot]; }

  void add_node(const Backward& backward, int pass) {
    torch::autograd::edge_list edges(backward.nodes[pass].size());
    std::ranges::transform(backward.nodes[pass], edges.begin(), [this](const auto& target) { return edge_to(target); });
    const c10::intrusive_ptr<torch::autograd::Node> node = make_node(*forward_, pass, std::move(edges), *results_);
    for (uint32_t slot = 0; slot < node->num_inputs(); ++slot) entries_[pass].emplace_back(node, slot);
    // Autograd lets a view be written only if it is the first result of its node.
    for (const Backward::Root& root : backward.roots) {
      const at::Tensor& result = (*results_)[root.result];
      if (root.entry.pass != pass || root.entry.slot == 0 || !result.is_view()) continue;
      edge_at(root.entry) = {c10::make_intrusive<Relay>(result, edge_at(root.entry)), 0};
    }
  }

  Edge edge_to(const Backward::Target& target) {
    switch (target.kind) {
      case Backward::Target::Kind::Input: {
        Edge edge = impl::gradient_edge((*forward_->inputs)[target.index]);
        if (forward_->rerun) forward_->rerun->connect(target.index, edge);
        return edge;
      }
      case Backward::Target::Kind::Leaf: return impl::gradient_edge((*results_)[target.index]);
      case Backward::Target::Kind::Pass: return edge_at({target.index, target.slot});
      default: return {};
    }
  }

  const Forward* forward_;
  const runtime::Tensors* results_;
  /// For each pass, where each of its gradients comes in.
  c10::SmallVector<c10::SmallVector<Edge, 2>, 2> entries_;
};

}  // namespace

void (*raise_in_backward)(const Error&) = [](const Error& error) { throw error; };

Derivative::Derivative(Parts parts, const runtime::Boundary& boundary)
    : name(std::move(parts.name)),
      split(std::move(parts.joint)),
      backward(std::move(parts.backward)),
      replay(std::move(parts.replay)),
      differentiated_twice(std::move(parts.differentiated_twice)),
      compiler(std::move(parts.compiler)),
      written(driver::written_inputs(split.joint.graph)) {
  for (const Saved& saved : split.saved) owners.push_back(owner_of(saved, boundary));
  sym::CalculatorBuilder builder(split.backward_scope.get(), sym::CalculatorBuilder::Checks::None);
  for (int pass = 0; pass < std::ssize(split.joint.passes); ++pass) passes.emplace_back(split, pass, compiler, builder);
  calculator = std::move(builder).finish();
}

runtime::Outcome run_forward(const std::shared_ptr<const Derivative>& derivative, const runtime::Boundary& boundary,
                             const runtime::Tensors& inputs, runtime::Words& words, runtime::Tensors& outputs,
                             c10::function_ref<runtime::Outcome()> run) {
  Forward forward{.derivative = derivative, .inputs = &inputs};
  if (derivative->replay) {
    forward.rerun =
        std::make_shared<Rerun>(*derivative->replay, std::span(inputs.data(), inputs.size()), derivative->written);
  }
  if (const runtime::Outcome outcome = run(); outcome != runtime::Outcome::Done) return outcome;
  forward.free = words;
  forward.registers = runtime::calculate(derivative->calculator, words);
  forward.saved = take_saved(derivative->split, inputs, outputs);
  boundary.leave(inputs, outputs, words);
  note_versions(forward, outputs);
  derivative->backward.error ? give_error(derivative->backward, outputs) : Wiring(forward, outputs).run();
  return runtime::Outcome::Done;
}

}  // namespace fusee::autograd

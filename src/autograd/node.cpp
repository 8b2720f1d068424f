#include "autograd/node.h"

#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>

namespace fusee::autograd {
namespace {

using torch::autograd::variable_list;
using Plan = BackwardPass::Plan;

class CompiledBackward final : public torch::autograd::Node {
 public:
  CompiledBackward(const Forward& forward, int pass, torch::autograd::edge_list edges, const runtime::Tensors& results)
      : Node(std::move(edges)), index_(pass), pass_(forward, pass), rerun_(forward.rerun) {
    const tracing::Backward& backward = forward.derivative->backward;
    for (int slot = 0; slot < std::ssize(backward.passes[pass].tangents); ++slot) {
      const auto root = std::ranges::find_if(backward.roots, [&](const tracing::Backward::Root& each) {
        return each.entry.pass == pass && each.entry.slot == slot;
      });
      if (root != backward.roots.end()) {
        add_input_metadata(results[root->result]);
      } else if (const runtime::Layout* layout = pass_.layout_of(slot)) {
        add_input_metadata(at::dtype(layout->dtype).device(layout->device),
                           c10::fromIntArrayRefUnchecked(layout->sizes),
                           /*is_tensor_subclass=*/false, /*is_nested=*/false, layout->dtype);
      } else {
        add_input_metadata(undefined_input());
      }
    }
  }

  std::string name() const override { return "CompiledBackward"; }

  variable_list apply(variable_list&& gradients) override {
    if (std::ranges::none_of(gradients, &at::Tensor::defined)) return variable_list(num_outputs());
    const std::scoped_lock lock(mutex_);
    pass_.fill_absent(gradients);
    const Plan& plan = pass_.plan_for(gradients, [this](size_t edge) { return task_should_compute_output(edge); });
    std::optional<variable_list> results = pass_.run(plan, gradients, is_releasing_);
    if (!results) {
      if (!pass_.derivative().replay) pass_.fail();
      TORCH_CHECK(rerun_, torch::autograd::ERR_BACKWARD_TWICE);
      pass_.derivative().has_replayed = true;
      results = rerun_->run(pass_.derivative().backward, index_, pass_.free(), gradients);
    }
    last_plan_ = &plan;
    return std::move(*results);
  }

  void will_release_variables() override { is_releasing_ = true; }

  /// The engine calls this after a pass. So does a node's destruction, when the inputs must go before the edges do, or
  /// a long chain of calls would be destroyed by recursion.
  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    const Plan* plan = std::exchange(last_plan_, nullptr);
    const bool follows_pass = is_releasing_.exchange(false);
    if (follows_pass && plan != nullptr) pass_.free_after(*plan);
    // A node that has freed nothing can be run again, as eager's can.
    if (!follows_pass || (plan != nullptr && !plan->slice.readers.empty())) rerun_.reset();
  }

 private:
  int index_;
  PassOfCall pass_;
  std::shared_ptr<Rerun> rerun_;
  const Plan* last_plan_ = nullptr;
  std::atomic<bool> is_releasing_ = false;
};

class CompiledHook final : public torch::autograd::FunctionPreHook {
 public:
  CompiledHook(const Forward& forward, int pass, int slot) : slot_(slot), pass_(forward, pass) {}

  variable_list operator()(const variable_list& gradients) override {
    variable_list hooked = gradients;
    if (!gradients[slot_].defined()) return hooked;
    const std::scoped_lock lock(mutex_);
    const std::span<const at::Tensor> tangent(&gradients[slot_], 1);
    const std::optional<variable_list> result =
        pass_.run(pass_.plan_for(tangent, [](size_t) { return true; }), tangent, /*frees=*/false);
    if (!result) pass_.fail();
    hooked[slot_] = result->front();
    return hooked;
  }

 private:
  int slot_;
  std::mutex mutex_;
  PassOfCall pass_;
};

}  // namespace

c10::intrusive_ptr<torch::autograd::Node> make_node(const Forward& forward, int pass, torch::autograd::edge_list edges,
                                                    const runtime::Tensors& results) {
  return c10::make_intrusive<CompiledBackward>(forward, pass, std::move(edges), results);
}

std::unique_ptr<torch::autograd::FunctionPreHook> make_hook(const Forward& forward, int pass, int slot) {
  return std::make_unique<CompiledHook>(forward, pass, slot);
}

}  // namespace fusee::autograd

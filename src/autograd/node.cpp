#include "autograd/node.h"

#include <torch/csrc/autograd/saved_variable.h>

#include <algorithm>

#include "fusee/error.h"
#include "runtime/journal.h"
#include "trace/limits.h"

namespace fusee::autograd {
namespace {

using torch::autograd::variable_list;
using Plan = BackwardPass::Plan;

/// Undefined if no plain tensor can stand for it, as for a batch of gradients under `vmap`.
at::Tensor conform_gradient(at::Tensor gradient, const runtime::Layout& layout) {
  if (gradient.is_sparse()) gradient = gradient.to_dense();
  const bool is_lazy = gradient.is_conj() || gradient.is_neg() || gradient._is_zerotensor();
  if (!(is_lazy || tracing::is_plain(gradient)) || runtime::has_tangent(gradient)) return {};
  const bool fits = !is_lazy && runtime::has_shape(*gradient.unsafeGetTensorImpl(), layout);
  return fits ? gradient : runtime::copy_as(gradient, layout);
}

bool share_a_reader(const Plan& a, const Plan& b) {
  return std::ranges::any_of(a.slice.readers,
                             [&](int reader) { return std::ranges::binary_search(b.slice.readers, reader); });
}

/// One pass of one call, with what it has saved. Not for two threads at once.
class PassOfCall {
 public:
  PassOfCall(const Forward& forward, int index)
      : derivative_(forward.derivative), pass_(&derivative_->passes[index]), free_(forward.free) {
    saved_.reserve(pass_->needs().size());
    for (const int need : pass_->needs()) saved_.push_back(forward.saved[need]);
    const runtime::Registers registers(forward.registers.data(), forward.registers.size());
    for (const std::optional<runtime::Shape>& shape : pass_->tangents()) {
      layouts_.push_back(shape ? std::optional(shape->at(registers)) : std::nullopt);
    }
  }

  const Derivative& derivative() const { return *derivative_; }
  std::span<const int64_t> free() const { return {free_.data(), free_.size()}; }
  std::span<const std::optional<runtime::Layout>> layouts() const { return {layouts_.data(), layouts_.size()}; }

  /// Raises eager's errors for what has been freed or written.
  const Plan& plan_for(const Request& request) const {
    const Plan& plan = pass_->plan_for(request);
    const auto has_freed = [&](const Plan* spent) { return share_a_reader(*spent, plan); };
    TORCH_CHECK(std::ranges::none_of(spent_, has_freed), torch::autograd::ERR_BACKWARD_TWICE);
    for (const int need : plan.slice.needs) {
      const SavedTensor& saved = saved_[position_of(need)];
      TORCH_CHECK(saved.tensor.defined(), torch::autograd::ERR_BACKWARD_TWICE);
      TORCH_CHECK(version_of(saved.counter) == saved.version,
                  "one of the variables needed for gradient computation has been modified by an inplace operation: [",
                  saved.tensor.toString(), " ", saved.tensor.sizes(), "], which ", derivative_->name,
                  " has saved, is at version ", version_of(saved.counter), "; expected version ", saved.version,
                  " instead.");
    }
    return plan;
  }

  /// Nothing if no program can answer.
  std::optional<variable_list> run(const Plan& plan, const variable_list& gradients) {
    variable_list results(plan.request.wanted.size());
    if (c10::GradMode::is_enabled()) return std::nullopt;
    if (plan.slice.gradients.empty()) return results;
    runtime::Tensors inputs;
    for (const int need : plan.slice.saved) inputs.push_back(saved_[position_of(need)].tensor);
    for (const int slot : plan.slice.tangents) {
      if (!inputs.emplace_back(conform_gradient(gradients[slot], *layouts_[slot])).defined()) return std::nullopt;
    }
    const runtime::Journal journal;
    runtime::Tensors outputs;
    if (plan.run({inputs.data(), inputs.size()}, {free_.data(), free_.size()}, outputs) != runtime::Outcome::Done) {
      return std::nullopt;
    }
    for (size_t i = 0; i < outputs.size(); ++i) results[plan.slice.gradients[i]] = std::move(outputs[i]);
    return results;
  }

  /// True if it had saved something, and nothing is left. Otherwise it can be run again, as eager's nodes can.
  bool free_after(const Plan& plan) {
    spent_.push_back(&plan);
    for (const int need : plan.frees) saved_[position_of(need)] = {};
    return !saved_.empty() &&
           std::ranges::none_of(saved_, [](const SavedTensor& saved) { return saved.tensor.defined(); });
  }

  [[noreturn]] void fail() const {
    *derivative_->differentiated_twice = true;
    throw Error(c10::str(
        "fusee: this backward pass through ", derivative_->name,
        " has create_graph=True, or gradients that are no plain tensors, and so must run the function's operators "
        "again. They do not make up all of its graph: it has a custom autograd Function, a hook, a checkpoint, a "
        "wrapper tensor or a backward pass of its own. Later calls run eagerly. Take the derivative inside the "
        "compiled function."));
  }

 private:
  size_t position_of(int need) const { return std::ranges::lower_bound(pass_->needs(), need) - pass_->needs().begin(); }

  std::shared_ptr<const Derivative> derivative_;
  const BackwardPass* pass_;
  runtime::Words free_;
  /// One for each of the pass's needs.
  std::vector<SavedTensor> saved_;
  c10::SmallVector<std::optional<runtime::Layout>, 1> layouts_;
  std::vector<const Plan*> spent_;
};

class CompiledBackward final : public torch::autograd::Node {
 public:
  CompiledBackward(const Forward& forward, int pass, torch::autograd::edge_list edges)
      : Node(std::move(edges)), index_(pass), pass_(forward, pass), rerun_(forward.rerun) {
    for (const std::optional<runtime::Layout>& layout : pass_.layouts()) {
      if (!layout) {
        add_input_metadata(undefined_input());
        continue;
      }
      add_input_metadata(at::dtype(layout->dtype).device(layout->device), c10::fromIntArrayRefUnchecked(layout->sizes),
                         /*is_tensor_subclass=*/false, /*is_nested=*/false, layout->dtype);
    }
  }

  std::string name() const override { return "CompiledBackward"; }

  variable_list apply(variable_list&& gradients) override {
    Request request{std::vector<bool>(gradients.size()), std::vector<bool>(num_outputs())};
    for (size_t slot = 0; slot < gradients.size(); ++slot) request.present[slot] = gradients[slot].defined();
    for (size_t edge = 0; edge < num_outputs(); ++edge) request.wanted[edge] = task_should_compute_output(edge);
    if (std::ranges::count(request.present, true) == 0) return variable_list(num_outputs());

    const std::scoped_lock lock(mutex_);
    const Plan& plan = pass_.plan_for(request);
    std::optional<variable_list> results = pass_.run(plan, gradients);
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
    if (!is_releasing_.exchange(false) || (plan != nullptr && pass_.free_after(*plan))) rerun_.reset();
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
    const std::optional<variable_list> result = pass_.run(pass_.plan_for({{true}, {true}}), {gradients[slot_]});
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

c10::intrusive_ptr<torch::autograd::Node> make_node(const Forward& forward, int pass,
                                                    torch::autograd::edge_list edges) {
  return c10::make_intrusive<CompiledBackward>(forward, pass, std::move(edges));
}

std::unique_ptr<torch::autograd::FunctionPreHook> make_hook(const Forward& forward, int pass, int slot) {
  return std::make_unique<CompiledHook>(forward, pass, slot);
}

}  // namespace fusee::autograd

#include "trace/gradients/rehearsal.h"

#include <ATen/ops/ones_like.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>

#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

namespace impl = torch::autograd::impl;

/// Each is compiled apart.
constexpr size_t kMaxPasses = 64;
/// In the place of an outsider, for an edge that two have.
constexpr int kAmbiguous = -1;

/// Whether autograd raised it for a saved tensor that is gone or overwritten, as it would on every call.
bool is_about_saved_tensor(const c10::Error& error) {
  return error.msg().find(torch::autograd::ERR_BACKWARD_TWICE) != std::string::npos ||
         error.msg().find("modified by an inplace operation") != std::string::npos;
}

/// The masks that `index` takes in a derivative are those of the forward pass.
bool may_miss(const Step& step) {
  return !step.answers.empty() || step.has_guessed_sizes ||
         (step.op.hasTag(at::Tag::dynamic_output_shape) && step.source->op != "aten::index.Tensor");
}

uint8_t view_kind_of(const at::Tensor& tensor) {
  return tensor.is_view() ? static_cast<uint8_t>(impl::get_view_autograd_meta(tensor)->get_creation_meta()) : 0;
}

}  // namespace

bool Rehearsal::is_differentiable(const at::Tensor& result) const {
  if (!result.requires_grad() || ledger_->outsider_of(result) >= 0) return false;
  const AliasId* alias = ledger_->proxies->alias_of(result);
  if (alias == nullptr) return wrappers::family_of(result) != nullptr && !ledger_->standings.has(result);
  // A view of an input that is made without gradients has only its base's flag.
  const bool is_bare_view = !runtime::has_history(result) && !is_leaf_with_gradient(result);
  return !is_bare_view || !ledger_->usage_of(*alias).is_outsider;
}

std::vector<at::Tensor> Rehearsal::rebased_inputs() const {
  std::vector<at::Tensor> rebased;
  for (const Outsider& outsider : ledger_->outsiders) {
    at::Tensor tensor(outsider.shown.lock());
    if (tensor.defined() && history_->was_extended(tensor)) rebased.push_back(std::move(tensor));
  }
  return rebased;
}

std::vector<at::Tensor> Rehearsal::run(std::span<const at::Tensor> results, bool allows_hooks) {
  std::vector<at::Tensor> hidden = shared_bases(results);
  for (at::Tensor& input : rebased_inputs()) {
    const Outsider& outsider = ledger_->outsiders[ledger_->outsider_of(input)];
    if (outsider.form || at::Tensor(outsider.tensor.lock()).is_view()) throw Untraceable(std::string(kRebasesInput));
    hidden.push_back(std::move(input));
  }
  std::vector<at::Tensor> roots;
  std::unordered_set<const c10::TensorImpl*> seen;
  for (const std::span<const at::Tensor> tensors : {results, std::span<const at::Tensor>(hidden)}) {
    for (const at::Tensor& tensor : tensors) {
      const bool is_rebased = ledger_->outsider_of(tensor) >= 0 && history_->was_extended(tensor);
      if (!is_rebased && (!is_differentiable(tensor) || is_leaf_with_gradient(tensor))) continue;
      if (!tensor.grad_fn()) throw Untraceable("returns a view that it made without gradients. Detach that view.");
      if (!seen.insert(tensor.unsafeGetTensorImpl()).second) continue;
      roots.push_back(tensor);
      roots_.push_back({runtime::WeakTensor(tensor.getIntrusivePtr()), impl::gradient_edge(tensor),
                        tensor.retains_grad(), view_kind_of(tensor)});
    }
  }
  find_inlets();

  const c10::AutoGradMode no_grad(false);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  Recording& recording = ledger_->recording;
  const auto forward_size = std::ssize(recording.steps);
  ledger_->rehearsal = ledger_->usages.size();
  const auto end = c10::make_scope_exit([&] { ledger_->rehearsal.reset(); });
  try {
    record(roots, allows_hooks);
  } catch (const c10::Error& error) {
    if (!is_about_saved_tensor(error) || !always_raises(roots)) throw;
    error_ = error.msg();
    recording.steps.erase(recording.steps.begin() + forward_size, recording.steps.end());
    recording.passes.clear();
  }
  return hidden;
}

/// A write to one of several results in the same memory reaches the histories of the others through their base.
std::vector<at::Tensor> Rehearsal::shared_bases(std::span<const at::Tensor> results) const {
  std::unordered_map<BufferId, std::unordered_set<const c10::TensorImpl*>> results_in;
  for (const at::Tensor& result : results) {
    if (const AliasId* alias = ledger_->proxies->alias_of(result)) {
      results_in[ledger_->buffer_of(*alias)].insert(result.unsafeGetTensorImpl());
    }
  }
  std::vector<at::Tensor> bases;
  for (const at::Tensor& result : results) {
    if (!is_differentiable(result) || !result.is_view() || !is_plain(result)) continue;
    const at::Tensor base(result._base());
    auto& others = results_in.at(ledger_->buffer_of(*ledger_->proxies->alias_of(result)));
    if (others.size() > 1 && is_plain(base) && is_differentiable(base) &&
        others.insert(base.unsafeGetTensorImpl()).second) {
      bases.push_back(base);
    }
  }
  return bases;
}

void Rehearsal::find_inlets() {
  // A custom Function may take a tensor that no operator reads.
  for (const Standing& standing : std::vector(ledger_->standings.all())) {
    const at::Tensor tensor(standing.tensor.lock());
    if (tensor.defined() && runtime::has_history(tensor) && !ledger_->is_known(tensor)) ledger_->meet(tensor);
  }
  for (int outsider = 0; outsider < std::ssize(ledger_->outsiders); ++outsider) {
    const at::Tensor tensor(ledger_->outsiders[outsider].tensor.lock());
    if (!tensor.defined() || !runtime::has_history(tensor)) continue;
    const bool is_rebased = history_->was_extended(tensor);
    const Edge edge =
        is_rebased ? ledger_->standings.of(ledger_->outsiders[outsider].tensor).history : impl::gradient_edge(tensor);
    if (edge.is_valid() && !inlets_.emplace(edge, outsider).second) inlets_[edge] = kAmbiguous;
  }
}

/// A view among the inputs gets a new node if its base has been written since it was made.
std::vector<Segment> Rehearsal::cut_at(std::span<const Edge> roots) const {
  std::unordered_set<const Node*> outside;
  for (const auto& [edge, outsider] : inlets_) outside.insert(edge.function.get());
  return cut(roots, [&](const Node& node) { return history_->is_new(node) && !outside.contains(&node); });
}

void Rehearsal::record(std::span<const at::Tensor> roots, bool allows_hooks) {
  std::vector<Edge> edges;
  std::unordered_map<Edge, at::Tensor> models;
  for (size_t i = 0; i < roots.size(); ++i) models.emplace(edges.emplace_back(roots_[i].edge), roots[i]);
  segments_ = cut_at(edges);
  if (segments_.size() > kMaxPasses) {
    throw Untraceable(
        c10::str("returns a chain of more than ", kMaxPasses,
                 " results that need gradients, each computed from the last. Stack them, or detach them."));
  }
  for (int pass = 0; pass < std::ssize(segments_); ++pass) {
    const Segment& segment = segments_[pass];
    for (int slot = 0; slot < std::ssize(segment.entries); ++slot) entries_[segment.entries[slot]] = {pass, slot};
    if (!allows_hooks && std::ranges::any_of(segment.nodes, [](Node* node) { return has_hooks(*node); })) {
      throw Untraceable("registers a hook or calls retain_grad(). Do that on a result, outside the function.");
    }
  }

  // The hooks on a result run even if its node does not, and before its gradient is retained. So they are passes apart.
  std::vector<Hooks> hooks(roots.size());
  const auto swap_hooks = [&] {
    for (size_t i = 0; i < roots.size(); ++i) {
      if (edges[i].function->num_inputs() == 1) hooks[i].swap(edges[i].function->tensor_pre_hooks());
    }
  };
  swap_hooks();
  const auto restore = c10::make_scope_exit(swap_hooks);
  if (std::ranges::any_of(edges, [](const Edge& edge) { return !edge.function->tensor_pre_hooks().empty(); })) {
    throw Untraceable("puts a hook on one of an operator's several results, and returns one. Clone that result first.");
  }

  for (const Segment& segment : segments_) {
    std::vector<at::Tensor> like;
    like.reserve(segment.entries.size());
    for (const Edge& entry : segment.entries) like.push_back(std::exchange(models[entry], {}));
    const std::vector<at::Tensor> gradients = segment.run(writer_.begin(like));
    writer_.end(gradients);
    follow_exits(segment, gradients, models);
  }
  record_hooks(roots, hooks);
}

/// A gradient that goes on to a later segment is the model of what that takes.
void Rehearsal::follow_exits(const Segment& segment, std::span<const at::Tensor> gradients,
                             std::unordered_map<Edge, at::Tensor>& models) {
  for (size_t i = 0; i < gradients.size(); ++i) {
    const Edge& exit = segment.exits[i];
    if (entries_.contains(exit) && !models[exit].defined()) {
      if (gradients[i].defined() && !is_plain(gradients[i])) {
        throw Untraceable(
            "returns a tensor that needs a gradient, and another that is computed from it and from a wrapper tensor. "
            "Detach the first.");
      }
      models[exit] = gradients[i];
    }
    const at::Tensor* leaf = leaf_of(*exit.function);
    if (leaf == nullptr) continue;
    const bool is_own =
        is_plain(*leaf) ? ledger_->proxies->alias_of(*leaf) != nullptr : ledger_->outsider_of(*leaf) >= 0;
    const int outsider = is_own ? ledger_->outsider_of(*leaf) : ledger_->meet(*leaf);
    if (outsider >= 0) inlets_.emplace(exit, outsider);
  }
}

void Rehearsal::record_hooks(std::span<const at::Tensor> roots, std::span<const Hooks> hooks) {
  for (size_t i = 0; i < roots.size(); ++i) {
    if (hooks[i].empty()) continue;
    hooks_.push_back(entries_.at(roots_[i].edge));
    std::vector<at::Tensor> gradient = writer_.begin(roots.subspan(i, 1));
    for (const auto& hook : hooks[i]) gradient = (*hook)(gradient);
    writer_.end(gradient);
  }
}

bool Rehearsal::always_raises(std::span<const at::Tensor> roots) {
  return std::ranges::all_of(roots, [&](const at::Tensor& root) {
    try {
      cut_at(std::array{impl::gradient_edge(root)}).front().run(std::array{at::ones_like(root)});
      return false;
    } catch (const c10::Error& error) {
      return is_about_saved_tensor(error);
    }
  });
}

Backward Rehearsal::bind(const Declarations& declared, std::span<const Outsider* const> inputs, bool has_tape) const {
  const Recording& recording = ledger_->recording;
  for (const Step& step :
       std::span(recording.steps)
           .subspan(recording.passes.empty() ? recording.steps.size() : recording.passes.front().begin)) {
    if (step.bindings.empty() && (has_tape || !may_miss(step))) continue;
    throw Untraceable(c10::str("has a backward pass whose path depends on the data, at ", step.source->op, "."));
  }
  const std::unordered_map<const c10::TensorImpl*, int> results = declared.result_positions();
  const std::vector<int> input_of = ledger_->positions_among(inputs);

  Backward backward{.passes = {}, .nodes = {}, .hooks = hooks_, .roots = {}, .error = error_};
  for (const Root& root : roots_) {
    const int result = results.at(root.tensor._unsafe_get_target());
    backward.roots.push_back({result, error_ ? Backward::Entry() : entries_.at(root.edge),
                              declared.results[result].outsider >= 0, root.retains_grad, root.view_kind});
  }
  if (error_) return backward;
  backward.passes = writer_.bind(input_of);
  for (const Segment& segment : segments_) {
    backward.passes[backward.nodes.size()].takes_zeros = takes_zeros(segment);
    std::vector<Backward::Target>& targets = backward.nodes.emplace_back();
    for (const Edge& exit : segment.exits) targets.push_back(target_of(exit, results, input_of));
  }
  return backward;
}

/// The rehearsal has given each entry a gradient. What a method does with None instead, it has not seen.
bool Rehearsal::takes_zeros(const Segment& segment) const {
  bool takes = false;
  for (const Node* node : segment.nodes) {
    if (segment.entries.size() < 2 || node->num_inputs() < 2 || is_builtin(*node)) continue;
    if (const auto& language = ledger_->symbols->language; !language || language->sees_absence(*node)) {
      throw Untraceable(c10::str("uses ", node->name(),
                                 ", which may get no gradient for some of its results, as after ",
                                 "set_materialize_grads(False). Return only one result that depends on it."));
    }
    takes = true;
  }
  return takes;
}

Backward::Target Rehearsal::target_of(const Edge& exit, const std::unordered_map<const c10::TensorImpl*, int>& results,
                                      const std::vector<int>& input_of) const {
  using Kind = Backward::Target::Kind;
  if (const auto entry = entries_.find(exit); entry != entries_.end()) {
    return {Kind::Pass, entry->second.pass, entry->second.slot};
  }
  if (const auto inlet = inlets_.find(exit); inlet != inlets_.end()) {
    if (inlet->second == kAmbiguous) {
      throw Untraceable("closes over a tensor that has a history, and is passed it too. Only pass it.");
    }
    if (input_of[inlet->second] >= 0) return {Kind::Input, input_of[inlet->second]};
  }
  const at::Tensor* leaf = leaf_of(*exit.function);
  if (leaf == nullptr) {
    throw Untraceable("has a result whose history leads to a tensor that fusee did not see. Pass that tensor in.");
  }
  const auto result = results.find(leaf->unsafeGetTensorImpl());
  return result == results.end() ? Backward::Target() : Backward::Target{Kind::Leaf, result->second};
}

}  // namespace fusee::tracing

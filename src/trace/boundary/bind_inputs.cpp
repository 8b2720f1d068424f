#include "trace/boundary/bind_inputs.h"

#include <algorithm>
#include <utility>

#include "trace/boundary/escapes.h"
#include "trace/placement.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

using Role = Declarations::Input::Role;

class InputBinder {
 public:
  InputBinder(Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary)
      : ledger_(&ledger), declared_(&declared), boundary_(&boundary) {}

  std::vector<const Outsider*> bind() && {
    for (const Outsider& outsider : ledger_->outsiders) {
      require_seen_changes(outsider);
      gradient_owners_.emplace(ledger_->standings.of(outsider.tensor).gradient._unsafe_get_target(), &outsider);
      for (const int part : outsider.parts) parts_.insert(&ledger_->outsiders[part]);
    }
    for (const Declarations::Input& input : declared_->inputs) declare(input);
    guard_distinct_arguments();
    for_each_unbound(&InputBinder::hold);
    for_each_unbound(&InputBinder::fetch_as_gradient);
    for (int input = 0, count = static_cast<int>(inputs_.size()); input < count; ++input) add_parts(input);
    for (const Outsider& outsider : ledger_->outsiders) replay_changes(outsider);
    for_each_unbound(&InputBinder::bind_temporary);
    return std::move(inputs_);
  }

 private:
  Buffer& buffer_of(const Outsider& outsider) const { return ledger_->recording.buffers[outsider.buffer]; }
  const runtime::Geometry& geometry_now(const Outsider& outsider) const {
    return ledger_->recording.aliases[outsider.alias].geometry;
  }

  void for_each_unbound(void (InputBinder::*visit)(const Outsider&)) {
    for (const Outsider& outsider : ledger_->outsiders) {
      if (buffer_of(outsider).input < 0) (this->*visit)(outsider);
    }
  }

  /// The dispatcher does not see assignments to a tensor's attributes.
  void require_seen_changes(const Outsider& outsider) const {
    const at::Tensor tensor(outsider.tensor.lock());
    if (!tensor.defined()) return;
    if (outsider.form) return require_same_parts(outsider, tensor);
    if (!ledger_->lies_in(tensor, outsider.buffer) || runtime::Geometry::of(tensor) != geometry_now(outsider)) {
      throw Untraceable("assigns the .data of a tensor that outlives it. Write to it with copy_() instead.");
    }
  }

  void require_same_parts(const Outsider& outsider, const at::Tensor& wrapper) const {
    const auto is_part = [&](const at::Tensor& tensor, int part) {
      return tensor.unsafeGetTensorImpl() == ledger_->outsiders[part].tensor._unsafe_get_target();
    };
    runtime::Tensors parts;
    if (outsider.form->take_apart(wrapper, parts) && std::ranges::equal(parts, outsider.parts, is_part)) return;
    throw Untraceable("changes the inner tensors, the context or the sizes of a wrapper tensor that outlives it.");
  }

  void add_parts(int input) {
    const Outsider& wrapper = *inputs_[input];
    if (!wrapper.form) return;
    boundary_->wrappers.push_back(
        {input, wrapper.form, static_cast<int>(inputs_.size()), static_cast<int>(wrapper.parts.size())});
    for (const int part : wrapper.parts) add_input(ledger_->outsiders[part]);
  }

  /// Gives the position of the new input.
  int add_input(const Outsider& outsider) {
    const int input = static_cast<int>(inputs_.size());
    inputs_.push_back(&outsider);
    boundary_->guards.tensors.push_back(outsider.guard);
    ledger_->recording.inputs.push_back(placed_of(buffer_of(outsider).first));
    Buffer& buffer = buffer_of(outsider);
    if (buffer.input < 0) {
      buffer.input = input;
    } else {
      boundary_->guards.same.push_back({buffer.input, input});
    }
    return input;
  }

  void declare(const Declarations::Input& declaration) {
    const Outsider& outsider = ledger_->outsiders[declaration.outsider];
    const int input = add_input(outsider);
    if (declaration.role == Role::BareArgument && declared_->state_is_hidden) {
      boundary_->pinned.push_back({input, outsider.tensor});
    }
  }

  bool has_role(int input, Role role) const {
    return std::cmp_less(input, declared_->inputs.size()) && declared_->inputs[input].role == role;
  }

  bool varies(int input) const { return ledger_->varies(buffer_of(*inputs_[input]).origin); }

  /// The function may have asked `a is b`. Arguments with different layouts are told apart by those already.
  void guard_distinct_arguments() {
    std::vector<int> arguments;
    for (int input = 0; std::cmp_less(input, inputs_.size()); ++input) {
      if (!has_role(input, Role::State) && buffer_of(*inputs_[input]).input == input) arguments.push_back(input);
    }
    const auto look_alike = [&](int a, int b) {
      const runtime::Layout& x = inputs_[a]->guard.layout;
      const runtime::Layout& y = inputs_[b]->guard.layout;
      const bool may_be_equal = x.sizes == y.sizes || (x.sizes.size() == y.sizes.size() && (varies(a) || varies(b)));
      return a != b && x.dtype == y.dtype && may_be_equal;
    };
    for (const int input : arguments) {
      if (std::ranges::any_of(arguments, [&](int other) { return look_alike(input, other); })) {
        boundary_->guards.distinct.push_back(input);
      }
    }
  }

  /// The outsider whose `.grad` this one is, or null.
  const Outsider* owner_of_gradient(const Outsider& outsider) const {
    const auto found = gradient_owners_.find(outsider.tensor._unsafe_get_target());
    return found == gradient_owners_.end() ? nullptr : found->second;
  }

  /// Whether it would be alive without the results, as far as can be told.
  bool is_closed_over(const Outsider& outsider) const {
    if (declared_->state_is_hidden) return declared_->other_references(outsider.tensor) > 0;
    if (declared_->needs_gradient && !is_held_by_python(outsider.tensor)) return false;
    return !outsider.tensor.expired() && !declared_->result_references.contains(outsider.tensor._unsafe_get_target());
  }

  void hold(const Outsider& outsider) {
    if (parts_.contains(&outsider) || !is_closed_over(outsider) || owner_of_gradient(outsider) != nullptr) return;
    const size_t owners = declared_->state_is_hidden ? declared_->other_references(outsider.tensor) : 1;
    boundary_->held.push_back({outsider.tensor, owners});
    add_input(outsider);
    // It may be a `.data` that only waits for the garbage collector.
    if (!declared_->state_is_hidden) guard_same_memory(inputs_with_memory_of(outsider));
  }

  void fetch_as_gradient(const Outsider& outsider) {
    const Outsider* owner = owner_of_gradient(outsider);
    if (owner == nullptr || buffer_of(*owner).input < 0) return;
    boundary_->gradients.push_back(buffer_of(*owner).input);
    add_input(outsider);
  }

  /// Those that the function could have taken `.data` of. It never had the original of a proxy.
  std::vector<int> inputs_with_memory_of(const Outsider& outsider) const {
    std::vector<int> found;
    for (int input = 0; std::cmp_less(input, inputs_.size()); ++input) {
      const Outsider& other = *inputs_[input];
      if (other.storage.is_alias_of(outsider.storage) && buffer_of(other).first == buffer_of(outsider).first &&
          !has_role(input, Role::ProxiedArgument)) {
        found.push_back(input);
      }
    }
    return found;
  }

  void guard_same_memory(const std::vector<int>& inputs) {
    for (size_t i = 1; i < inputs.size(); ++i) boundary_->guards.neighbours.push_back({{inputs[0], inputs[i]}, 0});
  }

  void bind_temporary(const Outsider& outsider) {
    const std::vector<int> origins = inputs_with_memory_of(outsider);
    if (!origins.empty()) {
      guard_same_memory(origins);
      buffer_of(outsider).input = buffer_of(*inputs_[origins.front()]).input;
    } else if (outsider.snapshot.defined() && outsider.tensor.expired() && outsider.storage.use_count() == 1) {
      buffer_of(outsider).literal = outsider.snapshot;
    } else {
      throw Untraceable(
          "uses a tensor that was made past the dispatcher, as by from_numpy(), from_blob() or another thread. "
          "Make it outside the function, and pass it in.");
    }
  }

  void replay_changes(const Outsider& outsider) {
    const Buffer& buffer = buffer_of(outsider);
    if (buffer.input < 0) return;
    if (ledger_->placed(outsider.alias) != ledger_->placed(buffer.origin)) {
      ledger_->pin(outsider.alias);
      ledger_->pin(buffer.origin);
    }
    if (runtime::Geometry geometry = geometry_now(outsider); geometry != buffer.first) {
      geometry.offset -= buffer.first.offset;
      boundary_->reshapes.push_back({buffer.input, std::move(geometry)});
    }
    if (!ledger_->usages[outsider.buffer].written && !outsider.form) return;
    const uint32_t count = runtime::version_of(outsider.counter) - ledger_->standings.of(outsider.tensor).version;
    if (count > 0) boundary_->bumps.push_back({buffer.input, count});
  }

  Ledger* ledger_;
  const Declarations* declared_;
  runtime::Boundary* boundary_;
  std::vector<const Outsider*> inputs_;
  std::unordered_set<const Outsider*> parts_;
  std::unordered_map<const c10::TensorImpl*, const Outsider*> gradient_owners_;
};

}  // namespace

std::vector<const Outsider*> bind_inputs(Ledger& ledger, const Declarations& declared, runtime::Boundary& boundary) {
  return InputBinder(ledger, declared, boundary).bind();
}

}  // namespace fusee::tracing

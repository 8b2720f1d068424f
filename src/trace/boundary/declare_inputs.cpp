#include "trace/boundary/declare_inputs.h"

#include <c10/util/hash.h>

#include <algorithm>

#include "trace/hook.h"
#include "trace/limits.h"

namespace fusee::tracing {
namespace {

using Role = Declarations::Input::Role;

/// Lets proxies show their symbolic sizes to code that is none of the function's.
class Bystander final : public ProxyObserver {
 public:
  explicit Bystander(const Ledger& ledger) : ledger_(&ledger) {}

  void on_memory_access(AliasId /*alias*/) override {}
  void on_storage_access(AliasId /*alias*/) override {}
  void on_data_assigned() override {}
  bool on_contiguity_question(AliasId alias, c10::MemoryFormat format, bool /*really*/) override {
    return SymbolicGeometry(*ledger_->symbols, ledger_->placed(alias)).is_contiguous(format);
  }

 private:
  const Ledger* ledger_;
};

}  // namespace

at::Tensor InputDeclarer::argument(const at::Tensor& tensor, const Origin& origin, bool keep_identity) {
  const Proxies::Alert quiet(*ledger_->proxies, nullptr);
  const Hook::Pause pause;
  at::Tensor stand_in;
  verdict_->attempt([&] {
    if (ledger_->proxies->alias_of(tensor) != nullptr) return;
    ledger_->standings.note(tensor, /*is_late=*/false);
    const bool is_wrapper = wrappers::family_of(tensor) != nullptr;
    if (!is_wrapper) require_plain(tensor);
    if (keep_identity || !StandIns::can_stand_for(tensor)) return;
    if (is_wrapper) stand_in = stand_in_for_wrapper(tensor, origin);
    if (!is_wrapper && wants_proxy(tensor, origin)) stand_in = proxy_for(tensor, origin);
  });
  if (!stand_in.defined()) {
    declare_bare(tensor, Role::BareArgument);
    return tensor;
  }
  const int outsider = ledger_->outsider_of(stand_in);
  declared_->inputs.push_back({Role::ProxiedArgument, outsider});
  guards.push_back(ledger_->outsiders[outsider].guard);
  return stand_in;
}

bool InputDeclarer::has_changed(const at::Tensor& tensor, const Origin& origin) {
  if (!is_plain(tensor) || ledger_->proxies->alias_of(tensor) != nullptr) return false;
  return std::ranges::count(parameters_->varying_sizes(runtime::Geometry::of(tensor), origin), true) > 0;
}

std::vector<int> InputDeclarer::find_state(std::span<const Outsider* const> inputs,
                                           const runtime::Boundary& boundary) const {
  std::vector<int> positions;
  const size_t count = declared_->inputs.size();
  for (size_t i = 0; i < count + boundary.held.size(); ++i) {
    if (i >= count || declared_->inputs[i].role == Role::State ||
        state_arguments_.contains(inputs[i]->tensor._unsafe_get_target())) {
      positions.push_back(static_cast<int>(i));
    }
  }
  for (const runtime::Boundary::Wrapper& wrapper : boundary.wrappers) {
    if (!std::ranges::binary_search(positions, wrapper.input)) continue;
    for (int part = 0; part < wrapper.part_count; ++part) positions.push_back(wrapper.first_part + part);
  }
  return positions;
}

/// The function has it as it is.
void InputDeclarer::declare_bare(const at::Tensor& tensor, Role role) {
  const int known = ledger_->find_outsider(tensor);
  guards.push_back(known >= 0 ? ledger_->outsiders[known].guard : runtime::TensorGuard::of(tensor, is_plain(tensor)));
  verdict_->attempt([&] {
    if (ledger_->proxies->alias_of(tensor) != nullptr) throw Untraceable("takes a tensor of its own making for state.");
    declared_->inputs.push_back({role, ledger_->meet(tensor)});
  });
}

/// A tensor in autograd's graph is best left as it is. But only a proxy has symbolic sizes, and where the state is
/// hidden, only a proxy tells an argument from a closed-over tensor.
bool InputDeclarer::wants_proxy(const at::Tensor& tensor, const Origin& origin) {
  return !tensor.requires_grad() || (declared_->state_is_hidden && runtime::has_history(tensor)) ||
         has_changed(tensor, origin);
}

at::Tensor InputDeclarer::proxy_for(const at::Tensor& tensor, const Origin& origin) {
  const auto outsider = static_cast<int>(ledger_->outsiders.size());
  at::Tensor proxy = stand_ins_->make(tensor, [&] {
    return ledger_->add_stand_in(tensor, parameters_->add_tensor(runtime::Geometry::of(tensor), origin, outsider));
  });
  tape_->add_stand_in(proxy, ledger_->outsider_of(proxy));
  return proxy;
}

/// Undefined if it needs none. A jagged tensor is known by the identity of its offsets, so in Python only the parts
/// whose sizes vary get proxies.
at::Tensor InputDeclarer::stand_in_for_wrapper(const at::Tensor& wrapper, const Origin& origin) {
  const Opened opened = open_wrapper(wrapper);
  runtime::Tensors parts = opened.parts;
  const bool is_hidden = declared_->state_is_hidden;
  const bool is_dynamic = origin.varies && std::ranges::count(*origin.varies, true) > 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    Origin place{c10::get_hash(origin.key, i), origin.is_state, std::nullopt};
    if (!opened.form->follows_parts() || (origin.varies && !is_dynamic)) place.varies.emplace(parts[i].dim(), false);
    if (const int dim = opened.form->varying_dimension(i); dim >= 0 && parameters_->allows_ints()) {
      place.varies = parameters_->varying_sizes(runtime::Geometry::of(parts[i]), place);
      (*place.varies)[dim] = true;
    }
    const bool may_vary = parts[i].is_floating_point() || !wrapper.requires_grad();
    if (!StandIns::can_stand_for(parts[i]) || !(is_hidden || (may_vary && has_changed(parts[i], place)))) continue;
    ledger_->standings.note(parts[i], /*is_late=*/false);
    parts[i] = proxy_for(parts[i], place);
  }
  if (std::ranges::equal(parts, opened.parts, [](const auto& a, const auto& b) { return a.is_same(b); })) return {};
  return stand_ins_->make(wrapper, [&] {
    Bystander bystander(*ledger_);
    const at::Tensor stand_in = [&] {
      const Proxies::Alert shown(*ledger_->proxies, &bystander);
      return opened.form->put_together({parts.data(), parts.size()});
    }();
    ledger_->add_stand_in(wrapper, stand_in, {opened.form, parts});
    return stand_in;
  });
}

}  // namespace fusee::tracing

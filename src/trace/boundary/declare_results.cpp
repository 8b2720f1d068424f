#include "trace/boundary/declare_results.h"

#include <torch/csrc/autograd/variable.h>

#include <algorithm>

namespace fusee::tracing {
namespace {

namespace impl = torch::autograd::impl;

at::Tensor with_history_of(const at::Tensor& model, at::Tensor twin) {
  if (runtime::has_history(model)) impl::set_gradient_edge(twin, impl::gradient_edge(model));
  return twin;
}

}  // namespace

at::Tensor ResultDeclarer::result(const at::Tensor& tensor) {
  verdict_->attempt([&] { declare(tensor); });
  at::Tensor given = stand_ins_->for_caller(tensor);
  if (given.is_same(tensor) && wrappers::family_of(tensor) != nullptr) given = wrapper_for_caller(tensor);
  if (given.is_same(tensor) && ledger_->proxies->alias_of(tensor) != nullptr) given = view_for_caller(tensor);
  declared_->given.emplace_back(given.getIntrusivePtr());
  account_for(given, 1);
  if (!given.is_same(tensor)) account_for(tensor, 0);
  return given;
}

void ResultDeclarer::add_hidden(const at::Tensor& tensor, size_t owners) {
  account_for(hidden_.emplace_back(tensor), owners + 1);
  open(tensor);
}

void ResultDeclarer::declare_hidden() {
  for (const at::Tensor& tensor : std::vector(hidden_)) declare(tensor);
}

void ResultDeclarer::declare(const at::Tensor& tensor) {
  const bool is_differentiable = rehearsal_->is_differentiable(tensor);
  Declarations::Result result{.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                              .counter = tensor.unsafeGetTensorImpl()->version_counter(),
                              .keys = tensor.key_set(),
                              .is_view = tensor.is_view(),
                              .requires_grad = tensor.requires_grad(),
                              .has_history = is_differentiable && runtime::has_history(tensor)};
  if (const Opened* opened = open(tensor)) {
    result.form = opened->form;
    for (const at::Tensor& part : opened->parts) result.parts.push_back(part.unsafeGetTensorImpl());
  } else if (wrappers::family_of(tensor) == nullptr) {
    result.alias = ledger_->use(tensor);
    literals_->settle(tensor, result.alias);
    tape_->add_result(tensor, result.alias);
    if (result.has_history && tensor.is_view() && is_plain(at::Tensor(tensor._base())) &&
        rehearsal_->is_differentiable(at::Tensor(tensor._base()))) {
      result.base = tensor._base().unsafeGetTensorImpl();
    }
  }
  const bool is_undeclared_wrapper = !result.form && result.alias == kNoAlias && ledger_->outsider_of(tensor) < 0;
  result.outsider = is_undeclared_wrapper ? ledger_->meet(tensor) : ledger_->outsider_of(tensor);
  if (result.outsider < 0 && gradient_of(tensor).defined()) {
    throw Untraceable("returns a tensor of its own making that has a .grad. Return that .grad beside it.");
  }
  declared_->needs_gradient = declared_->needs_gradient || is_differentiable;
  declared_->results.push_back(std::move(result));
}

const Opened* ResultDeclarer::open(const at::Tensor& tensor) {
  if (tensor.is_view()) note_base(at::Tensor(tensor._base()));
  if (!is_own_wrapper(tensor)) return nullptr;
  if (const auto known = opened_.find(tensor.unsafeGetTensorImpl()); known != opened_.end()) return &known->second;
  ledger_->has_wrappers = true;
  const Opened& opened = opened_[tensor.unsafeGetTensorImpl()] = open_wrapper(tensor);
  for (const at::Tensor& part : opened.parts) {
    if (!opened.form->follows_parts()) ledger_->pin(part);
    add_hidden(part, /*owners=*/2);
  }
  return &opened;
}

bool ResultDeclarer::is_own_wrapper(const at::Tensor& tensor) const {
  return wrappers::family_of(tensor) != nullptr && ledger_->outsider_of(tensor) < 0 && !ledger_->standings.has(tensor);
}

/// A view keeps its base alive, and so the parts of that.
void ResultDeclarer::note_base(const at::Tensor& base) {
  if (!is_own_wrapper(base) || !bases_.insert(base.unsafeGetTensorImpl()).second) return;
  for (const at::Tensor& part : open_wrapper(base).parts) {
    if (ledger_->proxies->alias_of(part) != nullptr) account_for(part, 1);
  }
}

/// The function's own may have stand-ins for parts, and symbols for sizes. It must be replaced even if the trace is
/// refused.
at::Tensor ResultDeclarer::wrapper_for_caller(const at::Tensor& wrapper) {
  at::Tensor& given = for_caller_[wrapper.unsafeGetTensorImpl()];
  if (given.defined() || ledger_->outsider_of(wrapper) >= 0) return given.defined() ? given : wrapper;
  Opened opened;
  try {
    const auto known = opened_.find(wrapper.unsafeGetTensorImpl());
    opened = known != opened_.end() ? known->second : open_wrapper(wrapper);
  } catch (const Untraceable&) {
    return wrapper;
  }
  bool is_stale = ledger_->scope().free_count() > 0;
  for (at::Tensor& part : opened.parts) is_stale |= !std::exchange(part, stand_ins_->for_caller(part)).is_same(part);
  if (!is_stale || is_leaf_with_gradient(wrapper)) return wrapper;
  return given = with_history_of(wrapper, opened.form->put_together({opened.parts.data(), opened.parts.size()}));
}

/// A view that strides cannot describe, such as the values of a jagged tensor, holds the tensors on its way. Later
/// calls give it without them, and so does this one.
at::Tensor ResultDeclarer::view_for_caller(const at::Tensor& proxy) {
  if (!proxy.is_view() || !impl::get_view_autograd_meta(proxy)->get_backward_view().has_view_fn()) return proxy;
  if (proxy.requires_grad() != runtime::has_history(proxy)) return proxy;
  at::Tensor& given = for_caller_[proxy.unsafeGetTensorImpl()];
  if (!given.defined())
    given = with_history_of(proxy, ledger_->proxies->wrap(proxy, *ledger_->proxies->alias_of(proxy)));
  return given;
}

/// `count` is how many references are known to be held.
void ResultDeclarer::account_for(const at::Tensor& result, size_t count) {
  const auto [entry, is_new] = declared_->result_references.emplace(result.unsafeGetTensorImpl(), 0);
  entry->second += count;
  if (is_new && result.is_view()) declared_->result_references[result._base().unsafeGetTensorImpl()] += count;
}

}  // namespace fusee::tracing

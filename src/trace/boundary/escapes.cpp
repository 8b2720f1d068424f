#include "trace/boundary/escapes.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace fusee::tracing {
namespace {

/// An operator with more operands takes them as a list.
constexpr size_t kMaxSaved = 8;

/// A wrapper that autograd has saved holds its parts as the user would, and so does a hook what it has packed. They are
/// known by what the backward pass reads.
bool is_saved_in_object(const runtime::WeakTensor& proxy, const Ledger& ledger) {
  if (!(ledger.has_wrappers || ledger.saves_through_hooks) || ledger.recording.passes.empty()) return false;
  const BufferId buffer = ledger.buffer_of(*ledger.proxies->alias_of(at::Tensor(proxy.lock())));
  const Usage& usage = ledger.usages[buffer];
  return usage.reach.empty() || usage.is_outsider || usage.last_use > ledger.recording.passes.front().begin;
}

bool has_escaped(const runtime::WeakTensor& proxy, const Ledger& ledger, const Declarations& declared) {
  const c10::TensorImpl* address = proxy._unsafe_get_target();
  if (declared.state_is_hidden) {
    return declared.other_references(proxy) > 0 && !(declared.needs_gradient && Proxies::is_copy(proxy));
  }
  if (declared.result_references.contains(address)) return false;
  if (!declared.has_graph) return true;
  return is_held_by_python(proxy) && !declared.saved_by_entrance.contains(address) &&
         !is_saved_in_object(proxy, ledger);
}

}  // namespace

bool is_held_by_python(const runtime::WeakTensor& tensor) {
  const auto alive = tensor.lock();
  // The references from C++, this one among them, count as one on the Python object.
  return alive && alive->pyobj_slot()->load_pyobj() != nullptr && !alive->pyobj_slot()->has_unique_reference();
}

std::unordered_map<const c10::TensorImpl*, size_t> count_graph_references(const Ledger& ledger) {
  // A node saves an operand once for each time that it takes it.
  std::unordered_set<AliasId> taken_twice;
  for (const Step& step : ledger.recording.steps) {
    for (auto operand = step.operands.begin(); step.operands.size() <= kMaxSaved && operand != step.operands.end();
         ++operand) {
      if (std::find(step.operands.begin(), operand, *operand) != operand) taken_twice.insert(*operand);
    }
  }
  std::unordered_map<const c10::TensorImpl*, size_t> references;
  const auto count = [&](const runtime::WeakTensor& weak, AliasId alias) {
    const at::Tensor tensor(weak.lock());
    if (!tensor.defined()) return;
    if (const AliasId* own = ledger.proxies->alias_of(tensor)) alias = *own;
    const auto readers = ledger.saved.find(tensor.unsafeGetTensorImpl());
    const size_t saves = readers == ledger.saved.end() ? 0 : readers->second.size() * (1 + taken_twice.count(alias));
    references[tensor.unsafeGetTensorImpl()] += saves + (runtime::has_accumulator(tensor) ? 1 : 0);
    if (saves > 0 && tensor.is_view()) ++references[tensor._base().unsafeGetTensorImpl()];
  };
  for (const runtime::WeakTensor& proxy : ledger.proxies->all()) count(proxy, kNoAlias);
  for (const Outsider& outsider : ledger.outsiders) count(outsider.tensor, outsider.alias);
  return references;
}

bool has_escapes(const Ledger& ledger, const Declarations& declared) {
  std::unordered_map<const c10::StorageImpl*, size_t> proxies_in;
  for (const runtime::WeakTensor& proxy : ledger.proxies->all()) {
    if (proxy.expired()) continue;
    if (has_escaped(proxy, ledger, declared)) return true;
    ++proxies_in[proxy._unsafe_get_target()->unsafe_storage().unsafeGetStorageImpl()];
  }
  if (declared.has_graph && !declared.state_is_hidden) return false;
  // `parameter.data = proxy` keeps the memory and lets the proxy go.
  return std::ranges::any_of(ledger.usages, [&](const Usage& usage) {
    return !usage.is_outsider && usage.storage.use_count() > proxies_in[usage.storage._unsafe_get_target()];
  });
}

}  // namespace fusee::tracing

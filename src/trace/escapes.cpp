#include "trace/escapes.h"

#include <algorithm>
#include <unordered_map>

namespace fusee::tracing {

bool is_held_by_python(const runtime::WeakTensor& tensor) {
  const auto alive = tensor.lock();
  // The references from C++, this one among them, count as one on the Python object.
  return alive && alive->pyobj_slot()->load_pyobj() != nullptr && !alive->pyobj_slot()->has_unique_reference();
}

bool has_escapes(const Ledger& ledger, const Declarations& declared) {
  if (declared.needs_gradient) {
    return std::ranges::any_of(ledger.proxies->all(), [&](const runtime::WeakTensor& proxy) {
      return !declared.result_references.contains(proxy._unsafe_get_target()) && is_held_by_python(proxy);
    });
  }
  std::unordered_map<const c10::StorageImpl*, size_t> proxies_in;
  for (const runtime::WeakTensor& proxy : ledger.proxies->all()) {
    if (proxy.expired()) continue;
    if (!declared.result_references.contains(proxy._unsafe_get_target())) return true;
    if (declared.state_is_hidden && declared.other_references(proxy) > 0) return true;
    ++proxies_in[proxy._unsafe_get_target()->unsafe_storage().unsafeGetStorageImpl()];
  }
  // `parameter.data = proxy` keeps the memory and lets the proxy go.
  return std::ranges::any_of(ledger.usages, [&](const Usage& usage) {
    return !usage.is_outsider && usage.storage.use_count() > proxies_in[usage.storage._unsafe_get_target()];
  });
}

}  // namespace fusee::tracing

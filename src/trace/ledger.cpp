#include "trace/ledger.h"

#include <malloc.h>

#include "trace/limits.h"
#include "trace/verdict.h"

namespace fusee::tracing {

using runtime::Geometry;

void Usage::absorb(const Usage& other) {
  reach = reach.hull(other.reach);
  used = used || other.used;
  written = written || other.written;
  strays = strays || other.strays;
  pinned = pinned || other.pinned;
}

int Ledger::find_outsider(const at::Tensor& tensor) const {
  const auto found = outsider_by_identity_.find(tensor.unsafeGetTensorImpl());
  return found == outsider_by_identity_.end() ? -1 : found->second;
}

int Ledger::meet(const at::Tensor& tensor) {
  if (const int known = find_outsider(tensor); known >= 0) return known;
  const int outsider = add_outsider(tensor);
  outsider_by_identity_.emplace(tensor.unsafeGetTensorImpl(), outsider);
  return outsider;
}

int Ledger::add_outsider(const at::Tensor& tensor) {
  const AliasId alias = add_buffer(tensor);
  usage_of(alias).is_outsider = true;
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const bool may_be_number = tensor.dim() == 0 && tensor.is_cpu() && owns_memory(tensor);
  outsiders.push_back({.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                       .storage = storage_of(tensor),
                       .storage_bytes = storage_of(tensor).nbytes(),
                       .guard = runtime::TensorGuard::of(tensor, /*with_shape=*/true),
                       .gradient = runtime::WeakTensor(impl.grad().getIntrusivePtr()),
                       .counter = impl.version_counter(),
                       .version = impl.version_counter().enabled() ? impl.version_counter().current_version() : 0,
                       .snapshot = may_be_number ? runtime::copy_as(tensor, Geometry::of(tensor)) : at::Tensor(),
                       .buffer = buffer_of(alias),
                       .alias = alias});
  return static_cast<int>(outsiders.size()) - 1;
}

AliasId Ledger::use(const at::Tensor& tensor) {
  require_plain(tensor);
  // Composite operators resize their out= argument past the dispatcher. A proxy would have told of any other cause.
  if (const AliasId* before = proxies->alias_of(tensor);
      before && recording.aliases[*before].geometry != Geometry::of(tensor)) {
    usage_of(refresh(tensor)).written = true;
  }
  const AliasId alias = alias_slot(tensor);
  if (!lies_in(tensor, buffer_of(alias)) || recording.aliases[alias].geometry != Geometry::of(tensor)) {
    throw Untraceable("uses a tensor whose .data was assigned. Write to it with copy_() instead.");
  }
  usage_of(alias).used = true;
  return alias;
}

AliasId Ledger::refresh(const at::Tensor& tensor) {
  AliasId& alias = alias_slot(tensor);
  if (!lies_in(tensor, buffer_of(alias))) {
    throw Untraceable("gives a tensor another storage, as set_() does. Write to it with copy_() instead.");
  }
  if (recording.aliases[alias].geometry != Geometry::of(tensor)) {
    alias = add_view(buffer_of(alias), tensor, /*may_stray=*/true);
  }
  return alias;
}

/// The recording's small allocations land between the tensors, so glibc can reuse none of the holes that dead ones
/// leave. Unless their pages are given back, a trace takes as much memory as all its intermediates together.
void Ledger::release_dead_memory(const at::Tensor& made) {
  constexpr size_t kBytesBetweenTrims = size_t{128} << 20;
  bytes_since_trim_ += made.is_cpu() ? made.nbytes() : 0;
  if (bytes_since_trim_ < kBytesBetweenTrims) return;
  malloc_trim(0);
  bytes_since_trim_ = 0;
}

AliasId Ledger::add_buffer(const at::Tensor& tensor) {
  require_plain(tensor);
  release_dead_memory(tensor);
  const Geometry geometry = Geometry::of(tensor);
  recording.buffers.push_back({.first = geometry, .whole = geometry, .input = -1, .literal = {}});
  usages.push_back({.storage = storage_of(tensor).getWeakStorageImpl(), .reach = geometry.bytes()});
  recording.aliases.push_back({static_cast<BufferId>(usages.size()) - 1, geometry});
  return static_cast<AliasId>(recording.aliases.size()) - 1;
}

AliasId Ledger::add_view(BufferId buffer, const at::Tensor& tensor, bool may_stray) {
  require_plain(tensor);
  const Geometry geometry = Geometry::of(tensor);
  const Geometry& first = recording.buffers[buffer].first;
  Usage& usage = usages[buffer];
  usage.reach = usage.reach.hull(geometry.bytes());
  usage.strays = usage.strays || !first.bytes().contains(geometry.bytes()) || (may_stray && !first.is_dense());
  // Eager makes a view with larger elements only from some offsets.
  usage.pinned = usage.pinned || geometry.itemsize() > first.itemsize();
  if (usage.strays && usage.hides_values) {
    throw Untraceable("looks at the memory around the result of an operator. Clone that result first.");
  }
  recording.aliases.push_back({buffer, geometry});
  return static_cast<AliasId>(recording.aliases.size()) - 1;
}

bool Ledger::lies_in(const at::Tensor& tensor, BufferId buffer) const {
  return usages[buffer].storage._unsafe_get_target() == storage_of(tensor).unsafeGetStorageImpl();
}

AliasId& Ledger::alias_slot(const at::Tensor& tensor) {
  if (AliasId* alias = proxies->alias_of(tensor)) return *alias;
  const int outsider = meet(tensor);
  return outsiders[outsider].alias;
}

}  // namespace fusee::tracing

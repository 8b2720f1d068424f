#include "trace/ledger.h"

#include <malloc.h>

#include <algorithm>

#include "trace/boundary/overlaps.h"
#include "trace/hook.h"
#include "trace/limits.h"
#include "trace/placement.h"
#include "trace/schema.h"
#include "trace/verdict.h"

namespace fusee::tracing {

using runtime::Geometry;

void Usage::absorb(const Usage& other) {
  reach = reach.hull(other.reach);
  used = used || other.used;
  written = written || other.written;
  last_write = std::max(last_write, other.last_write);
  strays = strays || other.strays;
  pinned = pinned || other.pinned;
}

Ledger::~Ledger() {
  proxies->make_concrete();
  proxies->release();
  if (symbols->is_open()) symbols->close();
}

int Ledger::find_outsider(const at::Tensor& tensor) const {
  const auto found = outsider_by_identity_.find(tensor.unsafeGetTensorImpl());
  return found == outsider_by_identity_.end() ? -1 : found->second;
}

int Ledger::meet(const at::Tensor& tensor) {
  if (const int known = find_outsider(tensor); known >= 0) return known;
  const int outsider =
      wrappers::family_of(tensor) != nullptr ? add_wrapper(tensor, open_wrapper(tensor)) : add_outsider(tensor, tensor);
  outsider_by_identity_.emplace(tensor.unsafeGetTensorImpl(), outsider);
  return outsider;
}

at::Tensor Ledger::add_stand_in(const at::Tensor& tensor, const Generalised& placed) {
  const int outsider = add_outsider(tensor, tensor, placed);
  at::Tensor stand_in = proxies->wrap(tensor, outsiders[outsider].alias);
  show(outsider, stand_in);
  return stand_in;
}

void Ledger::add_stand_in(const at::Tensor& wrapper, const at::Tensor& stand_in, const Opened& opened) {
  if (!stand_in.is_inference() && !wrapper.is_inference()) {
    stand_in.unsafeGetTensorImpl()->set_version_counter(wrapper.unsafeGetTensorImpl()->version_counter());
  }
  show(add_wrapper(wrapper, opened), stand_in);
}

void Ledger::show(int outsider, const at::Tensor& stand_in) {
  outsiders[outsider].shown = runtime::WeakTensor(stand_in.getIntrusivePtr());
  outsider_by_stand_in_.emplace(stand_in.unsafeGetTensorImpl(), outsider);
}

int Ledger::outsider_of(const at::Tensor& tensor) const {
  const auto found = outsider_by_stand_in_.find(tensor.unsafeGetTensorImpl());
  return found == outsider_by_stand_in_.end() ? find_outsider(tensor) : found->second;
}

std::vector<int> Ledger::positions_among(std::span<const Outsider* const> inputs) const {
  std::vector<int> positions(outsiders.size(), -1);
  for (auto input = static_cast<int>(inputs.size()); input-- > 0;) positions[inputs[input] - outsiders.data()] = input;
  return positions;
}

/// `memory` is the tensor itself, unless that is a wrapper.
int Ledger::add_outsider(const at::Tensor& tensor, const at::Tensor& memory, const Generalised& placed) {
  const AliasId alias = add_buffer(memory, placed);
  usage_of(alias).is_outsider = true;
  const bool may_be_number = memory.dim() == 0 && memory.is_cpu() && owns_memory(memory);
  const Standing& standing = standings.note(tensor, /*is_late=*/true);
  runtime::TensorGuard guard = runtime::TensorGuard::of(tensor, /*with_shape=*/tensor.is_same(memory));
  guard.requires_grad = standing.requires_grad;
  guard.has_grad = standing.has_gradient;
  known_.insert(tensor.unsafeGetTensorImpl());
  outsiders.push_back({.tensor = runtime::WeakTensor(tensor.getIntrusivePtr()),
                       .shown = runtime::WeakTensor(tensor.getIntrusivePtr()),
                       .storage = storage_of(memory),
                       .storage_bytes = storage_of(memory).nbytes(),
                       .guard = std::move(guard),
                       .counter = tensor.unsafeGetTensorImpl()->version_counter(),
                       .snapshot = may_be_number ? runtime::copy_as(memory, Geometry::of(memory)) : at::Tensor(),
                       .buffer = buffer_of(alias),
                       .alias = alias});
  return static_cast<int>(outsiders.size()) - 1;
}

int Ledger::add_wrapper(const at::Tensor& wrapper, const Opened& opened) {
  const Hook::Pause pause;
  std::vector<int> parts;
  for (const at::Tensor& part : opened.parts) {
    if (proxies->alias_of(part) != nullptr && outsider_of(part) < 0) {
      throw Untraceable(
          "gives a wrapper tensor from outside another inner tensor. Write to that with copy_() instead.");
    }
    parts.push_back(outsider_of(part) >= 0 ? outsider_of(part) : meet(part));
  }
  has_wrappers = true;
  const int outsider = add_outsider(wrapper, runtime::blank_tensor());
  outsiders[outsider].form = opened.form;
  outsiders[outsider].parts = std::move(parts);
  return outsider;
}

AliasId Ledger::use(const at::Tensor& tensor) {
  require_plain(tensor);
  standings.on_operator();
  // Composite operators resize their out= argument past the dispatcher. A proxy would have told of any other cause.
  if (const AliasId* before = proxies->alias_of(tensor);
      before && recording.aliases[*before].geometry != Geometry::of(tensor)) {
    note_write(tensor);
  }
  const AliasId alias = alias_slot(tensor);
  if (!lies_in(tensor, buffer_of(alias)) || recording.aliases[alias].geometry != Geometry::of(tensor)) {
    throw Untraceable("uses a tensor whose .data was assigned. Write to it with copy_() instead.");
  }
  usage_of(alias).used = true;
  usage_of(alias).last_use = recording.steps.size() + 1;
  return alias;
}

AliasId Ledger::note_write(const at::Tensor& tensor, const Generalised& placed) {
  AliasId& alias = alias_slot(tensor);
  if (!lies_in(tensor, buffer_of(alias))) {
    throw Untraceable("gives a tensor another storage, as set_() does. Write to it with copy_() instead.");
  }
  if (!keeps_geometry(alias, tensor, placed)) {
    alias = add_view(buffer_of(alias), tensor, /*may_stray=*/true, placed);
    // Only a proxy can show symbolic sizes.
    if (proxies->alias_of(tensor) == nullptr) pin(alias);
  }
  proxies->set_symbolic(tensor, true);
  usage_of(alias).written = true;
  usage_of(alias).last_write = recording.steps.size() + 1;
  return alias;
}

bool Ledger::keeps_geometry(AliasId alias, const at::Tensor& tensor, const Generalised& after) const {
  if (recording.aliases[alias].geometry != Geometry::of(tensor)) return false;
  if (!after) return true;
  const graph::Placed now = resolve(scope(), *after);
  return is_constant(now) ? !varies(alias) : now == placed(alias);
}

/// The recycler serves only sizes that recur. Unless the pages of the other holes are given back, a trace may take as
/// much memory as all its intermediates together.
void Ledger::release_dead_memory(const at::Tensor& made) {
  constexpr size_t kBytesBetweenTrims = size_t{128} << 20;
  bytes_since_trim_ += made.is_cpu() ? made.nbytes() : 0;
  if (bytes_since_trim_ < kBytesBetweenTrims) return;
  malloc_trim(0);
  bytes_since_trim_ = 0;
}

AliasId Ledger::add_buffer(const at::Tensor& tensor, const Generalised& placed) {
  require_plain(tensor);
  release_dead_memory(tensor);
  const Geometry geometry = Geometry::of(tensor);
  const AliasId alias = add_alias(static_cast<BufferId>(usages.size()), geometry, placed);
  // Offsets in a buffer are counted from a constant.
  if (placed) scope().pin(placed->offset);
  recording.buffers.push_back({.first = geometry, .origin = alias, .whole = geometry, .input = -1, .literal = {}});
  usages.push_back({.storage = storage_of(tensor).getWeakStorageImpl(), .reach = geometry.bytes()});
  return alias;
}

AliasId Ledger::add_view(BufferId buffer, const at::Tensor& tensor, bool may_stray, const Generalised& placed) {
  require_plain(tensor);
  const Geometry geometry = Geometry::of(tensor);
  const Geometry& first = recording.buffers[buffer].first;
  Usage& usage = usages[buffer];
  usage.reach = usage.reach.hull(geometry.bytes());
  const bool is_outside = !first.bytes().contains(geometry.bytes());
  usage.strays = usage.strays || is_outside || (may_stray && !first.is_dense());
  // Eager makes a view with larger elements only from some offsets.
  usage.pinned = usage.pinned || geometry.itemsize() > first.itemsize();
  if (usage.strays && usage.hides_values) {
    throw Untraceable("looks at the memory around the result of an operator. Clone that result first.");
  }
  const AliasId alias = add_alias(buffer, geometry, placed);
  const AliasId origin = recording.buffers[buffer].origin;
  if ((may_stray || is_outside) && (varies(alias) || varies(origin))) {
    keep_within(scope(), this->placed(alias), this->placed(origin));
  }
  // Whether it lies in step with the buffer's elements is checked for the traced call alone.
  if (geometry.itemsize() > first.itemsize()) scope().pin(this->placed(alias).offset);
  return alias;
}

AliasId Ledger::add_alias(BufferId buffer, Geometry geometry, const Generalised& placed) {
  const auto alias = static_cast<AliasId>(recording.aliases.size());
  graph::Placed general = placed ? resolve(scope(), *placed) : graph::Placed();
  if (is_constant(general)) {
    general = placed_of(geometry);
  } else {
    proxies->describe(alias, {*symbols, general});
  }
  recording.aliases.push_back({buffer, std::move(geometry), std::move(general)});
  return alias;
}

graph::Placed Ledger::placed(AliasId alias) const {
  const Alias& known = recording.aliases[alias];
  if (is_constant(known.placed)) return known.placed;
  graph::Placed now = resolve(scope(), known.placed);
  return is_constant(now) ? placed_of(known.geometry) : now;
}

bool Ledger::varies(AliasId alias) const {
  const graph::Placed& known = recording.aliases[alias].placed;
  return !is_constant(known) && !is_constant(resolve(scope(), known));
}

void Ledger::pin(AliasId alias) { tracing::pin(scope(), recording.aliases[alias].placed); }

void Ledger::pin(const at::TensorBase& tensor) {
  if (const AliasId* alias = proxies->alias_of(tensor)) pin(*alias);
  proxies->set_symbolic(tensor, false);
}

bool Ledger::has_effects_since(Moment moment) const {
  for (size_t buffer = 0; buffer < usages.size(); ++buffer) {
    const Usage& usage = usages[buffer];
    if (usage.last_write > moment.steps && (usage.is_outsider || buffer < moment.buffers)) return true;
  }
  return std::ranges::any_of(std::span(recording.steps).subspan(moment.steps), [](const Step& step) {
    return !is_builtin(step.op) || has_lasting_effect(step.op) || step.may_draw;
  });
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

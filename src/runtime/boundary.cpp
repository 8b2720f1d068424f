#include "runtime/boundary.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/GradMode.h>

namespace fusee::runtime {
namespace {

using As = Boundary::Result::As;
using From = Boundary::Result::From;

/// Undefined if the storage is too small for it.
at::Tensor open_window(const Boundary::Window& window, const at::Tensor& input) {
  Geometry geometry = window.geometry;
  geometry.offset += input.storage_offset();
  if (static_cast<size_t>(geometry.bytes().end) <= input.storage().nbytes()) return alias(input, geometry);
  if (!window.grows || !input.storage().resizable()) return {};
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const c10::SmallVector<int64_t, 5> sizes = std::exchange(geometry.sizes, {0});
  return alias(input, geometry).resize_(sizes);
}

void restride(const at::Tensor& output, const Geometry& geometry) {
  c10::TensorImpl& impl = *output.unsafeGetTensorImpl();
  if (geometry.offset != 0 || !has_shape(impl, geometry)) {
    impl.set_sizes_and_strides(geometry.sizes, geometry.strides, geometry.offset);
  }
}

at::Tensor view_of(const at::Tensor& source, const Boundary::Result& result, int64_t offset) {
  // A result that needs a gradient is never compiled: the function made this view with the grad mode off.
  const c10::AutoGradMode grad_mode(c10::GradMode::is_enabled() && !source.requires_grad());
  const at::Tensor base = source.requires_grad() == result.requires_grad ? source : source.detach();
  return base.as_strided(result.geometry.sizes, result.geometry.strides, offset);
}

at::Tensor rebuild(const Boundary::Result& result, const at::Tensor& source) {
  if (result.as == As::Restrided) restride(source, result.geometry);
  if (result.as == As::Itself || result.as == As::Restrided) return source;

  int64_t offset = result.geometry.offset;
  if (result.from == From::Input)
    offset += source.storage_offset() * source.element_size() / result.geometry.itemsize();
  if (result.as == As::View) return view_of(source, result, offset);
  at::Tensor made = alias(source, result.geometry, offset, result.keys);
  if (result.as == As::Detached) {
    made.unsafeGetTensorImpl()->set_version_counter(source.unsafeGetTensorImpl()->version_counter());
  }
  return made;
}

/// Inputs may share a counter, and then each count has the writes to all of them. So all are read before any is set.
void bump_versions(std::span<const Boundary::VersionBump> bumps, const Tensors& inputs) {
  c10::SmallVector<std::pair<c10::VariableVersion, int64_t>, 16> versions;
  for (const Boundary::VersionBump& bump : bumps) {
    const c10::VariableVersion& counter = inputs[bump.input].unsafeGetTensorImpl()->version_counter();
    if (counter.enabled()) versions.emplace_back(counter, int64_t{counter.current_version()} + bump.count);
  }
  for (auto& [counter, version] : versions) counter.set_version(version);
}

Tensors rebuild_all(std::span<const Boundary::Result> results, const Tensors& inputs, const Tensors& outputs) {
  Tensors made;
  for (const Boundary::Result& result : results) {
    const Tensors& sources = result.from == From::Input ? inputs : (result.from == From::Output ? outputs : made);
    made.push_back(rebuild(result, sources[result.index]));
  }
  return made;
}

}  // namespace

Mismatch Boundary::enter(Tensors& inputs) const {
  for (const Held& entry : held) {
    const at::Tensor& tensor = inputs.emplace_back(entry.tensor.lock());
    if (!tensor.defined() || tensor.use_count() <= entry.owners) return {Mismatch::Cause::Dropped};
  }
  for (const int input : gradients) {
    at::Tensor gradient = inputs[input].unsafeGetTensorImpl()->grad();
    if (!gradient.defined()) return {Mismatch::Cause::Kind, input};
    inputs.push_back(std::move(gradient));
  }
  if (const Mismatch mismatch = guards.check({inputs.data(), inputs.size()})) return mismatch;
  for (const Pinned& entry : pinned) {
    const bool is_same = entry.tensor._unsafe_get_target() == inputs[entry.input].unsafeGetTensorImpl();
    if (!is_same && !entry.tensor.expired()) return {Mismatch::Cause::Identity, entry.input};
  }
  for (const Window& window : windows) {
    inputs.push_back(open_window(window, inputs[window.input]));
    if (!inputs.back().defined()) return {Mismatch::Cause::Storage, window.input};
  }
  return guards.check_regions({inputs.data(), inputs.size()});
}

void Boundary::leave(const Tensors& inputs, Tensors& outputs) const {
  // Before any view is made, or autograd would take the view for older than the write.
  if (!bumps.empty()) bump_versions(bumps, inputs);
  if (results_are_outputs) {
    for (size_t i = 0; i < results.size(); ++i) restride(outputs[i], results[i].geometry);
  } else {
    outputs = rebuild_all(results, inputs, outputs);
  }
  for (const Window& reshape : reshapes) {
    c10::TensorImpl& input = *inputs[reshape.input].unsafeGetTensorImpl();
    const Geometry& geometry = reshape.geometry;
    input.set_sizes_and_strides(geometry.sizes, geometry.strides, input.storage_offset() + geometry.offset);
  }
  if (grad_mode) c10::GradMode::set_enabled(*grad_mode);
}

}  // namespace fusee::runtime

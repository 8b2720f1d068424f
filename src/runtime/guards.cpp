#include "runtime/guards.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <mutex>

#include "runtime/own_hook.h"

namespace fusee::runtime {
namespace {

using Cause = Mismatch::Cause;

constexpr unsigned kTensorsOnStack = 64;

const torch::autograd::AutogradMeta* autograd_of(const at::Tensor& tensor) {
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-static-cast-downcast): the interface has no other implementation.
  return static_cast<const torch::autograd::AutogradMeta*>(tensor.unsafeGetTensorImpl()->autograd_meta());
}

/// Asking the tensor takes a lock, which few need: a tangent is its own, or else its base's.
bool has_tangent(const at::Tensor& tensor, const torch::autograd::AutogradMeta* meta) {
  return meta != nullptr && (meta->fw_grad_ || meta->is_view_) && tensor._fw_grad(/*level=*/0).defined();
}

bool has_history(const torch::autograd::AutogradMeta* meta) { return meta != nullptr && meta->grad_fn_; }

bool has_grad(const torch::autograd::AutogradMeta* meta) { return meta != nullptr && meta->grad_.defined(); }

Cause check_tensor(const TensorGuard& guard, const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (impl.key_set() != guard.keys) return Cause::Kind;
  const torch::autograd::AutogradMeta* meta = autograd_of(tensor);
  if ((meta != nullptr && meta->requires_grad()) != guard.requires_grad) return Cause::Kind;
  if (has_history(meta) != guard.has_history) return Cause::Kind;
  if (has_tangent(tensor, meta) != guard.has_tangent) return Cause::Kind;
  if (guard.has_grad && has_grad(meta) != *guard.has_grad) return Cause::Kind;
  if (guard.hooks && count_hooks(tensor) != *guard.hooks) return Cause::Kind;
  if (guard.refuses_view && tensor.is_view()) return Cause::Kind;
  if (impl.dtype() != guard.layout.dtype || impl.device() != guard.layout.device) return Cause::Layout;
  if (guard.has_shape && !has_shape(impl, guard.layout)) return Cause::Layout;
  if (guard.offset && impl.storage_offset() != *guard.offset) return Cause::Storage;
  return guard.has_shape && !has_room(impl, guard.bytes) ? Cause::Storage : Cause::None;
}

Mismatch check_distinct(std::span<const int> distinct, std::span<const at::Tensor> inputs) {
  c10::SmallVector<std::pair<const c10::TensorImpl*, int>, kTensorsOnStack> seen;
  for (const int input : distinct) seen.emplace_back(inputs[input].unsafeGetTensorImpl(), input);
  std::ranges::sort(seen);
  const auto* twice = std::ranges::adjacent_find(seen, {}, [](const auto& entry) { return entry.first; });
  return twice == seen.end() ? Mismatch() : Mismatch{Cause::Identity, twice->second};
}

bool are_neighbours(const at::Tensor& first, const at::Tensor& second, int64_t distance) {
  return first.is_alias_of(second) && second.storage_offset() - first.storage_offset() == distance;
}

}  // namespace

bool has_tangent(const at::Tensor& tensor) { return has_tangent(tensor, autograd_of(tensor)); }

bool has_history(const at::Tensor& tensor) { return has_history(autograd_of(tensor)); }

size_t count_hooks(torch::autograd::Node& node) {
  const auto is_users = [](const auto& hook) { return dynamic_cast<const OwnHook*>(hook.get()) == nullptr; };
  return std::ranges::count_if(node.pre_hooks(), is_users) + node.post_hooks().size() + node.tensor_pre_hooks().size() +
         node.retains_grad_hooks().size() + (node.tensor_post_acc_grad_hooks() ? 1 : 0);
}

size_t count_hooks(const at::Tensor& tensor) {
  const torch::autograd::AutogradMeta* meta = autograd_of(tensor);
  if (meta == nullptr) return 0;
  if (meta->grad_fn_) return count_hooks(*meta->grad_fn_);
  if (const auto accumulator = accumulator_of(tensor)) return count_hooks(*accumulator);
  return meta->hooks_.size() + (meta->post_acc_grad_hooks_ ? 1 : 0);
}

c10::intrusive_ptr<torch::autograd::Node> accumulator_of(const at::Tensor& tensor) {
  const torch::autograd::AutogradMeta* meta = autograd_of(tensor);
  if (meta == nullptr) return {};
  const std::scoped_lock lock(meta->mutex_);  // Another thread's forward pass may be replacing it.
  return meta->grad_accumulator_.lock();
}

bool has_accumulator(const at::Tensor& tensor) { return accumulator_of(tensor).defined(); }

TensorGuard TensorGuard::of(const at::Tensor& tensor, bool with_shape) {
  TensorGuard guard;
  guard.keys = tensor.key_set();
  guard.requires_grad = tensor.requires_grad();
  guard.has_history = runtime::has_history(tensor);
  guard.has_tangent = runtime::has_tangent(tensor);
  guard.has_grad = runtime::has_grad(autograd_of(tensor));
  guard.has_shape = with_shape;
  guard.layout.dtype = tensor.scalar_type();
  guard.layout.device = tensor.device();
  if (with_shape) {
    const Geometry geometry = Geometry::of(tensor);
    guard.layout = static_cast<const Layout&>(geometry);
    guard.bytes = geometry.bytes().end - geometry.bytes().begin;
  }
  return guard;
}

Mismatch Guards::check(std::span<const at::Tensor> inputs) const {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Cause cause = check_tensor(tensors[i], inputs[i]);
    if (cause != Cause::None) return {cause, static_cast<int>(i)};
  }
  return Modes::current() == modes ? check_sharing(inputs) : Mismatch{Cause::Modes};
}

Mismatch Guards::check_sharing(std::span<const at::Tensor> inputs) const {
  for (const Pair& pair : same) {
    if (!inputs[pair.first].is_same(inputs[pair.second])) return {Cause::Identity, pair.second};
  }
  for (const Neighbours& pair : neighbours) {
    if (!are_neighbours(inputs[pair.first], inputs[pair.second], pair.distance)) return {Cause::Overlap, pair.second};
  }
  return distinct.empty() ? Mismatch() : check_distinct(distinct, inputs);
}

Mismatch Guards::check_regions(std::span<const at::Tensor> inputs) const {
  if (regions.empty()) return {};
  c10::SmallVector<std::pair<const char*, const Region*>, kTensorsOnStack> sorted;
  for (const Region& region : regions) {
    const at::Tensor& tensor = inputs[region.input];
    // A meta tensor has no memory, and no values that an overlap could change.
    if (!tensor.is_meta()) sorted.emplace_back(static_cast<const char*>(tensor.const_data_ptr()), &region);
  }
  std::ranges::sort(sorted);
  const char* end_of_any = nullptr;
  const char* end_of_written = nullptr;
  for (const auto& [begin, region] : sorted) {
    const int64_t bytes = region->bytes ? *region->bytes : extent_of(*inputs[region->input].unsafeGetTensorImpl());
    if (bytes == 0) continue;
    if (std::less()(begin, region->written ? end_of_any : end_of_written)) return {Cause::Overlap, region->input};
    end_of_any = std::max(end_of_any, begin + bytes, std::less());
    if (region->written) end_of_written = begin + bytes;
  }
  return {};
}

}  // namespace fusee::runtime

#include "wrappers/wrapper_impl.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/core/InferenceMode.h>
#include <c10/util/strides.h>

#include "wrappers/route.h"

namespace fusee::wrappers {
namespace {

c10::DispatchKeySet keys_for(const detail::Wrapped& wrapped, c10::ScalarType dtype) {
  return wrapped.type->extra_keys.add(c10::computeDispatchKey(dtype, c10::kStrided, wrapped.inner.front().device()));
}

Looks looks_for(const WrapOptions& options, const at::Tensor& first) {
  Looks looks{options.dtype.value_or(first.scalar_type()), !options.sizes, options.sizes.value_or(Looks().sizes),
              options.strides};
  if (looks.strides.empty()) looks.strides = c10::IntArrayRef(c10::contiguous_strides(looks.sizes)).vec();
  if (looks.strides.size() != looks.sizes.size()) throw Error("fusee: a wrapper's strides need as many sizes.");
  return looks;
}

}  // namespace

const WrapperImpl* WrapperImpl::of(const at::Tensor& tensor) {
  const c10::TensorImpl* impl = tensor.unsafeGetTensorImpl();
  return impl->is_python_dispatch() ? dynamic_cast<const WrapperImpl*>(impl) : nullptr;
}

at::Tensor WrapperImpl::make(detail::Wrapped wrapped, const Looks& looks) {
  route_operators();
  // A view of a normal tensor is normal also in inference mode, and autograd then gives it a version counter.
  const c10::InferenceMode mode(wrapped.inner.front().is_inference());
  return at::detail::make_tensor<WrapperImpl>(std::move(wrapped), looks);
}

WrapperImpl::WrapperImpl(detail::Wrapped wrapped, const Looks& looks)
    : TensorImpl(keys_for(wrapped, looks.dtype), c10::scalarTypeToTypeMeta(looks.dtype),
                 wrapped.inner.front().device()),
      wrapped_(std::move(wrapped)),
      looks_(looks) {
  set_python_dispatch(true);
  show_looks();
}

void WrapperImpl::show_looks() {
  set_custom_sizes_strides(looks_.follows_first ? SizesStridesPolicy::CustomSizes : SizesStridesPolicy::Default);
  if (!looks_.follows_first) set_sizes_and_strides(looks_.sizes, looks_.strides);
}

c10::intrusive_ptr<c10::TensorImpl> WrapperImpl::shallow_copy_and_detach(const c10::VariableVersion& version,
                                                                         bool /*allow_metadata_change*/) const {
  detail::Wrapped copy = wrapped_;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (at::Tensor& inner : copy.inner) inner = inner.detach();
  c10::intrusive_ptr<TensorImpl> made = make(std::move(copy), looks_).unsafeReleaseIntrusivePtr();
  made->_set_conj(is_conj());
  made->_set_neg(is_neg());
  if (!made->is_inference()) made->set_version_counter(version);
  return made;
}

c10::intrusive_ptr<c10::TensorImpl> WrapperImpl::shallow_copy_and_detach(c10::VariableVersion&& version,
                                                                         bool allow_metadata_change) const {
  const c10::VariableVersion taken = std::move(version);
  return shallow_copy_and_detach(taken, allow_metadata_change);
}

void WrapperImpl::shallow_copy_from(const c10::intrusive_ptr<TensorImpl>& other) {
  const auto* source = dynamic_cast<const WrapperImpl*>(other.get());
  if (source == nullptr) {
    throw Error(
        c10::str("fusee: the data of a ", type_name(), " can be set only to another wrapper. Assign the tensor."));
  }
  TensorImpl::shallow_copy_from(other);
  wrapped_ = source->wrapped_;
  looks_ = source->looks_;
  show_looks();
}

// A weak reference must not keep the inner tensors alive.
void WrapperImpl::release_resources() {
  TensorImpl::release_resources();
  wrapped_.inner.clear();
}

}  // namespace fusee::wrappers

namespace fusee::detail {

at::Tensor wrap_fields(const WrapperType& type, const Flat& fields, const WrapOptions& options) {
  if (fields.tensors.empty() || !fields.numbers.empty()) {
    throw Error(c10::str("fusee: the fields of a ", c10::demangle(type.id->name()),
                         " must hold a defined tensor, and no SymInt or SymFloat."));
  }
  Wrapped wrapped{&type, {}, {fields.bytes.begin(), fields.bytes.end()}};
  for (const at::Tensor* tensor : fields.tensors) wrapped.inner.push_back(*tensor);
  return wrappers::WrapperImpl::make(std::move(wrapped), wrappers::looks_for(options, *fields.tensors.front()));
}

const Wrapped* wrapped_in(const at::Tensor& tensor, const std::type_info& id) {
  const wrappers::WrapperImpl* impl = wrappers::WrapperImpl::of(tensor);
  return impl != nullptr && *impl->wrapped().type->id == id ? &impl->wrapped() : nullptr;
}

}  // namespace fusee::detail

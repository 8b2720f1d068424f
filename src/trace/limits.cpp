#include "trace/limits.h"

#include "runtime/guards.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

const char* kind_of(const at::Tensor& tensor) {
  if (tensor.key_set().has(c10::DispatchKey::Python)) return "a tensor subclass with __torch_dispatch__";
  if (tensor.key_set().has_any(c10::functorch_transforms_ks)) return "a tensor under a transform of torch.func";
  if (tensor.is_nested()) return "a nested tensor";
  if (tensor.is_quantized()) return "a quantised tensor";
  if (tensor.is_mkldnn()) return "an mkldnn tensor";
  if (tensor.layout() != c10::kStrided) return "a sparse tensor";
  if (tensor.is_conj() || tensor.is_neg()) return "a lazily conjugated or negated tensor";
  return "a tensor without plain storage";
}

bool is_constant(const c10::IValue& value) {
  if (value.isList()) return std::ranges::all_of(value.toListRef(), is_constant);
  return value.isNone() || value.isInt() || value.isUnsigned() || value.isDouble() || value.isComplexDouble() ||
         value.isBool() || value.isString() || value.isDevice() || value.isGenerator();
}

}  // namespace

bool is_plain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kPlain = c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                         c10::autocast_dispatch_keyset | c10::backend_bitset_mask |
                                         c10::DispatchKeySet(c10::DispatchKey::Dense);
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const c10::Storage& storage = impl.unsafe_storage();
  if (!storage || impl.has_symbolic_sizes_strides() || !impl.device().supports_as_strided()) return false;
  // The zeros that the hook makes have memory, unlike ATen's.
  const bool is_marked = impl._is_zerotensor() && (storage.data() != nullptr || storage.nbytes() == 0);
  return ((is_marked ? impl.key_set().remove(c10::DispatchKey::ZeroTensor) : impl.key_set()) | kPlain) == kPlain;
}

void require_plain(const at::Tensor& tensor) {
  if (!is_plain(tensor)) {
    throw Untraceable(c10::str("uses ", kind_of(tensor), ", which fusee cannot compile. Keep it out of the function."));
  }
  if (runtime::has_tangent(tensor)) {
    throw Untraceable("uses forward-mode differentiation, which fusee cannot compile.");
  }
}

void require_constant(const c10::IValue& value, const std::string& op) {
  if (is_constant(value)) return;
  throw Untraceable(c10::str("calls ", op, ", which takes or gives a value of the kind ", value.tagKind(),
                             " that cannot be replayed. Move that call out of the function."));
}

void require_plain(const runtime::Modes& modes) {
  const c10::DispatchKeySet others = modes.included - c10::default_included_set;
  if (others.empty()) return;
  const char* mode = others.has(c10::DispatchKey::Python)                           ? "a dispatch mode"
                     : others.has(c10::DispatchKey::FuncTorchDynamicLayerFrontMode) ? "a transform of torch.func"
                                                                                    : "another tracer";
  throw Untraceable(c10::str("is called under ", mode, ", which must see every operator."));
}

}  // namespace fusee::tracing

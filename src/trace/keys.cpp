#include "trace/keys.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#if FUSEE_TORCH_IS_AT_LEAST(2, 16)
#include <ATen/FakeTensor.h>
#include <c10/core/impl/FakeTensorModeTLS.h>
#endif

namespace fusee::tracing {
namespace {

template <c10::DispatchKey kTaken>
KeyHandler* kept_handler = nullptr;

template <c10::DispatchKey kTaken>
void call_kept_handler(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  kept_handler<kTaken>(op, keys, stack);
}

template <c10::DispatchKey kTaken>
bool take_fallback(KeyHandler* handler) {
  if (c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(kTaken)) return false;
  kept_handler<kTaken> = handler;
  static torch::Library library(torch::Library::IMPL, "_", kTaken, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&call_kept_handler<kTaken>>());
  return true;
}

/// Python's torch has a fallback, which hands on each call that has no fake mode. libtorch alone has none.
bool share_fallback([[maybe_unused]] KeyHandler* handler) {
#if FUSEE_TORCH_IS_AT_LEAST(2, 16)
  if (at::impl::getModelessFakeFallback() != nullptr) return false;
  at::impl::setModelessFakeFallback(handler);
#endif
  return kIsKeyShared;
}

}  // namespace

bool take_keys(KeyHandler* lower, KeyHandler* upper) {
  return take_fallback<kUpperKey>(upper) && (take_fallback<kKey>(lower) || share_fallback(lower));
}

bool is_for_fake_tensors() {
#if FUSEE_TORCH_IS_AT_LEAST(2, 16)
  if (c10::impl::FakeTensorModeTLS::get_state() || c10::impl::FakeTensorModeTLS::in_kernel_invocation()) return true;
#endif
  // Those of Python run their kernels with the meta back end forced on.
  return c10::impl::tls_local_dispatch_key_set().included_.has_backend(c10::BackendComponent::MetaBit);
}

}  // namespace fusee::tracing

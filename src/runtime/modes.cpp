#include "runtime/modes.h"

#include <ATen/Context.h>
#include <ATen/SavedTensorHooks.h>
#include <ATen/autocast_mode.h>
#include <c10/core/DefaultDtype.h>
#include <c10/core/GradMode.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/csrc/autograd/anomaly_mode.h>

namespace fusee::runtime {
namespace {

uint32_t backend_flags() {
  const at::Context& context = at::globalContext();
  uint32_t flags = 0;
  for (const bool flag :
       {context.userEnabledFlashSDP(), context.userEnabledMemEfficientSDP(), context.userEnabledMathSDP(),
        context.userEnabledCuDNNSDP(), context.allowFP16BF16ReductionMathSDP(), context.userEnabledMkldnn(),
        context.userEnabledCuDNN(), context.deterministicAlgorithms()}) {
    flags = (flags << 1U) | static_cast<uint32_t>(flag);
  }
  return flags;
}

bool is_autograd_observed() {
  return torch::autograd::AnomalyMode::is_enabled() || !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

bool is_inference(const Modes& modes) { return !modes.included.has(c10::DispatchKey::ADInplaceOrView); }

std::string_view word_for(bool is_on) { return is_on ? "on" : "off"; }

std::string_view word_for(c10::ScalarType dtype) {
  return dtype == c10::ScalarType::Undefined ? "off" : c10::getDtypeNames(dtype).first;
}

struct ModeChange {
  const char* what;
  /// Empty if there are no words for them.
  std::string_view now = {};
  std::string_view before = {};
};

ModeChange first_change(const Modes& a, const Modes& b) {
  const auto of = [](const char* what, auto now, auto before) {
    return ModeChange{what, word_for(now), word_for(before)};
  };
  if (a.cpu_autocast != b.cpu_autocast) return of("the autocast mode", a.cpu_autocast, b.cpu_autocast);
  if (a.cuda_autocast != b.cuda_autocast) return of("the autocast mode", a.cuda_autocast, b.cuda_autocast);
  if (is_inference(a) != is_inference(b)) return of("the inference mode", is_inference(a), is_inference(b));
  if (a.included != b.included || a.excluded != b.excluded) return {"a dispatch mode"};
  if (a.default_dtype != b.default_dtype) return of("the default dtype", a.default_dtype, b.default_dtype);
  if (a.grad != b.grad) return of("the grad mode", a.grad, b.grad);
  if (a.backends != b.backends) return {"a flag of torch.backends"};
  return of("anomaly detection or a hook on saved tensors", a.is_observed, b.is_observed);
}

}  // namespace

Modes Modes::current() {
  const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
  const auto autocast = [&](c10::DispatchKey key, c10::DeviceType device) {
    return keys.excluded_.has(key) ? c10::ScalarType::Undefined : at::autocast::get_autocast_dtype(device);
  };
  const bool grad = c10::GradMode::is_enabled();
  return {.included = keys.included_,
          .excluded = keys.excluded_,
          .backends = backend_flags(),
          .default_dtype = c10::get_default_dtype_as_scalartype(),
          .cpu_autocast = autocast(c10::DispatchKey::AutocastCPU, c10::kCPU),
          .cuda_autocast = autocast(c10::DispatchKey::AutocastCUDA, c10::kCUDA),
          .grad = grad,
          .is_observed = grad && is_autograd_observed()};
}

const char* difference(const Modes& a, const Modes& b) { return first_change(a, b).what; }

std::string tell_change(const Modes& now, const Modes& before) {
  const auto [what, is, was] = first_change(now, before);
  return is.empty() ? c10::str(what, " has changed") : c10::str(what, " is ", is, ", and was ", was);
}

}  // namespace fusee::runtime

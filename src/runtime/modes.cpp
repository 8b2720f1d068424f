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

const char* difference(const Modes& a, const Modes& b) {
  if (a.cpu_autocast != b.cpu_autocast || a.cuda_autocast != b.cuda_autocast) return "the autocast mode";
  if (a.included != b.included || a.excluded != b.excluded) return "the inference mode or a dispatch mode";
  if (a.default_dtype != b.default_dtype) return "the default dtype";
  if (a.grad == b.grad && a.is_observed != b.is_observed) return "anomaly detection or a hook on saved tensors";
  return a.backends != b.backends ? "a flag of torch.backends" : "the grad mode";
}

}  // namespace fusee::runtime

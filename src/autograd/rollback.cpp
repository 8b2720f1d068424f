#include "autograd/rollback.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <mutex>

#include "runtime/geometry.h"

namespace fusee::autograd {

void Rollback::save(const at::Tensor& tensor) {
  c10::VariableVersion counter = tensor.unsafeGetTensorImpl()->version_counter();
  if (counter.enabled()) {
    actions_.emplace_back([counter, version = counter.current_version()]() mutable { counter.set_version(version); });
  }
  actions_.emplace_back([tensor, values = runtime::copy_as(tensor, runtime::Geometry::of(tensor))] {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    tensor.copy_(values);
  });
}

void Rollback::save(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  actions_.emplace_back([generator, state = generator.get_state()]() mutable {
    const std::scoped_lock again(generator.mutex());
    generator.set_state(state);
  });
}

void Rollback::restore() {
  for (; !actions_.empty(); actions_.pop_back()) actions_.back()();
}

}  // namespace fusee::autograd

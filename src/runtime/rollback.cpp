#include "runtime/rollback.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <mutex>
#include <ranges>

namespace fusee::runtime {

void Rollback::save(const at::Tensor& tensor) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  c10::VariableVersion counter = tensor.unsafeGetTensorImpl()->version_counter();
  if (counter.enabled()) {
    actions_.emplace_back([counter, version = counter.current_version()]() mutable { counter.set_version(version); });
  }
  actions_.emplace_back([tensor, values = tensor.clone()] { tensor.copy_(values); });
}

void Rollback::save(const at::Tensor& tensor, const at::Tensor& addresses) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const auto span = static_cast<int64_t>(at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1));
  const at::Tensor memory = tensor.as_strided({span}, {1});
  actions_.emplace_back([memory, at = addresses.clone(), values = memory.take(addresses)] { memory.put_(at, values); });
}

void Rollback::save(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  actions_.emplace_back([generator, state = generator.get_state()]() mutable {
    const std::scoped_lock again(generator.mutex());
    generator.set_state(state);
  });
}

void Rollback::restore() const {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  for (const std::function<void()>& action : std::views::reverse(actions_)) action();
  Journal::rewind(journal_position_);
}

}  // namespace fusee::runtime

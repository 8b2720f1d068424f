#include "wrappers/handle.h"

#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <algorithm>

#include "support/schema.h"
#include "wrappers/wrapper_impl.h"

namespace fusee::wrappers {
namespace {

using TensorMap = c10::function_ref<at::Tensor(const at::Tensor&)>;

constexpr c10::DispatchKeySet kAboveHandlers =
    c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;

/// Also within lists. Null if there is none.
template <typename Predicate>
const at::Tensor* find_tensor(c10::ArrayRef<c10::IValue> values, Predicate is_wanted) {
  for (const c10::IValue& value : values) {
    if (value.isTensor() && is_wanted(value.toTensor())) return &value.toTensor();
    if (const at::Tensor* found = value.isList() ? find_tensor(value.toListRef(), is_wanted) : nullptr) return found;
  }
  return nullptr;
}

bool has_python_key(const at::Tensor& tensor) { return tensor.key_set().has(c10::DispatchKey::Python); }

c10::IValue map_tensors(const c10::IValue& value, TensorMap replace) {
  if (value.isTensor() && value.toTensor().defined()) return replace(value.toTensor());
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(map_tensors(item, replace));
  return list;
}

/// Those that the operator returns because it writes to them. Empty unless that is all that it returns.
Results written_returns(const Operation& operation) {
  const c10::FunctionSchema& schema = operation.op().schema();
  Results written;
  for (const c10::Argument& returned : schema.returns()) {
    const auto found = std::ranges::find_if(schema.arguments(), [&](const c10::Argument& argument) {
      return is_marked_written(returned) && is_marked_written(argument) &&
             *argument.alias_info() == *returned.alias_info();
    });
    if (found == schema.arguments().end()) return {};
    written.push_back(operation.arguments()[found - schema.arguments().begin()]);
  }
  return written;
}

Results answer(const Operation& operation, const WrapperImpl& wrapper) {
  if (operation.name() == "aten::detach" || operation.name() == "aten::alias") {
    return {at::Tensor(wrapper.shallow_copy_and_detach(/*version=*/0, /*allow_metadata_change=*/true))};
  }
  Results results = wrapper.wrapped().type->dispatch(operation);
  if (Results written = written_returns(operation); !written.empty()) return written;
  const size_t count = operation.op().schema().returns().size();
  if (results.size() == count) return results;
  throw Error(c10::str("fusee: the handler of ", wrapper.type_name(), " gave ", results.size(), " results for ",
                       operation.name(), ", which has ", count, "."));
}

void require_inner(const WrapperImpl& wrapper, const at::Tensor& written, const std::string& op) {
  if (std::ranges::any_of(wrapper.wrapped().inner, [&](const at::Tensor& inner) { return inner.is_same(written); })) {
    return;
  }
  throw Error(c10::str("fusee: ", op, " writes to a ", wrapper.type_name(),
                       ", whose handler runs it on a temporary. Handle that operator on the inner tensors."));
}

void run_handler(const c10::OperatorHandle& op, const WrapperImpl& wrapper, torch::jit::Stack& stack) {
  // Autograd's keys take these apart. Without them, in inference mode or in another handler, they arrive whole.
  if (op.hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd)) {
    return op.callBoxedForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd, stack);
  }
  const c10::impl::ExcludeDispatchKeyGuard below(kAboveHandlers);
  const size_t count = op.schema().arguments().size();
  Results results = answer({op, torch::jit::last(stack, count)}, wrapper);
  torch::jit::drop(stack, count);
  std::ranges::move(results, std::back_inserter(stack));
}

}  // namespace

bool handle(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack& stack) {
  if (c10::impl::TorchDispatchModeTLS::stack_len() > 0) return false;
  const c10::ArrayRef<c10::IValue> arguments = torch::jit::last(stack, op.schema().arguments().size());
  if (const at::Tensor* wrapper = find_tensor(arguments, WrapperImpl::of)) {
    run_handler(op, *WrapperImpl::of(*wrapper), stack);
    return true;
  }
  if (find_tensor(arguments, has_python_key) != nullptr) return false;
  // The kernel of an extra key has put a plain tensor in a wrapper's place, and passed on the wrapper's keys.
  op.redispatchBoxed(keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER, c10::DispatchKey::Python), &stack);
  return true;
}

}  // namespace fusee::wrappers

namespace fusee {

Results Operation::run_on(Map replace) const {
  Results stack;
  for (size_t i = 0; i < arguments_.size(); ++i) {
    stack.push_back(wrappers::map_tensors(arguments_[i], [&](const at::Tensor& tensor) {
      at::Tensor replaced = replace(tensor);
      if (is_marked_written(op_->schema().arguments()[i]) && !replaced.is_same(tensor)) {
        wrappers::require_inner(*wrappers::WrapperImpl::of(tensor), replaced, name());
      }
      return replaced;
    }));
  }
  op_->callBoxed(stack);
  return stack;
}

Results Operation::map_results(Results results, Map replace) {
  for (c10::IValue& result : results) result = wrappers::map_tensors(result, replace);
  return results;
}

}  // namespace fusee

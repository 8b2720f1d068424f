#include "runtime/collective.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include <torch/csrc/distributed/c10d/Work.hpp>

#include "runtime/journal.h"

namespace fusee::runtime {
namespace {

c10::IValue replace_tensors(const c10::IValue& value, c10::function_ref<at::Tensor()> next) {
  if (value.isTensor()) return next();
  if (!value.isList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) list.push_back(replace_tensors(item, next));
  return list;
}

/// The older operators return their work. The functional ones file it under the tensors that they return.
void wait_for(const c10::OperatorHandle& op, const torch::jit::Stack& returns, std::span<const at::Tensor> returned) {
  if (op.operator_name().getNamespace() == "c10d") {
    const auto work = returns.empty() ? nullptr : returns.back().toCustomClass<c10d::Work>();
    if (work) work->wait();
    return;
  }
  static const auto wait = c10::Dispatcher::singleton()
                               .findSchemaOrThrow("_c10d_functional::wait_tensor", "")
                               .typed<at::Tensor(const at::Tensor&)>();
  for (const at::Tensor& tensor : returned) wait.call(tensor);
}

void run_collective(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  const auto collective = c10::static_intrusive_pointer_cast<Collective>(torch::jit::pop(*stack).toCapsule());
  const std::string name = torch::jit::pop(*stack).toStringRef();
  const std::vector<at::Tensor> read = torch::jit::pop(*stack).toTensorVector();
  const std::vector<at::Tensor> written = torch::jit::pop(*stack).toTensorVector();
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  Journal::run_once(name, written, [&] { collective->communicate(written, read); });
}

}  // namespace

const c10::OperatorHandle& Collective::op() {
  static const c10::OperatorHandle handle = [] {
    static torch::Library library(torch::Library::DEF, "fusee_c10d", std::nullopt, __FILE__, __LINE__);
    library.def("collective(Tensor(a!)[] written, Tensor[] read, str name, Any collective) -> ()");
    library.impl("collective", torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd,
                                               torch::CppFunction::makeFromBoxedFunction<&run_collective>()));
    return c10::Dispatcher::singleton().findSchemaOrThrow("fusee_c10d::collective", "");
  }();
  return handle;
}

Collective::Collective(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments,
                       std::optional<size_t> destination)
    : op_(op), destination_(destination) {
  for (const c10::IValue& value : arguments) {
    const bool is_absent = value.isTensor() && !value.toTensor().defined();
    arguments_.push_back(is_absent ? c10::IValue() : replace_tensors(value, [] { return at::Tensor(); }));
  }
}

void Collective::communicate(std::span<const at::Tensor> written, std::span<const at::Tensor> read) const {
  torch::jit::Stack stack;
  auto next_written = written.begin();
  auto next_read = read.begin();
  for (size_t i = 0; i < arguments_.size(); ++i) {
    auto& next = i == destination_ ? next_written : next_read;
    stack.push_back(replace_tensors(arguments_[i], [&] { return *next++; }));
  }
  op_.callBoxed(stack);
  std::vector<at::Tensor> returned;
  for (const c10::IValue& value : stack) append_tensors(value, returned);
  wait_for(op_, stack, returned);
  if (destination_) return;
  for (size_t i = 0; i < written.size(); ++i) {
    TORCH_INTERNAL_ASSERT(written[i].sizes() == returned.at(i).sizes(), op_.operator_name(), " gave other sizes");
    written[i].copy_(returned[i]);
  }
}

void append_tensors(const c10::IValue& value, std::vector<at::Tensor>& tensors) {
  if (value.isTensor() && value.toTensor().defined()) tensors.push_back(value.toTensor());
  if (!value.isList()) return;
  for (const c10::IValue& item : value.toListRef()) append_tensors(item, tensors);
}

}  // namespace fusee::runtime

#include "runtime/operator_call.h"

#include <ATen/ScalarOps.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <utility>

#include "runtime/geometry.h"
#include "support/scalar_of.h"

namespace fusee::runtime {
namespace {

using Form = OperatorCall::Argument::Form;

c10::IValue optional_tensors(std::span<const at::Tensor> tensors) {
  c10::List<std::optional<at::Tensor>> list;
  list.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) list.push_back(tensor.defined() ? std::optional(tensor) : std::nullopt);
  return list;
}

c10::Scalar scalar_at(const OperatorCall::Number& number, Registers registers) {
  return scalar_of(number.kind, number.word.at(registers));
}

template <class Item>
c10::IValue list_at(std::span<const OperatorCall::Number> numbers, Registers registers) {
  c10::List<Item> list;
  list.reserve(numbers.size());
  for (const OperatorCall::Number& number : numbers)
    list.push_back(c10::IValue(scalar_at(number, registers)).to<Item>());
  return list;
}

/// Appends the private copies of what the call writes to `copies`.
torch::jit::Stack pack_arguments(const OperatorCall& call, std::span<const at::Tensor> inputs, Registers registers,
                                 Tensors& copies) {
  torch::jit::Stack stack;
  stack.reserve(std::max(call.arguments.size(), call.results.size()));
  for (const OperatorCall::Argument& argument : call.arguments) {
    std::span<const at::Tensor> tensors = inputs.first(argument.tensors);
    inputs = inputs.subspan(argument.tensors);
    if (argument.written) {
      for (const at::Tensor& tensor : tensors) copies.push_back(copy_as(tensor, Geometry::of(tensor)));
      tensors = std::span<const at::Tensor>(copies.data(), copies.size()).last(tensors.size());
    }
    stack.push_back(pack(argument, tensors, registers));
  }
  return stack;
}

/// Floats are compared by their bits: a NaN is the same answer again, and a zero of the other sign is not.
bool is_same_answer(const c10::IValue& a, const c10::IValue& b) {
  const auto same_bits = [](double x, double y) { return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y); };
  if (a.isDouble() && b.isDouble()) return same_bits(a.toDouble(), b.toDouble());
  if (a.isComplexDouble() && b.isComplexDouble()) {
    return same_bits(a.toComplexDouble().real(), b.toComplexDouble().real()) &&
           same_bits(a.toComplexDouble().imag(), b.toComplexDouble().imag());
  }
  return a == b;
}

/// Gives the word of an answer, and leaves `traced` in its place.
int64_t take_answer(torch::jit::Stack& stack, int index, const c10::IValue& traced) {
  auto answers =
      std::views::filter(stack, [](const c10::IValue& value) { return !value.isTensor() && !value.isTensorList(); });
  return number_of(std::exchange(*std::next(answers.begin(), index), traced)).word().value();
}

/// Whether `tensor` is fresh memory that holds its elements as `layout`, which has its sizes, says.
bool is_fresh_as(const at::Tensor& tensor, const Layout& layout) {
  if (tensor.scalar_type() != layout.dtype || tensor.storage_offset() != 0) return false;
  if (tensor.use_count() != 1 || tensor.storage().use_count() != 1 || tensor.is_conj() || tensor.is_neg()) return false;
  for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
    if (layout.sizes[dim] > 1 && tensor.strides()[dim] != layout.strides[dim]) return false;
  }
  return true;
}

/// Makes `tensor` what was declared. False if its sizes are others.
bool conform_to(at::Tensor& tensor, const Layout& layout) {
  if (!tensor.defined() || tensor.sizes() != c10::IntArrayRef(layout.sizes)) return false;
  if (!is_fresh_as(tensor, layout)) {
    tensor = copy_as(tensor, layout);
  } else if (!has_shape(*tensor.unsafeGetTensorImpl(), layout)) {
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(layout.sizes, layout.strides);
  }
  return true;
}

}  // namespace

bool unpack_returns(torch::jit::Stack& stack, std::span<const c10::IValue> answers, Tensors& out) {
  for (c10::IValue& value : stack) {
    if (value.isTensor()) {
      out.push_back(std::move(value).toTensor());
    } else if (value.isTensorList()) {
      for (const c10::IValue& item : value.toListRef()) out.push_back(item.toTensor());
    } else if (answers.empty() || !is_same_answer(value, answers.front())) {
      return false;
    } else {
      answers = answers.subspan(1);
    }
  }
  return answers.empty();
}

sym::Number number_of(const c10::IValue& value) {
  if (value.isDouble()) return value.toDouble();
  return value.isBool() ? sym::Number(value.toBool()) : sym::Number(value.toInt());
}

c10::IValue pack(const OperatorCall::Argument& argument, std::span<const at::Tensor> tensors, Registers registers) {
  switch (argument.form) {
    case Form::Tensor: return tensors.front();
    case Form::TensorList: return at::TensorList(tensors.data(), tensors.size());
    case Form::OptionalTensorList: return optional_tensors(tensors);
    case Form::Number: return scalar_at(argument.numbers.front(), registers);
    case Form::WrappedNumber: return at::native::wrapped_scalar_tensor(scalar_at(argument.numbers.front(), registers));
    case Form::IntList: return list_at<int64_t>(argument.numbers, registers);
    case Form::ScalarList: return list_at<c10::Scalar>(argument.numbers, registers);
    default: return argument.constant;
  }
}

bool OperatorCall::run(std::span<const at::Tensor> inputs, Registers registers, std::span<int64_t> free,
                       Tensors& made) const {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                          c10::autocast_dispatch_keyset);
  made.clear();
  torch::jit::Stack stack = pack_arguments(*this, inputs, registers, made);
  op.callBoxed(stack);
  for (const Binding& binding : bindings) {
    if (!binding.dim) free[binding.slot] = take_answer(stack, binding.index, answers[binding.index]);
  }
  if (!unpack_returns(stack, answers, made) || made.size() != results.size()) return false;
  for (const Binding& binding : bindings) {
    if (!binding.dim) continue;
    if (!made[binding.index].defined() || made[binding.index].dim() <= *binding.dim) return false;
    free[binding.slot] = made[binding.index].size(*binding.dim);
  }
  // What is of no interest goes first, as it may be a second handle on a result.
  for (size_t i = 0; i < made.size(); ++i) {
    if (!results[i]) made[i].reset();
  }
  return true;
}

bool OperatorCall::conform(Registers registers, Tensors& made) const {
  Layout scratch;
  for (size_t i = 0; i < made.size(); ++i) {
    const std::optional<Shape>& shape = results[i];
    if (shape && !conform_to(made[i], shape->at(registers, scratch))) return false;
  }
  return true;
}

}  // namespace fusee::runtime

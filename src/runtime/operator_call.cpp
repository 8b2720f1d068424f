#include "runtime/operator_call.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <algorithm>
#include <bit>

#include "runtime/geometry.h"

namespace fusee::runtime {
namespace {

using Form = OperatorCall::Argument::Form;

c10::IValue pack_argument(Form form, std::span<const at::Tensor> tensors) {
  if (form == Form::Tensor) return tensors.front();
  if (form == Form::TensorList) return at::TensorList(tensors.data(), tensors.size());
  c10::List<std::optional<at::Tensor>> list;
  list.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) list.push_back(tensor.defined() ? std::optional(tensor) : std::nullopt);
  return list;
}

/// Appends the private copies of what the call writes to `copies`.
torch::jit::Stack pack_arguments(const OperatorCall& call, std::span<const at::Tensor> inputs, Tensors& copies) {
  torch::jit::Stack stack;
  stack.reserve(std::max(call.arguments.size(), call.results.size()));
  for (const OperatorCall::Argument& argument : call.arguments) {
    std::span<const at::Tensor> tensors = inputs.first(argument.tensors);
    inputs = inputs.subspan(argument.tensors);
    if (argument.written) {
      for (const at::Tensor& tensor : tensors) copies.push_back(copy_as(tensor, Geometry::of(tensor)));
      tensors = std::span<const at::Tensor>(copies.data(), copies.size()).last(tensors.size());
    }
    stack.push_back(argument.form == Form::Constant ? argument.constant : pack_argument(argument.form, tensors));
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
bool conform(at::Tensor& tensor, const Layout& layout) {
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

bool OperatorCall::run(std::span<const at::Tensor> inputs, Tensors& out) const {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView |
                                                          c10::autocast_dispatch_keyset);
  Tensors made;
  torch::jit::Stack stack = pack_arguments(*this, inputs, made);
  op.callBoxed(stack);
  if (!unpack_returns(stack, answers, made) || made.size() != results.size()) return false;
  // What is of no interest goes first, as it may be a second handle on a result.
  for (size_t i = 0; i < made.size(); ++i) {
    if (!results[i]) made[i].reset();
  }
  for (size_t i = 0; i < made.size(); ++i) {
    if (const std::optional<Layout>& layout = results[i]; layout && !conform(made[i], *layout)) return false;
  }
  out.append(std::make_move_iterator(made.begin()), std::make_move_iterator(made.end()));
  return true;
}

}  // namespace fusee::runtime

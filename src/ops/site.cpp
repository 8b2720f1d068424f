#include "ops/site.h"

#include <ATen/core/Tensor.h>

namespace fusee::ops {

Site::Site(const graph::Graph& graph, const graph::Node& call, graph::Graph& expansion)
    : source_(&graph), call_(&call), expansion_(&expansion) {
  auto input = call.inputs.begin();
  for (const graph::Argument& given : call.call->arguments) {
    Argument& argument = arguments_.emplace_back(Argument{given.constant, {}});
    for (int i = 0; i < given.tensors; ++i, ++input) {
      argument.tensors.emplace_back();
      if (*input != graph::kNone) argument.tensors.back().emplace(expansion, expansion.add_input(graph.type(*input)));
    }
  }
}

const graph::Type& Site::result(size_t index) const {
  decline_unless(call_->results.at(index) != graph::kNone);
  return source_->type(call_->results[index]);
}

Scalar Site::answer() const { return call_->call->answers.at(0).toScalar(); }

ScalarType Site::promote(std::span<const size_t> operands, Promotion promotion) {
  Values present;
  for (const size_t index : operands) {
    if (!is_none(index)) present.push_back(read<Value>(index));
  }
  promoted_ = ops::promote(present, promotion);
  for (const size_t index : operands) {
    if (!is_none(index)) arguments_[index].tensors = {read<Value>(index).to(promoted_).widened()};
  }
  return promoted_;
}

const c10::IValue& Site::constant(size_t index) const {
  static const c10::IValue kNone;
  return index < arguments_.size() ? arguments_[index].constant : kNone;
}

bool Site::is_none(size_t index) const {
  if (index < arguments_.size() && !arguments_[index].tensors.empty()) return !arguments_[index].tensors.front();
  return constant(index).isNone() || (constant(index).isTensor() && !constant(index).toTensor().defined());
}

Value Site::read(size_t index, std::type_identity<Value> /*type*/) const {
  return arguments_.at(index).tensors.empty() ? Value(graph(), read<Scalar>(index)) : read<Values>(index).front();
}

Values Site::read(size_t index, std::type_identity<Values> /*type*/) const {
  Values values;
  for (const std::optional<Value>& tensor : arguments_.at(index).tensors) {
    if (!tensor) throw Declined();
    values.push_back(*tensor);
  }
  return values;
}

OptionalValues Site::read(size_t index, std::type_identity<OptionalValues> /*type*/) const {
  return arguments_.at(index).tensors;
}

Scalar Site::read(size_t index, std::type_identity<Scalar> /*type*/) const {
  decline_unless(!is_none(index) && arguments_[index].tensors.empty());
  const c10::IValue& value = constant(index);
  decline_unless(value.isScalar() || (value.isTensor() && value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()));
  Scalar scalar = value.isTensor() ? value.toTensor().item() : value.toScalar();
  decline_unless(number_of(scalar).has_value());
  return scalar;
}

bool Site::read(size_t index, std::type_identity<bool> /*type*/) const {
  return !is_none(index) && read<Scalar>(index).toBool();
}

int64_t Site::read(size_t index, std::type_identity<int64_t> /*type*/) const { return read<Scalar>(index).toLong(); }

double Site::read(size_t index, std::type_identity<double> /*type*/) const { return read<Scalar>(index).toDouble(); }

Ints Site::read(size_t index, std::type_identity<Ints> /*type*/) const {
  if (is_none(index)) return {};
  if (!constant(index).isList()) return {read<int64_t>(index)};
  Ints ints;
  for (const c10::IValue& item : constant(index).toListRef()) ints.push_back(item.toInt());
  return ints;
}

std::string Site::read(size_t index, std::type_identity<std::string> /*type*/) const {
  return constant(index).toStringRef();
}

}  // namespace fusee::ops

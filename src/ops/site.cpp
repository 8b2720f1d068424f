#include "ops/site.h"

#include <ATen/core/Tensor.h>

#include "ops/limits.h"
#include "ops/number.h"

namespace fusee::ops {
namespace {

sym::Number symbolic(const c10::Scalar& scalar) {
  const std::optional<Number> number = number_of(scalar);
  if (!number) throw Declined();
  return std::visit([](auto value) { return sym::Number(value); }, *number);
}

}  // namespace

Site::Site(const graph::Graph& graph, const graph::Node& call, graph::Graph& expansion)
    : source_(&graph), call_(&call), expansion_(&expansion), results_(call.results) {
  using enum graph::Argument::Form;
  auto input = call.inputs.begin();
  for (const graph::Argument& given : call.call->arguments) {
    const bool is_list = given.form == TensorList || given.form == ScalarList || given.constant.isList();
    Argument& argument = arguments_.emplace_back(Argument{given.constant, {}, given.numbers, is_list});
    for (int i = 0; i < given.tensors; ++i, ++input) {
      argument.tensors.emplace_back();
      if (*input != graph::kNone) argument.tensors.back().emplace(expansion, expansion.add_input(graph.type(*input)));
    }
  }
}

Site::Site(const Site& whole, size_t result)
    : source_(whole.source_),
      call_(whole.call_),
      expansion_(whole.expansion_),
      results_(whole.results_.subspan(result, 1)) {}

Site::Argument Site::Argument::item(size_t index) const {
  if (!is_list) return *this;
  if (!tensors.empty()) return {{}, {tensors.at(index)}, {}};
  if (!numbers.empty()) return {{}, {}, {numbers.at(index)}};
  return {constant.toListRef().at(index), {}, {}};
}

Site Site::item(size_t index, const c10::FunctionSchema& op) const {
  Site site(*this, index);
  for (const c10::Argument& formal : op.arguments()) {
    const size_t position = site.arguments_.size();
    site.arguments_.push_back(position < arguments_.size()
                                  ? arguments_[position].item(index)
                                  : Argument{formal.default_value().value_or(c10::IValue()), {}, {}});
  }
  return site;
}

const graph::Type& Site::result(size_t index) const {
  decline_unless(index < results_.size() && results_[index] != graph::kNone);
  return source_->type(results_[index]);
}

Scalar Site::answer() const { return {graph(), symbolic(call_->call->answers.at(0).toScalar())}; }

std::optional<int> Site::answer_datum() const {
  const std::vector<graph::Binding>& bindings = call_->call->bindings;
  return bindings.empty() ? std::nullopt : std::optional(bindings.front().parameter);
}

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
  if (index < arguments_.size() && !arguments_[index].numbers.empty()) return false;
  return constant(index).isNone() || (constant(index).isTensor() && !constant(index).toTensor().defined());
}

Scalar Site::number(size_t index) const {
  decline_unless(!is_none(index) && arguments_[index].tensors.empty());
  if (!arguments_[index].numbers.empty()) return {graph(), arguments_[index].numbers.front()};
  const c10::IValue& value = constant(index);
  decline_unless(value.isScalar() || (value.isTensor() && value.toTensor().unsafeGetTensorImpl()->is_wrapped_number()));
  return {graph(), symbolic(value.isTensor() ? value.toTensor().item() : value.toScalar())};
}

Value Site::read(size_t index, std::type_identity<Value> /*type*/) const {
  return arguments_.at(index).tensors.empty() ? Value(number(index)) : read<Values>(index).front();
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
  if (promoted_ == ScalarType::Undefined) return number(index);
  return fitting(number(index), c10::isReducedFloatingType(promoted_) ? c10::kFloat : promoted_);
}

Expr Site::read(size_t index, std::type_identity<Expr> /*type*/) const {
  const Scalar integer = number(index);
  decline_unless(!integer.is_float());
  return integer.number().word();
}

bool Site::read(size_t index, std::type_identity<bool> /*type*/) const {
  return !is_none(index) && read<int64_t>(index) != 0;
}

int64_t Site::read(size_t index, std::type_identity<int64_t> /*type*/) const { return read<Expr>(index).value(); }

double Site::read(size_t index, std::type_identity<double> /*type*/) const {
  return number(index).number().to_double();
}

Exprs Site::read(size_t index, std::type_identity<Exprs> /*type*/) const {
  if (is_none(index)) return {};
  Exprs integers;
  for (const sym::Number& item : arguments_[index].numbers) integers.push_back(item.word());
  if (!integers.empty()) return integers;
  if (!constant(index).isList()) return {read<Expr>(index)};
  for (const c10::IValue& item : constant(index).toListRef()) integers.emplace_back(item.toScalar().toLong());
  return integers;
}

Ints Site::read(size_t index, std::type_identity<Ints> /*type*/) const { return sym::values(read<Exprs>(index)); }

std::string Site::read(size_t index, std::type_identity<std::string> /*type*/) const {
  return constant(index).toStringRef();
}

}  // namespace fusee::ops

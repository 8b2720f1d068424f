#include "store/check_call.h"

#include <ATen/core/jit_type.h>

#include <algorithm>
#include <span>

#include "graph/constants.h"
#include "graph/numbers.h"

namespace fusee::store {
namespace {

bool is_instance(const c10::IValue& value, const c10::TypePtr& type) {
  switch (type->kind()) {
    case c10::TypeKind::OptionalType: return value.isNone() || is_instance(value, type->containedType(0));
    case c10::TypeKind::ListType:
      return value.isList() && std::ranges::all_of(value.toListRef(), [&](const c10::IValue& item) {
               return is_instance(item, type->containedType(0));
             });
    case c10::TypeKind::NumberType: return value.isScalar();
    // Any other tensor is a value of the graph.
    case c10::TypeKind::TensorType:
      return value.isTensor() && (!value.toTensor().defined() || value.unsafeToTensorImpl()->is_wrapped_number());
    default: return value.type()->isSubtypeOf(*type);
  }
}

/// A constant of the type that the argument has in every call.
c10::IValue stand_in_for(graph::Argument argument) {
  using Form = graph::Argument::Form;
  if (argument.form == Form::Tensor) return at::Tensor();
  if (argument.form == Form::TensorList) return std::vector<at::Tensor>(1);
  if (argument.form == Form::OptionalTensorList)
    return c10::List<std::optional<at::Tensor>>({at::Tensor(), std::nullopt});
  graph::fold(argument, [](const sym::Expr& /*word*/) { return sym::Expr(0); });
  return argument.constant;
}

bool fits_formal(const graph::Argument& given, const c10::Argument& formal) {
  const bool has_numbers = given.form >= graph::Argument::Form::Number;
  if (given.written && has_numbers) return false;
  // A dtype does not change from call to call.
  if (!graph::has_name_if_needed(has_numbers ? c10::IValue(-1) : given.constant, formal)) return false;
  return is_instance(stand_in_for(given), formal.type());
}

/// Takes what `returned` accounts for off the answers, and counts its tensor. False if the answers lack it.
bool take_return(const c10::TypePtr& returned, std::span<const c10::IValue>& answers, size_t& tensors) {
  const bool is_answered = !answers.empty() && !answers.front().isTensor() && is_instance(answers.front(), returned);
  if (is_answered) {
    answers = answers.subspan(1);
    return true;
  }
  ++tensors;
  return is_instance(at::Tensor(), returned);
}

bool fits_returns(const graph::Node& node) {
  size_t tensors = 0;
  for (const graph::Argument& argument : node.call->arguments) tensors += argument.written ? argument.tensors : 0;
  std::span<const c10::IValue> answers = node.call->answers;
  bool has_list = false;
  for (const c10::Argument& returned : node.call->op.schema().returns()) {
    if (*returned.type() == *c10::ListType::ofTensors()) {
      has_list = true;
    } else if (!take_return(returned.type(), answers, tensors)) {
      return false;
    }
  }
  return answers.empty() && (has_list ? node.results.size() >= tensors : node.results.size() == tensors);
}

}  // namespace

std::optional<std::string> mismatch_with_schema(const graph::Node& node) {
  const std::vector<c10::Argument>& formals = node.call->op.schema().arguments();
  for (size_t i = 0; i < formals.size(); ++i) {
    if (fits_formal(node.call->arguments[i], formals[i])) continue;
    return c10::str("takes a ", formals[i].real_type()->str(), " as '", formals[i].name(), "', and is given none");
  }
  if (!fits_returns(node)) return "has other results than its schema says";
  return std::nullopt;
}

}  // namespace fusee::store

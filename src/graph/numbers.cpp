#include "graph/numbers.h"

#include <ATen/ScalarOps.h>

#include <algorithm>

#include "support/scalar_of.h"

namespace fusee::graph {
namespace {

template <class Item, class Convert>
c10::List<Item> list_of(const std::vector<sym::Number>& numbers, Convert convert) {
  c10::List<Item> list;
  list.reserve(numbers.size());
  for (const sym::Number& number : numbers) list.push_back(convert(number));
  return list;
}

c10::IValue constant_of(const Argument& argument) {
  const std::vector<sym::Number>& numbers = argument.numbers;
  switch (argument.form) {
    case Argument::Form::WrappedNumber: return at::native::wrapped_scalar_tensor(scalar_of(numbers.front()));
    case Argument::Form::IntList: return list_of<int64_t>(numbers, [](const auto& n) { return n.word().value(); });
    case Argument::Form::ScalarList: return list_of<c10::Scalar>(numbers, scalar_of);
    default: return scalar_of(numbers.front());
  }
}

}  // namespace

c10::Scalar scalar_of(const sym::Number& number) { return fusee::scalar_of(number.kind(), number.word().value()); }

void fold(Argument& argument, c10::function_ref<sym::Expr(const sym::Expr&)> update) {
  if (argument.form < Argument::Form::Number) return;
  for (sym::Number& number : argument.numbers) number = {number.kind(), update(number.word())};
  if (std::ranges::all_of(argument.numbers, &sym::Number::is_constant)) argument = {.constant = constant_of(argument)};
}

}  // namespace fusee::graph

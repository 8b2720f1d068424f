#include "trace/symbolic/numbers.h"

#include <algorithm>

#include "graph/numbers.h"
#include "runtime/operator_call.h"

namespace fusee::tracing {
namespace {

using graph::Argument;

bool is_symbolic(const c10::IValue& value) { return value.isSymInt() || value.isSymFloat() || value.isSymBool(); }

/// Null if it is a constant.
c10::SymNode node_in(const c10::IValue& value) {
  if (value.isSymInt()) return value.toSymInt().toSymNode();
  if (value.isSymFloat()) return value.toSymFloat().toSymNodeImpl();
  return value.isSymBool() ? value.toSymBool().toSymNodeImpl() : c10::SymNode();
}

/// The first, in a list.
const Symbol* symbol_in(const c10::IValue& value) {
  if (const c10::SymNode node = node_in(value)) return symbol_of(*node);
  if (!value.isList()) return nullptr;
  const auto* item = std::ranges::find_if(value.toListRef(), is_symbolic);
  return item == value.toListRef().end() ? nullptr : symbol_in(*item);
}

/// Nothing for what no `sym::Number` can hold, such as a complex number or a jagged size.
std::optional<sym::Number> number_in(Symbols& symbols, const c10::IValue& value) {
  if (const c10::SymNode node = node_in(value)) return symbols.number_in(node);
  if (value.isInt() || value.isDouble() || value.isBool()) return runtime::number_of(value);
  return std::nullopt;
}

Argument argument_of(Argument::Form form, std::vector<sym::Number> numbers) {
  Argument argument;
  argument.form = form;
  argument.numbers = std::move(numbers);
  return argument;
}

std::optional<Argument> numbers_in_list(Symbols& symbols, const c10::IValue& list) {
  if (!list.isSymIntList() && std::ranges::none_of(list.toListRef(), is_symbolic)) return std::nullopt;
  std::vector<sym::Number> numbers;
  for (const c10::IValue& item : list.toListRef()) {
    const std::optional<sym::Number> number = number_in(symbols, item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return argument_of(list.isSymIntList() ? Argument::Form::IntList : Argument::Form::ScalarList, std::move(numbers));
}

std::optional<Argument> number_in_tensor(Symbols& symbols, const at::Tensor& tensor) {
  if (!symbols.language || !tensor.defined() || !tensor.unsafeGetTensorImpl()->is_wrapped_number()) return {};
  const std::optional<sym::Number> number = symbols.language->number_in(tensor);
  return number ? std::optional(argument_of(Argument::Form::WrappedNumber, {*number})) : std::nullopt;
}

}  // namespace

c10::SymInt sym_int(Symbols& symbols, const sym::Expr& expr) {
  const sym::Expr now = symbols.scope().resolve(expr);
  return now.is_constant() ? c10::SymInt(now.value()) : c10::SymInt(symbols.node(now));
}

std::optional<Argument> numbers_in(Symbols& symbols, const c10::IValue& value) {
  if (value.isTensor()) return number_in_tensor(symbols, value.toTensor());
  if (value.isList()) return numbers_in_list(symbols, value);
  const std::optional<sym::Number> number = is_symbolic(value) ? number_in(symbols, value) : std::nullopt;
  return number ? std::optional(argument_of(Argument::Form::Number, {*number})) : std::nullopt;
}

c10::IValue example_of(const sym::Scope& scope, Argument argument) {
  graph::fold(argument, [&](const sym::Expr& word) { return scope.example(word); });
  return std::move(argument.constant);
}

void resolve_numbers(const sym::Scope& scope, Argument& argument) {
  graph::fold(argument, [&](const sym::Expr& word) { return scope.resolve(word); });
}

void pin_numbers(Symbols& symbols, c10::IValue& value) {
  if (const std::optional<Argument> argument = numbers_in(symbols, value)) {
    for (const sym::Number& number : argument->numbers) symbols.scope().pin(number);
    value = example_of(symbols.scope(), *argument);
  } else if (value.isList()) {
    const c10::List<c10::IValue> list = value.toList();
    for (size_t i = 0; i < list.size(); ++i) {
      if (c10::IValue item = list.get(i); is_symbolic(item)) {
        pin_numbers(symbols, item);
        list.set(i, std::move(item));
      }
    }
  }
}

void settle_numbers(c10::IValue& value) {
  if (const Symbol* symbol = symbol_in(value)) pin_numbers(*std::shared_ptr(symbol->symbols), value);
}

void adopt_numbers(Symbols& symbols, c10::IValue& value) {
  const std::optional<Argument> argument =
      value.isSymInt() || value.isSymIntList() ? numbers_in(symbols, value) : std::nullopt;
  if (!argument) return;
  std::vector<c10::SymInt> own;
  for (const sym::Number& number : argument->numbers) own.push_back(sym_int(symbols, number.word()));
  value = value.isSymInt() ? c10::IValue(own.front()) : c10::IValue(own);
}

}  // namespace fusee::tracing

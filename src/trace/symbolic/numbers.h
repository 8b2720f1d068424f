// The symbolic numbers among an operator's arguments: alone, in lists, or in the place of a tensor.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "trace/symbolic/symbols.h"

namespace fusee::tracing {

/// A plain int if the expression has become constant, as much of ATen throws on a node.
c10::SymInt sym_int(Symbols& symbols, const sym::Expr& expr);

/// The form and the numbers of `value`, if it holds a node or a placeholder.
std::optional<graph::Argument> numbers_in(Symbols& symbols, const c10::IValue& value);

/// What a kernel can take in the place of such an argument. This guards nothing.
c10::IValue example_of(const sym::Scope& scope, graph::Argument argument);

/// Brings its numbers up to date. If all are constant then, it becomes a plain constant.
void resolve_numbers(const sym::Scope& scope, graph::Argument& argument);

/// Makes `value` a constant, and guards that.
void pin_numbers(Symbols& symbols, c10::IValue& value);
/// Likewise for a value that may hold the symbols of any trace that is over.
void settle_numbers(c10::IValue& value);

/// Puts the tracer's own nodes in the place of a language's, which can compute only with their own kind.
void adopt_numbers(Symbols& symbols, c10::IValue& value);

}  // namespace fusee::tracing

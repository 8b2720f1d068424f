// Between Python's objects and the numbers of a trace.
#pragma once

#include <optional>

#include "state/cpython.h"
#include "trace/symbolic/symbols.h"

namespace fusee::symbolic {

/// A number, symbolic or not.
struct Operand {
  sym::Number number;
  /// What it would be in eager: float, int, bool or one of NumPy's types.
  PyTypeObject* type = nullptr;
  /// Null for a constant, as a symbol is once its trace is over, and to other threads.
  std::shared_ptr<tracing::Symbols> symbols;

  bool is_numpy() const;
  /// Its value in the traced call. This guards nothing.
  py::object example() const;
};

/// The node that `object` wraps, if it is a trace's.
c10::SymNode own_node(py::handle object);
/// With Python's own type. The node must be a trace's.
Operand operand_of(const c10::SymNodeImpl& node);

bool is_symbol(py::handle object);
/// Whether it belongs to a trace that another thread is running.
bool is_foreign(py::handle symbol);
/// Nothing unless it is a symbol, or a number that state/number.h knows.
std::optional<Operand> operand_of(py::handle object);
/// A symbol, or a plain number if it has one value or may not be a symbol. That value is then guarded.
py::object to_python(const Operand& operand);

/// `object` with plain numbers for the symbols in it and in its tuples, lists, dicts and slices. Guards their values.
py::object pinned(py::handle object);

}  // namespace fusee::symbolic

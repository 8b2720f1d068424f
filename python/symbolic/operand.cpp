#include "symbolic/operand.h"

#include <torch/csrc/Size.h>
#include <torch/csrc/utils/pybind.h>

#include <algorithm>

#include "state/number.h"
#include "state/parts.h"
#include "symbolic/classes.h"
#include "symbolic/language.h"

namespace fusee::symbolic {
namespace {

/// Arguments are not nested deeper, and a list may hold itself.
constexpr int kMaxNesting = 8;

py::object plain(const Operand& operand) {
  if (!operand.symbols) return operand.example();
  return Operand{operand.symbols->scope().pin(operand.number), operand.type, nullptr}.example();
}

py::object pinned_within(py::handle object, int depth) {
  PyObject* pointer = object.ptr();
  if (is_symbol(object)) return plain(operand_of(object).value());
  const auto inner = [&](py::handle part) { return pinned_within(part, depth + 1); };
  if (PySlice_Check(pointer)) {
    return py::slice(inner(object.attr("start")), inner(object.attr("stop")), inner(object.attr("step")));
  }
  const bool is_dict = PyDict_CheckExact(pointer);
  const bool is_sequence = PyTuple_CheckExact(pointer) || PyList_CheckExact(pointer) || THPSize_Check(pointer);
  if (depth == kMaxNesting || !(is_dict || is_sequence)) return state::borrowed(pointer);

  py::list parts;
  bool has_changed = false;
  for (const py::handle part : is_dict ? state::checked(PyDict_Items(pointer)) : state::borrowed(pointer)) {
    const py::object replaced = inner(part);
    has_changed = has_changed || !replaced.is(part);
    parts.append(replaced);
  }
  return has_changed ? py::type::handle_of(object)(parts) : state::borrowed(pointer);
}

}  // namespace

bool Operand::is_numpy() const { return type != state::type_for(number.kind()); }

py::object Operand::example() const {
  const int64_t word = symbols ? symbols->scope().example(number.word()) : number.word().value();
  return state::make_number(type, number.kind(), word);
}

c10::SymNode own_node(py::handle object) {
  if (!py::isinstance<c10::SymNodeImpl>(object)) return {};
  auto node = object.cast<c10::SymNode>();
  return tracing::symbol_of(*node) ? node : c10::SymNode();
}

Operand operand_of(const c10::SymNodeImpl& node) {
  const auto& [symbols, number, example] = *tracing::symbol_of(node);
  const sym::Number now = symbols->is_live() ? symbols->scope().resolve(number) : example;
  return {now, state::type_for(now.kind()), now.is_constant() ? nullptr : symbols};
}

bool is_symbol(py::handle object) { return plain_type_of(Py_TYPE(object.ptr())) != nullptr; }

bool is_foreign(py::handle symbol) {
  return !is_retired(symbol) && !tracing::symbol_of(*own_node(symbol.attr("node")))->symbols->is_on_its_thread();
}

std::optional<Operand> operand_of(py::handle object) {
  if (PyTypeObject* type = plain_type_of(Py_TYPE(object.ptr()))) {
    if (is_retired(object)) return operand_of(state::checked(PyNumber_Positive(object.ptr())));
    Operand operand = operand_of(*object.attr("node").cast<c10::SymNode>());
    operand.type = type;
    return operand;
  }
  const std::optional<sym::Number> constant = state::constant_of(object.ptr());
  if (!constant) return std::nullopt;
  return Operand{*constant, Py_TYPE(object.ptr()), nullptr};
}

py::object to_python(const Operand& operand) {
  if (!operand.symbols || operand.number.is_constant()) return operand.example();
  const sym::Number::Kind kind = operand.number.kind();
  const bool has_class = kind != sym::Number::Kind::Bool || !operand.is_numpy();
  if (!has_class || !Language::of(*operand.symbols).admits(kind)) {
    if (kind != sym::Number::Kind::Bool) return plain(operand);
    return state::make_number(operand.type, kind, operand.symbols->scope().decide(operand.number) ? 1 : 0);
  }
  PyTypeObject* type = symbol_class_for(operand.type, kind);
  py::object symbol = state::checked(type->tp_alloc(type, 0));
  symbol.attr("node") = operand.symbols->node(operand.number);
  Language::of(*operand.symbols).note(symbol);
  return symbol;
}

py::object pinned(py::handle object) { return pinned_within(object, 0); }

}  // namespace fusee::symbolic

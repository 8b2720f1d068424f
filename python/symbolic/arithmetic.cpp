#include "symbolic/arithmetic.h"

#include <torch/csrc/utils/python_symnode.h>

#include <algorithm>
#include <array>

#include "state/anatomy.h"
#include "state/number.h"
#include "symbolic/operand.h"

namespace fusee::symbolic {
namespace {

using sym::Function;
using sym::Number;

template <int kComparison>
PyObject* compare(PyObject* a, PyObject* b) {
  return PyObject_RichCompare(a, b, kComparison);
}

PyObject* power(PyObject* a, PyObject* b) { return PyNumber_Power(a, b, Py_None); }

const std::array<Operator, 18> kOperators = {{
    {"add", "add", Function::Add, PyNumber_Add},
    {"sub", "subtract", Function::Sub, PyNumber_Subtract},
    {"mul", "multiply", Function::Mul, PyNumber_Multiply},
    {"truediv", "divide", Function::TrueDiv, PyNumber_TrueDivide},
    {"floordiv", "floor_divide", Function::FloorDiv, PyNumber_FloorDivide},
    {"mod", "remainder", Function::Mod, PyNumber_Remainder},
    {"pow", "", Function::Pow, power},  // The ufunc rounds otherwise than the operator.
    {"and", "", Function::And, PyNumber_And},
    {"or", "", Function::Or, PyNumber_Or},
    {"xor", "", Function::Xor, PyNumber_Xor},
    {"lshift", "", Function::Shl, PyNumber_Lshift},
    {"rshift", "", Function::Shr, PyNumber_Rshift},
    {"eq", "equal", Function::Eq, compare<Py_EQ>},
    {"ne", "not_equal", Function::Ne, compare<Py_NE>},
    {"lt", "less", Function::Lt, compare<Py_LT>},
    {"le", "less_equal", Function::Le, compare<Py_LE>},
    {"gt", "greater", Function::Lt, compare<Py_GT>, true},
    {"ge", "greater_equal", Function::Le, compare<Py_GE>, true},
}};

/// Numbers of which at least one is symbolic, and all that are belong to one trace.
struct Operands {
  std::shared_ptr<tracing::Symbols> symbols;
  c10::SmallVector<Number, 2> numbers;
  c10::SmallVector<PyTypeObject*, 2> types;
  bool has_numpy = false;

  std::optional<Number> apply(Function function) const {
    return symbols->scope().apply(function, std::span(numbers.data(), numbers.size()));
  }
  /// With Python's own type, unless another is given.
  py::object result(const std::optional<Number>& number, PyTypeObject* type = nullptr) const {
    return number ? to_python({*number, type ? type : state::type_for(number->kind()), symbols}) : py::object();
  }
};

std::optional<Operands> gather(std::span<PyObject* const> objects) {
  Operands all;
  for (PyObject* object : objects) {
    const std::optional<Operand> operand = operand_of(py::handle(object));
    if (!operand || (operand->symbols && all.symbols && operand->symbols != all.symbols)) return std::nullopt;
    if (operand->symbols) all.symbols = operand->symbols;
    all.numbers.push_back(operand->number);
    all.types.push_back(operand->type);
    all.has_numpy = all.has_numpy || operand->is_numpy();
  }
  return all.symbols ? std::optional(std::move(all)) : std::nullopt;
}

/// The type that NumPy gives for operands of these types. Its rules differ between versions, so it is asked.
PyTypeObject* numpy_result_type(binaryfunc plain, const Operands& operands) {
  const auto one = [&](int index) { return state::make_number(operands.types[index], Number::Kind::Int, 1); };
  return Py_TYPE(state::checked(plain(one(0).ptr(), one(1).ptr())).ptr());
}

bool is_single(PyTypeObject* type) { return std::string_view(type->tp_name) == "numpy.float32"; }
/// Its arithmetic wraps where the scope's would not notice.
bool is_narrow(PyTypeObject* type) { return std::string_view(type->tp_name) == "numpy.int32"; }

/// A double holds so many more digits than a float32 that rounding twice is as good as rounding once, for these.
bool rounds_as_single(const Operator& op) {
  return op.is_comparison() || (op.function >= Function::Add && op.function <= Function::TrueDiv);
}

py::object apply_as_numpy(const Operator& op, Operands operands) {
  if (op.function >= Function::And) return {};
  PyTypeObject* type = numpy_result_type(op.plain, operands);
  PyTypeObject* common = op.is_comparison() ? numpy_result_type(PyNumber_Add, operands) : type;
  const std::optional<Number::Kind> kind = state::kind_of(common);
  if (!kind || is_narrow(type) || (is_single(common) && !rounds_as_single(op))) return {};

  sym::Scope& scope = operands.symbols->scope();
  const auto convert = [&](std::optional<Number> number) {
    if (number && kind == Number::Kind::Float && !number->is_float())
      number = scope.apply(Function::ToFloat, {*number});
    return number && is_single(common) ? scope.apply(Function::ToSingle, {*number}) : number;
  };
  for (Number& number : operands.numbers) {
    const std::optional<Number> converted = convert(number);
    if (!converted) return {};
    number = *converted;
  }
  const std::optional<Number> result = operands.apply(op.function);
  if (op.is_comparison()) return operands.result(result, type);
  return result && result->kind() == kind ? operands.result(convert(result), type) : py::object();
}

py::object try_operator(const Operator& op, PyObject* a, PyObject* b) {
  const std::optional<Operands> operands = gather(op.is_mirrored ? std::array{b, a} : std::array{a, b});
  if (!operands) return {};
  return operands->has_numpy ? apply_as_numpy(op, *operands) : operands->result(operands->apply(op.function));
}

/// A number written in C or an array, which would not know what to make of a symbol. A class written in Python sees
/// the plain type by `isinstance`, and a list must get its turn to repeat itself in place.
bool needs_plain_operand(py::handle other) {
  if (is_symbol(other) || torch::is_symint(other)) return true;
  return PyNumber_Check(other.ptr()) != 0 && !THPVariable_Check(other.ptr()) &&
         state::native_base(Py_TYPE(other.ptr())) != &PyBaseObject_Type;
}

py::object operate_on_values(binaryfunc plain, py::handle a, py::handle b) {
  if (!needs_plain_operand(a) || !needs_plain_operand(b)) return state::borrowed(Py_NotImplemented);
  return state::checked(plain(pinned(a).ptr(), pinned(b).ptr()));
}

}  // namespace

std::span<const Operator> binary_operators() { return kOperators; }

const Operator* operator_named(std::string_view name) {
  const auto found = std::ranges::find(kOperators, name, &Operator::name);
  return found == kOperators.end() ? nullptr : &*found;
}

py::object operate(const Operator& op, py::handle a, py::handle b) {
  if (py::object result = try_operator(op, a.ptr(), b.ptr())) return result;
  return operate_on_values(op.plain, a, b);
}

py::object divide_with_remainder(py::handle a, py::handle b) {
  const py::object quotient = try_operator(*operator_named("floordiv"), a.ptr(), b.ptr());
  if (!quotient) return operate_on_values(PyNumber_Divmod, a, b);
  return py::make_tuple(quotient, operate(*operator_named("mod"), a, b));
}

py::object operate(Function function, unaryfunc plain, py::handle symbol) {
  const std::optional<Operands> operands = gather(std::array{symbol.ptr()});
  if (operands && !is_narrow(operands->types[0])) {
    PyTypeObject* type = operands->has_numpy ? operands->types[0] : nullptr;
    if (py::object result = operands->result(operands->apply(function), type)) return result;
  }
  return state::checked(plain(pinned(symbol).ptr()));
}

py::object try_function(Function function, std::span<PyObject* const> operands) {
  const std::optional<Operands> gathered = gather(operands);
  return gathered ? gathered->result(gathered->apply(function)) : py::object();
}

py::object try_extreme(Function function, std::span<PyObject* const> operands) {
  const std::optional<Operands> all = gather(operands);
  if (!all || std::ranges::count(all->types, all->types[0]) != std::ssize(operands)) return {};
  std::optional<Number> best = all->numbers[0];
  for (size_t i = 1; best && i < operands.size(); ++i) {
    best = all->symbols->scope().apply(function, {*best, all->numbers[i]});
  }
  return all->result(best, all->types[0]);
}

py::object try_ufunc(py::handle ufunc, std::span<PyObject* const> operands) {
  const py::object name = ufunc.attr("__name__");
  const auto op = std::ranges::find(kOperators, state::text_of(name.ptr()), &Operator::ufunc);
  if (op == kOperators.end() || operands.size() != 2) return {};
  // Of two Python numbers a ufunc makes a NumPy one, which the operator does not.
  const std::optional<Operands> gathered = gather(operands);
  return gathered && gathered->has_numpy ? try_operator(*op, operands[0], operands[1]) : py::object();
}

}  // namespace fusee::symbolic

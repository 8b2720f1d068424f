// The patches (patches.h) that keep symbols through Python's builtins and `math`.
#include <torch/csrc/Size.h>

#include "binding/errors.h"
#include "state/tensors.h"
#include "symbolic/arithmetic.h"
#include "symbolic/classes.h"
#include "symbolic/patches.h"

namespace fusee::symbolic {
namespace {

using sym::Function;

constexpr Py_ssize_t kMaxComparedItems = 64;

struct MathFunction {
  const char* name;
  std::optional<Function> of_one;
  std::optional<Function> of_two = std::nullopt;
};

/// `floor`, `ceil` and `trunc` ask the symbol itself. The functions that are not here pin it, by `__float__`.
constexpr MathFunction kMathFunctions[] = {
    {"isnan", Function::IsNan},
    {"isinf", Function::IsInf},
    {"isfinite", Function::IsFinite},
    {"fabs", Function::Fabs},
    {"sqrt", Function::Sqrt},
    {"cbrt", Function::Cbrt},
    {"isqrt", Function::Isqrt},
    {"exp", Function::Exp},
    {"exp2", Function::Exp2},
    {"expm1", Function::Expm1},
    {"log", Function::Log, Function::LogBase},
    {"log2", Function::Log2},
    {"log10", Function::Log10},
    {"log1p", Function::Log1p},
    {"sin", Function::Sin},
    {"cos", Function::Cos},
    {"tan", Function::Tan},
    {"asin", Function::Asin},
    {"acos", Function::Acos},
    {"atan", Function::Atan},
    {"sinh", Function::Sinh},
    {"cosh", Function::Cosh},
    {"tanh", Function::Tanh},
    {"asinh", Function::Asinh},
    {"acosh", Function::Acosh},
    {"atanh", Function::Atanh},
    {"erf", Function::Erf},
    {"erfc", Function::Erfc},
    {"degrees", Function::Degrees},
    {"radians", Function::Radians},
    {"copysign", std::nullopt, Function::CopySign},
    {"fmod", std::nullopt, Function::Fmod},
    {"remainder", std::nullopt, Function::Remainder},
    {"pow", std::nullopt, Function::MathPow},
    {"gcd", std::nullopt, Function::Gcd},
    {"ldexp", std::nullopt, Function::Ldexp},
    {"nextafter", std::nullopt, Function::NextAfter},
    {"atan2", std::nullopt, Function::Atan2},
};

py::object call_math(const MathFunction& math, const NativeCall& call) {
  const size_t count = call.keywords ? 0 : call.positional.size();
  const std::optional<Function> function = count == 1 ? math.of_one : (count == 2 ? math.of_two : std::nullopt);
  const py::object result = function ? try_function(*function, call.positional) : py::object();
  return result ? result : call.proceed_pinned();
}

/// The original compares, and so guards which operand wins.
py::object call_extreme(Function function, const NativeCall& call) {
  std::span<PyObject* const> operands = call.positional;
  if (operands.size() == 1) {
    const bool is_sequence =
        PyList_CheckExact(operands[0]) || PyTuple_CheckExact(operands[0]) || THPSize_Check(operands[0]);
    operands = is_sequence ? items_of(operands[0]) : operands.first(0);
  }
  const py::object result = call.keywords ? py::object() : try_extreme(function, operands);
  return result ? result : call.proceed();
}

/// The original insists on an int.
py::object call_len(const NativeCall& call) {
  if (call.positional.size() != 1 || call.keywords || !state::is_tensor(call.positional[0])) return call.proceed();
  const at::Tensor& tensor = THPVariable_Unpack(call.positional[0]);
  if (tensor.is_nested() || tensor.dim() == 0 || !tensor.sym_size(0).is_symbolic()) return call.proceed();
  return py::handle(call.positional[0]).attr("__len__")();
}

/// Without it, `type(rate) is float` would quietly take the other branch.
struct TypeOf {
  static inline vectorcallfunc original = nullptr;

  static PyObject* call(PyObject* type, PyObject* const* values, size_t flags, PyObject* keywords) {
    PyTypeObject* plain = PyVectorcall_NARGS(flags) == 1 && !keywords ? plain_type_of(Py_TYPE(values[0])) : nullptr;
    return plain ? Py_NewRef(state::as_object(plain)) : original(type, values, flags, keywords);
  }
};

bool is_int_symbol(PyObject* object) { return plain_type_of(Py_TYPE(object)) == &PyLong_Type; }

/// Schedules write `float(step) / total`. Of a symbolic float it still gives the value, for code that needs a plain
/// one.
struct FloatOf {
  static inline vectorcallfunc original = nullptr;

  static PyObject* call(PyObject* type, PyObject* const* values, size_t flags, PyObject* keywords) {
    const bool is_of_int = PyVectorcall_NARGS(flags) == 1 && !keywords && is_int_symbol(values[0]);
    if (!is_of_int) return original(type, values, flags, keywords);
    return binding::translate_errors([&] { return py::handle(values[0]) * py::float_(1.0); });
  }
};

/// Whether a symbolic int is none of the few ints that are the keys of a dict or a set. That takes a guard for each
/// key, where its hash would pin it: a schedule asks `step in milestones` at every step.
bool is_no_key(PyObject* container, PyObject* symbol) {
  const state::Items items = PyDict_Check(container) ? state::Items::Dict : state::Items::Set;
  if (state::count_items(container, items) > kMaxComparedItems) return false;
  state::Objects scratch;
  const std::span<PyObject* const> all = state::read_items(container, items, scratch);
  for (size_t i = 0; i < all.size(); i += state::is_mapping(items) ? 2 : 1) {
    if (!PyLong_CheckExact(all[i]) || py::handle(symbol).equal(py::handle(all[i]))) return false;
  }
  return true;
}

/// Each type has a slot of its own.
template <int kInstance>
struct Membership {
  static inline objobjproc original = nullptr;

  static void intercept_in(py::handle type) {
    intercept(reinterpret_cast<PyTypeObject*>(type.ptr())->tp_as_sequence->sq_contains, call, original);
  }

  static int call(PyObject* container, PyObject* key) {
    if (!is_int_symbol(key)) return original(container, key);
    const auto is_absent = py::reinterpret_steal<py::object>(
        binding::translate_errors([&] { return py::bool_(is_no_key(container, key)); }));
    if (!is_absent) return -1;
    return is_absent.ptr() == Py_True ? 0 : original(container, key);
  }
};

}  // namespace

void intercept_builtins() {
  const py::module_ math = py::module_::import("math");
  for (const MathFunction& function : kMathFunctions) {
    intercept(math.attr(function.name), [&function](const NativeCall& call) { return call_math(function, call); });
  }
  const py::module_ builtins = py::module_::import("builtins");
  intercept(builtins.attr("min"), [](const NativeCall& call) { return call_extreme(Function::Min, call); });
  intercept(builtins.attr("max"), [](const NativeCall& call) { return call_extreme(Function::Max, call); });
  intercept(builtins.attr("len"), call_len);
  intercept(PyType_Type.tp_vectorcall, TypeOf::call, TypeOf::original);
  intercept(PyFloat_Type.tp_vectorcall, FloatOf::call, FloatOf::original);
  Membership<0>::intercept_in(builtins.attr("dict"));
  Membership<1>::intercept_in(builtins.attr("set"));  // frozenset shares its slots.
  Membership<2>::intercept_in(py::module_::import("collections").attr("Counter"));
}

}  // namespace fusee::symbolic

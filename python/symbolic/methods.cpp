#include "symbolic/methods.h"

#include <torch/csrc/utils/pybind.h>

#include <array>
#include <functional>

#include "symbolic/arithmetic.h"
#include "symbolic/operand.h"

namespace fusee::symbolic {
namespace {

using sym::Function;
using Kind = sym::Number::Kind;

/// `arguments` begin with `self`.
using Method = std::function<py::object(const py::args& arguments, const py::kwargs& keywords)>;

void define(py::handle type, const std::string& name, const Method& method) {
  type.attr(name.c_str()) = py::cpp_function(method, py::name(name.c_str()), py::is_method(type));
}

void define_unary(py::handle type, const std::string& name, const std::function<py::object(py::handle)>& method) {
  define(type, name, [method](const py::args& arguments, const py::kwargs&) { return method(arguments[0]); });
}

void define_binary(py::handle type, const std::string& name,
                   const std::function<py::object(py::handle, py::handle)>& method) {
  define(type, name, [method](const py::args& given, const py::kwargs&) { return method(given[0], given[1]); });
}

py::object builtin(const char* name) { return py::module_::import("builtins").attr(name); }

void define_operators(py::handle type) {
  for (const Operator& op : binary_operators()) {
    define_binary(type, c10::str("__", op.name, "__"), [&op](py::handle a, py::handle b) { return operate(op, a, b); });
    if (op.is_comparison()) continue;
    define_binary(type, c10::str("__r", op.name, "__"),
                  [&op](py::handle b, py::handle a) { return operate(op, a, b); });
  }
  define(type, "__pow__", [](const py::args& arguments, const py::kwargs&) {
    if (arguments.size() > 2 && !arguments[2].is_none()) return builtin("pow")(*pinned(arguments));
    return operate(*operator_named("pow"), arguments[0], arguments[1]);
  });
  define_binary(type, "__divmod__", divide_with_remainder);
  define_binary(type, "__rdivmod__", [](py::handle b, py::handle a) { return divide_with_remainder(a, b); });
  define_unary(type, "__neg__", [](py::handle a) { return operate(Function::Neg, PyNumber_Negative, a); });
  define_unary(type, "__abs__", [](py::handle a) { return operate(Function::Abs, PyNumber_Absolute, a); });
  define_unary(type, "__pos__", [](py::handle a) { return -(-a); });
}

/// The method that a function of `math`, or a built-in one, looks for.
void define_function(py::handle type, const std::string& method, Function function, const char* module,
                     const char* name) {
  define(type, method, [=](const py::args& arguments, const py::kwargs&) {
    py::object result = try_function(function, items_of(arguments));
    return result ? result : py::module_::import(module).attr(name)(*pinned(arguments));
  });
}

void define_rounding(py::handle type) {
  define_function(type, "__floor__", Function::Floor, "math", "floor");
  define_function(type, "__ceil__", Function::Ceil, "math", "ceil");
  define_function(type, "__trunc__", Function::Trunc, "math", "trunc");
  define(type, "__round__", [](const py::args& arguments, const py::kwargs&) {
    // NumPy rounds to digits in a way of its own.
    const bool is_pythons = arguments.size() == 1 || !operand_of(arguments[0]).value().is_numpy();
    const Function function = arguments.size() == 1 ? Function::Round : Function::RoundTo;
    py::object result = is_pythons ? try_function(function, items_of(arguments)) : py::object();
    return result ? result : builtin("round")(*pinned(arguments));
  });
}

void define_conversions(py::handle type, Kind kind) {
  define_unary(type, "__bool__", [](py::handle self) {
    const Operand operand = operand_of(self).value();
    return operand.symbols ? py::bool_(operand.symbols->scope().decide(operand.number)) : py::bool_(operand.example());
  });
  // Only the integer part is guarded.
  const auto to_int = [](py::handle self) {
    const py::object whole = try_function(Function::Trunc, std::array{self.ptr()});
    return state::checked(PyNumber_Long(pinned(whole ? py::handle(whole) : self).ptr()));
  };
  define_unary(type, "__int__", to_int);
  define_unary(type, "__float__", [](py::handle self) { return state::checked(PyNumber_Float(pinned(self).ptr())); });
  if (kind == Kind::Float) return;
  define_unary(type, "__index__", to_int);
  define_unary(type, "__invert__", [](py::handle self) { return py::int_(-1) - self; });
}

/// What `torch.sym_max` and its kin call.
void define_torch_methods(py::handle type) {
  define_function(type, "__sym_float__", Function::ToFloat, "builtins", "float");
  define_function(type, "__sym_not__", Function::Not, "operator", "not_");
  for (const char* name : {"sqrt", "cos", "cosh", "sin", "sinh", "tan", "tanh", "asin", "acos", "atan", "log2"}) {
    define_function(type, c10::str("__sym_", name, "__"), sym::function_named(name).value(), "math", name);
  }
  for (const char* name : {"min", "max"}) {
    define_binary(type, c10::str("__sym_", name, "__"), [name](py::handle a, py::handle b) {
      const py::object to_float = py::module_::import("torch").attr("sym_float");
      const auto is_float = [](py::handle number) { return operand_of(number).value().number.is_float(); };
      return is_float(a) || is_float(b) ? builtin(name)(to_float(a), to_float(b)) : builtin(name)(a, b);
    });
  }
  define(type, "__sym_ite__",
         [](const py::args& given, const py::kwargs&) { return py::object(given[py::bool_(given[0]) ? 1 : 2]); });
}

/// Everything else is asked of the plain value.
void define_pinning_methods(py::handle type, py::handle plain) {
  for (const char* name : {"__hash__", "__repr__", "__str__", "__format__", "as_integer_ratio", "bit_length",
                           "conjugate", "hex", "is_integer"}) {
    define(type, name, [name](const py::args& arguments, const py::kwargs& keywords) {
      const py::object rest = arguments[py::slice(1, PY_SSIZE_T_MAX, 1)];
      return pinned(arguments[0]).attr(name)(*rest, **keywords);
    });
  }
  define_binary(type, "__getattr__", [plain](py::handle self, py::handle name) {
    const bool is_known = !state::text_of(name.ptr()).starts_with("__") && py::hasattr(plain, name);
    if (is_known) return py::getattr(pinned(self), name);
    throw py::attribute_error(c10::str("'", reinterpret_cast<PyTypeObject*>(plain.ptr())->tp_name,
                                       "' object has no attribute '", state::text_of(name.ptr()), "'"));
  });
  for (const char* name : {"__copy__", "__deepcopy__"}) {
    define_unary(type, name, [](py::handle self) { return state::borrowed(self.ptr()); });
  }
}

void define_numpy_protocols(py::handle type) {
  define(type, "__array__", [](const py::args& arguments, const py::kwargs&) {
    return py::module_::import("numpy").attr("array")(*pinned(arguments));
  });
  // NumPy's scalars leave `scalar * symbol` to a ufunc.
  define(type, "__array_ufunc__", [](const py::args& arguments, const py::kwargs& keywords) {
    const py::object ufunc = arguments[1];
    const py::tuple inputs = arguments[py::slice(3, PY_SSIZE_T_MAX, 1)];
    const bool is_call = state::text_of(py::object(arguments[2]).ptr()) == "__call__" && keywords.empty();
    py::object result = is_call ? try_ufunc(ufunc, items_of(inputs)) : py::object();
    return result ? result : ufunc.attr(py::object(arguments[2]))(*pinned(inputs), **pinned(keywords));
  });
  define(type, "__array_function__", [](const py::args& arguments, const py::kwargs&) {
    const py::object function = py::getattr(arguments[1], "_implementation", arguments[1]);
    return function(*pinned(arguments[3]), **pinned(arguments[4]));
  });
}

}  // namespace

void define_methods(py::handle type, py::handle plain, Kind kind) {
  define_operators(type);
  define_rounding(type);
  define_conversions(type, kind);
  define_torch_methods(type);
  define_pinning_methods(type, plain);
  define_numpy_protocols(type);
  define_pickling(type, plain);
}

void define_pickling(py::handle type, py::handle plain) {
  define_unary(type, "__reduce_ex__",
               [plain](py::handle self) { return py::make_tuple(plain, py::make_tuple(pinned(self))); });
}

void complete_node_class() {
  const py::object type = py::module_::import("torch._C").attr("_SymNode");
  define_unary(type, "str", [](py::handle self) { return py::str(self.cast<c10::SymNode>()->str()); });
  define_unary(type, "statically_known_true", [](py::handle self) {
    return py::bool_(self.cast<c10::SymNode>()->statically_known_true(__FILE__, __LINE__));
  });
  define_binary(type, "sym_sum", [](py::handle self, py::handle terms) {
    py::object sum = self.attr("wrap_int")(0);
    for (const py::handle term : terms) sum = sum.attr("add")(term);
    return sum;
  });
}

}  // namespace fusee::symbolic

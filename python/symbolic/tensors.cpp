#include "symbolic/tensors.h"

#include <torch/csrc/Size.h>
#include <torch/csrc/autograd/python_variable.h>

#include <algorithm>

#include "binding/function_modes.h"
#include "state/parts.h"
#include "symbolic/arithmetic.h"
#include "symbolic/operand.h"

namespace fusee::symbolic {
namespace {

using namespace pybind11::literals;

/// Each element costs an operator.
constexpr int kMaxElements = 64;

bool is_symbolic_int(PyObject* object) {
  return is_symbol(object) && operand_of(py::handle(object)).value().number.kind() == sym::Number::Kind::Int;
}

/// How many dimensions one item of a subscript takes up. Nothing for an ellipsis, a list and the unknown.
std::optional<int64_t> dimensions_taken(PyObject* item) {
  if (item == Py_None || PyBool_Check(item)) return 0;
  if (PyLong_Check(item) || PySlice_Check(item) || is_symbolic_int(item)) return 1;
  if (!THPVariable_CheckExact(item)) return std::nullopt;
  const at::Tensor& tensor = THPVariable_Unpack(item);
  return tensor.scalar_type() == at::kBool || tensor.scalar_type() == at::kByte ? tensor.dim() : 1;
}

/// The first dimension of each item. Nothing if that is not plain to see, or if the subscript is wrong.
std::optional<std::vector<int64_t>> place_items(std::span<PyObject* const> items, int64_t rank) {
  int64_t spare = rank;
  for (PyObject* item : items) {
    const std::optional<int64_t> taken = item == Py_Ellipsis ? 0 : dimensions_taken(item);
    if (!taken) return std::nullopt;
    spare -= *taken;
  }
  if (spare < 0 || std::ranges::count(items, Py_Ellipsis) > 1) return std::nullopt;
  std::vector<int64_t> firsts = {0};
  for (PyObject* item : items) firsts.push_back(firsts.back() + dimensions_taken(item).value_or(spare));
  return firsts;
}

bool is_in_range(py::handle tensor, int64_t dimension, py::handle index) {
  const auto example = [](py::handle number) { return operand_of(number).value().example().cast<int64_t>(); };
  const int64_t size = example(tensor.attr("size")(dimension));
  return example(index) >= -size && example(index) < size;
}

/// Counts the numbers in nested lists and tuples.
struct Census {
  int elements = 0;
  bool has_symbols = false;
  bool has_floats = false;

  /// The data with examples for its symbols. Null if it holds anything else, or too much.
  py::object take(py::handle data) {
    if (++elements > kMaxElements) return {};
    if (const std::optional<Operand> operand = operand_of(data)) {
      has_symbols = has_symbols || operand->symbols;
      has_floats = has_floats || operand->number.is_float();
      return operand->example();
    }
    if (!PyList_CheckExact(data.ptr()) && !PyTuple_CheckExact(data.ptr()) && !THPSize_Check(data.ptr())) return {};
    py::list examples;
    for (const py::handle item : data) {
      const py::object example = take(item);
      if (!example) return {};
      examples.append(example);
    }
    return examples;
  }
};

py::object assemble(py::handle data, py::handle dtype) {
  const py::module_ torch = py::module_::import("torch");
  if (operand_of(data)) return torch.attr("scalar_tensor")(data, "dtype"_a = dtype, "device"_a = "cpu");
  py::list rows;
  for (const py::handle item : data) rows.append(assemble(item, dtype));
  return torch.attr("stack")(rows);
}

}  // namespace

Subscript select_symbols(PyObject* tensor, PyObject* index) {
  Subscript same{state::borrowed(tensor), state::borrowed(index)};
  const std::span<PyObject* const> items = PyTuple_CheckExact(index) ? items_of(index) : std::span(&index, 1);
  if (std::ranges::none_of(items, is_symbolic_int) || !THPVariable_CheckExact(tensor)) return same;
  if (binding::has_overriding_mode()) return same;
  const std::optional<std::vector<int64_t>> dimensions = place_items(items, THPVariable_Unpack(tensor).dim());
  if (!dimensions) return same;

  py::object view = same.tensor;
  const py::object whole = state::checked(PySlice_New(nullptr, nullptr, nullptr));
  state::Objects rest;
  int64_t shift = 0;
  for (size_t i = 0; i < items.size(); ++i) {
    const int64_t dimension = (*dimensions)[i] + shift;
    if (is_symbolic_int(items[i])) {
      if (!is_in_range(view, dimension, items[i])) return same;  // The error must be the subscript's own.
      view = view.attr("select")(dimension, py::handle(items[i]));
      --shift;
    } else if (items[i] == Py_None) {
      // Its stride comes from the dimension after it, which may be about to go.
      view = view.attr("unsqueeze")(dimension);
      rest.push_back(whole.ptr());
      ++shift;
    } else {
      rest.push_back(items[i]);
    }
  }
  return {view, state::make_tuple(&PyTuple_Type, rest)};
}

py::object try_make_tensor(const NativeCall& call) {
  if (call.positional.empty() || binding::has_overriding_mode()) return {};
  Census census;
  const py::object examples = census.take(call.positional[0]);
  if (!examples || !census.has_symbols) return {};

  // The original settles the dtype and the device, and raises what eager would.
  state::Objects values(call.all_values().begin(), call.all_values().end());
  values[0] = examples.ptr();
  const py::object sample = NativeCall{call.original, {values.data(), call.positional.size()}, call.keywords}.proceed();
  const at::Tensor& like = THPVariable_Unpack(sample.ptr());
  const bool is_exact = like.is_floating_point() || (like.scalar_type() == at::kLong && !census.has_floats);
  if (!is_exact || like.requires_grad() || !like.is_cpu()) return {};

  // `scalar_tensor` would raise where a float32 overflows.
  const py::object wide = py::module_::import("torch").attr(like.is_floating_point() ? "float64" : "int64");
  return assemble(call.positional[0], wide).attr("to")(sample.attr("dtype"));
}

}  // namespace fusee::symbolic

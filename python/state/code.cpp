#include "state/code.h"

#include <opcode.h>

#include <algorithm>

namespace fusee::state {
namespace {

void collect_strings(py::handle constant, std::vector<PyObject*>& strings) {
  if (PyUnicode_CheckExact(constant.ptr())) {
    strings.push_back(constant.ptr());
  } else if (PyTuple_CheckExact(constant.ptr()) || PyFrozenSet_CheckExact(constant.ptr())) {
    for (py::handle item : constant) collect_strings(item, strings);
  }
}

bool has_text(const std::vector<PyObject*>& strings, std::string_view text) {
  return std::ranges::find(strings, text, text_of) != strings.end();
}

bool is_store(int opcode) {
  return opcode == STORE_ATTR || opcode == DELETE_ATTR || opcode == STORE_GLOBAL || opcode == DELETE_GLOBAL;
}

}  // namespace

CodeNames::CodeNames(PyObject* code) {
  auto* object = reinterpret_cast<PyCodeObject*>(code);
  const py::object bytecode = checked(PyCode_GetCode(object));
  const auto* bytes = reinterpret_cast<const uint8_t*>(PyBytes_AS_STRING(bytecode.ptr()));

  // The instructions tell the global `step` from the attribute in `optimiser.step()`, which `co_names` does not.
  int argument = 0;
  for (Py_ssize_t i = 0; i < PyBytes_GET_SIZE(bytecode.ptr()); i += 2) {
    argument = argument << 8 | bytes[i + 1];
    if (bytes[i] == EXTENDED_ARG) continue;
    matches_class = matches_class || bytes[i] == MATCH_CLASS;
    const auto [use, index] = name_operand(bytes[i], std::exchange(argument, 0));
    if (use == NameUse::None) continue;
    auto& names = use == NameUse::Global ? globals : use == NameUse::Attribute ? attributes : imports;
    PyObject* name = PyTuple_GET_ITEM(object->co_names, index);
    if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    if (is_store(bytes[i])) stored.push_back(name);
  }
  collect_strings(object->co_consts, strings);
}

bool CodeNames::uses_global(std::string_view name) const { return has_text(globals, name); }
bool CodeNames::uses_attribute(std::string_view name) const { return has_text(attributes, name); }

}  // namespace fusee::state

#include "state/origin.h"

#include <algorithm>
#include <array>
#include <string>

namespace fusee::state {
namespace {

constexpr std::array<std::string_view, 5> kSilent = {"importlib", "_frozen_importlib", "logging", "warnings",
                                                     "linecache"};

/// The parts of PyTorch in this list keep only serial numbers, caches, registries and flags for their own use.
constexpr std::array<std::string_view, 8> kMachinery = {"fusee",
                                                        "torch._dynamo",
                                                        "torch.jit._builtins",
                                                        "torch.utils.hooks",
                                                        "torch.utils.weak",
                                                        "torch.fx.operator_schemas",
                                                        "torch._functorch.predispatch",
                                                        "torch.nested._internal"};

bool is_standard(std::string_view module, std::string_view file) {
  static const py::handle kNames = py::object(py::module_::import("sys").attr("stdlib_module_names")).release();
  static const std::string kFolder = [] {
    const py::module_ os = py::module_::import("os");
    // No Python code may run here: the profile hook would come back to this initialiser, and wait for it forever.
    return py::tuple(py::getattr(os, "__file__", py::str()).attr("rpartition")("/"))[0].cast<std::string>();
  }();
  // The folder tells the standard library's `code` from a user's.
  return kNames.contains(module.substr(0, module.find('.'))) && (file.empty() || file.starts_with(kFolder));
}

}  // namespace

Origin origin_of_globals(PyObject* globals) {
  static PyObject* const kName = PyUnicode_InternFromString("__name__");
  static PyObject* const kFile = PyUnicode_InternFromString("__file__");
  const std::string_view module = text_of(PyDict_GetItem(globals, kName));
  const auto holds_module = [&](std::string_view package) { return is_within(module, package); };

  if (std::ranges::any_of(kMachinery, holds_module)) return Origin::Machinery;
  if (holds_module("torch")) return Origin::Torch;
  const std::string_view file = text_of(PyDict_GetItem(globals, kFile));
  if (file.find("/site-packages/") != file.npos || file.find("/dist-packages/") != file.npos) return Origin::Installed;
  if (!is_standard(module, file)) return Origin::User;
  return std::ranges::any_of(kSilent, holds_module) ? Origin::Silent : Origin::Machinery;
}

Origin origin_of_class(PyTypeObject* type) {
  if (!is_python_class(type)) return Origin::Machinery;
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), std::string(module_of_class(type)).c_str());
  return module && PyModule_Check(module) ? origin_of_globals(PyModule_GetDict(module)) : Origin::User;
}

bool is_from_fx(PyFrameObject* frame) {
  if (!frame) return false;
  const py::object code = checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  return text_of(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename).starts_with("<eval_with_key>");
}

std::string_view module_of_class(PyTypeObject* type) {
  static PyObject* const kKey = PyUnicode_InternFromString("__module__");
  return is_python_class(type) ? text_of(PyDict_GetItem(type->tp_dict, kKey)) : std::string_view();
}

bool is_within(std::string_view module, std::string_view package) {
  return module.starts_with(package) && (module.size() == package.size() || module[package.size()] == '.');
}

}  // namespace fusee::state

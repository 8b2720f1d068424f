#include "report/call_wording.h"

#include <pybind11/stl.h>

#include "report/portrait.h"
#include "state/value.h"

namespace fusee::explain {
namespace {

using state::Pattern;

py::module_ source_reader() { return py::module_::import("fusee._explain_source"); }

Paths paths_in(const binding::Callee& callee, const binding::Signature& signature) {
  auto names =
      source_reader().attr("name_positional")(callee.source, signature.positional).cast<std::vector<std::string>>();
  if (signature.keywords) {
    for (const py::handle keyword : py::handle(signature.keywords)) names.emplace_back(state::text_of(keyword.ptr()));
  }
  names.resize(signature.pattern.arguments().size(), "<torch function mode>");
  return {signature.pattern, std::move(names), callee.source.ptr()};
}

void name_numbers(PyObject* stencil, const std::string& name, std::vector<std::string>& names) {
  if (PyType_Check(stencil)) names.push_back(name);
  for (Py_ssize_t i = 0; PyTuple_Check(stencil) && i < PyTuple_GET_SIZE(stencil); ++i)
    name_numbers(PyTuple_GET_ITEM(stencil, i), c10::str(name, "[", i, "]"), names);
}

/// Of the functions that ran, outside torch and the standard library.
py::list users_code(const Pattern& pattern) {
  py::list all;
  for (const Pattern::Node& node : pattern.nodes()) {
    if (!function_member(node, offsetof(PyFunctionObject, func_closure))) continue;
    PyObject* globals = function_member(node, offsetof(PyFunctionObject, func_globals))->leaf;
    if (state::origin_of_globals(globals) >= state::Origin::Installed)
      all.append(py::handle(function_member(node, offsetof(PyFunctionObject, func_code))->leaf));
  }
  return all;
}

std::string locate_reads(const binding::Callee& callee, const Pattern& pattern, const Path& path) {
  const py::object found = path.is_argument ? source_reader().attr("locate_argument")(callee.source, path.word)
                                            : source_reader().attr("locate_state")(users_code(pattern), path.word);
  const std::string_view lines = state::text_of(found.ptr());
  return lines.empty() ? "" : c10::str(" (", lines, ")");
}

std::string show_keywords(PyObject* keywords) { return keywords ? show(keywords) : "()"; }

}  // namespace

api::Labels label(const binding::Callee& callee, const binding::Signature& signature) {
  const Pattern& pattern = signature.pattern;
  const Paths paths = paths_in(callee, signature);
  api::Labels labels;
  for (const state::NodeId input : signature.inputs) labels.tensors.push_back(paths.of(input).text);
  for (const Pattern::Reading& reading : pattern.readings())
    name_numbers(reading.stencil, paths.of(reading.owner, reading.slot).text, labels.numbers);
  for (state::NodeId id = 0; id < std::ssize(pattern.nodes()); ++id) {
    const Pattern::Node& node = pattern.nodes()[id];
    if (node.item_count > std::ssize(node.item_edges)) labels.unwatched.push_back(paths.of(id).text);
  }
  return labels;
}

std::string tell_difference(const binding::Callee& callee, const binding::Signature& signature,
                            const binding::Arguments& arguments) {
  if (arguments.positional != signature.positional)
    return c10::str("the number of positional arguments is ", arguments.positional, ", and was ", signature.positional);
  if (!state::interchangeable(arguments.keywords, signature.keywords))
    return c10::str("the keywords are ", show_keywords(arguments.keywords), ", and were ",
                    show_keywords(signature.keywords));
  const state::Objects objects = arguments.with_modes();
  if (objects.size() != signature.pattern.arguments().size() || binding::current_overrides() != signature.overrides)
    return "a torch function mode, such as torch.device(), has been entered, left or switched off";

  const Paths paths = paths_in(callee, signature);
  const auto difference = Pattern::Portrait(signature.pattern, paths).compare(objects);
  if (!difference) return "another thread has changed the state that it reads";
  return c10::str(difference->path.text, " ", difference->change,
                  locate_reads(callee, signature.pattern, difference->path));
}

}  // namespace fusee::explain

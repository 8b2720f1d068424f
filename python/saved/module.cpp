#include "saved/module.h"

#include <pybind11/stl.h>
#include <pybind11/stl/filesystem.h>

#include "api/saved/loaded.h"
#include "api/saved/saver.h"
#include "binding/function_type.h"
#include "binding/gil.h"
#include "saved/describe_function.h"
#include "saved/values.h"
#include "store/words.h"

namespace fusee::saved {
namespace {

using std::filesystem::path;

struct Interpreter final : api::Host {
  void run_long(c10::function_ref<void()> work) override { binding::without_gil(work); }
};

template <typename Body>
py::object translated(Body body) {
  return state::checked(binding::translate_errors(body));
}

/// `whose` is how an error speaks of the function.
Value convert_for(const api::Loaded& whose, py::handle object, const std::string& name) {
  try {
    return to_value(object, name);
  } catch (const Error& cause) {
    throw Error(store::sentence(c10::str("fusee: ", whose.name(), " was loaded from a file, and ", cause.what())));
  }
}

py::object call(api::Loaded& loaded, const py::args& positional, const py::kwargs& named) {
  return translated([&] {
    static const std::string kName = "an argument";
    std::vector<Value> arguments;
    std::vector<std::string> keywords;
    arguments.reserve(positional.size() + named.size());
    for (const py::handle argument : positional) arguments.push_back(convert_for(loaded, argument, kName));
    for (const auto& [name, argument] : named) {
      arguments.push_back(convert_for(loaded, argument, keywords.emplace_back(state::text_of(name.ptr()))));
    }
    Interpreter host;
    return to_python(loaded(host, std::move(arguments), keywords));
  });
}

py::object load(const path& file) {
  return translated([&] {
    std::unique_ptr<api::Loaded> loaded;
    binding::without_gil([&] { loaded = api::Loaded::from(file); });
    return py::cast(std::move(loaded));
  });
}

py::object save_compiled(py::handle compiled, const std::vector<py::object>& bound, std::vector<std::string> names,
                         size_t positional, const path& file) {
  return translated([&] {
    const api::Function& function = binding::FunctionObject::body_of(compiled.ptr()).function;
    state::Objects objects;
    for (const py::object& object : bound) objects.push_back(object.ptr());
    api::save(function.name(), file,
              [&] { return describe_function(function, objects, {std::move(names), positional}); });
    return py::none();
  });
}

py::object save_loaded(const api::Loaded& loaded, const path& file) {
  return translated([&] {
    api::save(loaded.name(), file, [&] { return loaded.saved(); });
    return py::none();
  });
}

py::dict state_of(const api::Loaded& loaded) {
  py::dict state;
  for (const auto& [name, value] : loaded.state()) state[py::str(name)] = to_python(value);
  return state;
}

py::object set_state(api::Loaded& loaded, const std::string& name, py::handle value) {
  return translated([&] {
    loaded.set_state(name, convert_for(loaded, value, name));
    return py::none();
  });
}

}  // namespace

void add_to(py::module_& module) {
  py::class_<api::Loaded>(module, "Loaded", "A function from `fusee.load`. It answers the calls that were saved.")
      .def("__call__", call)
      .def("__repr__", [](const api::Loaded& loaded) { return "<" + loaded.name() + ", loaded by fusee>"; })
      .def_property_readonly("stats", &api::Loaded::stats, "How the calls so far were answered.")
      .def("state", state_of, "The weights and numbers that last from call to call. The tensors are not copies.")
      .def("set_state", set_state, py::arg("name"), py::arg("value"), "Replaces one entry of `state()`.");
  module.def("load", load);
  module.def("save_compiled", save_compiled);
  module.def("save_loaded", save_loaded);
}

}  // namespace fusee::saved

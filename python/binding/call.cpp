#include "binding/call.h"

#include <torch/csrc/autograd/python_variable.h>

#include "binding/errors.h"
#include "binding/frames.h"
#include "binding/gil.h"
#include "binding/traced_call.h"
#include "report/call_wording.h"
#include "state/value.h"

namespace fusee::binding {

state::Objects Arguments::with_modes() const {
  state::Objects objects(values, values + size());
  append_function_modes(objects);
  return objects;
}

py::object Arguments::pass_to(py::handle function) const {
  return state::checked(
      surviving_exit([&] { return PyObject_Vectorcall(function.ptr(), values, positional, keywords); }));
}

bool Call::bind(const api::Signature& candidate, runtime::Tensors& inputs, runtime::Words& numbers) {
  const auto& signature = static_cast<const Signature&>(candidate);
  if (arguments_.positional != signature.positional || current_overrides() != signature.overrides) return false;
  if (!state::interchangeable(arguments_.keywords, signature.keywords)) return false;
  state::Match match;
  if (!signature.pattern.match(arguments_.with_modes(), match, numbers)) return false;

  for (const state::NodeId node : signature.inputs) inputs.push_back(THPVariable_Unpack(match[node]));
  Held found;
  for (const auto& [node, constant] : signature.found)
    found.push_back(state::borrowed(constant ? constant : match[node]));
  found_ = std::move(found);
  return true;
}

void Call::deliver(const api::Signature& signature, runtime::Tensors& results, const runtime::Words& numbers) {
  result_ = static_cast<const Signature&>(signature).recipe->follow(found_, results, numbers);
}

void Call::run_eagerly() { result_ = arguments_.pass_to(callee_.source); }

std::unique_ptr<api::Signature> Call::trace(tracing::Tracer& tracer) {
  std::unique_ptr<Signature> signature = trace_call(callee_, arguments_, tracer, result_);
  if (!signature || tracer.is_refused()) return signature;
  // Garbage may be all that holds a traced tensor, as when a caught exception and its frame refer to each other.
  // It is likely to be young, and a full collection takes a tenth of a second.
  for (const int generation : {1, 2}) {
    if (tracer.has_escapes()) py::module_::import("gc").attr("collect")(generation);
  }
  // Or it has gone into a cache that the watch cannot see, such as an `lru_cache`, where the next call will find it.
  if (tracer.has_escapes()) return callee_.forgive() ? nullptr : std::move(signature);
  callee_.is_forgiving = true;
  return signature;
}

void Call::warn(const std::string& message) {
  state::check(PyErr_WarnEx(eager_warning_class().ptr(), message.c_str(), find_user_frame().level));
}

std::string Call::location() { return find_user_frame().location; }

api::Labels Call::label(const api::Signature& signature) {
  return explain::label(callee_, static_cast<const Signature&>(signature));
}

std::string Call::tell_difference(const api::Signature& signature) {
  return explain::tell_difference(callee_, static_cast<const Signature&>(signature), arguments_);
}

void Call::run_long(c10::function_ref<void()> work) { without_gil(work); }

}  // namespace fusee::binding

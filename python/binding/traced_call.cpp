#include "binding/traced_call.h"

#include <c10/util/StringUtil.h>
#include <torch/csrc/autograd/python_variable.h>

#include "binding/dynamo.h"
#include "binding/frames.h"
#include "state/hazards.h"
#include "state/watch.h"

namespace fusee::binding {
namespace {

using state::RecordId;

/// Operators run without the GIL.
std::string locate() {
  const py::gil_scoped_acquire acquire;
  return find_user_frame().location;
}

class TracedCall {
 public:
  TracedCall(Callee& callee, const Arguments& arguments, tracing::Tracer& tracer)
      : callee_(callee),
        arguments_(arguments),
        tracer_(tracer),
        keeper_(callee.kept),
        snapshot_(!callee.is_dynamo_graph) {}

  std::unique_ptr<Signature> answer(py::object& result) {
    take_snapshot();
    check_hazards();
    StandIns stand_ins(snapshot_, tracer_);
    result = run(stand_ins);
    check_hazards();
    const std::vector<state::Change> changes = state::find_changes(snapshot_);

    auto signature = std::make_unique<Signature>(snapshot_, keeper_);
    signature->positional = arguments_.positional;
    signature->keywords = keeper_.keep(arguments_.keywords);
    declare_inputs(stand_ins, *signature);
    try {
      result = repeat({snapshot_, stand_ins, changes, result}, *signature);
    } catch (const Unrepeatable& reason) {
      if (!tracer_.is_refused() && has_left(*signature) && callee_.forgive()) return nullptr;
      tracer_.refuse(reason.what());
    }
    return signature;
  }

 private:
  void take_snapshot() {
    if (!callee_.is_dynamo_graph) snapshot_.add_function(callee_.source.ptr());
    const state::Objects objects = arguments_.with_modes();
    for (PyObject* object : objects) snapshot_.add_argument(object);
    for (PyObject* mode : std::span(objects).subspan(arguments_.size())) {
      if (state::module_of_class(Py_TYPE(mode)) == "torch.utils._device") continue;  // It only fills in `device=`.
      tracer_.refuse(c10::str("it is called under the torch function mode ", state::class_name(mode),
                              ", and modes are not compiled yet. Call it outside the mode."));
    }
  }

  void check_hazards() {
    if (const auto hazard = state::hazard_in(snapshot_)) tracer_.refuse(*hazard);
  }

  py::object run(StandIns& stand_ins) {
    const state::Objects values = stand_ins.install();
    const Arguments arguments{values.data(), arguments_.positional, arguments_.keywords};
    py::object result;
    try {
      tracer_.run([&] { result = callee_.is_dynamo_graph ? arguments.pass_to(callee_.source) : watch(arguments); },
                  locate);
    } catch (...) {
      stand_ins.withdraw();
      throw;
    }
    stand_ins.withdraw();
    return result;
  }

  py::object watch(const Arguments& arguments) {
    const auto refuse = [&](const std::string& deed) {
      const std::string location = find_user_frame().location;
      tracer_.refuse(c10::str(location.empty() ? "it" : location, " ", deed));
    };
    const state::Watch watch(snapshot_, {tracing::Tracer::is_recording, refuse, [&] { dynamo_.renew(); }});
    py::object result = arguments.pass_to(callee_.source);
    if (!watch.saw_everything()) {
      tracer_.refuse(
          "the profile hook that watches its Python state was not called throughout. Start profilers outside the "
          "function, and do not call it from a debugger's prompt.");
    }
    return result;
  }

  void declare_inputs(const StandIns& stand_ins, Signature& signature) {
    std::vector<bool> is_declared(snapshot_.records().size());
    for (const RecordId id : stand_ins.declared()) {
      add_input(id, signature);
      is_declared[id] = true;
    }
    for (RecordId id = 0; id < std::ssize(snapshot_.records()); ++id) {
      PyObject* object = snapshot_.records()[id].object.ptr();
      if (is_declared[id] || !state::is_plain_tensor(object)) continue;
      tracer_.state(THPVariable_Unpack(object));
      add_input(id, signature);
    }
  }

  void add_input(RecordId id, Signature& signature) const {
    signature.inputs.push_back(signature.pattern.node_of(id));
    if (callee_.example) callee_.example->inputs.append(snapshot_.records()[id].object);
  }

  /// Writes the recipe, and follows it at once, which takes the proxies out of the result and the state.
  py::object repeat(const Recipe::Trace& trace, Signature& signature) {
    runtime::Tensors tensors;
    const Recipe& recipe = signature.recipe.emplace(trace, keeper_, tensors);
    for (at::Tensor& tensor : tensors) {
      tensor = tracer_.result(tensor);
      if (callee_.example) callee_.example->made.append(state::checked(THPVariable_Wrap(tensor)));
    }

    Held found;
    for (const RecordId id : recipe.found()) {
      const py::object& object = found.emplace_back(snapshot_.records()[id].object);
      const state::NodeId node = signature.pattern.node_of(id);
      signature.found.push_back({node, node == state::kLeaf ? keeper_.keep(object) : nullptr});
    }
    return recipe.follow(found, tensors);
  }

  /// Whether the call has left a state unlike the one it found, as one that installs hooks on first use does.
  bool has_left(const Signature& signature) const {
    state::Match match;
    return !signature.pattern.match(arguments_.with_modes(), match);
  }

  Callee& callee_;
  const Arguments& arguments_;
  tracing::Tracer& tracer_;
  state::Keeper keeper_;
  DynamoPause dynamo_;
  state::Snapshot snapshot_;
};

}  // namespace

std::unique_ptr<Signature> trace_call(Callee& callee, const Arguments& arguments, tracing::Tracer& tracer,
                                      py::object& result) {
  return TracedCall(callee, arguments, tracer).answer(result);
}

}  // namespace fusee::binding

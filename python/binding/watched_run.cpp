#include "binding/watched_run.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/StringUtil.h>

#include "binding/errors.h"
#include "binding/frames.h"
#include "binding/gil.h"
#include "binding/identities.h"
#include "state/hazards.h"
#include "state/tensors.h"
#include "symbolic/patches.h"

namespace fusee::binding {
namespace {

/// Operators run without the GIL, and a backward pass that has failed leaves its error set.
std::string locate() {
  const py::gil_scoped_acquire acquire;
  const py::error_scope pending;
  return find_user_frame().location;
}

}  // namespace

py::object WatchedRun::call(const Arguments& arguments) {
  stand_ins_.install();
  state::Objects values;
  for (const state::Entry& argument : snapshot_.arguments()) values.push_back(argument.shown());
  const Arguments shown{values.data(), arguments.positional, arguments.keywords};
  const symbolic::Patches patches;
  py::object result;
  const auto work = [&] {
    stand_ins_.announce();
    const std::pair before(arguments.with_modes(), current_overrides());
    watch(listener(), [&] { result = shown.pass_to(callee_.source); });
    if (before != std::pair(arguments.with_modes(), current_overrides())) {
      tracer_.refuse("it enters or leaves a torch function mode for good. Do that outside the function.");
    }
    rehearse(result);
    if (!may_have_used_grad()) tracer_.ignore_gradients();
  };
  tracer_.run(work, locate);
  return result;
}

/// Shows the tracer all that outlives the call, and has it record the backward pass if any of that needs one.
void WatchedRun::rehearse(py::handle result) {
  if (tracer_.is_refused()) return;
  stand_ins_.hand_back_attributes();
  std::vector<state::Change> changes = state::find_changes(snapshot_);
  const Recipe::Made made = Recipe::survey({snapshot_, stand_ins_, changes, result});
  const std::span<const at::Tensor> results(made.tensors.data(), made.tensors.size());
  tracer_.foresee(results);
  if (callee_.example || !tracer_.needs_gradient(results)) return;
  if (const auto hazard = state::hazard_in(snapshot_)) return tracer_.refuse(*hazard);
  differentiate(results, Bookmark(snapshot_, std::move(changes), made.objects));
}

void WatchedRun::differentiate(std::span<const at::Tensor> results, const Bookmark& bookmark) {
  state::Watch::Listener strict = listener();
  // The real backward pass will make that call, so this one must not.
  strict.on_hazard = [refuse = strict.on_hazard](const std::string& deed) {
    refuse(deed);
    throw Error("fusee: this call is not made while a backward pass is traced.");
  };
  py::list variables;
  strict.on_outermost = [&](py::handle locals) { variables.append(locals); };

  std::exception_ptr failure;
  watch(std::move(strict), [&] {
    const auto clear = c10::make_scope_exit(PyErr_Clear);  // The engine sets Python's error as well as throwing it.
    without_gil([&] { failure = tracer_.differentiate(results); });
  });
  excuse_tensors_in(variables);
  take_back_rehearsal(bookmark, /*ran_python=*/!variables.empty());
  if (failure) pass_on_interrupt(failure);
}

void WatchedRun::take_back_rehearsal(const Bookmark& bookmark, bool ran_python) {
  const std::optional<std::string> written = bookmark.find_write();
  if (!written) return;
  if (!ran_python && company_.bystanders().have_run()) return tracer_.refuse_for_now(shares_state(*written));
  bookmark.go_back();
  wrote_in_rehearsal_ = !tracer_.is_refused();
  tracer_.refuse(c10::str("its backward pass changes a Python ", *written, ", which compiled code would not do ",
                          "again. Keep that hook or that Function's backward out of the function."));
}

bool WatchedRun::may_have_used_grad() const {
  const auto is_named = [&](const char* name) { return snapshot_.names()->covers(name, state::Reach::Network); };
  return !callee_.is_dynamo_graph && (is_named("grad") || is_named("_grad"));
}

/// Hooks, checkpoints and the contexts of custom Functions hold tensors for as long as autograd's graph lives.
void WatchedRun::excuse_tensors_in(py::handle variables) {
  const Reachable reachable(std::array{variables.ptr()}, &snapshot_);
  for (PyObject* object : reachable.objects()) {
    if (state::is_tensor(object)) tracer_.count_as_saved(THPVariable_Unpack(object));
  }
}

state::Watch::Listener WatchedRun::listener() {
  const auto refuse = [this](const std::string& deed) {
    const std::string location = find_user_frame().location;
    tracer_.refuse(c10::str(location.empty() ? "it" : location, " ", deed));
  };
  const auto follow = [this] {
    stand_ins_.install();
    stand_ins_.announce();
  };
  return {tracing::Tracer::is_recording, refuse, follow, [this] { dynamo_.renew(); }};
}

void WatchedRun::watch(state::Watch::Listener listener, c10::function_ref<void()> work) {
  if (callee_.is_dynamo_graph) return work();
  const state::Watch watch(snapshot_, std::move(listener));
  work();
  if (!watch.saw_everything()) {
    tracer_.refuse(
        "the profile hook that watches its Python state was not called throughout. Start profilers outside the "
        "function, and do not call it from a debugger's prompt.");
  }
}

}  // namespace fusee::binding

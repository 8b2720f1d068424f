#include "state/watch.h"

#include "state/hazards.h"
#include "trace/onlooker.h"

namespace fusee::state {

Watch::Watch(Snapshot& snapshot, Listener listener)
    : snapshot_(snapshot),
      listener_(std::move(listener)),
      capsule_(this),
      previous_hook_(PyThreadState_Get()->c_profilefunc),
      previous_state_(borrowed(PyThreadState_Get()->c_profileobj)),
      was_collecting_(PyGC_Disable() != 0) {
  PyEval_SetProfile(dispatch, capsule_.ptr());
}

Watch::~Watch() {
  if (was_collecting_) PyGC_Enable();
  // A hook that the function installed stays, as it would in eager.
  if (PyThreadState_Get()->c_profileobj == capsule_.ptr()) PyEval_SetProfile(previous_hook_, previous_state_.ptr());
}

bool Watch::saw_everything() const {
  const PyThreadState* thread = PyThreadState_Get();
  return thread->c_profilefunc == dispatch && thread->c_profileobj == capsule_.ptr() && !thread->tracing;
}

int Watch::dispatch(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument) {
  auto* watch = static_cast<Watch*>(PyCapsule_GetPointer(capsule, nullptr));
  try {
    watch->observe(frame, event, argument);
  } catch (py::error_already_set& error) {
    error.restore();
    return -1;
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
    return -1;
  }
  if (!watch->previous_hook_) return 0;
  const tracing::Onlooker profiler;
  return watch->previous_hook_(watch->previous_state_.ptr(), frame, event, argument);
}

void Watch::observe(PyFrameObject* frame, int event, PyObject* argument) {
  if (silent_frame_) {
    if (event != PyTrace_RETURN || frame != silent_frame_) return;
    silent_frame_ = nullptr;
    listener_.on_resume();
  } else if (event == PyTrace_CALL && listener_.is_recording()) {
    enter(frame);
  } else if (event == PyTrace_C_CALL && listener_.is_recording()) {
    if (const auto hazard = hazard_of_call(argument)) listener_.on_hazard(*hazard);
  }
}

void Watch::enter(PyFrameObject* frame) {
  const py::object code = checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const py::object globals = checked(PyFrame_GetGlobals(frame));
  const auto [found, is_new] = entered_.try_emplace({code.ptr(), globals.ptr()});
  Origin& origin = found->second;
  if (is_new) {
    kept_.insert(kept_.end(), {code, globals});
    if (const auto hazard = hazard_of_code(code.ptr(), globals.ptr())) listener_.on_hazard(*hazard);
    origin = origin_of_globals(globals.ptr());
    if (origin != Origin::Silent) snapshot_.enter(code.ptr(), globals.ptr(), origin);
    listener_.on_growth();
  }
  if (origin == Origin::Silent) silent_frame_ = frame;
  if (listener_.on_outermost && frame_below(frame) == caller_)
    listener_.on_outermost(checked(PyFrame_GetLocals(frame)));
}

}  // namespace fusee::state

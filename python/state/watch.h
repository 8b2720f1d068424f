// The profile hook that tells a snapshot which code runs.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "state/snapshot.h"

namespace fusee::state {

/// Watches this thread's Python for as long as it lives. A profiler that was installed keeps getting its events.
class Watch {
 public:
  struct Listener {
    /// Whether the running Python is the function's own. A custom operator's is not: programs call that again.
    std::function<bool()> is_recording;
    /// Takes what `hazard_of_call` gave, while the caller's frame is the current one.
    std::function<void(const std::string&)> on_hazard;
    /// Called when the snapshot may have grown, before the code that names its new entries runs.
    std::function<void()> on_growth;
    /// Called when an import, a log message or a warning is over.
    std::function<void()> on_resume;
    /// If set, takes the variables of each frame that is called by the C code which the watch was made in.
    std::function<void(py::handle)> on_outermost = {};
  };

  Watch(Snapshot& snapshot, Listener listener);
  ~Watch();
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;

  /// False if it missed events: the function took the hook away, or a debugger's prompt called the function.
  bool saw_everything() const;

 private:
  static int dispatch(PyObject* capsule, PyFrameObject* frame, int event, PyObject* argument);
  void observe(PyFrameObject* frame, int event, PyObject* argument);
  void enter(PyFrameObject* frame);

  Snapshot& snapshot_;
  Listener listener_;
  py::capsule capsule_;
  Py_tracefunc previous_hook_;
  py::object previous_state_;
  /// The garbage collector is paused: its callbacks and finalisers would be taken for the function's own code.
  bool was_collecting_;
  /// By code and globals, which `kept_` keeps from being freed and their addresses from being reused.
  std::map<std::pair<PyObject*, PyObject*>, Origin> entered_;
  std::vector<py::object> kept_;
  PyFrameObject* silent_frame_ = nullptr;
  const PyFrameObject* caller_ = PyEval_GetFrame();
};

}  // namespace fusee::state

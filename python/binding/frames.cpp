#include "binding/frames.h"

#include <c10/util/StringUtil.h>

#include "state/origin.h"

namespace fusee::binding {

UserFrame find_user_frame() {
  py::object current = state::borrowed(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (int level = 1; current; ++level) {
    auto* frame = reinterpret_cast<PyFrameObject*>(current.ptr());
    const py::object code = state::checked(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const std::string_view file = state::text_of(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
    const state::Origin origin = state::origin_of_globals(state::checked(PyFrame_GetGlobals(frame)).ptr());
    if (origin >= state::Origin::Installed && !state::is_from_fx(frame)) {
      return {c10::str(file.substr(file.rfind('/') + 1), ":", PyFrame_GetLineNumber(frame)), level};
    }
    current = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
  return {};
}

}  // namespace fusee::binding

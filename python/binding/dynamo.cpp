#include "binding/dynamo.h"

namespace fusee::binding {

void DynamoPause::renew() {
  if (set_eval_frame_) return;
  PyObject* module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch._dynamo.eval_frame");
  // Another thread may be half way through importing it.
  if (!module || !py::hasattr(module, "_use_eager_on_nested_compile")) return;

  py::object set_eval_frame = py::module_::import("torch._C._dynamo.eval_frame").attr("set_eval_frame");
  previous_callback_ = set_eval_frame(py::none());
  set_eval_frame_ = std::move(set_eval_frame);
  eager_context_.emplace(py::handle(module).attr("_use_eager_on_nested_compile")());
}

DynamoPause::~DynamoPause() {
  if (!set_eval_frame_) return;
  eager_context_.reset();
  try {
    set_eval_frame_(previous_callback_);
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("resuming torch.compile after a trace");
  }
}

}  // namespace fusee::binding

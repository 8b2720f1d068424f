#include "symbolic/rejection.h"

#include <algorithm>
#include <array>

#include "state/tensors.h"
#include "symbolic/arithmetic.h"

namespace fusee::symbolic {

bool is_rejection(const py::error_already_set& error) {
  constexpr std::array<std::string_view, 5> kMarks = {"SymInt", "SymFloat", "SymBool", "SymNode", "symbolic"};
  const py::str message(error.value());
  const std::string_view text = state::text_of(message.ptr());
  return std::ranges::any_of(kMarks, [&](std::string_view mark) { return text.find(mark) != text.npos; });
}

void pin_sizes(py::handle object) {
  PyObject* alone = object.ptr();
  for (PyObject* item : PyList_Check(alone) || PyTuple_Check(alone) ? items_of(object) : std::span(&alone, 1)) {
    if (!state::is_tensor(item)) continue;
    const at::Tensor& tensor = THPVariable_Unpack(item);
    if (tensor.layout() != at::kStrided || tensor.is_nested()) continue;
    for (const c10::SymIntArrayRef numbers : {tensor.sym_sizes(), tensor.sym_strides()}) {
      for (const c10::SymInt& number : numbers.vec()) number.guard_int(__FILE__, __LINE__);
    }
  }
}

}  // namespace fusee::symbolic

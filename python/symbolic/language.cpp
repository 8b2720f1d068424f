#include "symbolic/language.h"

#include <torch/csrc/autograd/python_function.h>
#include <torch/csrc/utils/python_symnode.h>

#include "state/number.h"
#include "state/origin.h"
#include "symbolic/classes.h"
#include "symbolic/operand.h"
#include "symbolic/returns.h"

namespace fusee::symbolic {

using Kind = sym::Number::Kind;

Language::Span::Span(tracing::Symbols& symbols, Settings settings)
    : language_(std::make_shared<Language>(symbols, settings)) {
  symbols.language = language_;
}

void Language::Span::end() {
  language_->settings_.pins_all = true;
  for (const py::object& symbol : std::exchange(language_->made_, {})) {
    // A bool is a symbol only where it cannot escape.
    const std::optional<Operand> operand = symbol.ref_count() > 1 ? operand_of(symbol) : std::nullopt;
    if (!operand || operand->number.kind() == Kind::Bool) continue;
    retire(symbol, Operand{operand->number, state::type_for(operand->number.kind()), operand->symbols}.example());
  }
}

Language::Language(tracing::Symbols& symbols, Settings settings)
    : symbols_(symbols), settings_(settings), caller_(PyEval_GetFrame()) {}

std::optional<sym::Number> Language::number_in(const c10::SymNode& node) {
  const auto* wrapper = dynamic_cast<const torch::impl::PythonSymNodeImpl*>(node.get());
  if (!wrapper) return std::nullopt;
  const py::gil_scoped_acquire acquire;
  const c10::SymNode inner = own_node(wrapper->getPyObj());
  return inner ? symbols_.number_in(inner) : std::nullopt;
}

std::optional<sym::Number> Language::number_in(const at::Tensor& wrapped) {
  PyObject* object = wrapped.unsafeGetTensorImpl()->pyobj_slot()->load_pyobj();
  if (!object) return std::nullopt;
  const py::gil_scoped_acquire acquire;
  const py::object number = py::getattr(object, kWrappedNumber, py::none());
  const c10::SymNode node = own_node(py::getattr(number, "node", py::none()));
  return node ? symbols_.number_in(node) : std::nullopt;
}

bool Language::sees_absence(const torch::autograd::Node& node) {
  const py::gil_scoped_acquire acquire;
  PyObject* object = node.pyobj_slot()->load_pyobj();
  return object && THPFunction_Check(object) && !reinterpret_cast<THPFunction*>(object)->materialize_grads;
}

c10::SymNode Language::node_for_item(const sym::Number& number) {
  c10::SymNode node = symbols_.node(number);
  if (number.kind() == Kind::Int) return node;
  // PyTorch hands a float or a bool to Python only from a node of this class.
  const py::gil_scoped_acquire acquire;
  return c10::make_intrusive<torch::impl::PythonSymNodeImpl>(py::cast(node));
}

bool Language::admits(Kind kind) const {
  if (settings_.pins_all) return false;
  // Nothing can stand for a bool in `flag is True` or in `keepdim=flag`, so it must be sure to meet neither.
  return kind != Kind::Bool ||
         (settings_.is_dynamo_graph ? state::is_from_fx(PyEval_GetFrame()) : is_returned_to(caller_));
}

}  // namespace fusee::symbolic

// Python's objects as the values of a saved function, and back.
#pragma once

#include <fusee/value.h>

#include "state/parts.h"
#include "store/outline.h"

namespace fusee::saved {

/// Throws fusee::Error with the bare cause, in which `name` speaks of the object.
Value to_value(py::handle object, const std::string& name);
py::object to_python(const Value& value);

/// For an object that holds no tensor.
store::Outline outline_constant(py::handle object, const std::string& name);
/// Nothing for a set or a deque.
std::optional<Value::Kind> kind_of(state::Items items);
/// Takes the items of a container as the state watch lists them: a dict's keys and values in turn.
void add_item(store::Outline& container, store::Outline item, const std::string& name);

/// Throws that cause for an object of this class, which no value can stand for.
[[noreturn]] void reject_class(PyTypeObject* type, const std::string& name);
/// Likewise, unless it is `torch.Tensor` or `nn.Parameter`.
void require_plain_class(PyTypeObject* tensor_type, const std::string& name);
/// Likewise, if an object that is nested so deep has no room for items.
void require_room(int depth, const std::string& name);

}  // namespace fusee::saved

// Plain Python data from C++, for the parts of fusee that are written in Python.
#pragma once

#include "state/cpython.h"

namespace fusee::binding {

/// A namespace with these keyword arguments as its attributes.
template <typename... Fields>
py::object bundle(Fields... fields) {
  return py::module_::import("types").attr("SimpleNamespace")(std::move(fields)...);
}

template <typename Range, typename Describe>
py::list list_of(const Range& items, Describe describe_item) {
  py::list list;
  for (const auto& item : items) list.append(describe_item(item));
  return list;
}

}  // namespace fusee::binding

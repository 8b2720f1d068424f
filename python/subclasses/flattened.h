// The forms of Python's wrapper tensors, which `__tensor_flatten__` takes apart and `__tensor_unflatten__` puts
// together.
#pragma once

#include <memory>
#include <vector>

#include "state/cpython.h"
#include "wrappers/form.h"

namespace fusee::subclasses {

/// What dense and jagged wrappers share. The overrides of Form take the GIL, and all else needs it.
class Flattened : public wrappers::Form {
 public:
  bool take_apart(const at::Tensor& wrapper, runtime::Tensors& parts) const final;
  at::Tensor put_together(std::span<const at::Tensor> parts) const final;

 protected:
  /// Throws fusee::Error as Family::form_of does.
  explicit Flattened(PyObject* wrapper);

  /// Whether all but the class, the keys and the inner tensors is as it was.
  virtual bool fits(PyObject* wrapper, std::span<const py::object> inner) const = 0;
  virtual py::object build(std::span<const py::object> inner) const = 0;

  using Inner = c10::SmallVector<py::object, 6>;
  /// The inner tensors, which may be wrappers themselves. Null where there is none.
  Inner inner_of(PyObject* wrapper) const;
  std::string_view name_of(size_t inner) const { return state::text_of(members_[inner].name.ptr()); }
  py::object unflatten(std::span<const py::object> inner, py::handle sizes, py::handle strides) const;

 private:
  struct Member {
    py::object name;
    py::object type;
    /// Null unless it is a wrapper.
    std::shared_ptr<const Form> form;
    size_t part_count = 1;
  };

  void add_member(py::handle name, const py::object& value);

  py::object type_;
  c10::DispatchKeySet keys_;
  std::vector<Member> members_;
  /// What it lists among its inner tensors that is none, as a DTensor does its mesh.
  py::dict constants_;
  py::object context_;
};

std::unique_ptr<Flattened> make_dense_form(PyObject* wrapper);
std::unique_ptr<Flattened> make_jagged_form(PyObject* wrapper);

/// Makes Python's wrappers known to the core.
void add_family();

}  // namespace fusee::subclasses

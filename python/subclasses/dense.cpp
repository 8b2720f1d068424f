// The form of a wrapper with sizes and strides: `make_dense_form` in flattened.h.
#include <pybind11/stl.h>
#include <torch/csrc/Size.h>

#include <algorithm>

#include "state/tensors.h"
#include "subclasses/attributes.h"
#include "subclasses/flattened.h"

namespace fusee::subclasses {
namespace {

struct Shape {
  c10::SymIntArrayRef sizes;
  c10::SymIntArrayRef strides;

  static Shape of(const at::Tensor& tensor) { return {tensor.sym_sizes(), tensor.sym_strides()}; }
  static Shape of(const py::object& tensor) { return of(THPVariable_Unpack(tensor.ptr())); }
  bool operator==(const Shape& other) const { return sizes.equals(other.sizes) && strides.equals(other.strides); }
};

c10::SymInt pin(const c10::SymInt& number) { return number.guard_int(__FILE__, __LINE__); }

std::vector<c10::SymInt> pin_all(c10::SymIntArrayRef numbers) {
  std::vector<c10::SymInt> pinned;
  std::ranges::transform(numbers, std::back_inserter(pinned), pin);
  return pinned;
}

/// A wrapper with ordinary sizes and strides. They are those of one of its inner tensors, or else constant.
class DenseForm final : public Flattened {
 public:
  explicit DenseForm(PyObject* wrapper) : Flattened(wrapper), attributes_(wrapper, inner_of(wrapper)) {
    const at::Tensor& tensor = THPVariable_Unpack(wrapper);
    dtype_ = tensor.dtype();
    device_ = tensor.device();
    offset_ = pin(tensor.sym_storage_offset());
    const Inner inner = inner_of(wrapper);
    const auto model =
        std::ranges::find_if(inner, [&](const py::object& part) { return Shape::of(part) == Shape::of(tensor); });
    if (model != inner.end()) {
      model_ = model - inner.begin();
    } else {
      sizes_ = pin_all(tensor.sym_sizes());
      strides_ = pin_all(tensor.sym_strides());
    }
  }

  bool follows_parts() const override { return model_.has_value(); }

 private:
  Shape shape_for(std::span<const py::object> inner) const {
    return model_ ? Shape::of(inner[*model_]) : Shape{sizes_, strides_};
  }

  bool has_geometry(const at::Tensor& tensor, const Shape& shape) const {
    return Shape::of(tensor) == shape && tensor.sym_storage_offset() == offset_;
  }

  bool fits(PyObject* wrapper, std::span<const py::object> inner) const override {
    const at::Tensor& tensor = THPVariable_Unpack(wrapper);
    return tensor.dtype() == dtype_ && tensor.device() == device_ && has_geometry(tensor, shape_for(inner)) &&
           attributes_.fit(wrapper);
  }

  py::object build(std::span<const py::object> inner) const override {
    const Shape shape = shape_for(inner);
    const py::object sizes = py::handle(state::as_object(&THPSizeType))(py::cast(shape.sizes.vec()));
    py::object wrapper = unflatten(inner, sizes, py::tuple(py::cast(shape.strides.vec())));
    attributes_.complete(wrapper.ptr());
    // Many classes ignore the strides that they are given, and none is given the offset.
    if (const at::Tensor& tensor = THPVariable_Unpack(wrapper.ptr()); !has_geometry(tensor, shape)) {
      tensor.unsafeGetTensorImpl()->set_sizes_and_strides(shape.sizes, shape.strides, offset_);
    }
    return wrapper;
  }

  Attributes attributes_;
  caffe2::TypeMeta dtype_;
  c10::Device device_ = c10::kCPU;
  c10::SymInt offset_;
  /// The inner tensor whose sizes and strides it has.
  std::optional<size_t> model_;
  std::vector<c10::SymInt> sizes_;
  std::vector<c10::SymInt> strides_;
};

}  // namespace

std::unique_ptr<Flattened> make_dense_form(PyObject* wrapper) { return std::make_unique<DenseForm>(wrapper); }

}  // namespace fusee::subclasses

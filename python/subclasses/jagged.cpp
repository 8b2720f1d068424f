// The form of a jagged tensor: `make_jagged_form` in flattened.h.
#include <algorithm>
#include <array>

#include "subclasses/flattened.h"

namespace fusee::subclasses {
namespace {

/// The last two are empty, and their sizes are the least and the greatest length.
constexpr std::array<const char*, 3> kOptionalParts = {"_lengths", "_min_seqlen_tensor", "_max_seqlen_tensor"};

int ragged_dimension(py::handle wrapper) { return wrapper.attr("_ragged_idx").cast<int>(); }

auto count_optional_parts(py::handle wrapper) {
  return std::ranges::count_if(kOptionalParts, [&](const char* name) { return !wrapper.attr(name).is_none(); });
}

/// A jagged tensor works out its sizes from its parts. The ragged one is a token for its offsets, by their identity.
class JaggedForm final : public Flattened {
 public:
  explicit JaggedForm(PyObject* wrapper)
      : Flattened(wrapper), ragged_(ragged_dimension(wrapper)), optional_parts_(count_optional_parts(wrapper)) {}

  bool follows_parts() const override { return true; }

  int varying_dimension(size_t part) const override {
    if (name_of(part) == "_values") return ragged_ - 1;
    return name_of(part).ends_with("_seqlen_tensor") ? 0 : -1;
  }

 private:
  bool fits(PyObject* wrapper, std::span<const py::object> /*inner*/) const override {
    return ragged_dimension(wrapper) == ragged_ && count_optional_parts(wrapper) == optional_parts_;
  }

  py::object build(std::span<const py::object> inner) const override {
    return unflatten(inner, py::none(), py::none());
  }

  int ragged_;
  std::ptrdiff_t optional_parts_;
};

}  // namespace

std::unique_ptr<Flattened> make_jagged_form(PyObject* wrapper) { return std::make_unique<JaggedForm>(wrapper); }

}  // namespace fusee::subclasses

#include "runtime/shape.h"

namespace fusee::runtime {

Shape::Shape(c10::ScalarType dtype, c10::Device device, const sym::Exprs& sizes, const sym::Exprs& strides,
             sym::CalculatorBuilder& calculator)
    : layout_{dtype, device, {}, {}} {
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    layout_.sizes.push_back(sizes[dim].offset());
    layout_.strides.push_back(strides[dim].offset());
    if (!sizes[dim].is_constant()) variables_.push_back({false, dim, calculator.add(sizes[dim])});
    if (!strides[dim].is_constant()) variables_.push_back({true, dim, calculator.add(strides[dim])});
  }
}

const Layout& Shape::fill(Registers registers, Layout& layout) const {
  layout = layout_;
  for (const auto& [is_stride, dim, source] : variables_)
    (is_stride ? layout.strides : layout.sizes)[dim] = registers[source];
  return layout;
}

}  // namespace fusee::runtime

// Numbers and layouts that are constant, or else are found in the registers of a `sym::Calculator`.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/tensors.h"
#include "sym/calculator.h"

namespace fusee::runtime {

using Registers = std::span<const int64_t>;

class Amount {
 public:
  Amount() = default;
  Amount(const sym::Expr& expr, sym::CalculatorBuilder& calculator)
      : constant_(expr.offset()), register_(expr.is_constant() ? -1 : calculator.add(expr)) {}

  bool is_constant() const { return register_ < 0; }
  int64_t at(Registers registers) const { return is_constant() ? constant_ : registers[register_]; }

 private:
  int64_t constant_ = 0;
  sym::Register register_ = -1;
};

class Shape {
 public:
  Shape() = default;
  Shape(c10::ScalarType dtype, c10::Device device, const sym::Exprs& sizes, const sym::Exprs& strides,
        sym::CalculatorBuilder& calculator);

  /// Gives `scratch` filled in, unless the shape is constant.
  const Layout& at(Registers registers, Layout& scratch) const {
    return variables_.empty() ? layout_ : fill(registers, scratch);
  }
  Layout at(Registers registers) const {
    Layout scratch;
    return at(registers, scratch);
  }

 private:
  struct Variable {
    bool is_stride;
    int dim;
    sym::Register source;
  };

  const Layout& fill(Registers registers, Layout& layout) const;

  Layout layout_;
  std::vector<Variable> variables_;
};

}  // namespace fusee::runtime

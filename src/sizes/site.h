// One call of an operator, as its rule sees it. An in-place or out= call is seen as a call of its functional twin.
#pragma once

#include <string_view>
#include <type_traits>

#include "ops/functional_twin.h"
#include "sizes/infer.h"
#include "sizes/tensor.h"

namespace fusee::sizes {

class Site {
 public:
  /// `twin` is null to see the call as it is.
  Site(sym::Scope& scope, const Call& call, const ops::Twin* twin);

  /// The call as one of another operator, which takes the arguments that have its names. The others are None.
  Site as_call_of(const c10::FunctionSchema& schema) const;

  sym::Scope& scope() const { return *scope_; }
  int64_t example(const Expr& expr) const { return scope_->example(expr); }
  /// A guard may change the form of what was read before it. Only resolved expressions compare equal.
  Exprs resolve(Exprs exprs) const;
  Tensor resolve(Tensor tensor) const;
  /// Resolves it. If it is still very long, guards which way its minima and maxima go, or else pins the call.
  Expr shorten(const Expr& expr) const;

  /// The argument at `index` in the schema, resolved. One past the schema's end is None. To read a symbolic number as
  /// an int64_t, as Ints or as a bool pins it.
  template <class T>
  T read(size_t index) const {
    return read(index < arguments_.size() ? arguments_[index] : Argument(), std::type_identity<T>());
  }
  /// None if the schema has no such argument.
  template <class T>
  T read(std::string_view name) const {
    return read<T>(schema_->argumentIndexWithName(name).value_or(arguments_.size()));
  }
  /// The tensors of each argument that is one tensor, or of each that is a list of them.
  Tensors tensors() const;
  std::vector<Tensors> tensor_lists() const;
  Tensor operand(int position) const;

  /// For each result that the rule is to give, its position among the call's outcomes.
  const std::vector<int>& results() const { return results_; }
  /// What eager gave; null if it is undefined.
  const graph::Placed* real(size_t result) const;
  /// A size that is known only once the operator has run.
  Expr datum(size_t result, int dim);
  const std::vector<graph::Binding>& bindings() const { return bindings_; }

  // Each of these guards a condition. One that fails at the examples pins the call.

  /// Gives the simpler of the two.
  Expr require_equal(const Expr& a, const Expr& b) const;
  Exprs require_equal(const Exprs& a, const Exprs& b) const;
  void require_at_most(const Expr& a, const Expr& b) const;
  /// That it is fit to be a size or a stride.
  Expr require_size(const Expr& size) const;
  Exprs require_sizes(Exprs sizes) const;
  /// That `b` is positive and divides `a`. Gives the quotient.
  Expr require_multiple(const Expr& a, const Expr& b) const;

 private:
  struct Argument {
    graph::Argument given;
    int first_operand = 0;
  };

  static bool is_none(const Argument& argument);

  /// A number is a tensor with no dimensions.
  Tensor read(const Argument& argument, std::type_identity<Tensor>) const;
  Tensors read(const Argument& argument, std::type_identity<Tensors>) const;
  OptionalTensors read(const Argument& argument, std::type_identity<OptionalTensors>) const;
  sym::Number read(const Argument& argument, std::type_identity<sym::Number>) const;
  Expr read(const Argument& argument, std::type_identity<Expr>) const;
  /// None is an empty list, and one integer a list of one.
  Exprs read(const Argument& argument, std::type_identity<Exprs>) const;
  int64_t read(const Argument& argument, std::type_identity<int64_t>) const;
  Ints read(const Argument& argument, std::type_identity<Ints>) const;
  /// None is false.
  bool read(const Argument& argument, std::type_identity<bool>) const;
  template <class T>
  std::optional<T> read(const Argument& argument, std::type_identity<std::optional<T>>) const {
    return is_none(argument) ? std::nullopt : std::optional<T>(read(argument, std::type_identity<T>()));
  }

  sym::Scope* scope_;
  const Call* call_;
  const c10::FunctionSchema* schema_;
  std::vector<Argument> arguments_;
  std::vector<int> results_;
  std::vector<graph::Binding> bindings_;
};

}  // namespace fusee::sizes

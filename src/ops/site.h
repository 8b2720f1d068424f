// One call of an operator, as its formula sees it.
#pragma once

#include <string>

#include "ops/promotion.h"
#include "ops/value.h"

namespace fusee::ops {

using Ints = std::vector<int64_t>;
using Values = std::vector<Value>;
using OptionalValues = std::vector<std::optional<Value>>;

class Site {
 public:
  /// `call` is a node of `graph`. Its tensors become the inputs of `expansion`, in order and without the gaps.
  Site(const graph::Graph& graph, const graph::Node& call, graph::Graph& expansion);

  /// The call of `op` that a `_foreach_*` operator makes for one item of its lists.
  Site item(size_t index, const c10::FunctionSchema& op) const;

  graph::Graph& graph() const { return *expansion_; }
  size_t result_count() const { return results_.size(); }
  /// What eager gave. For an in-place or out= call, the dtype is the destination's.
  const graph::Type& result(size_t index = 0) const;
  /// What it returned in place of a tensor.
  Scalar answer() const;
  /// The datum that takes the answer, if the trace did not rely on its value.
  std::optional<int> answer_datum() const;
  /// The result, with `number` in every element.
  Value filled(Value number) const { return full(graph(), result(), number); }

  /// The argument at `index` in the schema. One past the schema's end is None. A Value, a Scalar and an Expr may be
  /// symbolic; reading a symbolic argument as anything else throws NotConstant.
  template <class T>
  T read(size_t index) const {
    return read(index, std::type_identity<T>());
  }

  /// Converts the arguments at `operands` to their promoted dtype, which it returns, and then widens them.
  ScalarType promote(std::span<const size_t> operands, Promotion promotion);
  /// What `promote` returned.
  ScalarType promoted() const { return promoted_; }

 private:
  struct Argument {
    c10::IValue constant;
    OptionalValues tensors;
    std::vector<sym::Number> numbers;
    bool is_list = false;

    Argument item(size_t index) const;
  };

  Site(const Site& whole, size_t result);

  const c10::IValue& constant(size_t index) const;
  bool is_none(size_t index) const;
  Scalar number(size_t index) const;

  Value read(size_t index, std::type_identity<Value>) const;
  Values read(size_t index, std::type_identity<Values>) const;
  OptionalValues read(size_t index, std::type_identity<OptionalValues>) const;
  Scalar read(size_t index, std::type_identity<Scalar>) const;
  Expr read(size_t index, std::type_identity<Expr>) const;
  bool read(size_t index, std::type_identity<bool>) const;
  int64_t read(size_t index, std::type_identity<int64_t>) const;
  double read(size_t index, std::type_identity<double>) const;
  /// None is an empty list, and one integer a list of one.
  Exprs read(size_t index, std::type_identity<Exprs>) const;
  Ints read(size_t index, std::type_identity<Ints>) const;
  std::string read(size_t index, std::type_identity<std::string>) const;
  template <class T>
  std::optional<T> read(size_t index, std::type_identity<std::optional<T>>) const {
    return is_none(index) ? std::nullopt : std::optional<T>(read<T>(index));
  }

  const graph::Graph* source_;
  const graph::Node* call_;
  graph::Graph* expansion_;
  std::span<const graph::ValueId> results_;
  std::vector<Argument> arguments_;
  ScalarType promoted_ = ScalarType::Undefined;
};

}  // namespace fusee::ops

// The functional SSA graph. No node changes a value; what the function wrote to its inputs is listed at the end.
//
// Fresh from functionalisation a graph holds Call, Literal, View, Update and casts. Lowering replaces calls by the
// other kinds. Nodes stand in the order in which eager ran them. The arithmetic is defined in scalar/op.h.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/ivalue.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/type.h"
#include "scalar/op.h"
#include "sym/number.h"

namespace fusee::sym {
class Scope;
}

namespace fusee::graph {

using ValueId = int32_t;
/// An absent optional tensor, or a result that is undefined or of no interest.
inline constexpr ValueId kNone = -1;

/// A `map` gives one coordinate per dimension of the tensor that it reads or writes. Its symbols are the axes of a
/// domain of rank r (ids 0 to r-1, see `axes`), then one per index tensor (ids r and up). Index tensors are int64 and
/// broadcast to the domain; their values are clamped to the bounds of their symbols.
enum class Kind : uint8_t {
  Call,         ///< An operator of the dispatcher: see `Call`.
  Literal,      ///< The tensor in `constant`, which nobody writes.
  Constant,     ///< The number in `constant`, converted to the result's dtype, in every element.
  Number,       ///< Likewise `number`, which is not constant.
  Iota,         ///< int64: `map[0]` at each element.
  Elementwise,  ///< `op` on the inputs, which broadcast to the result's sizes.
  View,         ///< (base): the memory of `base` seen with the result's dtype, sizes and strides, from element `offset`
                ///< (counted in the result's dtype from the first element of `base`, which is not itself a View).
  Remap,        ///< (x, indices...): `x[map]`, over the result's axes. The map stays within x.
  Pad,          ///< (x): `x[map]` where the map is within x, and `constant` elsewhere.
  Cat,          ///< (parts...): joined along `dims[0]`.
  Reduce,       ///< (x): Add, Mul, Min or Max over `dims` (ascending), which stay with size one. Not for half types.
  Matmul,       ///< (a, b) or (a, b, c): `a @ b + c` in float32 or float64. a and b have the result's leading sizes;
                ///< c broadcasts to the result.
  Attention,    ///< (q, k, v, ...): `softmax(q @ k.mT) @ v` with masks, or a gradient of that: see attention.h.
  Update,       ///< (base, x): `base`, with x in place of the View that has x's dtype and sizes, strides `map`, and
                ///< `offset`. The result has the type of `base`, which is not a View.
  Scatter,      ///< (base, x, indices...): `base`, after `base[map] = x` over the axes of x, in order. `op` is Cast
                ///< to store, or Add, Mul, Min or Max to combine. The result has the type of `base`.
  Require,      ///< (condition), no result: unless every element is true, eager would raise; it answers the call.
  Guard,        ///< (condition), no result: unless every element is true, eager would take a path not traced.
  Read,         ///< (x), no result: gives the datum `number` the value of the only element of x.
};

/// One argument of an operator's schema.
struct Argument {
  enum class Form : uint8_t {
    Constant,
    Tensor,
    TensorList,
    OptionalTensorList,
    // These take `numbers`, of which one at least was not constant in the trace.
    Number,         ///< A Scalar, a SymInt, a SymFloat or a SymBool.
    WrappedNumber,  ///< A number in the place of a tensor.
    IntList,
    ScalarList,
  };
  Form form = Form::Constant;
  /// Anything that holds no traced tensor: None, numbers, wrapped numbers, lists, strings, devices, generators.
  c10::IValue constant;
  /// How many of the node's inputs it takes, in order. They are kNone in the gaps of an OptionalTensorList.
  int tensors = 0;
  /// An operator with no functional twin is given private copies of what it writes.
  bool written = false;
  std::vector<sym::Number> numbers;
};

/// A datum that a call gives its value: dimension `dim` of result `index`, or with no dimension, answer `index`.
struct Binding {
  int parameter = 0;
  int index = 0;
  std::optional<int> dim;
};

/// The node's results are the copies of the written tensors, then every tensor returned, lists flattened.
/// Each is fresh memory, and is converted to its declared dtype and strides. Other sizes than declared are a miss.
struct Call {
  c10::OperatorHandle op;
  std::vector<Argument> arguments;
  /// What it returned besides tensors when it was traced. Anything else is a miss, unless the answer is bound.
  std::vector<c10::IValue> answers;
  /// By rising parameter. They are made before the sizes are checked.
  std::vector<Binding> bindings;
  /// No rule gave the sizes of its results, so only running it shows whether they hold: it must not be lowered.
  bool has_guessed_sizes = false;
};

/// Where a node came from. It survives every rewrite.
struct Source {
  std::string op;        ///< As "aten::add.Tensor"; never an in-place or out= overload where a twin exists.
  std::string location;  ///< As "train.py:41"; may be empty.
};

struct Node {
  Kind kind = Kind::Elementwise;
  scalar::Op op = scalar::Op::Cast;
  std::vector<ValueId> inputs;
  std::vector<ValueId> results;
  sym::Exprs map;
  sym::Expr offset;
  std::vector<int> dims;
  c10::IValue constant;
  sym::Number number;
  std::shared_ptr<const Call> call;
  std::shared_ptr<const Source> source;

  ValueId result() const { return results.front(); }
  /// Whether it must run even if nothing uses its results: it may raise, draw random numbers or do I/O.
  bool has_effect() const { return kind == Kind::Call || kind >= Kind::Require; }
};

/// When the function returns, the elements of `input` are those of `value`, which has its type.
struct Write {
  ValueId input = kNone;
  ValueId value = kNone;
};

class Graph {
 public:
  ValueId add_input(Type type);
  /// Appends a node with one result.
  ValueId add(Node node, Type type);
  /// Appends a node with any number of results; those without a type are kNone.
  const Node& add(Node node, std::span<const std::optional<Type>> types);
  /// These two share the types that `input` and the node's results have in `from`, so that rewriting copies none.
  ValueId add_input_of(const Graph& from, ValueId input);
  const Node& add_node_of(const Graph& from, Node node);
  void reserve(size_t nodes, size_t values);

  const Type& type(ValueId value) const { return *values_[value].type; }
  /// The node that defines `value`; null for an input. Valid until the next addition.
  const Node* definition(ValueId value) const { return position(value) < 0 ? nullptr : &nodes_[position(value)]; }
  /// The index of that node; -1 for an input.
  int position(ValueId value) const { return values_[value].position; }

  /// Those of one of its nodes, as `add` takes them.
  std::vector<std::optional<Type>> result_types(const Node& node) const;
  int value_count() const { return static_cast<int>(values_.size()); }
  const std::vector<Node>& nodes() const { return nodes_; }
  /// An input that is written overlaps no other.
  const std::vector<ValueId>& inputs() const { return inputs_; }

  /// Each is returned in fresh memory of its own, with its declared strides, whatever node defines it.
  std::vector<ValueId> outputs;
  std::vector<Write> writes;
  /// Of the parameters in its sizes, strides, maps and numbers; null if it has none. A pass that asks it a question
  /// makes the answer a condition of the program. Rewriting shares it.
  std::shared_ptr<sym::Scope> scope;

 private:
  struct Definition {
    std::shared_ptr<const Type> type;
    int position;
  };

  std::vector<Node> nodes_;
  std::vector<Definition> values_;
  std::vector<ValueId> inputs_;
};

}  // namespace fusee::graph

#include "graph/verifier.h"

#include <fusee/error.h>

#include <algorithm>
#include <functional>
#include <unordered_set>
#include <utility>

#include "graph/node_rules.h"
#include "graph/spelling.h"
#include "sym/bounds.h"

namespace fusee::graph {
namespace {

using scalar::Op;

bool is_combiner(Op op) { return op == Op::Add || op == Op::Mul || op == Op::Min || op == Op::Max; }

bool is_bitwise(Op op) { return op == Op::Not || (op >= Op::And && op <= Op::Shr); }

bool is_negative(const sym::Expr& expr) { return expr.bounds().hi < 0; }

bool is_well_formed(const Type& type) {
  return type.sizes.size() == type.strides.size() && std::ranges::none_of(type.sizes, is_negative) &&
         std::ranges::none_of(type.strides, is_negative);
}

sym::Expr bytes(const sym::Expr& elements, c10::ScalarType dtype) {
  return elements * static_cast<int64_t>(c10::elementSize(dtype));
}

/// The value at the corner of the domain where the linear part is greatest, or least. Bounds would not do: they are
/// loose for a reflection, whose map is valid.
sym::Expr at_corner(const sym::Expr& coordinate, bool greatest) {
  return coordinate.rewrite([&](const sym::Atom& atom) -> std::optional<sym::Expr> {
    if (atom.kind != sym::Atom::Kind::Symbol) return std::nullopt;
    const bool rises = coordinate.slope(atom.id).value_or(1).bounds().hi > 0;
    if (rises != greatest) return atom.bounds.lo;
    return atom.extent == 0 ? sym::Expr(atom.bounds.hi) : atom.extent - 1;
  });
}

/// The rules for one node. Each relies on those checked before it.
class NodeVerifier : NodeRules {
 public:
  NodeVerifier(const Graph& graph, int position) : NodeRules(graph, graph.nodes()[position]), position_(position) {}

  void verify() const {
    values();
    switch (node_->kind) {
      case Kind::Call: verify_call(*graph_, *node_); break;
      case Kind::Literal: literal(); break;
      case Kind::Constant: constant(); break;
      case Kind::Number: number(); break;
      case Kind::Iota: iota(); break;
      case Kind::Elementwise: elementwise(); break;
      case Kind::View: view(); break;
      case Kind::Remap: remap(); break;
      case Kind::Pad: pad(); break;
      case Kind::Cat: cat(); break;
      case Kind::Reduce: reduce(); break;
      case Kind::Matmul: matmul(); break;
      case Kind::Attention: attention(); break;
      case Kind::Update: update(); break;
      case Kind::Scatter: scatter(); break;
      case Kind::Require:
      case Kind::Guard: condition(); break;
      case Kind::Read: read(); break;
    }
  }

 private:
  void takes(int count) const { require(input_count() == count, "the number of inputs must be ", count); }
  void takes_at_least(int count) const { require(input_count() >= count, "there must be ", count, " or more inputs"); }

  void values() const {
    const bool is_call = node_->kind == Kind::Call;
    for (const ValueId value : node_->inputs) {
      const bool is_defined = value >= 0 && value < graph_->value_count() && graph_->position(value) < position_;
      require(is_defined || (is_call && value == kNone), "an input is not defined before its use");
    }
    for (const ValueId value : node_->results) {
      require(value != kNone || is_call, "only a call may leave a result out");
      require(value == kNone || is_well_formed(graph_->type(value)), "a result has bad sizes or strides");
    }
    const size_t results = node_->kind >= Kind::Require ? 0 : 1;
    require(is_call || node_->results.size() == results, "the number of results must be ", results);
  }

  void literal() const {
    takes(0);
    require(node_->constant.isTensor() && node_->constant.toTensor().defined(), "the constant must be a tensor");
    const at::Tensor& tensor = node_->constant.toTensor();
    require(tensor.scalar_type() == result().dtype && sym::constants(tensor.sizes()) == result().sizes,
            "the tensor must have the result's dtype and sizes");
  }

  void constant() const {
    takes(0);
    require(node_->constant.isScalar(), "the constant must be a number");
  }

  void number() const {
    takes(0);
    require(!node_->number.is_constant() && node_->number.word().is_uniform(),
            "the number must have a parameter, and no symbol");
  }

  void read() const {
    takes(1);
    require(!is_negative(input(0).numel() - 1) && !is_negative(1 - input(0).numel()),
            "the input must have one element");
    require(node_->number.word().as_parameter().has_value(), "the number must be a parameter");
  }

  void iota() const {
    takes(0);
    require(result().dtype == c10::kLong, "the result must be i64");
    map(result(), 1, 0);
  }

  void elementwise() const {
    const Op op = node_->op;
    takes(scalar::info(op).arity);
    for (int i = 0; i < input_count(); ++i) {
      require(broadcasts(input(i).sizes, result().sizes), "input ", i, " must broadcast to the result");
    }
    if (op == Op::Bitcast) {
      require(bytes(1, input(0).dtype) == bytes(1, result().dtype), "the dtypes must have one size");
    } else if (op == Op::Select) {
      require(input(0).dtype == c10::kBool, "the condition must be bool");
      keeps_dtype(1);
      keeps_dtype(2);
    } else if (op != Op::Cast) {
      const c10::ScalarType dtype = input(0).dtype;
      for (int i = 1; i < input_count(); ++i) require(input(i).dtype == dtype, "the inputs must have one dtype");
      const c10::ScalarType gives = scalar::is_comparison(op) ? c10::kBool : dtype;
      require(result().dtype == gives, "the result must be ", name_of(gives));
      computes_in(dtype);
    }
  }

  void computes_in(c10::ScalarType dtype) const {
    const Op op = node_->op;
    const bool is_defined = c10::isFloatingType(dtype) ? !is_bitwise(op) : !scalar::is_float_only(op);
    require(native_dtype(dtype) && !c10::isReducedFloatingType(dtype) && is_defined, scalar::info(op).name,
            " is not defined on ", name_of(dtype));
  }

  /// `seen` is laid over the memory of input 0, from the node's offset.
  void window(const Type& seen) const {
    const Node* base = graph_->definition(node_->inputs[0]);
    require(base == nullptr || base->kind != Kind::View, "the base must not be a view");
    if (seen.numel().bounds().lo <= 0) return;
    const sym::Expr room = bytes(input(0).span(), input(0).dtype) - bytes(node_->offset + seen.span(), seen.dtype);
    require(!is_negative(node_->offset) && !is_negative(room), "the view must stay within its base");
  }

  void view() const {
    takes(1);
    window(result());
  }

  void update() const {
    takes(2);
    require(result() == input(0), "the result must have the type of the base");
    const Type seen{input(1).dtype, input(1).sizes, node_->map};
    require(is_well_formed(seen), "the map must hold a stride for each dimension of input 1");
    window(seen);
  }

  /// The inputs from `first_index` on are index tensors.
  void map(const Type& domain, int coordinates, int first_index) const {
    require(std::ssize(node_->map) == coordinates, "the number of coordinates must be ", coordinates);
    for (int i = first_index; i < input_count(); ++i) {
      require(input(i).dtype == c10::kLong, "input ", i, " must be i64");
      require(broadcasts(input(i).sizes, domain.sizes), "input ", i, " must broadcast to the domain");
    }
    for (const sym::Expr& coordinate : node_->map) {
      coordinate.for_each_atom([&](const sym::Atom& atom) {
        if (atom.kind == sym::Atom::Kind::Symbol) symbol(atom, domain, input_count() - first_index);
      });
    }
  }

  void symbol(const sym::Atom& atom, const Type& domain, int indices) const {
    require(atom.id < domain.rank() + indices, "s", atom.id, " is neither an axis nor an index tensor");
    if (atom.id >= domain.rank()) {
      const bool has_end = atom.bounds.hi != sym::kUnbounded.hi || atom.extent != 0;
      require(atom.bounds.lo != sym::kUnbounded.lo && has_end, "s", atom.id, " must have bounds to clamp to");
    } else if (domain.numel() != 0) {
      const sym::Expr axis = sym::Expr::index(atom.id, domain.sizes[atom.id]);
      require(atom.bounds == axis.bounds(), "s", atom.id, " must have the bounds of its axis");
    }
  }

  void map_within(const Type& domain, const Type& target, int first_index) const {
    map(domain, target.rank(), first_index);
    if (domain.numel().bounds().lo <= 0) return;
    for (int dim = 0; dim < target.rank(); ++dim) {
      for (const bool greatest : {false, true}) {
        const sym::Expr reached = at_corner(node_->map[dim], greatest);
        require(!is_negative(reached) && !is_negative(target.sizes[dim] - 1 - reached), "the map reaches ", reached,
                " in dimension ", dim, " of size ", target.sizes[dim]);
      }
    }
  }

  void remap() const {
    takes_at_least(1);
    keeps_dtype(0);
    map_within(result(), input(0), 1);
  }

  void pad() const {
    takes(1);
    keeps_dtype(0);
    require(node_->constant.isScalar(), "the constant must be a number");
    map(result(), input(0).rank(), 1);
  }

  void scatter() const {
    takes_at_least(2);
    require(result() == input(0), "the result must have the type of the base");
    keeps_dtype(1);
    require(node_->op == Op::Cast || is_combiner(node_->op), "the op must be cast, add, mul, min or max");
    if (node_->op != Op::Cast) computes_in(result().dtype);
    map_within(input(1), result(), 2);
  }

  bool is_dimension(int dim) const { return dim >= 0 && dim < result().rank(); }

  void cat() const {
    takes_at_least(1);
    require(node_->dims.size() == 1 && is_dimension(node_->dims[0]), "dims must hold one dimension of the result");
    const int dim = node_->dims[0];
    sym::Expr total;
    for (int i = 0; i < input_count(); ++i) {
      keeps_dtype(i);
      require(input(i).rank() == result().rank(), "input ", i, " must have the result's rank");
      sym::Exprs sizes = input(i).sizes;
      total = total + std::exchange(sizes[dim], result().sizes[dim]);
      require(sizes == result().sizes, "input ", i, " must have the result's other sizes");
    }
    require(total == result().sizes[dim], "the parts add up to ", total);
  }

  void reduce() const {
    takes(1);
    keeps_dtype(0);
    require(is_combiner(node_->op), "the op must be add, mul, min or max");
    computes_in(result().dtype);
    require(std::ranges::adjacent_find(node_->dims, std::greater_equal()) == node_->dims.end(), "dims must ascend");
    require(input(0).rank() == result().rank(), "the input must have the result's rank");
    sym::Exprs sizes = input(0).sizes;
    for (const int dim : node_->dims) {
      require(is_dimension(dim), "there is no dimension ", dim);
      sizes[dim] = 1;
    }
    require(sizes == result().sizes, "the result must have the input's sizes, with one at dims");
  }

  void matmul() const {
    require(input_count() == 2 || input_count() == 3, "the number of inputs must be 2 or 3");
    require(result().dtype == c10::kFloat || result().dtype == c10::kDouble, "the result must be f32 or f64");
    for (int i = 0; i < input_count(); ++i) keeps_dtype(i);
    const int rank = result().rank();
    require(rank >= 2 && input(0).rank() == rank, "the factors must have the result's rank, of 2 or more");
    sym::Exprs left = result().sizes;
    sym::Exprs right = result().sizes;
    left[rank - 1] = right[rank - 2] = input(0).sizes.back();
    require(input(0).sizes == left && input(1).sizes == right, "the sizes of the factors must fit the result");
    require(input_count() == 2 || broadcasts(input(2).sizes, result().sizes), "input 2 must broadcast to the result");
  }

  void attention() const {
    verify_attention(*graph_, *node_);
    map(input(0), 1, input_count());
  }

  void condition() const {
    takes(1);
    require(input(0).dtype == c10::kBool, "the condition must be bool");
  }

  int position_;
};

void require_of(ValueId value, bool holds, const char* rule) {
  if (!holds) throw Error(c10::str(kInvalidGraph, "%", value, " ", rule));
}

void verify_ends(const Graph& graph) {
  const auto is_defined = [&](ValueId value) { return value >= 0 && value < graph.value_count(); };
  for (const ValueId output : graph.outputs) require_of(output, is_defined(output), "is returned, but not defined");
  std::unordered_set<ValueId> written;
  for (const auto& [input, value] : graph.writes) {
    require_of(input, is_defined(input) && graph.definition(input) == nullptr, "is written, but is not an input");
    require_of(input, written.insert(input).second, "is written twice");
    require_of(input, is_defined(value) && graph.type(value) == graph.type(input), "is written with another type");
  }
}

}  // namespace

void verify(const Graph& graph) {
  for (const ValueId input : graph.inputs()) {
    require_of(input, is_well_formed(graph.type(input)), "has bad sizes or strides");
  }
  for (int position = 0; position < std::ssize(graph.nodes()); ++position) {
    with_context([&] { NodeVerifier(graph, position).verify(); }, kInvalidGraph, "node ", position, ": ");
  }
  verify_ends(graph);
}

}  // namespace fusee::graph

#include "schedule/split_scatters.h"

#include <algorithm>
#include <cmath>

#include "graph/rewriter.h"
#include "schedule/split_reductions.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

constexpr int64_t kParts = 16;
constexpr int64_t kMinScattered = 1 << 15;
/// With this many independent elements, threads share those instead.
constexpr int64_t kEnoughIndependent = 32;

bool keeps_special_values(const graph::Graph& graph, const Node& scatter) {
  if (!c10::isFloatingType(graph.type(scatter.result()).dtype)) return true;
  // A later part may overflow, where eager's product has long been zero.
  if (scatter.op == scalar::Op::Mul) return false;
  const Node* base = graph.definition(scatter.inputs[0]);
  if (base == nullptr || base->kind != Kind::Constant) return false;
  const double number = base->constant.toScalar().toDouble();
  return number != 0 || !std::signbit(number);
}

/// The longest dimension of the source whose iterations may meet, if it is worth cutting.
std::optional<int> dim_to_cut(const graph::Graph& graph, const Node& node) {
  if (node.kind != Kind::Scatter || node.op == scalar::Op::Cast) return std::nullopt;
  if (!keeps_special_values(graph, node)) return std::nullopt;
  const Type& source = graph.type(node.inputs[1]);
  const int64_t scattered = source.numel().estimate();
  if (scattered < kMinScattered || 2 * kParts * graph.type(node.result()).numel().estimate() > scattered)
    return std::nullopt;
  int64_t independent = 1;
  std::optional<int> longest;
  for (int dim = 0; dim < source.rank(); ++dim) {
    if (is_independent(graph, node, dim)) {
      independent *= source.sizes[dim].estimate();
    } else if (!longest || source.sizes[dim].estimate() > source.sizes[*longest].estimate()) {
      longest = dim;
    }
  }
  const bool is_long = longest && source.sizes[*longest].estimate() >= kParts * kParts;
  return is_long && independent < kEnoughIndependent ? longest : std::nullopt;
}

sym::Exprs with_parts(sym::Exprs sizes, const sym::Expr& parts) {
  sizes.insert(sizes.begin(), parts);
  return sizes;
}

class ScatterSplitter {
 public:
  ScatterSplitter(graph::Graph& graph, const Node& scatter, int dim)
      : graph_(graph), scatter_(scatter), dim_(dim), whole_(graph.type(scatter.inputs[1]).sizes) {
    sym::Exprs part = whole_;
    part[dim] = sym::ceil_div(whole_[dim], kParts);
    sizes_ = with_parts(part, kParts);
    const sym::Exprs at = graph::axes(sizes_);
    part_ = at.front();
    old_axes_.assign(at.begin() + 1, at.end());
    old_axes_[dim] = old_axes_[dim] + part_ * part[dim];
  }

  ValueId split() {
    const Type base = graph_.type(scatter_.inputs[0]);
    const c10::IValue identity = identity_of(scatter_.op, base.dtype);
    const Type partials = Type::contiguous(base.dtype, with_parts(base.sizes, kParts));
    Node scatter = scatter_;
    scatter.inputs[0] = add({.kind = Kind::Constant, .constant = identity}, partials);
    scatter.inputs[1] = in_parts(scatter.inputs[1], identity);
    for (ValueId& index : std::span(scatter.inputs).subspan(2)) index = in_parts(index, 0);
    for (sym::Expr& coordinate : scatter.map) coordinate = in_new_symbols(coordinate);
    scatter.map.insert(scatter.map.begin(), part_);

    const ValueId total =
        add({.kind = Kind::Reduce, .op = scatter_.op, .inputs = {add(scatter, partials)}, .dims = {0}},
            Type::contiguous(base.dtype, with_parts(base.sizes, 1)));
    const ValueId shaped = add({.kind = Kind::Remap, .inputs = {total}, .map = with_parts(graph::axes(base.sizes), 0)},
                               Type::contiguous(base.dtype, base.sizes));
    return add({.op = scatter_.op, .inputs = {scatter_.inputs[0], shaped}}, base);
  }

 private:
  ValueId add(Node node, Type type) {
    node.source = scatter_.source;
    return graph_.add(std::move(node), std::move(type));
  }

  /// A value that broadcasts to the source, with `fill` past the end of the last part.
  ValueId in_parts(ValueId value, const c10::IValue& fill) {
    const Type type = graph_.type(value);
    sym::Exprs map(old_axes_.end() - type.rank(), old_axes_.end());
    for (int dim = 0; dim < type.rank(); ++dim) {
      if (type.sizes[dim] == 1) map[dim] = 0;
    }
    return add({.kind = Kind::Pad, .inputs = {value}, .map = std::move(map), .constant = fill},
               Type::contiguous(type.dtype, sizes_));
  }

  sym::Expr in_new_symbols(const sym::Expr& coordinate) const {
    sym::Exprs symbols = old_axes_;
    symbols[dim_] = sym::min(symbols[dim_], whole_[dim_] - 1);
    return coordinate.rewrite([&](const sym::Atom& atom) -> std::optional<sym::Expr> {
      if (atom.id < 0) return std::nullopt;
      if (atom.id < std::ssize(symbols)) return symbols[atom.id];
      return atom.extent != 0 ? sym::Expr::index(atom.id + 1, atom.extent)
                              : sym::Expr::symbol(atom.id + 1, atom.bounds);
    });
  }

  graph::Graph& graph_;
  const Node& scatter_;
  int dim_;
  sym::Exprs whole_;
  sym::Exprs sizes_;
  sym::Expr part_;
  /// Over the new axes.
  sym::Exprs old_axes_;
};

}  // namespace

bool is_independent(const graph::Graph& graph, const Node& scatter, int dim) {
  const sym::Expr axis = sym::Expr::index(dim, graph.type(scatter.inputs[1]).sizes[dim]);
  return std::ranges::any_of(scatter.map, [&](const sym::Expr& coordinate) {
    const int64_t stride = coordinate.stride(dim).value_or(0);
    return stride != 0 && (coordinate - axis * stride).is_uniform();
  });
}

graph::Graph split_scatters(graph::Graph graph) {
  if (std::ranges::none_of(graph.nodes(), [&](const Node& node) { return dim_to_cut(graph, node).has_value(); }))
    return graph;
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    Node translated = rewriter.translate(node);
    if (const std::optional<int> dim = dim_to_cut(graph, node)) {
      rewriter.replace(node.result(), ScatterSplitter(rewriter.graph(), translated, *dim).split());
    } else {
      rewriter.keep(std::move(translated));
    }
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::schedule

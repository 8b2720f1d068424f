#include "ops/movement.h"

#include <algorithm>
#include <ranges>

#include "graph/layout.h"
#include "ops/broadcast.h"
#include "ops/number.h"
#include "sym/algebra.h"

namespace fusee::ops {
namespace {

using graph::Kind;
using graph::Type;

graph::Node mapping(Kind kind, std::vector<graph::ValueId> inputs, Exprs map) {
  graph::Node node;
  node.kind = kind;
  node.inputs = std::move(inputs);
  node.map = std::move(map);
  return node;
}

/// Adds a node that reads x through its map.
Value add_read(Value x, graph::Node node, Exprs sizes) {
  Type type = type_following(x.type(), std::move(sizes), node.map);
  if (type.numel() == 0) return full(x.graph(), std::move(type), 0);
  decline_unless(!x.is_empty());
  return {x.graph(), x.graph().add(std::move(node), std::move(type))};
}

/// Gives `node` the map of a selection from x, and the index tensors that the map names.
void select_from(Value x, const Selection& selection, graph::Node& node) {
  int symbol = static_cast<int>(selection.sizes.size());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (const Value* index = std::get_if<Value>(&selection.at[dim])) {
      node.map.push_back(Expr::index(symbol++, x.size(dim)));
      node.inputs.push_back(conform(*index, selection.sizes).id());
    } else {
      node.map.push_back(std::get<Expr>(selection.at[dim]));
    }
  }
}

/// `type` made dense. Dimensions of size one keep their strides, so that a dense type stays as it is.
Type without_gaps(const Type& type) {
  Type dense = Type::dense(type.dtype, type.sizes, type.order());
  for (int dim = 0; dim < type.rank(); ++dim) {
    if (type.sizes[dim] == 1) dense.strides[dim] = type.strides[dim];
  }
  return dense;
}

/// The map of a reshape. Each run of dimensions that keeps its elements to itself is split or merged on its own, which
/// spares the simplifier divisions by symbolic sizes.
Exprs reshaping(std::span<const Expr> from, std::span<const Expr> to, std::span<const Expr> at) {
  for (size_t rest = 1; rest < from.size(); ++rest) {
    const Expr count = sym::product(from.first(rest));
    for (size_t cut = 0; cut <= to.size(); ++cut) {
      if (sym::product(to.first(cut)) != count) continue;
      Exprs map = unflatten(flatten(at.first(cut), to.first(cut)), from.first(rest));
      const Exprs others = reshaping(from.subspan(rest), to.subspan(cut), at.subspan(cut));
      map.insert(map.end(), others.begin(), others.end());
      return map;
    }
  }
  return unflatten(flatten(at, to), from);
}

}  // namespace

Value remap(Value x, Exprs sizes, Exprs map) {
  if (sizes == x.sizes() && map == axes(sizes)) return x;
  return add_read(x, mapping(Kind::Remap, {x.id()}, std::move(map)), std::move(sizes));
}

Value pad(Value x, Exprs sizes, Exprs map, Value fill) {
  if (x.is_empty()) return full(x.graph(), Type::contiguous(x.dtype(), std::move(sizes)), fill);
  if (std::ranges::equal(map, x.sizes(), sym::is_within)) return remap(x, std::move(sizes), std::move(map));
  if (!fill.number().is_constant()) {
    const Value inside = full(x.graph(), Type::contiguous(c10::kBool, x.sizes()), true);
    return where(pad(inside, sizes, map, false), pad(x, sizes, map, 0), fill);
  }
  graph::Node node = mapping(Kind::Pad, {x.id()}, std::move(map));
  node.constant = to_ivalue(convert(number_of(fill.number().number()), x.dtype()));
  return add_read(x, std::move(node), std::move(sizes));
}

Value view(Value x, Exprs sizes, Expr offset) {
  graph::Node node = mapping(Kind::View, {x.id()}, {});
  node.offset = std::move(offset);
  return {x.graph(), x.graph().add(std::move(node), Type::contiguous(x.dtype(), std::move(sizes)))};
}

Value cat(std::span<const Value> parts, int64_t dim) {
  Value first = *std::ranges::find_if_not(parts, &Value::is_empty);
  graph::Node node;
  node.kind = Kind::Cat;
  node.dims = {first.wrap(dim)};
  Exprs sizes = first.sizes();
  Expr length;
  for (const Value& part : parts) {
    if (part.is_empty()) continue;
    sizes[first.wrap(dim)] = part.size(dim);
    node.inputs.push_back(respell(part, sizes).id());
    length = length + part.size(dim);
  }
  if (node.inputs.size() == 1) return first;
  sizes[first.wrap(dim)] = length;
  return {first.graph(), first.graph().add(std::move(node), Type::dense(first.dtype(), sizes, first.type().order()))};
}

Value iota(graph::Graph& graph, Exprs sizes, const Expr& position) {
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    if (!position.depends_on(dim) && sizes[dim] != 0) sizes[dim] = 1;
  }
  Type type = Type::contiguous(c10::kLong, std::move(sizes));
  if (position.is_constant() || type.numel() == 0) return full(graph, std::move(type), position.offset());
  return {graph, graph.add(mapping(Kind::Iota, {}, {position}), std::move(type))};
}

Value coordinate(Value x, int64_t dim) { return iota(x.graph(), x.sizes(), Expr::index(x.wrap(dim), x.size(dim))); }

Value expand(Value x, const Exprs& sizes) {
  x = conform(x, sizes);
  Exprs map = axes(sizes);
  map.erase(map.begin(), map.end() - x.rank());
  for (int dim = 0; dim < x.rank(); ++dim) {
    if (x.size(dim) == 1) map[dim] = 0;
  }
  return remap(x, sizes, std::move(map));
}

Value reshape(Value x, const Exprs& sizes) {
  decline_unless(x.numel() == sym::product(sizes) || Scalar(x.graph(), x.numel()) == sym::product(sizes));
  if (x.is_empty()) return full(x.graph(), Type::contiguous(x.dtype(), sizes), 0);
  return remap(x, sizes, reshaping(x.sizes(), sizes, axes(sizes)));
}

Value unsqueeze(Value x, int64_t dim) {
  if (dim < 0) dim += x.rank() + 1;
  Exprs sizes = x.sizes();
  sizes.insert(sizes.begin() + dim, 1);
  Exprs map = axes(sizes);
  map.erase(map.begin() + dim);
  return remap(x, std::move(sizes), std::move(map));
}

Value squeeze(Value x, std::span<const int> dims) {
  Exprs sizes = x.sizes();
  for (const int dim : std::views::reverse(dims)) sizes.erase(sizes.begin() + dim);
  Exprs map = axes(sizes);
  for (const int dim : dims) map.insert(map.begin() + dim, 0);
  return remap(x, std::move(sizes), std::move(map));
}

Value transpose(Value x, int64_t a, int64_t b) {
  if (x.wrap(a) == x.wrap(b)) return x;
  Exprs sizes = x.sizes();
  std::swap(sizes[x.wrap(a)], sizes[x.wrap(b)]);
  Exprs map = axes(sizes);
  std::swap(map[x.wrap(a)], map[x.wrap(b)]);
  return remap(x, std::move(sizes), std::move(map));
}

Value narrow(Value x, int64_t dim, const Expr& start, const Expr& length) {
  Exprs sizes = x.sizes();
  sizes[x.wrap(dim)] = length;
  Exprs map = axes(sizes);
  map[x.wrap(dim)] = map[x.wrap(dim)] + start;
  return remap(x, std::move(sizes), std::move(map));
}

Value along(Value x, int dim, int rank) {
  Exprs sizes(rank, 1);
  sizes[dim] = x.numel();
  return reshape(x, sizes);
}

Value with_a_dim(Value x) { return x.rank() == 0 ? unsqueeze(x, 0) : x; }

Expr flatten(std::span<const Expr> position, std::span<const Expr> sizes) {
  Expr flat;
  for (size_t dim = 0; dim < sizes.size(); ++dim) flat = flat * sizes[dim] + position[dim];
  return flat;
}

Exprs unflatten(const Expr& flat, std::span<const Expr> sizes) {
  Exprs position;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const Expr above = sym::floor_div(flat, sym::product(sizes.subspan(dim + 1)));
    position.push_back(dim == 0 ? above : sym::mod(above, sizes[dim]));
  }
  return position;
}

Value gather(Value x, const Selection& selection) {
  graph::Node node = mapping(Kind::Remap, {x.id()}, {});
  select_from(x, selection, node);
  return add_read(x, std::move(node), selection.sizes);
}

Value scatter(Value base, const Selection& selection, Value source, Op op) {
  if (sym::product(selection.sizes) == 0) return base;
  decline_unless(!base.is_empty() && (op == Op::Cast || !base.is_half()));
  // The base may be a view, or repeat elements. Where it is neither, the copy is simplified away.
  const Value target = copy_as(base, without_gaps(base.type()));
  graph::Node node = mapping(Kind::Scatter, {target.id(), expand(source.to(base.dtype()), selection.sizes).id()}, {});
  node.op = op;
  select_from(base, selection, node);
  return {base.graph(), base.graph().add(std::move(node), target.type())};
}

}  // namespace fusee::ops

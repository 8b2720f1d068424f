#include "passes/choose_layouts.h"

#include <algorithm>

#include "graph/layout.h"
#include "graph/rewriter.h"
#include "passes/exposure.h"
#include "sym/algebra.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::kNone;
using graph::Node;
using graph::Type;
using graph::ValueId;

std::vector<int> order_of_long_dims(const Type& type) {
  std::vector<int> order = type.order();
  std::erase_if(order, [&](int dim) { return type.sizes[dim] == 1; });
  return order;
}

/// The image under a product's right operand, if that slides a window along it. The lanes need its rows as they are.
std::optional<ValueId> image_read_by_rows(const Graph& graph, const Node& node) {
  const Node* windows = node.kind == Kind::Matmul ? graph.definition(node.inputs[1]) : nullptr;
  if (windows == nullptr || windows->kind != Kind::Remap) return std::nullopt;
  const int depth_axis = graph.type(node.result()).rank() - 2;
  const bool slides = std::ranges::any_of(windows->map, [&](const sym::Expr& coordinate) {
    return coordinate.depends_on(depth_axis) && coordinate.depends_on(depth_axis + 1);
  });
  return slides ? std::optional(windows->inputs[0]) : std::nullopt;
}

bool is_convolving_product(const Node& node) {
  return node.kind == Kind::Matmul && node.source && node.source->op.starts_with("aten::convolution");
}

bool remaps_product(const Graph& graph, const Node& node) {
  const Node* source = node.kind == Kind::Remap || node.kind == Kind::Pad ? graph.definition(node.inputs[0]) : nullptr;
  return source != nullptr && source->kind == Kind::Matmul;
}

bool has_channels_last(const Type& type) {
  return type.rank() > 2 && type.sizes[1] != 1 && type.strides[1] == 1 && order_of_long_dims(type).size() > 1;
}

/// As `type_following`, but it also tells apart the axes that are digits of one coordinate.
Type type_following_digits(const Type& source, const sym::Exprs& sizes, const sym::Exprs& map) {
  Type digits{.dtype = source.dtype};
  sym::Exprs terms;
  for (int dim = 0; dim < source.rank(); ++dim) {
    for (const sym::Term& term : map[dim].terms()) {
      terms.emplace_back(term);
      digits.sizes.push_back(source.sizes[dim]);
      digits.strides.push_back(source.strides[dim] * std::abs(term.coefficient));
    }
  }
  return graph::type_following(digits, sizes, terms);
}

class LayoutChooser {
 public:
  explicit LayoutChooser(const Graph& graph)
      : from_(graph),
        rewriter_(graph),
        exposures_(exposures(graph)),
        followers_(graph.value_count(), kNone),
        is_fixed_(graph.value_count()) {
    for (const Node& node : graph.nodes()) {
      if (const std::optional<ValueId> image = image_read_by_rows(graph, node)) is_fixed_[*image] = true;
    }
    // A backward pass gets what the forward pass saved in the layout of its products.
    if (std::ranges::none_of(graph.nodes(), is_convolving_product)) return;
    for (const ValueId input : graph.inputs()) {
      if (has_channels_last(graph.type(input))) followers_[input] = rewriter_[input];
    }
  }

  Graph run() && {
    for (const Node& node : from_.nodes()) {
      if (node.kind == Kind::View) follow_view(node);
      sees_strides(node) ? rewriter_.keep(rewriter_.translate(node)) : add(node);
    }
    return std::move(rewriter_).finish();
  }

 private:
  Graph& to() { return rewriter_.graph(); }

  void add(const Node& old) {
    Node node = old;
    for (ValueId& input : node.inputs)
      input = input != kNone && followers_[input] != kNone ? followers_[input] : rewriter_[input];
    const std::optional<Type> type = old.has_effect() ? std::nullopt : followed_type(old);
    if (!type) return rewriter_.keep(std::move(node));

    const ValueId value = old.result();
    const Type& declared = from_.type(value);
    if (order_of_long_dims(*type) == order_of_long_dims(declared)) {
      rewriter_.keep(std::move(node));
      followers_[value] = rewriter_[value];
      return;
    }
    const ValueId follower = followers_[value] = to().add(std::move(node), *type);
    const bool is_seen = exposures_[value] != Exposure::Elements;
    rewriter_.replace(value, is_seen ? to().add({.inputs = {follower}, .source = old.source}, declared) : follower);
  }

  /// The type that the node's result should have, if its main operand is a follower.
  std::optional<Type> followed_type(const Node& node) {
    const Type& declared = from_.type(node.result());
    if (is_fixed_[node.result()] || !declared.is_native() || declared.numel() == 0) return std::nullopt;
    if (node.kind == Kind::Remap || node.kind == Kind::Pad) {
      const ValueId source = node.inputs[0];
      const bool is_product = remaps_product(from_, node);
      if (!is_product && followers_[source] == kNone) return std::nullopt;
      const Type& lies = is_product ? from_.type(source) : to().type(followers_[source]);
      return type_following_digits(lies, declared.sizes, map_over_axes(node));
    }
    const ValueId main = main_operand(node);
    if (main == kNone) return std::nullopt;
    return Type::dense(declared.dtype, declared.sizes, to().type(main).order());
  }

  /// The first of the largest followers that the node reads without broadcasting.
  ValueId main_operand(const Node& node) {
    if (node.kind != Kind::Elementwise && node.kind != Kind::Reduce && node.kind != Kind::Cat) return kNone;
    const auto size = [&](ValueId input) {
      const Type& type = from_.type(input);
      const bool broadcasts = node.kind == Kind::Elementwise && type.sizes != from_.type(node.result()).sizes;
      return followers_[input] == kNone || broadcasts ? 0 : type.numel().estimate();
    };
    const ValueId largest = std::ranges::max(node.inputs, {}, size);
    return size(largest) > 0 ? followers_[largest] : kNone;
  }

  /// The node's map, with something in place of each index tensor that depends on the same axes.
  sym::Exprs map_over_axes(const Node& node) const {
    sym::Exprs symbols = graph::axes(from_.type(node.result()).sizes);
    const sym::Exprs axes = symbols;
    for (const ValueId indices : std::span(node.inputs).subspan(1)) {
      const Type& type = from_.type(indices);
      sym::Expr& sum = symbols.emplace_back();
      for (int dim = 0; dim < type.rank(); ++dim) {
        if (type.sizes[dim] != 1) sum = sum + axes.end()[dim - type.rank()];
      }
    }
    sym::Exprs map = node.map;
    for (sym::Expr& coordinate : map) coordinate = coordinate.substitute(symbols);
    return map;
  }

  /// Those who want only a view's elements read them from the base's follower, if that takes no division.
  void follow_view(const Node& view) {
    const ValueId follower = followers_[view.inputs[0]];
    const Type& base = from_.type(view.inputs[0]);
    const Type& seen = from_.type(view.result());
    if (follower == kNone || follower == rewriter_[view.inputs[0]]) return;
    if (seen.dtype != base.dtype || seen.numel() == 0 || !has_nested_strides(base)) return;
    sym::Exprs map = coordinates_of(view.offset + sym::dot(graph::axes(seen.sizes), seen.strides), base);
    if (!sym::is_affine(sym::dot(map, to().type(follower).strides))) return;
    Type type = graph::type_following(to().type(follower), seen.sizes, map);
    followers_[view.result()] = to().add(
        {.kind = Kind::Remap, .inputs = {follower}, .map = std::move(map), .source = view.source}, std::move(type));
  }

  const Graph& from_;
  graph::Rewriter rewriter_;
  std::vector<Exposure> exposures_;
  /// For each old value that follows a product's layout, the new value that has its elements in that layout.
  std::vector<ValueId> followers_;
  std::vector<bool> is_fixed_;
};

}  // namespace

Graph choose_layouts(Graph graph) {
  const auto sets_a_layout = [&](const Node& node) {
    return is_convolving_product(node) || remaps_product(graph, node);
  };
  if (std::ranges::none_of(graph.nodes(), sets_a_layout)) return graph;
  return LayoutChooser(graph).run();
}

}  // namespace fusee::passes

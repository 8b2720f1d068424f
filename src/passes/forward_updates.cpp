#include "passes/forward_updates.h"

#include <algorithm>

#include "graph/rewriter.h"

namespace fusee::passes {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

/// Keeps the pass linear on a buffer that is filled in many steps.
constexpr int kMaxUpdatesSkipped = 16;

/// Whether the addresses differ in their remainder by some stride, or lie in different ranges altogether.
bool are_apart(const sym::Expr& a, const sym::Expr& b, const sym::Exprs& strides) {
  const auto differ = [](const sym::Expr& x, const sym::Expr& y) {
    return x.bounds().hi < y.bounds().lo || y.bounds().hi < x.bounds().lo;
  };
  return differ(a, b) || std::ranges::any_of(strides, [&](const sym::Expr& stride) {
           return stride.bounds().lo > 1 && differ(sym::mod(a, stride), sym::mod(b, stride));
         });
}

/// A value with the same elements that does not depend on an Update; `value` itself if there is none.
ValueId source_of(graph::Graph& graph, ValueId value) {
  const Node* view = value == graph::kNone ? nullptr : graph.definition(value);
  if (view == nullptr || view->kind != Kind::View) return value;
  const Type& type = graph.type(value);
  const sym::Expr read = view->offset + sym::dot(graph::axes(type.sizes), type.strides);
  ValueId base = view->inputs[0];
  for (int skipped = 0; skipped < kMaxUpdatesSkipped; ++skipped) {
    const Node* update = graph.definition(base);
    // An input is written in place, so its old elements would have to be copied first.
    if (update == nullptr) return value;
    if (update->kind != Kind::Update) {
      if (skipped == 0) return value;
      Node older = *view;
      older.inputs = {base};
      return graph.add(std::move(older), type);
    }
    const Type& part = graph.type(update->inputs[1]);
    if (part.dtype != type.dtype) return value;
    const sym::Expr written = update->offset + sym::dot(graph::axes(part.sizes), update->map);
    if (part.sizes == type.sizes && written == read) return update->inputs[1];
    if (!are_apart(read, written, type.strides)) return value;
    base = update->inputs[0];
  }
  return value;
}

}  // namespace

graph::Graph forward_updates(graph::Graph graph) {
  if (std::ranges::count(graph.nodes(), Kind::Update, &Node::kind) == 0) return graph;
  graph::Rewriter rewriter(graph);
  for (const Node& old : graph.nodes()) {
    Node node = rewriter.translate(old);
    if (node.kind != Kind::Call) {
      for (ValueId& input : node.inputs) input = source_of(rewriter.graph(), input);
    }
    rewriter.keep(std::move(node));
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::passes

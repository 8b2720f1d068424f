#include "ops/attention.h"

#include "ops/broadcast.h"

namespace fusee::ops {
namespace {

/// The kernel keeps some rows of k and v on the stack.
constexpr int64_t kMaxHeadSize = 512;

Value attention_node(Op op, Value q, Value k, Value v, const Scoring& scoring) {
  graph::Graph& graph = q.graph();
  for (const Value& x : {q, k, v}) decline_unless(!x.is_empty() && Scalar(graph, x.size(-1)) <= kMaxHeadSize);
  const auto matrices = [&](const Expr& rows, const Expr& columns) {
    Exprs sizes = q.sizes();
    sizes.end()[-2] = rows;
    sizes.back() = columns;
    return sizes;
  };
  const Expr queries = q.size(-2);
  const Expr keys = k.size(-2);
  graph::Node node;
  node.kind = graph::Kind::Attention;
  node.op = op;
  node.inputs = {q.id(), respell(k, matrices(keys, q.size(-1))).id(), respell(v, matrices(keys, v.size(-1))).id()};
  for (const Value& x : {scoring.scale, scoring.bias, scoring.keep, scoring.fill})
    node.inputs.push_back(conform(x, matrices(queries, keys)).id());
  node.map = {scoring.is_causal ? sym::min(Expr::index(q.rank() - 2, queries), keys - 1) : keys - 1};
  node.constant = scoring.is_safe ? 0.0 : kNaN;
  const Exprs sizes = matrices(queries, op == Op::Log ? 1 : v.size(-1));
  return {graph, graph.add(std::move(node), graph::Type::contiguous(q.dtype(), sizes))};
}

}  // namespace

Scoring::Scoring(Value like)
    : scale(like.constant(1)),
      bias(like.constant(0)),
      keep(full(like.graph(), graph::Type::contiguous(c10::kBool, {}), true)),
      fill(bias) {}

Value attention(Value q, Value k, Value v, const Scoring& scoring) {
  return attention_node(Op::Cast, q, k, v, scoring);
}

Value attention_log_sum(Value q, Value k, const Scoring& scoring) { return attention_node(Op::Log, q, k, k, scoring); }

}  // namespace fusee::ops

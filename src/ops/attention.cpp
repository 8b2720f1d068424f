#include "ops/attention.h"

#include "graph/attention.h"
#include "ops/broadcast.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace fusee::ops {
namespace {

/// The kernels keep some rows of k and v on the stack.
constexpr int64_t kMaxHeadSize = 512;
constexpr int64_t kMaxGradientHeadSize = 256;

/// The sizes of x, with others for its rows and columns.
Exprs matrices(Value x, const Expr& rows, const Expr& columns) {
  Exprs sizes = x.sizes();
  sizes.end()[-2] = rows;
  sizes.back() = columns;
  return sizes;
}

/// The node that all parts start from. `after` are the inputs of a gradient.
graph::Node attention_node(Value q, Value k, Value v, const Scoring& scoring, const Values& after = {}) {
  const int64_t longest_row = after.empty() ? kMaxHeadSize : kMaxGradientHeadSize;
  for (const Value& x : {q, k, v}) decline_unless(!x.is_empty() && Scalar(q.graph(), x.size(-1)) <= longest_row);
  const Expr queries = q.size(-2);
  const Expr keys = k.size(-2);
  Exprs key_sizes = matrices(q, keys, q.size(-1));
  if (!after.empty() && q.rank() > 2) key_sizes.end()[-3] = k.size(-3);
  k = respell(k, key_sizes);

  graph::Node node;
  node.kind = graph::Kind::Attention;
  node.inputs = {q.id(), k.id(), respell(v, matrices(k, keys, v.size(-1))).id()};
  for (const Value& x : {scoring.scale, scoring.bias, scoring.keep, scoring.fill})
    node.inputs.push_back(conform(x, matrices(q, queries, keys)).id());
  for (const Value& x : after) node.inputs.push_back(x.id());
  for (const Value& x : scoring.offsets) node.inputs.push_back(respell(x, scoring.offsets.front().sizes()).id());
  node.map = {scoring.is_causal ? sym::min(Expr::index(q.rank() - 2, queries), keys - 1) : keys - 1};
  node.constant = scoring.is_safe ? 0.0 : kNaN;
  return node;
}

/// Joint parts have no epilogue that could put them in another order, so they are given the strides that are wanted.
Value add_part(Value q, graph::Node node, Exprs sizes, const graph::Type& wanted) {
  graph::Type type = graph::Type::dense(q.dtype(), std::move(sizes), wanted.order());
  if (type.sizes == wanted.sizes) type.strides = wanted.strides;
  return {q.graph(), q.graph().add(std::move(node), std::move(type))};
}

}  // namespace

Scoring::Scoring(Value like)
    : scale(like.constant(1)),
      bias(like.constant(0)),
      keep(full(like.graph(), graph::Type::contiguous(c10::kBool, {}), true)),
      fill(bias) {}

Value attention(Value q, Value k, Value v, const Scoring& scoring) {
  graph::Node node = attention_node(q, k, v, scoring);
  graph::Type type = graph::Type::contiguous(q.dtype(), matrices(q, q.size(-2), v.size(-1)));
  return {q.graph(), q.graph().add(std::move(node), std::move(type))};
}

Values attention_and_log_sum(const Site& site, Value q, Value k, Value v, const Scoring& scoring) {
  graph::Node node = attention_node(q, k, v, scoring);
  Exprs sizes = matrices(q, q.size(-2), v.size(-1));
  const Value result = add_part(q, node, sizes, site.result(0));
  node.op = Op::Log;
  sizes.pop_back();
  return {result, add_part(q, std::move(node), std::move(sizes), site.result(1))};
}

AttentionSeed::AttentionSeed(Value of_result, Value result, Value saved_log_sum)
    : gradient(of_result), log_sum(saved_log_sum), delta(sum(gradient * result, dims_of(result, -1))) {}

Values attention_gradients(const Site& site, Value q, Value k, Value v, const Scoring& scoring,
                           const AttentionSeed& seed) {
  const Exprs column = matrices(q, q.size(-2), 1);
  graph::Node node = attention_node(q, k, v, scoring,
                                    {respell(seed.gradient, matrices(q, q.size(-2), v.size(-1))),
                                     respell(unsqueeze(seed.log_sum, -1), column), respell(seed.delta, column)});
  Values gradients;
  for (const int input : {graph::kQueries, graph::kKeys, graph::kValues}) {
    node.dims = {input};
    gradients.push_back(add_part(q, node, q.graph().type(node.inputs[input]).sizes, site.result(input)));
  }
  return gradients;
}

}  // namespace fusee::ops

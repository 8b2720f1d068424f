#include "passes/match_attention.h"

#include <algorithm>
#include <unordered_map>

#include "graph/rewriter.h"
#include "ops/attention.h"
#include "ops/movement.h"
#include "passes/exposure.h"
#include "passes/simplify.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;
using ops::Value;
using scalar::Op;

/// The search tries each operand of each step.
constexpr int kMaxScoreSteps = 8;

/// A node on the way from the first product to the softmax, and which of its inputs carries the scores.
struct ScoreStep {
  const Node* node;
  size_t operand;
};

struct WrittenAttention {
  const Node* product = nullptr;
  std::vector<ScoreStep> steps;
  /// What the softmax reads.
  ValueId scores = graph::kNone;
  bool is_safe = false;
};

bool has_flat_addresses(const Type& type) {
  const sym::Exprs at = graph::axes(type.sizes);
  return sym::dot(at, type.strides) == ops::flatten(at, type.sizes);
}

/// Follows the left operand of a product back to another product.
class AttentionMatcher {
 public:
  AttentionMatcher(const Graph& graph, const std::vector<int>& uses) : graph_(graph), uses_(uses) {}

  std::optional<WrittenAttention> match(const Node& second) && {
    ValueId weights = second.inputs[0];
    for (; is_regrouping(weights); weights = inside_.back()->inputs[0]) inside_.push_back(graph_.definition(weights));
    if (second.inputs.size() > 2 || !match_softmax(weights) || !match_scores(found_.scores, kMaxScoreSteps))
      return std::nullopt;
    std::unordered_map<ValueId, int> uses_inside{{second.inputs[0], 1}};
    for (const Node* node : inside_) {
      for (const ValueId input : node->inputs) ++uses_inside[input];
    }
    const auto is_private = [&](const Node* node) { return uses_[node->result()] == uses_inside[node->result()]; };
    return std::ranges::all_of(inside_, is_private) ? std::optional(std::move(found_)) : std::nullopt;
  }

 private:
  /// The node of `value` if it is such a one, which then counts as part of the pattern.
  const Node* take(ValueId value, Op op, Kind kind = Kind::Elementwise) {
    const Node* node = graph_.definition(value);
    return node != nullptr && node->kind == kind && node->op == op ? inside_.emplace_back(node) : nullptr;
  }

  bool take_row_reduction(ValueId value, Op op, ValueId of) {
    const Node* node = take(value, op, Kind::Reduce);
    return node != nullptr && node->inputs[0] == of && node->dims == std::vector{graph_.type(of).rank() - 1};
  }

  bool is_number(ValueId value, double number) const {
    const Node* node = graph_.definition(value);
    return node != nullptr && node->kind == Kind::Constant && node->constant.toScalar().toDouble() == number;
  }

  /// Whether it is the matrices of its input in their order, in a batch of any shape.
  bool is_regrouping(ValueId value) const {
    const Node* node = graph_.definition(value);
    if (node == nullptr || node->inputs.size() != 1) return false;
    const Type& from = graph_.type(node->inputs[0]);
    const Type& to = graph_.type(value);
    if (from.dtype != to.dtype || from.device != to.device) return false;
    if (node->kind == Kind::Elementwise) return node->op == Op::Cast && from.sizes == to.sizes;
    return node->kind == Kind::View && node->offset == 0 && from.rank() >= 2 && to.rank() >= 2 &&
           std::equal(from.sizes.end() - 2, from.sizes.end(), to.sizes.end() - 2) && from.numel() == to.numel() &&
           has_flat_addresses(from) && has_flat_addresses(to);
  }

  /// What `weights` is the normalised form of, or kNone.
  ValueId take_normalisation(ValueId weights) {
    const Node* quotient = take(weights, Op::Div);
    const Node* scaled = quotient != nullptr ? quotient : take(weights, Op::Mul);
    if (scaled == nullptr) return graph::kNone;
    if (quotient == nullptr) {
      quotient = take(scaled->inputs[1], Op::Div);
      if (quotient == nullptr || !is_number(quotient->inputs[0], 1)) return graph::kNone;
    }
    return take_row_reduction(quotient->inputs[1], Op::Add, scaled->inputs[0]) ? scaled->inputs[0] : graph::kNone;
  }

  bool match_softmax(ValueId weights) {
    const Node* safety = take(weights, Op::Select);
    const ValueId powers = take_normalisation(safety != nullptr ? safety->inputs[2] : weights);
    const Node* power = powers == graph::kNone ? nullptr : take(powers, Op::Exp);
    const Node* shifted = power == nullptr ? nullptr : take(power->inputs[0], Op::Sub);
    if (shifted == nullptr || !take_row_reduction(shifted->inputs[1], Op::Max, shifted->inputs[0])) return false;
    found_.scores = shifted->inputs[0];
    found_.is_safe = safety != nullptr;
    if (graph_.type(found_.scores).sizes != graph_.type(weights).sizes) return false;
    if (safety == nullptr) return true;
    const Node* test = take(safety->inputs[0], Op::Eq);
    return test != nullptr && test->inputs[0] == shifted->inputs[1] && is_number(test->inputs[1], -ops::kInfinity) &&
           is_number(safety->inputs[1], 0);
  }

  /// The inputs through which the scores may come to a node.
  std::vector<size_t> carriers(const Node& node) const {
    if (is_regrouping(node.result())) return {0};
    if (node.kind != Kind::Elementwise) return {};
    switch (node.op) {
      case Op::Add:
      case Op::Mul: return {0, 1};
      case Op::Sub:
      case Op::Div: return {0};
      case Op::Select: return {1, 2};
      default: return {};
    }
  }

  bool match_scores(ValueId value, int steps_left) {
    const Node* node = graph_.definition(value);
    // The softmax reads its input twice.
    if (node == nullptr || steps_left == 0 || (value != found_.scores && uses_[value] != 1)) return false;
    if (node->kind == Kind::Matmul) {
      found_.product = inside_.emplace_back(node);
      return true;
    }
    return std::ranges::any_of(carriers(*node), [&](size_t operand) {
      const ValueId input = node->inputs[operand];
      const bool is_broadcast = node->kind != Kind::View && graph_.type(input).sizes != graph_.type(value).sizes;
      if (is_broadcast || !match_scores(input, steps_left - 1)) return false;
      found_.steps.push_back({inside_.emplace_back(node), operand});
      return true;
    });
  }

  const Graph& graph_;
  const std::vector<int>& uses_;
  std::vector<const Node*> inside_;
  WrittenAttention found_;
};

/// Builds the node, with the batch in the shape that the softmax saw: that is the shape of the masks.
class AttentionWriter {
 public:
  AttentionWriter(const Graph& from, graph::Rewriter& rewriter, const WrittenAttention& found)
      : from_(from), rewriter_(rewriter), found_(found), sizes_(from.type(found.scores).sizes) {}

  ValueId write(const Node& second) const {
    const Node& first = *found_.product;
    const Value q = regrouped(input(first, 0));
    ops::Scoring scoring(q);
    scoring.is_safe = found_.is_safe;
    if (first.inputs.size() > 2) scoring.bias = operand(first, 2);
    for (const ScoreStep& step : found_.steps) fold(step, scoring);
    const Value k = transpose(regrouped(input(first, 1)), -1, -2);
    const Type& type = from_.type(second.result());
    return copy_as(reshape(attention(q, k, regrouped(input(second, 1)), scoring), type.sizes), type).id();
  }

 private:
  Value input(const Node& node, size_t index) const { return {rewriter_.graph(), rewriter_[node.inputs[index]]}; }

  Value regrouped(Value matrices) const {
    sym::Exprs sizes = sizes_;
    sizes.end()[-2] = matrices.size(-2);
    sizes.back() = matrices.size(-1);
    return reshape(matrices, sizes);
  }

  Value operand(const Node& node, size_t index) const {
    Value x = input(node, index);
    const sym::Exprs& sizes = from_.type(node.result()).sizes;
    if (sizes == sizes_) return x;
    return x.numel() == 1 ? reshape(x, {}) : regrouped(expand(x, sizes));
  }

  void fold(const ScoreStep& step, ops::Scoring& scoring) const {
    const Node& node = *step.node;
    if (node.inputs.size() == 1) return;
    if (node.op == Op::Select) {
      const Value keep = step.operand == 1 ? operand(node, 0) : ~operand(node, 0);
      const Value fill = operand(node, 3 - step.operand);
      scoring.fill = is_constant(scoring.keep) ? fill : where(keep, scoring.fill, fill);
      scoring.keep = scoring.keep & keep;
      return;
    }
    const Value other = operand(node, 1 - step.operand);
    const bool scales = node.op == Op::Mul || node.op == Op::Div;
    if (scales) scoring.scale = ops::apply(node.op, {scoring.scale, other});
    if (!is_constant(scoring.keep)) scoring.fill = ops::apply(node.op, {scoring.fill, other});
    // A bias of zero is not scaled: times an infinite factor, it would be NaN.
    if (!scales || !is_zero(scoring.bias)) scoring.bias = ops::apply(node.op, {scoring.bias, other});
  }

  static bool is_constant(Value x) {
    const Node* node = x.graph().definition(x.id());
    return node != nullptr && node->kind == Kind::Constant;
  }
  static bool is_zero(Value x) {
    return is_constant(x) && x.graph().definition(x.id())->constant.toScalar().toDouble() == 0;
  }

  const Graph& from_;
  graph::Rewriter& rewriter_;
  const WrittenAttention& found_;
  const sym::Exprs& sizes_;
};

}  // namespace

Graph match_attention(Graph graph) {
  const std::vector<int> uses = count_uses(graph);
  std::unordered_map<const Node*, WrittenAttention> matches;
  for (const Node& node : graph.nodes()) {
    if (node.kind != Kind::Matmul) continue;
    if (auto found = AttentionMatcher(graph, uses).match(node)) matches.emplace(&node, std::move(*found));
  }
  if (matches.empty()) return graph;

  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    rewriter.keep(rewriter.translate(node));
    const auto match = matches.find(&node);
    if (match == matches.end()) continue;
    try {
      rewriter.replace(node.result(), AttentionWriter(graph, rewriter, match->second).write(node));
    } catch (const ops::Declined&) {
      continue;
    }
  }
  return simplify(std::move(rewriter).finish());
}

}  // namespace fusee::passes

#include "passes/fold_constants.h"

#include <algorithm>
#include <ranges>

#include "graph/rewriter.h"
#include "passes/exposure.h"
#include "passes/pack_weights.h"
#include "sym/algebra.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::kNone;
using graph::Node;
using graph::Type;
using graph::ValueId;

/// In vector instructions for each element. What takes more is stored, however large it is.
constexpr int kMaxInlinedCost = 16;

auto present(const std::vector<ValueId>& values) {
  return std::views::filter(values, [](ValueId value) { return value != kNone; });
}

bool gives_any(const Node& node, const std::vector<bool>& values) {
  return std::ranges::any_of(present(node.results), [&](ValueId result) { return values[result]; });
}

bool has_parameters(const sym::Expr& expr) {
  bool found = false;
  expr.for_each_atom([&](const sym::Atom& atom) { found = found || atom.kind == sym::Atom::Kind::Parameter; });
  return found;
}

/// Whether its results depend on its operands alone, and are all that comes of it.
bool is_repeatable(const Node& node) {
  if (node.kind != Kind::Call) {
    return !node.has_effect() && node.kind != Kind::Number && !has_parameters(node.offset) &&
           std::ranges::none_of(node.map, has_parameters);
  }
  const graph::Call& call = *node.call;
  return call.op.operator_name().getNamespace() == "aten" && !call.op.hasTag(at::Tag::nondeterministic_seeded) &&
         !present(node.inputs).empty() && call.answers.empty() && call.bindings.empty() && !call.has_guessed_sizes &&
         std::ranges::all_of(call.arguments, [](const graph::Argument& each) { return each.numbers.empty(); });
}

bool can_be_literal(const Type& type) { return type.is_constant() && type.device.is_cpu(); }

bool only_moves(const Node& node) {
  return node.kind == Kind::View || (node.kind == Kind::Remap && node.inputs.size() == 1);
}

bool is_check(const Node& node) { return node.kind == Kind::Require || node.kind == Kind::Guard; }

/// What a reader wants of a constant. Each level includes those before it.
enum class Need : uint8_t {
  Nothing,
  Elements,
  Addresses,  ///< Memory behind any views and maps, as a product's operands have.
  Tensor,     ///< Memory behind at most a view, for ATen or to look at.
};

Need need_of(const Graph& graph, const Node& reader, size_t operand) {
  if (reader.kind == Kind::Call || is_check(reader)) return Need::Tensor;
  // The kernel decodes it, and reads the codes faster than it would the floats.
  if (reader.kind == Kind::Matmul && operand == 1 && is_quantised(graph, reader.inputs[1])) return Need::Elements;
  return reader.kind == Kind::Matmul && operand < 2 ? Need::Addresses : Need::Elements;
}

class Folder {
 public:
  Folder(const Graph& graph, std::span<const int> frozen)
      : graph_(graph),
        is_constant_(find_constants(graph, frozen)),
        inlinings_(graph.value_count()),
        needs_(graph.value_count()),
        literals_(graph.value_count()) {}

  Graph run(const Evaluator& evaluate) && {
    for (const ValueId input : graph_.inputs()) {
      if (is_constant_[input]) inlinings_[input].bytes = bytes_of(input);
    }
    for (const Node& node : graph_.nodes()) {
      if (is_constant(node)) measure(node);
    }
    for (const ValueId value : leaving_values(graph_)) ask(value, Need::Elements);
    for (const Node& node : std::views::reverse(graph_.nodes())) choose(node);
    if (!folded_.empty()) compute(evaluate);
    return rewritten();
  }

 private:
  /// What it takes to read all of a constant, once what is worth storing has been stored.
  struct Inlining {
    int64_t bytes = 0;
    int cost = 0;
    bool is_worth_storing = false;
  };

  bool is_constant(const Node& node) const { return gives_any(node, is_constant_); }

  int64_t bytes_of(ValueId value) const {
    const Type& type = graph_.type(value);
    return type.numel().value() * static_cast<int64_t>(c10::elementSize(type.dtype));
  }

  static int own_cost(const Node& node) {
    if (only_moves(node) || node.kind == Kind::Constant || node.kind == Kind::Literal) return 0;
    if (node.kind == Kind::Elementwise) return info(node.op).cost;
    return node.kind == Kind::Iota || node.kind == Kind::Pad || node.kind == Kind::Cat ? 1 : kMaxInlinedCost + 1;
  }

  void measure(const Node& node) {
    Inlining inlined{.cost = own_cost(node)};
    for (const ValueId input : present(node.inputs)) {
      inlined.bytes += inlinings_[input].bytes;
      inlined.cost += inlinings_[input].cost;
    }
    const bool is_free = node.kind == Kind::View || (only_moves(node) && std::ranges::all_of(node.map, sym::is_affine));
    for (const ValueId result : present(node.results)) {
      const bool stores = !is_free && (inlined.cost > kMaxInlinedCost || 2 * inlined.bytes > bytes_of(result));
      inlinings_[result] = stores || node.kind == Kind::Literal ? Inlining{bytes_of(result), 0, stores} : inlined;
    }
  }

  void ask(ValueId value, Need need) {
    if (value != kNone) needs_[value] = std::max(needs_[value], need);
  }

  bool should_fold(const Node& node, ValueId value) const {
    if (needs_[value] == Need::Nothing || node.kind == Kind::Literal || node.kind == Kind::View) return false;
    if (needs_[value] == Need::Elements) return inlinings_[value].is_worth_storing;
    return needs_[value] != Need::Addresses || !only_moves(node);
  }

  /// Its readers have been seen.
  void choose(const Node& node) {
    if (!is_constant(node)) {
      for (size_t operand = 0; operand < node.inputs.size(); ++operand)
        ask(node.inputs[operand], need_of(graph_, node, operand));
      return;
    }
    for (const ValueId result : present(node.results)) {
      if (should_fold(node, result)) {
        folded_.push_back(result);
        continue;
      }
      for (const ValueId input : present(node.inputs)) ask(input, needs_[result]);
    }
  }

  std::vector<bool> ancestors_of_folded() const {
    std::vector<bool> is_ancestor(graph_.value_count());
    for (const ValueId value : folded_) is_ancestor[value] = true;
    for (const Node& node : std::views::reverse(graph_.nodes())) {
      if (!gives_any(node, is_ancestor)) continue;
      for (const ValueId input : present(node.inputs)) is_ancestor[input] = true;
    }
    return is_ancestor;
  }

  void compute(const Evaluator& evaluate) {
    const std::vector<bool> is_ancestor = ancestors_of_folded();
    graph::Rewriter part(graph_);
    part.graph() = {};  // It has only some of the inputs, and no scope.
    std::vector<int> positions;
    for (int position = 0; position < std::ssize(graph_.inputs()); ++position) {
      const ValueId input = graph_.inputs()[position];
      if (!is_ancestor[input]) continue;
      positions.push_back(position);
      part.replace(input, part.graph().add_input(graph_.type(input)));
    }
    for (const Node& node : graph_.nodes()) {
      if (gives_any(node, is_ancestor)) part.keep(part.translate(node));
    }
    for (const ValueId value : folded_) part.graph().outputs.push_back(part[value]);
    std::vector<at::Tensor> tensors = evaluate(part.graph(), positions);
    for (size_t i = 0; i < folded_.size(); ++i) literals_[folded_[i]] = std::move(tensors[i]);
  }

  bool always_passes(const Node& node) const {
    const at::Tensor* condition = is_check(node) ? &literals_[node.inputs[0]] : nullptr;
    if (condition == nullptr || !condition->defined() || !condition->is_non_overlapping_and_dense()) return false;
    return std::ranges::all_of(std::span(condition->const_data_ptr<bool>(), condition->numel()), std::identity());
  }

  Graph rewritten() const {
    graph::Rewriter rewriter(graph_);
    for (const Node& node : graph_.nodes()) {
      const auto stays = [&](ValueId result) {
        return needs_[result] != Need::Nothing && !literals_[result].defined();
      };
      if (is_constant(node) ? std::ranges::any_of(present(node.results), stays) : !always_passes(node))
        rewriter.keep(rewriter.translate(node));
      for (const ValueId result : present(node.results)) {
        if (!literals_[result].defined()) continue;
        const Node literal{.kind = Kind::Literal, .constant = literals_[result], .source = node.source};
        rewriter.replace(result, rewriter.graph().add(literal, graph_.type(result)));
      }
    }
    return std::move(rewriter).finish();
  }

  const Graph& graph_;
  std::vector<bool> is_constant_;
  std::vector<Inlining> inlinings_;
  std::vector<Need> needs_;
  std::vector<ValueId> folded_;
  /// Defined for the folded values.
  std::vector<at::Tensor> literals_;
};

}  // namespace

std::vector<bool> find_constants(const Graph& graph, std::span<const int> frozen) {
  std::vector<bool> is_constant(graph.value_count());
  for (const int position : frozen) {
    const ValueId input = graph.inputs()[position];
    is_constant[input] = can_be_literal(graph.type(input));
  }
  for (const Node& node : graph.nodes()) {
    const bool folds = std::ranges::all_of(present(node.inputs), [&](ValueId input) { return is_constant[input]; }) &&
                       std::ranges::all_of(present(node.results),
                                           [&](ValueId result) { return can_be_literal(graph.type(result)); }) &&
                       is_repeatable(node);
    for (const ValueId result : present(node.results)) is_constant[result] = folds;
  }
  return is_constant;
}

Graph fold_constants(const Graph& graph, std::span<const int> frozen, const Evaluator& evaluate) {
  return Folder(graph, frozen).run(evaluate);
}

}  // namespace fusee::passes

#include "schedule/store_or_inline.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "graph/layout.h"
#include "graph/lifetimes.h"
#include "schedule/attention.h"
#include "schedule/factors.h"
#include "schedule/in_place.h"
#include "sym/algebra.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

constexpr int64_t kShortReduction = 8;
constexpr int kNever = std::numeric_limits<int>::max();
/// Costs are in vector instructions for each element.
constexpr double kLoadCost = 2;
constexpr double kStoreCost = 4;
constexpr double kGatherCost = 8;
constexpr double kMaxInlineCatCost = 16;
/// What one more loop nest costs, in the units of a cost times a number of elements.
constexpr double kStageCost = 2000;
/// These keep kernels, and so compile time, linear in the graph.
constexpr double kMaxRepeatedCost = 250;
constexpr int kMaxDepth = 96;
constexpr size_t kMaxInlined = 512;
/// An index that is divided stands several times in the next, so few such steps may be nested.
constexpr int kDivisionDepth = 20;
constexpr size_t kMaxContexts = 64;
/// Less than this is not worth a store, even once for each step of a recurrence.
constexpr int64_t kMinHeldBytes = 2 << 10;

bool is_constant_up_to(const sym::Expr& expr, int64_t most) { return expr.is_constant() && expr.value() <= most; }

/// What computing a value takes if all that may be inlined into it is.
struct Expression {
  double cost = 0;
  int depth = 0;
  /// The position at which the first of the buffers that it reads is overwritten.
  int deadline = kNever;
  /// The bytes of the stored values that nothing else keeps alive.
  int64_t held = 0;
};

/// How a value is read. Readers with the same context ask for the same element at the same time, and so share it.
struct Readers {
  std::map<size_t, double> elements_by_context;
  int last_position = -1;
};

class StorageChooser {
 public:
  explicit StorageChooser(const graph::Graph& graph)
      : graph_(graph),
        lifetimes_(graph),
        storage_(graph),
        expressions_(graph.value_count()),
        readers_(graph.value_count()),
        inlined_into_(graph.nodes().size()) {}

  Storage run(std::span<const ValueId> wanted) && {
    for (const ValueId value : wanted) storage_.store(value);
    for (const ValueId value : graph_.inputs()) storage_.store(value);
    for (const ValueId value : graph_.outputs) storage_.store(value);
    const auto count = static_cast<int>(graph_.nodes().size());
    for (int position = 0; position < count; ++position) store_what_must_be(graph_.nodes()[position], position);
    for (int position = 0; position < count; ++position) measure(graph_.nodes()[position], position);
    for (int position = count - 1; position >= 0; --position) decide(graph_.nodes()[position], position);
    return std::move(storage_);
  }

 private:
  double elements(ValueId value) const { return static_cast<double>(graph_.type(value).numel().estimate()); }

  /// ATen sees eager's strides, so only a true view can stand for a value.
  void store_for_aten(ValueId value) {
    if (value != graph::kNone) storage_.store(base_of(graph_, value));
  }

  bool can_inline(const Node& node) const {
    switch (node.kind) {
      case Kind::View:
      case Kind::Constant:
      case Kind::Number:
      case Kind::Iota:
      case Kind::Remap:
      case Kind::Pad: return true;
      case Kind::Elementwise: return graph_.type(node.result()).is_native() && graph_.type(node.inputs[0]).is_native();
      case Kind::Cat: return node.inputs.size() <= 4 || is_interleaving(graph_, node);
      case Kind::Reduce: return is_short_reduction(graph_, node);
      default: return false;
    }
  }

  void store_what_must_be(const Node& node, int position) {
    if (node.kind == Kind::View) {
      const Type& base = graph_.type(node.inputs[0]);
      if (base.dtype != graph_.type(node.result()).dtype || !has_nested_strides(base)) storage_.store(node.inputs[0]);
    }
    if (can_inline(node)) return;
    for (const ValueId result : node.results) {
      if (result != graph::kNone) storage_.store(result);
    }
    if (overwrites_base(node)) {
      storage_.store(node.inputs[0]);
      expressions_[node.inputs[0]].deadline = position;
    }
    for (const ValueId input : node.inputs) {
      if (node.kind == Kind::Call || node.kind == Kind::Elementwise || node.kind == Kind::Read) store_for_aten(input);
    }
    if (node.kind == Kind::Attention) {
      for (const ValueId source : attention_sources(storage_, node)) storage_.store(source);
    }
    if (node.kind != Kind::Matmul) return;
    for (const int operand : {0, 1}) storage_.store(factor_source(storage_, node, operand));
  }

  double own_cost(const Node& node) const {
    switch (node.kind) {
      case Kind::Elementwise: return !is_copy(node) ? info(node.op).cost : transposes(node) ? kGatherCost : 0;
      case Kind::Remap:
        return node.inputs.size() > 1 ? kGatherCost : std::ranges::all_of(node.map, sym::is_affine) ? 0 : 1;
      case Kind::Cat: return static_cast<double>(node.inputs.size());
      case Kind::View:
      case Kind::Number:
      case Kind::Constant: return 0;
      default: return 1;
    }
  }

  bool is_copy(const Node& node) const {
    return node.op == scalar::Op::Cast && graph_.type(node.inputs[0]).dtype == graph_.type(node.result()).dtype;
  }

  /// Whether a copy has to gather.
  bool transposes(const Node& copy) const {
    const Type& from = graph_.type(copy.inputs[0]);
    const Type& to = graph_.type(copy.result());
    return from.sizes == to.sizes && std::ranges::any_of(std::views::iota(0, to.rank()), [&](int dim) {
             return to.sizes[dim] != 1 && to.strides[dim] == 1 && from.strides[dim].estimate() > 1;
           });
  }

  bool divides_its_index(const Node& node) const {
    if (node.kind != Kind::View) return !std::ranges::all_of(node.map, sym::is_affine);
    const Type& type = graph_.type(node.result());
    if (storage_.is_stored(node.inputs[0]) || type.numel() == 0) return false;
    const sym::Expr address = node.offset + sym::dot(graph::axes(type.sizes), type.strides);
    return !std::ranges::all_of(coordinates_of(address, graph_.type(node.inputs[0])), sym::is_affine);
  }

  /// The memory that is free once the node at `position` has been computed, as that was the last to read `operand`.
  int64_t bytes_freed(ValueId operand, int position) const {
    const ValueId value = base_of(graph_, operand);
    if (lifetimes_.last_use(value) != position) return 0;
    if (!storage_.is_stored(value)) return expressions_[value].held;
    const Node* first = graph_.definition(storage_.buffer(value));
    return first == nullptr || first->kind == Kind::Literal ? 0 : graph::bytes_of(graph_.type(value)).estimate();
  }

  /// Whether it would keep far more than its own size alive until a distant reader, as a sum of gradients would.
  bool holds_too_much(const Node& node, const Expression& expression) const {
    const ValueId value = node.result();
    return expression.held >= kMinHeldBytes &&
           2 * expression.held > 3 * graph::bytes_of(graph_.type(value)).estimate() &&
           lifetimes_.distance(graph_.position(value), lifetimes_.last_use(value)) > 0;
  }

  void measure(const Node& node, int position) {
    if (!can_inline(node) || storage_.is_stored(node.result())) return;
    Expression expression{.cost = own_cost(node)};
    for (auto input = node.inputs.begin(); input != node.inputs.end(); ++input) {
      if (std::find(node.inputs.begin(), input, *input) != input) continue;
      const Expression& operand = expressions_[*input];
      const bool is_hoisted = elements(*input) == 1 && elements(node.result()) > 1;
      if (!is_hoisted) expression.cost += storage_.is_stored(*input) ? kLoadCost : operand.cost;
      expression.held += bytes_freed(*input, position);
      expression.depth = std::max(expression.depth, operand.depth + 1);
      // An operand whose deadline has passed will be stored in time.
      if (operand.deadline > position) expression.deadline = std::min(expression.deadline, operand.deadline);
    }
    if (divides_its_index(node)) expression.depth += kDivisionDepth;
    if (node.kind == Kind::Reduce) expression.cost *= static_cast<double>(reduced_count(graph_, node).value());
    const bool computes_unused_parts =
        node.kind == Kind::Cat && !is_interleaving(graph_, node) && expression.cost > kMaxInlineCatCost;
    if (node.kind != Kind::View &&
        (expression.depth > kMaxDepth || computes_unused_parts || holds_too_much(node, expression))) {
      storage_.store(node.result());
    } else {
      expression.cost = std::min(expression.cost, kStageCost);
      expressions_[node.result()] = expression;
    }
  }

  bool is_worth_storing(ValueId value) const {
    const Readers& readers = readers_[value];
    const Expression& expression = expressions_[value];
    if (readers.last_position > expression.deadline) return true;
    // Its source, which is smaller, is stored instead.
    const Node& node = *graph_.definition(value);
    if (node.kind == Kind::Remap && node.inputs.size() == 1 && elements(value) > elements(node.inputs[0]) &&
        std::ranges::all_of(node.map, sym::is_affine))
      return false;
    const double extra_cost = expression.cost - kLoadCost;
    const auto copies = static_cast<double>(readers.elements_by_context.size());
    if ((copies - 1) * extra_cost > kMaxRepeatedCost) return true;
    // A single element is computed before the loops of its readers, however long they are.
    if (elements(value) == 1) return false;
    double computed = 0;
    for (const double count : std::views::values(readers.elements_by_context)) computed += count;
    return extra_cost > 0 && (computed - elements(value)) * extra_cost > kStoreCost * elements(value) + kStageCost;
  }

  /// Counts an operation towards the stages of its last reader, unless those are full: a wide tree is shallow too.
  bool finds_room(const Node& node) {
    const int reader = readers_[node.result()].last_position;
    if (node.kind != Kind::Elementwise || reader < 0) return true;
    const Node& root = graph_.nodes()[reader];
    return ++inlined_into_[reader] <= kMaxInlined * (root.kind == Kind::Cat ? root.inputs.size() : 1);
  }

  void decide(const Node& node, int position) {
    if (can_inline(node) && !storage_.is_stored(node.result())) {
      const ValueId value = node.result();
      if (node.kind == Kind::View || (!is_worth_storing(value) && finds_room(node)))
        return pass_on(node, std::exchange(readers_[value], {}));
      storage_.store(value);
    }
    for (const ValueId input : node.inputs) {
      if (input == graph::kNone || can_inline(node)) continue;
      read(input, static_cast<size_t>(position), elements(input), position);
    }
    if (node.kind == Kind::Attention) {
      const auto scores = static_cast<double>(score_count(graph_, node).estimate());
      for (const ValueId input : score_operands(node)) read(input, static_cast<size_t>(position), scores, position);
    }
    if (can_inline(node)) pass_on(node, {{{position, elements(node.result())}}, position});
  }

  void read(ValueId value, size_t context, double count, int position) {
    Readers& readers = readers_[value];
    readers.last_position = std::max(readers.last_position, position);
    if (readers.elements_by_context.size() < kMaxContexts) readers.elements_by_context[context] = count;
  }

  /// Tells apart the ways in which nodes turn the element asked of them into elements of an operand. Zero for "as is".
  size_t turn_of(const Node& node, size_t operand) const {
    const Type& result = graph_.type(node.result());
    const bool broadcasts = node.kind == Kind::Elementwise || (node.kind == Kind::Remap && operand > 0);
    if (broadcasts && graph_.type(node.inputs[operand]).sizes == result.sizes) return 0;
    size_t turn = c10::get_hash(result.sizes);
    if (node.kind == Kind::View) turn = c10::get_hash(turn, result.strides, node.offset);
    if (node.kind == Kind::Cat) turn = c10::get_hash(turn, operand);
    return broadcasts ? turn : c10::get_hash(turn, node.map, node.dims, node.inputs.size() > 1 ? node.inputs[1] : 0);
  }

  void pass_on(const Node& node, const Readers& readers) {
    const ValueId value = node.result();
    const int64_t repeats = node.kind == Kind::Reduce ? reduced_count(graph_, node).value() : 1;
    const bool reads_each_part_once =
        node.kind == Kind::Cat && (storage_.is_stored(value) || is_interleaving(graph_, node));
    for (size_t operand = 0; operand < node.inputs.size(); ++operand) {
      const ValueId input = node.inputs[operand];
      const size_t turn = turn_of(node, operand);
      const double share = reads_each_part_once ? elements(input) / std::max(elements(value), 1.0) : 1;
      for (const auto& [context, count] : readers.elements_by_context) {
        for (int64_t repeat = 0; repeat < repeats; ++repeat) {
          read(input, turn == 0 ? context : c10::get_hash(context, turn, repeat), count * share, readers.last_position);
        }
      }
    }
  }

  const graph::Graph& graph_;
  graph::Lifetimes lifetimes_;
  Storage storage_;
  std::vector<Expression> expressions_;
  std::vector<Readers> readers_;
  /// By position.
  std::vector<size_t> inlined_into_;
};

}  // namespace

sym::Expr reduced_count(const graph::Graph& graph, const Node& node) {
  sym::Expr count = 1;
  for (const int dim : node.dims) count = count * graph.type(node.inputs[0]).sizes[dim];
  return count;
}

bool is_short_reduction(const graph::Graph& graph, const Node& node) {
  return node.kind == Kind::Reduce && is_constant_up_to(reduced_count(graph, node), kShortReduction);
}

bool is_interleaving(const graph::Graph& graph, const Node& cat) {
  const Type& type = graph.type(cat.result());
  return type.strides[cat.dims[0]] == 1 && is_constant_up_to(type.sizes[cat.dims[0]], loops::kMaxShuffledStride);
}

Storage choose_storage(const graph::Graph& graph, std::span<const ValueId> wanted) {
  return StorageChooser(graph).run(wanted);
}

}  // namespace fusee::schedule

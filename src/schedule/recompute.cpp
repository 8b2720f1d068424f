#include "schedule/recompute.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/lifetimes.h"
#include "graph/rewriter.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::ValueId;

/// In vector instructions for each element: about what a trip through memory costs.
constexpr double kMaxRecomputedCost = 12;
/// An operand that is this many times smaller may be kept for the purpose.
constexpr int64_t kSmaller = 8;

/// By the position of a reader and the value that it reads: the values to compute again first, in their order.
using Recipes = std::map<std::pair<int, ValueId>, std::set<ValueId>>;

class RecipeFinder {
 public:
  explicit RecipeFinder(const graph::Graph& graph) : graph_(graph), lifetimes_(graph) {
    for (ValueId value = 0; value < graph.value_count(); ++value) previous_uses_.push_back(graph.position(value));
  }

  Recipes run() && {
    for (const Node& node : graph_.nodes()) {
      for (const ValueId input : node.inputs) {
        if (input != graph::kNone) read(graph::base_of(graph_, input));
      }
      ++position_;
    }
    return std::move(recipes_);
  }

 private:
  void read(ValueId value) {
    std::set<ValueId> recipe = has_waited_long(value) ? recipe_of(value) : std::set<ValueId>();
    if (!recipe.empty()) recipes_[{position_, value}] = std::move(recipe);
    previous_uses_[value] = position_;
  }

  /// For most of its life, so that no value is computed more than twice.
  bool has_waited_long(ValueId value) const {
    const int wait = lifetimes_.distance(previous_uses_[value], position_);
    const int end = lifetimes_.last_use(value);
    return wait > graph::kShortDistance && end < std::ssize(graph_.nodes()) &&
           2 * wait > lifetimes_.distance(graph_.position(value), end) && graph::is_large(graph_.type(value));
  }

  /// The values to compute again, operands first. None if that is dear, or would keep a large operand alive.
  std::set<ValueId> recipe_of(ValueId wanted) const {
    const int64_t small = graph::bytes_of(graph_.type(wanted)).estimate() / kSmaller;
    // An input's old elements cost a copy once it is written.
    const auto is_at_hand = [&](ValueId value) {
      if (graph::bytes_of(graph_.type(value)).estimate() <= small) return true;
      if (graph::base_of(graph_, value) != value) return false;
      return lifetimes_.last_use(value) >= position_ || (graph_.position(value) < 0 && graph_.writes.empty());
    };
    std::set<ValueId> recipe;
    double cost = 0;
    for (std::vector<ValueId> pending{wanted}; !pending.empty();) {
      if (graph_.position(pending.back()) < 0) return {};
      const Node& node = *graph_.definition(pending.back());
      pending.pop_back();
      const bool is_pointwise = node.kind == Kind::Elementwise && graph_.type(node.result()).is_native();
      if (!is_pointwise && node.kind != Kind::View && node.kind != Kind::Constant) return {};
      if (!recipe.insert(node.result()).second) continue;
      cost += is_pointwise ? std::max<double>(info(node.op).cost, 1) : 0;
      if (cost > kMaxRecomputedCost) return {};
      std::ranges::remove_copy_if(node.inputs, std::back_inserter(pending), is_at_hand);
    }
    return recipe;
  }

  const graph::Graph& graph_;
  graph::Lifetimes lifetimes_;
  /// For each value, the last position so far that made or read it.
  std::vector<int> previous_uses_;
  int position_ = 0;
  Recipes recipes_;
};

}  // namespace

graph::Graph recompute_distant(graph::Graph graph) {
  Recipes recipes = RecipeFinder(graph).run();
  if (recipes.empty()) return graph;
  graph::Rewriter rewriter(graph);
  const auto repeat = [&](ValueId value) { rewriter.keep(rewriter.translate(*graph.definition(value))); };
  for (int position = 0; position < std::ssize(graph.nodes()); ++position) {
    const Node& node = graph.nodes()[position];
    for (const ValueId input : node.inputs) {
      if (input == graph::kNone) continue;
      const ValueId base = graph::base_of(graph, input);
      if (const auto recipe = recipes.extract({position, base})) std::ranges::for_each(recipe.mapped(), repeat);
      if (base != input && graph::base_of(rewriter.graph(), rewriter[input]) != rewriter[base]) repeat(input);
    }
    rewriter.keep(rewriter.translate(node));
  }
  return std::move(rewriter).finish();
}

}  // namespace fusee::schedule

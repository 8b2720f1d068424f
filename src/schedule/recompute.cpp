#include "schedule/recompute.h"

#include <algorithm>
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

class Recomputer {
 public:
  explicit Recomputer(const graph::Graph& graph) : from_(graph), rewriter_(graph), lifetimes_(graph) {
    for (ValueId value = 0; value < graph.value_count(); ++value) previous_uses_.push_back(graph.position(value));
  }

  graph::Graph run() && {
    for (const Node& node : from_.nodes()) {
      for (const ValueId input : node.inputs) {
        if (input != graph::kNone) prepare(input);
      }
      rewriter_.keep(rewriter_.translate(node));
      ++position_;
    }
    return std::move(rewriter_).finish();
  }

 private:
  void prepare(ValueId operand) {
    const ValueId base = graph::base_of(from_, operand);
    if (has_waited_long(base)) {
      for (const ValueId value : recipe_of(base)) repeat(value);
    }
    previous_uses_[base] = position_;
    if (base != operand && rewriter_.graph().definition(rewriter_[operand])->inputs[0] != rewriter_[base])
      repeat(operand);
  }

  void repeat(ValueId value) { rewriter_.keep(rewriter_.translate(*from_.definition(value))); }

  /// For most of its life, so that no value is computed more than twice.
  bool has_waited_long(ValueId value) const {
    const int wait = lifetimes_.distance(previous_uses_[value], position_);
    const int end = lifetimes_.last_use(value);
    return wait > graph::kShortDistance && end < std::ssize(from_.nodes()) &&
           2 * wait > lifetimes_.distance(from_.position(value), end) && graph::is_large(from_.type(value));
  }

  /// The values to compute again, operands first. None if that is dear, or would keep a large operand alive.
  std::set<ValueId> recipe_of(ValueId wanted) const {
    const int64_t small = graph::bytes_of(from_.type(wanted)).estimate() / kSmaller;
    // An input's old elements cost a copy once it is written.
    const auto is_at_hand = [&](ValueId value) {
      if (graph::bytes_of(from_.type(value)).estimate() <= small) return true;
      if (graph::base_of(from_, value) != value) return false;
      return lifetimes_.last_use(value) >= position_ || (from_.position(value) < 0 && from_.writes.empty());
    };
    std::set<ValueId> recipe;
    double cost = 0;
    for (std::vector<ValueId> pending{wanted}; !pending.empty();) {
      if (from_.position(pending.back()) < 0) return {};
      const Node& node = *from_.definition(pending.back());
      pending.pop_back();
      const bool is_pointwise = node.kind == Kind::Elementwise && from_.type(node.result()).is_native();
      if (!is_pointwise && node.kind != Kind::View && node.kind != Kind::Constant) return {};
      if (!recipe.insert(node.result()).second) continue;
      cost += is_pointwise ? std::max<double>(info(node.op).cost, 1) : 0;
      if (cost > kMaxRecomputedCost) return {};
      std::ranges::remove_copy_if(node.inputs, std::back_inserter(pending), is_at_hand);
    }
    return recipe;
  }

  const graph::Graph& from_;
  graph::Rewriter rewriter_;
  graph::Lifetimes lifetimes_;
  /// For each value, the last position so far that made or read it.
  std::vector<int> previous_uses_;
  int position_ = 0;
};

}  // namespace

graph::Graph recompute_distant(const graph::Graph& graph) { return Recomputer(graph).run(); }

}  // namespace fusee::schedule

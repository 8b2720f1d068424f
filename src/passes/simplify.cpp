#include "passes/simplify.h"

#include <c10/util/hash.h>

#include <algorithm>
#include <bit>
#include <ranges>
#include <unordered_map>
#include <unordered_set>

#include "graph/lifetimes.h"
#include "graph/rewriter.h"
#include "passes/exposure.h"
#include "passes/peephole.h"

namespace fusee::passes {
namespace {

using graph::Graph;
using graph::Kind;
using graph::kNone;
using graph::Node;
using graph::Type;
using graph::ValueId;

Graph without_dead_code(Graph graph) {
  std::vector<bool> is_used(graph.value_count());
  for (const ValueId value : leaving_values(graph)) is_used[value] = true;
  const auto is_needed = [&](const Node& node) { return node.has_effect() || is_used[node.result()]; };
  for (const Node& node : std::views::reverse(graph.nodes())) {
    if (!is_needed(node)) continue;
    for (const ValueId input : node.inputs) {
      if (input != kNone) is_used[input] = true;
    }
  }
  if (std::ranges::all_of(graph.nodes(), is_needed)) return graph;
  graph::Rewriter rewriter(graph);
  for (const Node& node : graph.nodes()) {
    if (is_needed(node)) rewriter.keep(rewriter.translate(node));
  }
  return std::move(rewriter).finish();
}

/// Floats by their bits, as 0.0 and -0.0 are different constants.
std::pair<bool, int64_t> constant_key(const c10::IValue& constant) {
  if (constant.isDouble()) return {true, std::bit_cast<int64_t>(constant.toDouble())};
  return {false, constant.isNone() ? 0 : constant.toScalar().toLong()};
}

bool can_be_shared(const Node& node) {
  const c10::IValue& constant = node.constant;
  return node.kind != Kind::Call && node.kind != Kind::Read &&
         (constant.isNone() || constant.isBool() || constant.isInt() || constant.isDouble());
}

size_t hash_of(const Node& node, const Type& type) {
  return c10::get_hash(static_cast<int>(node.kind), static_cast<int>(node.op), node.inputs, node.map, node.offset,
                       node.dims, constant_key(node.constant).second, node.number.word(), static_cast<int>(type.dtype),
                       type.sizes, type.strides);
}

bool do_the_same(const Node& a, const Node& b) {
  return a.kind == b.kind && a.op == b.op && a.inputs == b.inputs && a.map == b.map && a.offset == b.offset &&
         a.dims == b.dims && a.number == b.number && constant_key(a.constant) == constant_key(b.constant);
}

/// One pass from the first node to the last, which simplifies each and looks for an earlier one like it.
class Simplifier {
 public:
  explicit Simplifier(const Graph& graph)
      : from_(&graph), rewriter_(graph), exposures_(exposures(graph)), lifetimes_(graph) {}

  Graph run() && {
    for (const Node& node : from_->nodes()) {
      Node translated = rewriter_.translate(node);
      if (!can_be_shared(node)) {
        rewriter_.keep(std::move(translated));
      } else if (node.results.empty()) {
        add_check(std::move(translated));
      } else {
        add_value(peephole(to(), std::move(translated), from_->type(node.result())));
      }
    }
    return std::move(rewriter_).finish();
  }

 private:
  const Graph& to() { return rewriter_.graph(); }

  void add_check(Node node) {
    const ValueId condition = node.inputs.front();
    if (!always_holds(to(), condition) && checked_.insert(condition).second) rewriter_.keep(std::move(node));
  }

  void add_value(Node node) {
    const ValueId old = node.result();
    if (node.kind == Kind::Elementwise && node.op == scalar::Op::Cast && can_stand_for(node.inputs.front(), old))
      return replace(old, node.inputs.front());
    const Type& type = from_->type(old);
    const size_t hash = hash_of(node, type);
    for (auto [entry, end] = values_.equal_range(hash); entry != end; ++entry) {
      if (to().type(entry->second) != type || !do_the_same(*to().definition(entry->second), node)) continue;
      if (is_worth_keeping(entry->second, from_->position(old))) return replace(old, entry->second);
      values_.erase(entry);
      break;
    }
    rewriter_.keep(std::move(node));
    replace(old, rewriter_[old]);
    values_.emplace(hash, rewriter_[old]);
  }

  void replace(ValueId old, ValueId with) {
    rewriter_.replace(old, with);
    last_uses_.resize(to().value_count());
    last_uses_[with] = std::max(last_uses_[with], lifetimes_.last_use(old));
  }

  /// A large value that is long dead is computed again, as eager does: a checkpoint exists to save that memory.
  bool is_worth_keeping(ValueId value, int position) {
    const Node& node = *to().definition(value);
    const bool only_moves =
        node.inputs.empty() || node.kind == Kind::View || node.kind == Kind::Remap || node.kind == Kind::Pad;
    return only_moves || !graph::is_large(to().type(value)) ||
           lifetimes_.distance(last_uses_[value], position) <= graph::kShortDistance;
  }

  /// Whether no user of `old`, a cast of `value`, could tell them apart.
  bool can_stand_for(ValueId value, ValueId old) {
    const Type& have = to().type(value);
    const Type& want = from_->type(old);
    if (exposures_[old] == Exposure::Elements) {
      return have.dtype == want.dtype && have.sizes == want.sizes && have.device == want.device;
    }
    const Node* definition = to().definition(value);
    return have == want &&
           (exposures_[old] == Exposure::Strides || definition == nullptr || definition->kind != Kind::View);
  }

  const Graph* from_;
  graph::Rewriter rewriter_;
  std::vector<Exposure> exposures_;
  graph::Lifetimes lifetimes_;
  /// For each value of the new graph: the last position in the old one that needs it, so far.
  std::vector<int> last_uses_;
  /// The values of the new graph, by `hash_of` their nodes.
  std::unordered_multimap<size_t, ValueId> values_;
  /// Past a Require or a Guard its condition is known to hold.
  std::unordered_set<ValueId> checked_;
};

}  // namespace

Graph simplify(Graph graph) {
  // A dead user must not pin a value's strides, and simplifying leaves dead values of its own.
  const Graph live = without_dead_code(std::move(graph));
  return without_dead_code(Simplifier(live).run());
}

}  // namespace fusee::passes

#include "autograd/slice.h"

#include <algorithm>
#include <ranges>

#include "fusee/error.h"
#include "graph/lifetimes.h"

namespace fusee::autograd {
namespace {

using graph::kNone;
using graph::Node;
using graph::ValueId;

/// How a value depends on the gradients that the pass takes. The latest of its operands' decides.
enum class Flow : uint8_t { Independent, Absent, Present };

/// Follows needed values back to those that are given, and notes the nodes on the way.
class Needs {
 public:
  Needs(const Split& split, std::span<const Flow> flows)
      : values(split.joint.graph.value_count()),
        nodes(split.joint.graph.nodes().size()),
        split_(&split),
        flows_(flows) {}

  void add(ValueId value) {
    for (pending_.push_back(value); !pending_.empty();) {
      const ValueId next = pending_.back();
      pending_.pop_back();
      if (next == kNone || values[next]) continue;
      values[next] = true;
      const Node* node = split_->joint.graph.definition(next);
      const bool is_zero = node != nullptr && node->kind != graph::Kind::View && is_absent(next);
      if (node == nullptr || is_zero || split_->saved_as[next] >= 0) continue;
      nodes[split_->joint.graph.position(next)] = true;
      pending_.insert(pending_.end(), node->inputs.begin(), node->inputs.end());
    }
  }

  void add_node(int position) {
    nodes[position] = true;
    for (const ValueId input : split_->joint.graph.nodes()[position].inputs) add(input);
  }

  bool is_absent(ValueId value) const { return !flows_.empty() && flows_[value] == Flow::Absent; }

  std::vector<bool> values;
  std::vector<bool> nodes;

 private:
  const Split* split_;
  std::span<const Flow> flows_;
  std::vector<ValueId> pending_;
};

class Slicer {
 public:
  Slicer(const Split& split, int pass)
      : split_(&split),
        from_(&split.joint.graph),
        pass_(&split.joint.passes[pass]),
        flows_(from_->value_count()),
        needs_(split, flows_),
        placed_(from_->value_count(), kNone) {}

  Slice run(const Request& request) && {
    follow(request.present);
    for (int index = 0; index < std::ssize(pass_->gradients); ++index) {
      const ValueId gradient = pass_->gradients[index];
      if (gradient == kNone || !request.wanted[index] || flows_[gradient] == Flow::Absent) continue;
      slice_.gradients.push_back(index);
      needs_.add(gradient);
    }
    add_inputs(request.present);
    for (int position = 0; position < pass_->end; ++position) {
      if (needs_.nodes[position]) add_node(position);
    }
    for (const int index : slice_.gradients) slice_.graph.outputs.push_back(place(pass_->gradients[index]));
    slice_.graph.scope = split_->backward_scope;
    slice_.needs = needs_of(*split_, slice_.readers);
    return std::move(slice_);
  }

 private:
  void follow(const std::vector<bool>& present) {
    for (size_t slot = 0; slot < present.size(); ++slot) {
      if (pass_->tangents[slot] != kNone) flows_[pass_->tangents[slot]] = present[slot] ? Flow::Present : Flow::Absent;
    }
    for (int position = pass_->begin; position < pass_->end; ++position) {
      const Node& node = from_->nodes()[position];
      Flow flow = Flow::Independent;
      for (const ValueId input : node.inputs) flow = input == kNone ? flow : std::max(flow, flows_[input]);
      for (const ValueId result : node.results) {
        if (result != kNone) flows_[result] = flow;
      }
      if (flow != Flow::Absent && must_run(node)) needs_.add_node(position);
    }
  }

  /// Even if no gradient comes from it: it may have chosen the path, or it draws random numbers.
  static bool must_run(const Node& node) {
    return node.call && (node.results.empty() || !node.call->answers.empty() || node.call->has_guessed_sizes ||
                         node.call->op.hasTag(at::Tag::dynamic_output_shape) ||
                         node.call->op.hasTag(at::Tag::nondeterministic_seeded));
  }

  void add_inputs(const std::vector<bool>& present) {
    for (int index = 0; index < std::ssize(split_->saved); ++index) {
      const Saved& saved = split_->saved[index];
      if (!needs_.values[saved.value]) continue;
      placed_[saved.value] = slice_.graph.add_input(saved.type);
      slice_.saved.push_back(index);
    }
    for (int slot = 0; slot < std::ssize(present); ++slot) {
      const ValueId tangent = pass_->tangents[slot];
      if (!present[slot] || tangent == kNone || !needs_.values[tangent]) continue;
      placed_[tangent] = slice_.graph.add_input(from_->type(tangent));
      slice_.tangents.push_back(slot);
    }
    for (const int index : slice_.saved) {
      const ValueId value = split_->saved[index].value;
      placed_[value] = laid_out(slice_.graph, placed_[value], from_->type(value));
    }
  }

  void add_node(int position) {
    const Node& old = from_->nodes()[position];
    Node node = old;
    source_ = node.source;
    for (ValueId& input : node.inputs) input = place(input);
    const std::vector<ValueId> results = slice_.graph.add(std::move(node), from_->result_types(old)).results;
    for (size_t i = 0; i < results.size(); ++i) {
      if (old.results[i] != kNone && placed_[old.results[i]] == kNone) placed_[old.results[i]] = results[i];
    }
    const auto is_forward = [&](ValueId input) { return input != kNone && split_->is_forward(input); };
    if (position >= split_->forward_size && old.kind != graph::Kind::View &&
        std::ranges::any_of(old.inputs, is_forward)) {
      slice_.readers.push_back(position);
    }
  }

  /// An absent gradient beside a present one counts as zeros.
  ValueId place(ValueId value) {
    if (value == kNone || placed_[value] != kNone) return value == kNone ? kNone : placed_[value];
    if (flows_[value] != Flow::Absent) {
      throw Error("its backward pass hands a gradient from one hook or Function to another, past autograd.");
    }
    Node zeros;
    zeros.kind = graph::Kind::Constant;
    zeros.constant = 0;
    zeros.source = source_;
    return placed_[value] = slice_.graph.add(std::move(zeros), from_->type(value));
  }

  const Split* split_;
  const graph::Graph* from_;
  const passes::Joint::Pass* pass_;
  std::vector<Flow> flows_;
  Needs needs_;
  /// The slice's value for each of the joint graph's.
  std::vector<ValueId> placed_;
  std::shared_ptr<const graph::Source> source_;
  Slice slice_;
};

}  // namespace

Slice slice(const Split& split, int pass, const Request& request) { return Slicer(split, pass).run(request); }

std::vector<int> needs_of(const Split& split, std::span<const int> readers) {
  Needs needs(split, {});
  for (const int reader : readers) {
    for (const ValueId input : split.joint.graph.nodes()[reader].inputs) {
      if (input != kNone && split.is_forward(input)) needs.add(graph::base_of(split.joint.graph, input));
    }
  }
  std::vector<int> saved;
  for (int index = 0; index < std::ssize(split.saved); ++index) {
    if (needs.values[split.saved[index].value]) saved.push_back(index);
  }
  return saved;
}

}  // namespace fusee::autograd

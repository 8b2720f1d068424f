// What to save is a minimum cut between the forward pass and the backward pass.
//
// Vocabulary. The backward pass *needs* the forward values that it reads, and the operands of those that it
// *recomputes*. A needed value is either recomputed, which only a *cheap* node allows, or *saved*. A view stands for
// its base, whose memory it keeps alive. Both choices have a *price*, counted in sixteenths of a byte.
//
// The network has two vertices for each value, "is recomputed" and "is needed", which hold if they fall on the sink's
// side of the cut:
//
//   source --price of recomputing--> recomputed(v) --price of saving--> needed(v) --> sink, if the backward pass reads
//   v
//                                                                       needed(v) --> recomputed(w), if w reads v
//
// Edges without a price cannot be cut. Eager's choice, to recompute nothing, is one of the cuts, and its whole price
// is bytes saved. So the minimum never saves more.
//
// Stone, "Multiprocessor scheduling with the aid of network flow algorithms" (1977), has the two kinds of price.
// He and Yu, "Transcending runtime-memory tradeoffs in checkpointing by being fusion aware" (2023), cut a joint graph.
#include "autograd/min_cut.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "autograd/min_cut_flow.h"
#include "graph/lifetimes.h"
#include "ops/table.h"

namespace fusee::autograd {
namespace {

using graph::Kind;
using graph::ValueId;

constexpr int64_t kPricePerByte = 16;
/// For each element: one float32 saved is worth 64 additions, or 4 exponentials.
constexpr int64_t kArithmeticPrice = 1;
constexpr int64_t kFunctionPrice = 16;

/// Operators that are not tagged pointwise, and yet move or make one element at a time.
constexpr auto kCopies =
    std::to_array<std::string_view>({"_to_copy", "_unsafe_view", "clone", "copy", "fill", "full_like", "ones_like",
                                     "zeros_like", "new_full", "new_ones", "new_zeros"});
/// Pointwise operators of an instruction or two.
constexpr auto kArithmetic = std::to_array<std::string_view>({"abs",
                                                              "add",
                                                              "addcmul",
                                                              "clamp",
                                                              "clamp_max",
                                                              "clamp_min",
                                                              "hardtanh",
                                                              "leaky_relu",
                                                              "lerp",
                                                              "masked_fill",
                                                              "maximum",
                                                              "minimum",
                                                              "mul",
                                                              "neg",
                                                              "relu",
                                                              "rsub",
                                                              "sign",
                                                              "sub",
                                                              "threshold_backward",
                                                              "where"});

bool is_among(const graph::Call& call, std::span<const std::string_view> names) {
  constexpr std::string_view kNamespace = "aten::";
  const std::string_view name = call.op.operator_name().name;
  return name.starts_with(kNamespace) && std::ranges::count(names, name.substr(kNamespace.size())) > 0;
}

bool is_cheap_call(const graph::Node& node) {
  const graph::Call& call = *node.call;
  const bool has_effect = call.op.hasTag(at::Tag::nondeterministic_seeded) || !call.answers.empty() ||
                          !call.bindings.empty() || call.has_guessed_sizes ||
                          std::ranges::any_of(call.arguments, &graph::Argument::written);
  if (has_effect || ops::Table::instance().find(call.op.operator_name()) == nullptr) return false;
  return node.inputs.empty() || call.op.hasTag(at::Tag::pointwise) || is_among(call, kCopies);
}

/// Whether running the node twice is harmless, and it fuses with its neighbours.
bool is_cheap(const graph::Graph& graph, const graph::Node& node) {
  if (node.kind == Kind::Literal) return true;
  if (node.results.size() != 1 || node.result() == graph::kNone || !graph.type(node.result()).is_native()) return false;
  if (node.kind == Kind::Call) return is_cheap_call(node);
  return node.kind == Kind::Elementwise || node.inputs.empty();
}

int64_t price_of_bytes(const graph::Type& type) {
  return std::max<int64_t>(graph::bytes_of(type).estimate(), 0) * kPricePerByte;
}

class Cut {
 public:
  Cut(const graph::Graph& joint, int forward_size, int forward_inputs)
      : joint_(joint), forward_size_(forward_size), facts_(joint.value_count()) {
    for (const ValueId input : std::span(joint.inputs()).first(forward_inputs)) facts_[input].is_callers = true;
    for (const graph::Write& write : joint.writes) facts_[write.input].is_overwritten = true;
    for (const ValueId output : joint.outputs) facts_[base_of(joint, output)].is_callers = true;
    for (const graph::Node& node : std::span(joint.nodes()).subspan(forward_size)) note_reads(node);
  }

  std::vector<ValueId> saved() const {
    const std::vector<bool> holds = network().sink_side();
    std::vector<ValueId> saved;
    for_each_needed([&](ValueId value) {
      if (!holds[recomputed(value)]) saved.push_back(value);
      return holds[recomputed(value)];
    });
    std::ranges::sort(saved);
    return saved;
  }

 private:
  struct Facts {
    /// An input or an output of the forward pass.
    bool is_callers = false;
    bool is_overwritten = false;
    /// By the backward pass, as eager ran it.
    bool is_read = false;
    /// By a node that does not fuse with it, so that recomputing it would also store it again.
    bool is_read_from_memory = false;
  };

  static int recomputed(ValueId value) { return 2 + (2 * value); }
  static int needed(ValueId value) { return recomputed(value) + 1; }

  bool is_forward(ValueId value) const {
    return joint_.position(value) < 0 ? facts_[value].is_callers : joint_.position(value) < forward_size_;
  }

  std::vector<ValueId> operands_of(const graph::Node& node) const {
    std::vector<ValueId> operands;
    for (const ValueId input : node.inputs) {
      if (input != graph::kNone) operands.push_back(base_of(joint_, input));
    }
    return operands;
  }

  void note_reads(const graph::Node& node) {
    const bool fuses = node.kind == Kind::View || is_cheap(joint_, node);
    for (const ValueId operand : operands_of(node)) {
      if (!is_forward(operand)) continue;
      facts_[operand].is_read = true;
      if (!fuses) facts_[operand].is_read_from_memory = true;
    }
  }

  /// Visits each needed value once. `visit` gives whether it is recomputed, which makes its operands needed.
  template <class Visit>
  void for_each_needed(Visit visit) const {
    std::vector<bool> is_needed;
    is_needed.reserve(facts_.size());
    for (const Facts& facts : facts_) is_needed.push_back(facts.is_read);
    for (ValueId value = joint_.value_count() - 1; value >= 0; --value) {
      if (!is_needed[value] || !visit(value)) continue;
      for (const ValueId operand : operands_of(*joint_.definition(value))) is_needed[operand] = true;
    }
  }

  int64_t price_of_saving(ValueId value) const {
    const Facts& facts = facts_[value];
    return facts.is_callers && facts.is_read && !facts.is_overwritten ? 0 : price_of_bytes(joint_.type(value));
  }

  int64_t price_of_recomputing(ValueId value) const {
    const graph::Node* node = joint_.definition(value);
    if (node == nullptr || !is_cheap(joint_, *node)) return FlowNetwork::kUnlimited;
    if (node->inputs.empty()) return 0;
    const graph::Type& type = joint_.type(value);
    const bool is_arithmetic = node->kind != Kind::Call || !c10::isFloatingType(type.dtype) ||
                               is_among(*node->call, kArithmetic) || is_among(*node->call, kCopies);
    return (std::max<int64_t>(type.numel().estimate(), 0) * (is_arithmetic ? kArithmeticPrice : kFunctionPrice)) +
           (facts_[value].is_read_from_memory ? price_of_bytes(type) : 0);
  }

  FlowNetwork network() const {
    FlowNetwork network(recomputed(joint_.value_count()));
    for_each_needed([&](ValueId value) {
      const int64_t price = price_of_recomputing(value);
      network.add_edge(FlowNetwork::kSource, recomputed(value), price);
      network.add_edge(recomputed(value), needed(value), price_of_saving(value));
      if (facts_[value].is_read) network.add_edge(needed(value), FlowNetwork::kSink, FlowNetwork::kUnlimited);
      if (price == FlowNetwork::kUnlimited) return false;
      for (const ValueId operand : operands_of(*joint_.definition(value)))
        network.add_edge(needed(operand), recomputed(value), FlowNetwork::kUnlimited);
      return true;
    });
    return network;
  }

  const graph::Graph& joint_;
  int forward_size_;
  std::vector<Facts> facts_;
};

}  // namespace

std::vector<ValueId> choose_saved(const graph::Graph& joint, int forward_size, int forward_inputs) {
  return Cut(joint, forward_size, forward_inputs).saved();
}

}  // namespace fusee::autograd

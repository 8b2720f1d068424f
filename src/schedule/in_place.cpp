#include "schedule/in_place.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "graph/lifetimes.h"
#include "graph/rewriter.h"

namespace fusee::schedule {
namespace {

using graph::Kind;
using graph::Node;
using graph::Type;
using graph::ValueId;

class InPlaceWriter {
 public:
  explicit InPlaceWriter(const graph::Graph& from) : from_(from), rewriter_(from), lifetimes_(from) {
    for (const graph::Write& write : from.writes) input_of_[rewriter_[write.input]] = rewriter_[write.input];
  }

  InPlaceGraph run() && {
    effects_ahead_ = std::ranges::count_if(from_.nodes(), &Node::has_effect);
    std::multimap<int, graph::Write> pending;
    for (const graph::Write& write : from_.writes)
      pending.emplace(std::max(from_.position(write.value), lifetimes_.last_use(write.input)), write);
    int position = 0;
    for (const Node& node : from_.nodes()) {
      if (node.has_effect()) --effects_ahead_;
      overwrites_base(node) ? overwrite(node, position) : rewriter_.keep(rewriter_.translate(node));
      while (effects_ahead_ == 0 && !pending.empty() && pending.begin()->first <= position)
        write_early(pending.extract(pending.begin()).mapped());
      ++position;
    }
    std::vector<ValueId> outputs = fresh_outputs();
    write_inputs();
    graph::Graph result = std::move(rewriter_).finish();
    result.outputs = std::move(outputs);
    result.writes.clear();
    return {std::move(result), std::move(journals_)};
  }

 private:
  graph::Graph& to() { return rewriter_.graph(); }

  ValueId copy(ValueId value, const Type& type) { return to().add({.inputs = {value}}, type); }

  ValueId dense_copy(ValueId value) {
    Type type = to().type(value);
    type.strides = Type::dense(type.dtype, type.sizes, type.order()).strides;
    return copy(value, type);
  }

  /// Whether the value's memory belongs to someone else.
  bool is_borrowed(ValueId value) {
    const Node* node = to().definition(value);
    return node == nullptr || node->kind == Kind::Literal || node->kind == Kind::View || input_of_.contains(value);
  }

  /// The scatter's map as a gather, from a tensor that holds the address of each element of the base.
  ValueId journal_of(const Node& scatter) {
    constexpr int64_t kMinSaving = 8;
    const Type base = to().type(scatter.inputs[0]);
    const Type journal = Type::contiguous(c10::kLong, to().type(scatter.inputs[1]).sizes);
    if (journal.numel() == 0 || journal.numel().estimate() * kMinSaving > base.numel().estimate()) return graph::kNone;
    Node gather{.kind = Kind::Remap, .inputs = {scatter.inputs.begin() + 1, scatter.inputs.end()}, .map = scatter.map};
    gather.inputs[0] = to().add({.kind = Kind::Iota, .map = {sym::dot(graph::axes(base.sizes), base.strides)}},
                                Type::contiguous(c10::kLong, base.sizes));
    return to().add(std::move(gather), journal);
  }

  void overwrite(const Node& old, int position) {
    Node node = rewriter_.translate(old);
    // Should an operand read the memory being written, its copy is what gets stored first.
    for (ValueId& operand : std::span(node.inputs).subspan(1)) operand = dense_copy(operand);
    ValueId& base = node.inputs[0];
    const bool is_ours = !is_borrowed(base) || input_of_.contains(base);
    if (!is_ours || lifetimes_.last_use(old.inputs[0]) > position) base = copy(base, to().type(base));
    auto input = input_of_.extract(base);
    const ValueId journal = input && node.kind == Kind::Scatter && effects_ahead_ > 0 ? journal_of(node) : graph::kNone;
    rewriter_.keep(std::move(node));
    if (journal != graph::kNone) journals_[rewriter_[old.result()]] = journal;
    if (input) input_of_[rewriter_[old.result()]] = input.mapped();
  }

  Node overwriting(ValueId input, ValueId value) {
    return {.kind = Kind::Update, .inputs = {input, dense_copy(value)}, .map = to().type(input).strides};
  }

  /// Nothing needs the input's old elements or can stop the run any more, so later readers find the value there.
  void write_early(const graph::Write& write) {
    const ValueId input = rewriter_[write.input];
    const ValueId value = rewriter_[write.value];
    if (to().definition(value) == nullptr || input_of_.contains(value) || input_of_.erase(input) == 0) return;
    const ValueId updated = to().add(overwriting(input, value), from_.type(write.input));
    input_of_[updated] = input;
    rewriter_.replace(write.value, updated);
  }

  std::vector<ValueId> fresh_outputs() {
    std::vector<ValueId> outputs;
    std::unordered_set<ValueId> taken;
    for (const ValueId old : from_.outputs) {
      const ValueId value = rewriter_[old];
      outputs.push_back(is_borrowed(value) || !taken.insert(value).second ? copy(value, from_.type(old)) : value);
    }
    return outputs;
  }

  void write_inputs() {
    std::unordered_map<ValueId, ValueId> latest;
    for (const auto& [value, input] : input_of_) latest[input] = value;
    // All are read before any is written: two inputs may be swapped.
    std::vector<Node> updates;
    for (const graph::Write& write : from_.writes) {
      const ValueId base = latest.at(rewriter_[write.input]);
      const ValueId value = rewriter_[write.value];
      if (value != base) updates.push_back(overwriting(base, value));
    }
    for (const Node& update : updates) to().add(update, to().type(update.inputs[0]));
  }

  const graph::Graph& from_;
  graph::Rewriter rewriter_;
  graph::Lifetimes lifetimes_;
  /// The values that now fill the memory of a written input, and that input.
  std::unordered_map<ValueId, ValueId> input_of_;
  std::unordered_map<ValueId, ValueId> journals_;
  std::ptrdiff_t effects_ahead_ = 0;
};

}  // namespace

InPlaceGraph write_in_place(const graph::Graph& graph) { return InPlaceWriter(graph).run(); }

}  // namespace fusee::schedule

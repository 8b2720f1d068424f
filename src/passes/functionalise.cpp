#include "passes/functionalise.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "passes/functional_call.h"
#include "sym/algebra.h"
#include "trace/placement.h"
#include "trace/verdict.h"

namespace fusee::passes {
namespace {

using graph::Placed;
using SourcePtr = std::shared_ptr<const graph::Source>;

int64_t itemsize(const graph::Type& type) { return static_cast<int64_t>(c10::elementSize(type.dtype)); }

/// Whether `part`, which lies within `whole`, has all of its elements.
bool covers_buffer(const Placed& part, const Placed& whole) {
  return tracing::walk_alike(part, whole) || (part.dtype == whole.dtype && part.numel() == whole.numel() &&
                                              tracing::is_dense(part) && tracing::is_dense(whole));
}

class Functionaliser {
 public:
  explicit Functionaliser(const tracing::Recording& recording)
      : recording_(&recording), contents_(recording.buffers.size()), views_(recording.aliases.size()) {
    for (const tracing::Buffer& buffer : recording.buffers) {
      wholes_.push_back(buffer.whole == buffer.first ? geometry_of(buffer.origin) : tracing::placed_of(buffer.whole));
    }
  }

  Joint run() && {
    graph_.scope = recording_->scope;
    for (const graph::Type& type : recording_->inputs) graph_.add_input(type);
    add_steps_before_pass(0);
    for (const tracing::BufferId buffer : recording_->outputs) graph_.outputs.push_back(content(buffer).value);
    for (tracing::BufferId buffer = 0; buffer < std::ssize(contents_); ++buffer) write_back(buffer);
    std::vector<Joint::Pass> passes;
    while (passes.size() < recording_->passes.size()) passes.push_back(add_pass(passes.size()));
    return {std::move(graph_), static_cast<int>(recording_->inputs.size()), std::move(passes)};
  }

 private:
  /// A buffer's current value.
  struct Content {
    graph::ValueId value = graph::kNone;
    /// That of the value. It has the elements of the buffer's `whole`, maybe in another shape.
    const Placed* geometry = nullptr;
    SourcePtr last_writer;
  };

  /// An alias's value, which holds for as long as its buffer's is `base`.
  struct CachedView {
    graph::ValueId value = graph::kNone;
    graph::ValueId base = graph::kNone;
    SourcePtr source;
  };

  tracing::BufferId buffer_of(tracing::AliasId alias) const { return recording_->aliases[alias].buffer; }
  const Placed& geometry_of(tracing::AliasId alias) const { return recording_->aliases[alias].placed; }

  graph::Node node(graph::Kind kind, std::vector<graph::ValueId> inputs) const {
    graph::Node result;
    result.kind = kind;
    result.inputs = std::move(inputs);
    result.source = source_;
    return result;
  }

  /// Inputs and literals get their value when it is first needed.
  Content& content(tracing::BufferId id) {
    const tracing::Buffer& buffer = recording_->buffers[id];
    if (contents_[id].value != graph::kNone) return contents_[id];
    if (buffer.input >= 0) return contents_[id] = {graph_.inputs()[buffer.input], &wholes_[id], nullptr};
    graph::Node literal = node(graph::Kind::Literal, {});
    literal.constant = buffer.literal;
    literal.source = std::make_shared<const graph::Source>(graph::Source{"aten::lift_fresh", source_->location});
    define(id, graph_.add(std::move(literal), geometry_of(buffer.origin)));
    return contents_[id];
  }

  /// What a widened buffer has around its first tensor is uninitialised in eager.
  void define(tracing::BufferId id, graph::ValueId first) {
    const tracing::Buffer& buffer = recording_->buffers[id];
    contents_[id] = {first, &geometry_of(buffer.origin), nullptr};
    if (buffer.whole == buffer.first) return;
    graph::Node zeros = node(graph::Kind::Constant, {});
    zeros.constant = 0;
    contents_[id] = {graph_.add(std::move(zeros), wholes_[id]), &wholes_[id], nullptr};
    write(id, geometry_of(buffer.origin), first);
  }

  sym::Expr offset_in(tracing::BufferId buffer, const Placed& part) const {
    if (part.numel() == 0) return 0;
    const sym::Expr bytes = (part.offset * itemsize(part)) - (wholes_[buffer].offset * itemsize(wholes_[buffer]));
    const std::optional<sym::Expr> offset = sym::exact_quotient(bytes, itemsize(part));
    if (!offset) {
      throw Error(
          tracing::blame(source_->location, "views a tensor as larger elements, out of step with its first one."));
    }
    return *offset;
  }

  graph::ValueId add_view(tracing::BufferId buffer, const Placed& part, SourcePtr source) {
    graph::Node view = node(graph::Kind::View, {content(buffer).value});
    view.offset = offset_in(buffer, part);
    view.source = std::move(source);
    return graph_.add(std::move(view), part);
  }
  graph::ValueId add_view(tracing::AliasId alias) { return add_view(buffer_of(alias), geometry_of(alias), source_); }

  graph::ValueId read(tracing::AliasId alias) {
    if (alias == tracing::kNoAlias) return graph::kNone;
    const Content& base = content(buffer_of(alias));
    CachedView& view = views_[alias];
    if (view.base == base.value) return view.value;
    if (*base.geometry == geometry_of(alias)) return base.value;
    view.base = base.value;
    return view.value = add_view(buffer_of(alias), geometry_of(alias), view.source ? view.source : source_);
  }

  bool is_replaced_by(tracing::BufferId buffer, const Placed& part) const {
    return covers_buffer(part, wholes_[buffer]);
  }

  /// `value` has the dtype and the sizes of `part`, and its strides too if it replaces the buffer.
  void write(tracing::BufferId buffer, const Placed& part, graph::ValueId value) {
    if (part.numel() == 0) return;
    if (is_replaced_by(buffer, part)) {
      contents_[buffer] = {value, &part, source_};
      return;
    }
    Content& base = content(buffer);
    graph::Node update = node(graph::Kind::Update, {base.value, value});
    update.map = part.strides;
    update.offset = offset_in(buffer, part);
    base.value = graph_.add(std::move(update), graph_.type(base.value));
    base.last_writer = source_;
  }

  std::optional<graph::Type> type_of_result(const FunctionalCall::Result& result) const {
    if (result.alias == tracing::kNoAlias) return std::nullopt;
    graph::Type type = geometry_of(result.alias);
    // A part is only on its way into an Update, and needs none of its gaps.
    if (result.is_write && !is_replaced_by(buffer_of(result.alias), geometry_of(result.alias))) {
      type.strides = graph::Type::dense(type.dtype, type.sizes, type.order()).strides;
    }
    return type;
  }

  std::vector<graph::ValueId> add_node(FunctionalCall& call) {
    graph::Node added = node(graph::Kind::Call, {});
    for (const tracing::AliasId operand : call.operands) added.inputs.push_back(read(operand));
    added.call = std::make_shared<const graph::Call>(std::move(call.call));
    std::vector<std::optional<graph::Type>> types;
    types.reserve(call.results.size());
    for (const FunctionalCall::Result& result : call.results) types.push_back(type_of_result(result));

    return graph_.add(std::move(added), types).results;
  }

  void add_call(const tracing::Step& step) {
    FunctionalCall call = make_functional(*recording_, step);
    source_ = call.source;
    const std::vector<graph::ValueId> values = step.repeats ? draws_.at(*step.repeats) : add_node(call);
    if (step.may_draw) draws_.emplace(next_step_, values);
    for (size_t i = 0; i < values.size(); ++i) {
      const auto [alias, is_write] = call.results[i];
      if (is_write) {
        write(buffer_of(alias), geometry_of(alias), values[i]);
      } else if (alias != tracing::kNoAlias) {
        define(buffer_of(alias), values[i]);
      }
    }
  }

  void add_steps_before_pass(size_t pass) {
    const size_t end = pass < recording_->passes.size() ? recording_->passes[pass].begin : recording_->steps.size();
    for (; next_step_ < end; ++next_step_) {
      const tracing::Step& step = recording_->steps[next_step_];
      source_ = step.source;
      if (step.computes && (step.results.empty() || !tangents_.contains(step.results.front()))) add_call(step);
      for (const tracing::AliasId alias : step.views) {
        views_[alias] = {add_view(alias), content(buffer_of(alias)).value, source_};
      }
    }
  }

  Joint::Pass add_pass(size_t index) {
    const tracing::Recording::Pass& recorded = recording_->passes[index];
    Joint::Pass pass{.begin = static_cast<int>(graph_.nodes().size())};
    for (const tracing::AliasId alias : recorded.tangents) {
      pass.tangents.push_back(alias == tracing::kNoAlias ? graph::kNone : graph_.add_input(geometry_of(alias)));
      if (alias == tracing::kNoAlias) continue;
      tangents_.insert(alias);
      define(buffer_of(alias), pass.tangents.back());
    }
    add_steps_before_pass(index + 1);
    for (const tracing::AliasId alias : recorded.gradients) pass.gradients.push_back(read(alias));
    pass.end = static_cast<int>(graph_.nodes().size());
    return pass;
  }

  void write_back(tracing::BufferId id) {
    const tracing::Buffer& buffer = recording_->buffers[id];
    const Content& last = contents_[id];
    if (buffer.input < 0 || !last.last_writer) return;
    const bool has_type = *last.geometry == wholes_[id];
    graph_.writes.push_back(
        {graph_.inputs()[buffer.input], has_type ? last.value : add_view(id, wholes_[id], last.last_writer)});
  }

  const tracing::Recording* recording_;
  graph::Graph graph_;
  /// Each buffer's `whole`, in every call.
  std::vector<Placed> wholes_;
  std::vector<Content> contents_;
  std::vector<CachedView> views_;
  size_t next_step_ = 0;
  /// The results of the steps that a later one may repeat.
  std::unordered_map<size_t, std::vector<graph::ValueId>> draws_;
  std::unordered_set<tracing::AliasId> tangents_;
  /// Of the step at hand. A function that only returns a literal has no step.
  SourcePtr source_ = std::make_shared<const graph::Source>();
};

}  // namespace

Joint functionalise(const tracing::Recording& recording) { return Functionaliser(recording).run(); }

}  // namespace fusee::passes

#include "passes/functional_call.h"

#include <algorithm>
#include <map>
#include <span>

#include "ops/functional_twin.h"
#include "trace/placement.h"
#include "trace/schema.h"
#include "trace/verdict.h"

namespace fusee::passes {
namespace {

using ops::Twin;
using tracing::AliasId;
using tracing::kNoAlias;

bool is_inexact(c10::ScalarType dtype) { return c10::isFloatingType(dtype) || c10::isComplexType(dtype); }

class StepRewriter {
 public:
  StepRewriter(const tracing::Recording& recording, const tracing::Step& step) : recording_(&recording), step_(&step) {
    std::span<const AliasId> operands = step.operands;
    std::span<const AliasId> written = step.written;
    for (const graph::Argument& argument : step.arguments) {
      const size_t writes = argument.written && !written.empty() ? argument.tensors : 0;
      before_.push_back(operands.first(argument.tensors));
      after_.push_back(written.first(writes));
      operands = operands.subspan(argument.tensors);
      written = written.subspan(writes);
    }
  }

  FunctionalCall rewrite() const {
    // A collective has run on private copies in the trace too, so its tensors may overlap.
    FunctionalCall result = step_->written.empty() || tracing::is_collective(step_->op) ? as_it_is() : without_writes();
    result.source = source_of(result.call);
    return result;
  }

 private:
  /// Where each buffer's tensors stand: the argument, and the item in its list. A list may hold thousands.
  using Places = std::multimap<tracing::BufferId, std::pair<size_t, size_t>>;

  std::span<const AliasId> tensors_of(size_t argument) const {
    return after_[argument].empty() ? before_[argument] : after_[argument];
  }

  Places places_by_buffer() const {
    Places places;
    for (size_t argument = 0; argument < before_.size(); ++argument) {
      const std::span<const AliasId> tensors = tensors_of(argument);
      for (size_t item = 0; item < tensors.size(); ++item) {
        if (tensors[item] != kNoAlias)
          places.emplace(recording_->aliases[tensors[item]].buffer, std::pair(argument, item));
      }
    }
    return places;
  }

  FunctionalCall without_writes() const {
    const Places places = places_by_buffer();
    for (size_t argument = 0; argument < after_.size(); ++argument) {
      for (size_t item = 0; item < after_[argument].size(); ++item) require_no_hazard(argument, item, places);
    }
    const Twin* twin = ops::twin_of(step_->op);
    return twin != nullptr && step_->bindings.empty() && computes_the_same(*twin) ? by_twin(*twin) : as_it_is();
  }

  const graph::Type& type(AliasId alias) const { return recording_->aliases[alias].placed; }

  [[noreturn]] void refuse(std::string_view how) const {
    throw Error(
        tracing::blame(step_->source->location,
                       c10::str("lets ", step_->source->op, " write to ", how,
                                ", so that the result depends on the order of the elements. Clone one first.")));
  }

  /// An element may be read to compute itself, and for nothing else. The tracer has guarded the example's answers.
  void require_no_hazard(size_t argument, size_t item, const Places& places) const {
    const tracing::Alias& target = recording_->aliases[after_[argument][item]];
    if (target.geometry.may_repeat()) refuse("a tensor whose elements share memory");
    for (auto [place, end] = places.equal_range(target.buffer); place != end; ++place) {
      const auto [other, i] = place->second;
      if (other == argument && i == item) continue;
      const tracing::Alias& operand = recording_->aliases[tensors_of(other)[i]];
      const bool is_in_step = after_[argument].size() == 1 || (tensors_of(other).size() > 1 && i == item);
      if (after_[other].empty() && is_in_step && tracing::walk_alike(operand.placed, target.placed)) continue;
      if (share_memory(operand.geometry, target.geometry)) refuse("memory that overlaps another of its tensors");
    }
  }

  /// The first tensor that the twin's result is written to, if there is one.
  const graph::Type* destination(const Twin& twin) const {
    for (const Twin::Return& returned : twin.returns) {
      if (returned.destination >= 0 && !after_[returned.destination].empty()) {
        return &type(after_[returned.destination].front());
      }
    }
    return nullptr;
  }

  std::vector<c10::ScalarType> operand_dtypes(const Twin& twin) const {
    std::vector<c10::ScalarType> dtypes;
    for (const int argument : twin.arguments) {
      for (const AliasId alias : argument < 0 ? std::span<const AliasId>() : before_[argument]) {
        if (alias != kNoAlias) dtypes.push_back(type(alias).dtype);
      }
    }
    return dtypes;
  }

  /// Whether the twin's results, cast to the destinations' dtypes, are what the original writes.
  bool computes_the_same(const Twin& twin) const {
    const graph::Type* out = destination(twin);
    if (out == nullptr) return false;
    const c10::FunctionSchema& schema = twin.op.schema();
    // Random numbers are dealt in an order that depends on the destination's strides.
    if (step_->op.hasTag(at::Tag::nondeterministic_seeded) && !tracing::is_row_major(*out)) return false;
    const std::vector<c10::ScalarType> dtypes = operand_dtypes(twin);
    // arange and its like fill an out tensor of any shape.
    if (dtypes.empty() && schema.argumentIndexWithName("end") && out->sizes.size() != 1) return false;
    if (std::ranges::none_of(step_->op.schema().arguments(), &c10::Argument::is_out)) return true;
    if (twin.op.hasTag(at::Tag::pointwise) || !is_inexact(out->dtype)) return true;
    if (schema.argumentIndexWithName("dtype")) {
      return c10::isComplexType(out->dtype) || std::ranges::none_of(dtypes, c10::isComplexType);
    }
    // Any other operator may compute in the dtype of `out`, as cat does.
    const auto as_precise = std::ranges::count(dtypes, c10::toRealValueType(out->dtype), c10::toRealValueType);
    return as_precise == std::max<int64_t>(std::ranges::count_if(dtypes, is_inexact), 1);
  }

  std::shared_ptr<const graph::Source> source_of(const graph::Call& call) const {
    const bool writes = call.op.schema().is_mutable() || std::ranges::any_of(call.arguments, &graph::Argument::written);
    if (!writes && call.op == step_->op) return step_->source;
    return std::make_shared<const graph::Source>(
        graph::Source{writes ? ops::functional_name(call.op) : tracing::name_of(call.op), step_->source->location});
  }

  FunctionalCall as_it_is() const {
    FunctionalCall result{{step_->op, step_->arguments, step_->answers, step_->bindings, step_->has_guessed_sizes},
                          nullptr,
                          step_->operands,
                          {}};
    for (const AliasId alias : step_->written) result.results.push_back({alias, true});
    for (const AliasId alias : step_->results) result.results.push_back({alias, false});
    return result;
  }

  /// `out` decides the dtype where none is given, and a factory's device.
  graph::Argument twin_argument(const Twin& twin, size_t index) const {
    const int original = twin.arguments[index];
    graph::Argument argument = original >= 0 ? step_->arguments[original] : graph::Argument();
    const std::string& name = twin.op.schema().arguments()[index].name();
    if (argument.form == graph::Argument::Form::Constant && argument.constant.isNone()) {
      if (name == "dtype") argument.constant = destination(twin)->dtype;
      if (name == "device") argument.constant = destination(twin)->device;
    }
    argument.written = argument.written && std::ranges::count(twin.returns, original, &Twin::Return::destination) == 0;
    return argument;
  }

  FunctionalCall by_twin(const Twin& twin) const {
    FunctionalCall result{{twin.op, {}, {}, {}, step_->has_guessed_sizes}, nullptr, {}, {}};
    const auto add_writes = [&](int argument) {
      for (const AliasId alias : after_[argument]) result.results.push_back({alias, true});
    };
    for (size_t i = 0; i < twin.arguments.size(); ++i) {
      const int original = twin.arguments[i];
      result.call.arguments.push_back(twin_argument(twin, i));
      if (original >= 0)
        result.operands.insert(result.operands.end(), before_[original].begin(), before_[original].end());
      if (result.call.arguments.back().written) add_writes(original);
    }
    for (const Twin::Return& returned : twin.returns) {
      if (returned.destination >= 0) {
        add_writes(returned.destination);
      } else {
        result.results.push_back({step_->results[returned.result], false});
      }
    }
    return result;
  }

  const tracing::Recording* recording_;
  const tracing::Step* step_;
  /// For each argument, its tensors before the call, and after it if it is written.
  std::vector<std::span<const AliasId>> before_;
  std::vector<std::span<const AliasId>> after_;
};

}  // namespace

FunctionalCall make_functional(const tracing::Recording& recording, const tracing::Step& step) {
  return StepRewriter(recording, step).rewrite();
}

}  // namespace fusee::passes

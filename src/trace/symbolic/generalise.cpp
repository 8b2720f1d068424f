#include "trace/symbolic/generalise.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "runtime/operator_call.h"
#include "sizes/infer.h"
#include "trace/limits.h"
#include "trace/placement.h"

namespace fusee::tracing {
namespace {

bool takes_parameters(const Ledger& ledger, const Step& step) {
  return std::ranges::any_of(step.arguments, [](const graph::Argument& given) { return !given.numbers.empty(); }) ||
         std::ranges::any_of(step.operands, [&](AliasId alias) { return alias != kNoAlias && ledger.varies(alias); });
}

bool may_make_parameters(const Ledger& ledger) {
  return ledger.symbols->stance != Symbols::Stance::Constant && !ledger.rehearsal;
}

/// Finds a step's tensors without a search, as a foreach operator may have thousands.
class Outcomes {
 public:
  explicit Outcomes(const StepTensors& tensors) {
    for (int position = 0; position < std::ssize(tensors.operands); ++position) {
      const at::Tensor& operand = tensors.operands[position];
      if (!operand.defined()) continue;
      positions_.emplace(operand.unsafeGetTensorImpl(), position);
      if (const c10::Storage& storage = storage_of(operand))
        positions_.emplace(storage.unsafeGetStorageImpl(), position);
    }
    for (const at::Tensor& tensor : tensors.written) written_.insert(tensor.unsafeGetTensorImpl());
  }

  std::optional<sizes::Outcome> of(const at::Tensor& tensor) const {
    if (!tensor.defined()) return std::nullopt;
    require_plain(tensor);
    auto found = positions_.find(tensor.unsafeGetTensorImpl());
    if (found == positions_.end()) found = positions_.find(storage_of(tensor).unsafeGetStorageImpl());
    return sizes::Outcome{placed_of(runtime::Geometry::of(tensor)), found == positions_.end() ? -1 : found->second,
                          written_.contains(tensor.unsafeGetTensorImpl())};
  }

 private:
  /// The first operand that is a tensor, or lies in a storage.
  std::unordered_map<const void*, int> positions_;
  std::unordered_set<const void*> written_;
};

}  // namespace

std::vector<std::optional<graph::Placed>> generalise(Ledger& ledger, const Parameters& parameters, Step& step,
                                                     const StepTensors& tensors) {
  std::vector<std::optional<graph::Placed>> real(tensors.written.size() + tensors.returned.size());
  const bool is_symbolic = takes_parameters(ledger, step);
  const bool may_bind = parameters.allows_ints() && may_make_parameters(ledger);
  if (!is_symbolic && !may_bind) return real;

  std::vector<std::optional<graph::Placed>> operands;
  operands.reserve(step.operands.size());
  for (const AliasId alias : step.operands) {
    operands.push_back(alias == kNoAlias ? std::nullopt : std::optional(ledger.placed(alias)));
  }
  const Outcomes finder(tensors);
  std::vector<std::optional<sizes::Outcome>> outcomes;
  for (const at::Tensor& tensor : tensors.written) outcomes.push_back(finder.of(tensor));
  for (const at::Tensor& tensor : tensors.returned) outcomes.push_back(finder.of(tensor));
  const sizes::Call call{step.op, step.arguments, operands, outcomes};
  if (!is_symbolic && !sizes::depends_on_data(call)) return real;

  sizes::Inference inference = sizes::infer(ledger.scope(), call);
  for (const graph::Binding& binding : inference.bindings) {
    if (!may_bind) pin(ledger.scope(), *inference.placed[binding.index]);
  }
  step.bindings = std::move(inference.bindings);
  step.has_guessed_sizes = inference.is_guess;
  return std::move(inference.placed);
}

c10::IValue generalise_answer(Ledger& ledger, const Parameters& parameters, Step& step, const c10::IValue& answer) {
  if (step.source->op != "aten::_local_scalar_dense" || !may_make_parameters(ledger)) return answer;
  // A uint64 may come to hold more than an int does.
  const bool is_int = answer.isInt() && step.operands.size() == 1 &&
                      ledger.recording.aliases[step.operands.front()].geometry.dtype != c10::kUInt64;
  if (is_int ? !parameters.allows_ints() : !answer.isDouble() || !parameters.allows_floats()) return answer;

  Symbols& symbols = *ledger.symbols;
  const sym::Number datum = symbols.scope().add_datum(runtime::number_of(answer));
  step.bindings.push_back({.parameter = *datum.word().as_parameter(), .index = 0, .dim = std::nullopt});
  c10::SymNode node = symbols.language ? symbols.language->node_for_item(datum) : symbols.node(datum);
  return is_int ? c10::IValue(c10::SymInt(std::move(node))) : c10::IValue(c10::SymFloat(std::move(node)));
}

}  // namespace fusee::tracing

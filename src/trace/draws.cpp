#include "trace/draws.h"

#include <algorithm>

#include "trace/symbolic/numbers.h"
#include "trace/verdict.h"

namespace fusee::tracing {
namespace {

bool is_accelerator(c10::Device device) { return !device.is_cpu() && !device.is_meta(); }

bool names_accelerator(const c10::IValue& value) {
  if (value.isGenerator()) return value.toGenerator().defined() && is_accelerator(value.toGenerator().device());
  if (value.isTensor()) return value.toTensor().defined() && is_accelerator(value.toTensor().device());
  return value.isDevice() && is_accelerator(value.toDevice());
}

/// A factory, or an operator that only fills its operand or takes it as a model.
bool ignores_elements(const Step& step) {
  if (!is_builtin(step.op) || step.operands.size() > 1) return false;
  return step.operands.size() == step.written.size() || step.op.operator_name().name.ends_with("_like") ||
         step.source->op == "aten::bernoulli.p";
}

bool are_same_argument(const sym::Scope& scope, graph::Argument a, graph::Argument b) {
  resolve_numbers(scope, a);
  resolve_numbers(scope, b);
  return a.form == b.form && a.numbers == b.numbers && !a.constant.isTensor() && a.constant == b.constant;
}

}  // namespace

std::optional<at::Generator> generator_of(const c10::OperatorHandle& op, Arguments arguments) {
  const auto* given = std::ranges::find_if(arguments, &c10::IValue::isGenerator);
  const bool draws = given != arguments.end() || is_random(op, arguments);
  if (draws && std::ranges::any_of(arguments, names_accelerator)) {
    throw Untraceable("draws random numbers on another device than the CPU, which fusee cannot compile.");
  }
  if (given != arguments.end()) return given->toGenerator();
  return draws || !is_builtin(op) ? std::optional(at::Generator()) : std::nullopt;
}

std::vector<AliasId> made_by(const Step& step) {
  std::vector<AliasId> made = step.written;
  std::ranges::copy_if(step.results, std::back_inserter(made), [](AliasId alias) { return alias != kNoAlias; });
  return made;
}

bool draws_alike(const Ledger& ledger, const Step& a, const Step& b) {
  const auto same_argument = [&](const auto& x, const auto& y) { return are_same_argument(ledger.scope(), x, y); };
  const auto type_of = [&](AliasId alias) -> graph::Type { return ledger.placed(alias); };
  return a.op == b.op && ignores_elements(a) && std::ranges::equal(a.arguments, b.arguments, same_argument) &&
         std::ranges::equal(made_by(a), made_by(b), {}, type_of, type_of);
}

}  // namespace fusee::tracing

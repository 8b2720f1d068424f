#include "trace/draws.h"

#include <algorithm>

#include "trace/numbers.h"
#include "trace/schema.h"

namespace fusee::tracing {
namespace {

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

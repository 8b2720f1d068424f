#include "sym/comparison.h"

#include <algorithm>

namespace fusee::sym {
namespace {

/// The most common cases, and those whose difference may not fit: a slice often ends at the largest int.
std::optional<bool> evident_comparison(Function relation, const Expr& a, const Expr& b) {
  if (a == b) return relation == Function::Eq || relation == Function::Le;
  if (a.bounds().hi < b.bounds().lo) return relation != Function::Eq;
  if (b.bounds().hi < a.bounds().lo) return relation == Function::Ne;
  return std::nullopt;
}

/// Ne is claimed as Eq.
std::optional<Claim> claim_of(const Facts& facts, Function relation, const Expr& a, const Expr& b) {
  return facts.claim(a, b, relation == Function::Lt ? up_to(-1) : relation == Function::Le ? up_to(0) : Bounds{0, 0});
}

}  // namespace

bool compares_integers(const Definition& definition) {
  return definition.function >= Function::Eq && definition.function <= Function::Le &&
         std::ranges::none_of(definition.operands, &Number::is_float);
}

std::optional<bool> known_comparison(const Facts& facts, Function relation, const Expr& a, const Expr& b) {
  if (const std::optional<bool> truth = evident_comparison(relation, a, b)) return truth;
  if (const std::optional<Claim> claim = claim_of(facts, relation, a, b)) {
    const std::optional<bool> truth = facts.known(*claim);
    return truth ? std::optional(*truth != (relation == Function::Ne)) : std::nullopt;
  }
  const std::optional<Number> asked = facts.parameters().find({relation, {a, b}});
  return asked && asked->is_constant() ? std::optional(asked->word() != 0) : std::nullopt;
}

bool decide_comparison(Facts& facts, Function relation, const Expr& a, const Expr& b) {
  if (const std::optional<bool> truth = evident_comparison(relation, a, b)) return *truth;
  if (const std::optional<Claim> claim = claim_of(facts, relation, a, b)) {
    return facts.decide(*claim) != (relation == Function::Ne);
  }
  const Expr answer = facts.parameters().derive({relation, {a, b}}).word();
  if (const std::optional<int> parameter = answer.as_parameter()) facts.pin(*parameter);
  return facts.parameters().example(answer) != 0;
}

}  // namespace fusee::sym

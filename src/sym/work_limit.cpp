#include "sym/work_limit.h"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <utility>

namespace fusee::sym {
namespace {

thread_local WorkLimit* innermost_limit = nullptr;  // NOLINT(*-avoid-non-const-global-variables)

int64_t atoms_in(std::span<const Term> terms) {
  int64_t atoms = std::ssize(terms);
  for (const Term& term : terms) {
    atoms += atoms_in(term.atom->lhs.terms()) + atoms_in(term.atom->rhs.terms()) + atoms_in(term.atom->extent.terms());
  }
  return atoms;
}

}  // namespace

WorkLimit::WorkLimit(size_t text_bytes)
    : outer_(std::exchange(innermost_limit, this)),
      steps_left_(kFreeSteps + (kStepsPerByte * static_cast<int64_t>(text_bytes))) {}

WorkLimit::~WorkLimit() { innermost_limit = outer_; }

void WorkLimit::count(std::span<const Term> terms) {
  if (innermost_limit == nullptr) return;
  // Each remainder is tried against every other term.
  const auto remainders = std::ranges::count(terms, Atom::Kind::Mod, [](const Term& term) { return term.atom->kind; });
  innermost_limit->spend(1 + atoms_in(terms) + (remainders * std::ssize(terms)));
}

void WorkLimit::count(const Expr& lhs, const Expr& rhs) {
  if (innermost_limit == nullptr) return;
  const int64_t atoms = 1 + atoms_in(lhs.terms()) + atoms_in(rhs.terms());
  if (atoms > kMostAtoms) {
    throw std::length_error("an expression has more than the limit of " + std::to_string(kMostAtoms) + " parts");
  }
  innermost_limit->spend(atoms);
}

void WorkLimit::spend(int64_t steps) {
  steps_left_ -= steps;
  if (steps_left_ < 0) throw std::length_error("the expressions take more than the limit of work to multiply out");
}

}  // namespace fusee::sym

// Eq, Ne, Lt and Le between resolved integers. For the files of this folder only.
#pragma once

#include <optional>

#include "sym/facts.h"

namespace fusee::sym {

/// Whether it is such a comparison.
bool compares_integers(const Definition& definition);

std::optional<bool> known_comparison(const Facts& facts, Function relation, const Expr& a, const Expr& b);
bool decide_comparison(Facts& facts, Function relation, const Expr& a, const Expr& b);

}  // namespace fusee::sym

// The one place where terms are put in canonical form. For the files of this folder only.
#pragma once

#include <cstdint>
#include <vector>

#include "sym/expr.h"

namespace fusee::sym {

/// Collects terms in any order.
class Sum {
 public:
  /// `expr + amount`, sharing the terms of `expr`.
  static Expr shift(Expr expr, int64_t amount);

  Sum& add(const Expr& expr, int64_t factor = 1);
  Sum& add(Term term);

  /// Orders the terms, merges like ones, and joins the quotients and remainders that make a whole. Empties the sum.
  Expr finish();

 private:
  void merge_like_terms();
  bool join_one_pair();
  bool join_variable_digits();

  int64_t offset_ = 0;
  std::vector<Term> terms_;
};

}  // namespace fusee::sym

// The attention primitive, for the formulas and for the pass that finds it written out.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

/// The score of a query and a key is `where(keep, product * scale + bias, fill)`. All four broadcast to the scores.
struct Scoring {
  /// The product as it is, in the dtype of `like`.
  explicit Scoring(Value like);

  Value scale;
  Value bias;
  Value keep;
  Value fill;
  /// Query i sees no key past key i, and does not read their values.
  bool is_causal = false;
  /// A row whose scores are all -inf gets weights of zero, and not NaN.
  bool is_safe = false;
};

/// `softmax(scores) @ v`, in float32 or float64. q, k and v have the same leading sizes, and a row for each query or
/// key. It declines if one is empty or has very long rows. Each length of a row needs a program of its own.
Value attention(Value q, Value k, Value v, const Scoring& scoring);
/// The log-sum-exp of each row of the scores, in a last dimension of size one. Zero where they are all -inf.
Value attention_log_sum(Value q, Value k, const Scoring& scoring);

}  // namespace fusee::ops

// The attention primitive, for the formulas and for the pass that finds it written out.
#pragma once

#include "ops/site.h"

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
  /// For a jagged batch, where the sequences of the queries and of the keys begin: see graph/attention.h.
  Values offsets;
};

/// `softmax(scores) @ v`, in float32 or float64. q, k and v have the same leading sizes, and a row for each query or
/// key. It declines if one is empty or has very long rows. Each length of a row needs a program of its own.
Value attention(Value q, Value k, Value v, const Scoring& scoring);
/// Also the log-sum-exp of each query's scores, or zero where they are all -inf. They lie as the site's results do.
Values attention_and_log_sum(const Site& site, Value q, Value k, Value v, const Scoring& scoring);

/// What a backward pass starts from.
struct AttentionSeed {
  /// All three have the dtype that is computed in.
  AttentionSeed(Value of_result, Value result, Value saved_log_sum);

  Value gradient;
  Value log_sum;
  /// The sum of each row of `gradient * result`.
  Value delta;
};

/// Those of q, k and v, which lie as the site's results do. Here k and v may have fewer heads than q.
Values attention_gradients(const Site& site, Value q, Value k, Value v, const Scoring& scoring,
                           const AttentionSeed& seed);

}  // namespace fusee::ops

// What an Attention node means.
//
// Its first inputs are (q, k, v, scale, bias, keep, fill), in float32 or float64. q, k and v have the same leading
// sizes, and a row for each query or key. The rest broadcast to the *scores*, `where(keep, q @ k.mT * scale + bias,
// fill)`. A query sees the keys up to `map[0]`, which is over the axes of q: at least one, and no fewer than the query
// before it. A node gives one *part*, and the parts of the same inputs are computed together:
//
// - The result, `softmax(scores) @ v`. If all the scores of a query are -inf, its weights are `constant`.
// - With `op` Log, the log-sum-exp of each query's scores, or zero if they are all -inf. It has no last dimension.
// - With `dims`, the gradient of input `dims[0]`, which is q, k or v. Three more inputs follow: the result's gradient,
//   the log-sum-exp, and the *delta*, which is each row's sum of the result times its gradient. The last two broadcast
//   to the scores. Here the last leading size of k and v may divide that of q, and neighbours then share theirs.
//
// A *jagged* node has two more inputs at the end: int64 vectors of one length that rise from zero to the number of
// queries, and of keys. They cut both into sequences. A query sees just the keys of its own, which must have some.
#pragma once

#include "graph/graph.h"

namespace fusee::graph {

enum AttentionInput : uint8_t { kQueries, kKeys, kValues, kScale, kBias, kKeep, kFill, kGradient, kLogSum, kDelta };

inline bool is_gradient(const Node& attention) { return !attention.dims.empty(); }

/// Those of the queries and of the keys, or none.
inline std::span<const ValueId> offsets_of(const Node& attention) {
  return std::span(attention.inputs).subspan((is_gradient(attention) ? kDelta : kFill) + 1);
}

}  // namespace fusee::graph

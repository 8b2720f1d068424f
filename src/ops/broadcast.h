// Sizes that eager found to be equal, or to be one, may differ in form: half of an even `n` is both `n // 2` and
// `(n + 1) // 2`. The graph compares sizes by their form, so these functions ask the scope, and decline if it denies.
#pragma once

#include "ops/value.h"

namespace fusee::ops {

/// The sizes that `a` and `b` broadcast to.
Exprs broadcast(graph::Graph& graph, const Exprs& a, const Exprs& b);
/// x with each of its sizes either one, or spelt as in `sizes`, to which it broadcasts.
Value conform(Value x, const Exprs& sizes);
/// x with its sizes spelt as `sizes`, which they equal.
Value respell(Value x, const Exprs& sizes);

}  // namespace fusee::ops

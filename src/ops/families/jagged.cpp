// Operators on jagged batches: sequences packed one after another, and the offsets at which they begin.
#include <cmath>

#include "ops/attention.h"
#include "ops/layers.h"
#include "ops/limits.h"
#include "ops/movement.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

struct Offsets {
  /// Requires that the sequences lie in order within `total` positions.
  Offsets(Value given, const Expr& total)
      : all(given.to(c10::kLong)),
        count(sequence_count(given)),
        starts(narrow(all, 0, 0, count)),
        ends(narrow(all, 0, 1, count)),
        lengths(ends - starts) {
    require((starts >= 0) & (lengths >= 0) & (ends <= total));
  }

  /// Requires that they leave no position out.
  void require_all_of(const Expr& total) const {
    require((narrow(all, 0, 0, 1) == 0) & (narrow(all, 0, count, 1) == total));
  }

  static Expr sequence_count(Value offsets) {
    decline_unless(c10::isIntegralType(offsets.dtype(), /*includeBool=*/false) &&
                   Scalar(offsets.graph(), offsets.numel()) > 1);
    return offsets.numel() - 1;
  }

  Value all;
  Expr count;
  Value starts;
  Value ends;
  Value lengths;
};

/// For integers, eager takes an infinity for the end of their range.
Value padding_for(Value x, double padding) {
  if (x.is_float()) return padding;
  if (std::isinf(padding)) return padding > 0 ? highest(x.dtype()) : lowest(x.dtype());
  decline_unless(!std::isnan(padding));
  return fitting(padding, x.dtype());
}

Value to_padded(const Site& site, Value values, const Values& given, const Exprs& /*widths*/, double padding) {
  const Exprs& sizes = site.result().sizes;
  const int rank = values.rank() + 1;
  const Offsets offsets(given.front(), values.size(0));
  const Value position = iota(site.graph(), sizes, axes(sizes)[1]);
  Exprs map = axes(sizes);
  map.erase(map.begin());
  Selection selection(sizes, map);
  selection.at.front() = along(offsets.starts, 0, rank) + position;
  return where(position < along(offsets.lengths, 0, rank), gather(values, selection), padding_for(values, padding));
}

Value from_padded(const Site& site, Value padded, const Values& given, const std::optional<Expr>& total) {
  decline_unless(total.has_value() && *total != 0);
  const Offsets offsets(given.front(), *total);
  offsets.require_all_of(*total);
  require(offsets.lengths <= padded.size(1));
  const Value position = iota(site.graph(), {*total}, Expr::index(0, *total));
  Selection of_position({*total}, {0});
  const Value sequence = search_sorted(offsets.ends, expand(position, {*total}), /*from_the_right=*/true);
  of_position.at.front() = sequence;

  const Exprs& sizes = site.result().sizes;
  Exprs map = axes(sizes);
  map.insert(map.begin(), 0);
  Selection selection(sizes, map);
  selection.at[0] = along(sequence, 0, padded.rank() - 1);
  selection.at[1] = along(position - gather(offsets.starts, of_position), 0, padded.rank() - 1);
  return gather(padded, selection);
}

Scoring jagged_scoring(Value q, Value k, Value query_offsets, Value key_offsets, double scale) {
  const Offsets queries(query_offsets, q.size(1));
  const Offsets keys(key_offsets, k.size(1));
  queries.require_all_of(q.size(1));
  keys.require_all_of(k.size(1));
  if (query_offsets.id() != key_offsets.id()) require((keys.lengths > 0) | (queries.lengths == 0));
  Scoring scoring(q);
  scoring.scale = q.constant(scale);
  scoring.is_safe = true;
  scoring.offsets = {queries.all, keys.all};
  return scoring;
}

Values jagged_attention(const Site& site, Value query, Value k, Value v, Value query_offsets, Value key_offsets,
                        double scale) {
  const Value q = query.widened();
  return attention_and_log_sum(site, q, k.widened(), v.widened(),
                               jagged_scoring(q, k, query_offsets, key_offsets, scale));
}

Values jagged_attention_backward(const Site& site, Value query, Value k, Value v, Value query_offsets,
                                 Value key_offsets, double scale, Value gradient, Value result, Value log_sum) {
  const Value q = query.widened();
  return attention_gradients(site, q, k.widened(), v.widened(), jagged_scoring(q, k, query_offsets, key_offsets, scale),
                             {gradient.widened(), result.widened(), log_sum});
}

}  // namespace

void add_jagged(Table& table) {
  table.add("_jagged_to_padded_dense_forward", to_padded);
  table.add("_padded_dense_to_jagged_forward", from_padded);
  table.add("fusee::jagged_attention", jagged_attention);
  table.add("fusee::jagged_attention_backward", jagged_attention_backward);
}

}  // namespace fusee::ops

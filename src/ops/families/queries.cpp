// Operators that tell the caller about data. The trace went on with their answer, which becomes a guard.
#include <bit>

#include "ops/functions.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

void guard_item(const Site& site, Value x) {
  if (!x.is_float()) return guard(x == site.answer());
  // By bits: a NaN must match itself, and -0.0 must not match 0.0.
  guard(bitcast(x.to(c10::kDouble), c10::kLong) == std::bit_cast<int64_t>(site.answer().toDouble()));
}

/// The answer was whether all of `truths` hold.
void guard_all(const Site& site, Value truths) {
  guard(site.answer().toBool() ? truths : ~reduce(Op::Min, truths, dims_of(truths)));
}

void guard_equal(const Site& site, Value self, Value other) {
  if (self.sizes() != other.sizes()) return;
  const auto [a, b] = promoted(self, other);
  guard_all(site, a == b);
}

void guard_close(const Site& site, Value a, Value b, double relative, double absolute, bool nans_are_equal) {
  decline_unless(a.is_float() && !a.is_half());
  const Value error = abs(a - b);
  const Value close = (a == b) | ((error < kInfinity) & (error <= absolute + abs(relative * b)));
  guard_all(site, nans_are_equal ? close | (is_nan(a) & is_nan(b)) : close);
}

}  // namespace

void add_queries(Table& table) {
  table.add("_local_scalar_dense", guard_item);
  table.add("equal", guard_equal);
  table.add("allclose", guard_close);
  table.add("_assert_async _assert_async.msg", [](Value x) { require(x.to(c10::kBool)); });
}

}  // namespace fusee::ops

// Operators that tell the caller about data. The answer becomes a datum, or a guard if the trace went on with it.
#include <algorithm>

#include "ops/functions.h"
#include "ops/reduce.h"
#include "ops/table.h"

namespace fusee::ops {
namespace {

void item(const Site& site, Value x) {
  if (const std::optional<int> datum = site.answer_datum()) return read_datum(x, *datum);
  if (!x.is_float()) return guard(x == site.answer());
  // By bits: a NaN must match itself, and -0.0 must not match 0.0.
  guard(bitcast(x.to(c10::kDouble), c10::kLong) == site.answer().number().word());
}

/// The answer was whether all of `truths` hold.
void guard_all(const Site& site, Value truths) {
  guard(site.answer() != 0 ? truths : ~reduce(Op::Min, truths, dims_of(truths)));
}

void guard_equal(const Site& site, Value self, Value other) {
  const auto are_equal = [&](const Expr& a, const Expr& b) { return Scalar(site.graph(), a) == b; };
  if (!std::ranges::equal(self.sizes(), other.sizes(), are_equal)) return decline_unless(site.answer() == 0);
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
  table.add("_local_scalar_dense", item);
  table.add("equal", guard_equal);
  table.add("allclose", guard_close);
  table.add("_assert_async _assert_async.msg", [](Value x) { require(x.to(c10::kBool)); });
}

}  // namespace fusee::ops

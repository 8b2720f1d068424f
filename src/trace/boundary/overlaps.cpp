#include "trace/boundary/overlaps.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "trace/placement.h"

namespace fusee::tracing {
namespace {

using graph::Placed;
using sym::Expr;

/// Guards `a <= b` if the examples have it, and nothing otherwise.
bool keep_at_most(sym::Scope& scope, const Expr& a, const Expr& b) {
  return scope.example(a) <= scope.example(b) && scope.at_most(a, b);
}

Expr end_of(const Placed& placed) { return placed.offset + placed.span(); }

/// Those not of size one, from the fastest to the slowest.
std::vector<int> long_dims(const sym::Scope& scope, const Placed& placed) {
  std::vector<int> dims;
  for (int dim = placed.rank(); dim-- > 0;) {
    if (placed.sizes[dim] != 1) dims.push_back(dim);
  }
  std::ranges::stable_sort(dims, {}, [&](int dim) { return scope.example(placed.strides[dim]); });
  return dims;
}

/// False if no guard was found by which its elements stay distinct.
bool keep_distinct(sym::Scope& scope, const Placed& placed) {
  if (is_dense(placed)) return true;
  Expr span = 1;
  for (const int dim : long_dims(scope, placed)) {
    if (!keep_at_most(scope, span, placed.strides[dim])) return false;
    span = span + ((placed.sizes[dim] - 1) * placed.strides[dim]);
  }
  return true;
}

/// Likewise for two tensors. Either one ends before the other begins, or so it is in each row, as for two sets of
/// columns.
bool keep_apart(sym::Scope& scope, Placed a, Placed b) {
  if (a.dtype != b.dtype) return false;
  if (keep_at_most(scope, end_of(a), b.offset) || keep_at_most(scope, end_of(b), a.offset)) return true;
  const std::vector<int> dims_a = long_dims(scope, a);
  const std::vector<int> dims_b = long_dims(scope, b);
  if (dims_a.empty() || dims_b.empty()) return false;
  const Expr pitch = a.strides[dims_a.back()];
  if (pitch != b.strides[dims_b.back()]) return false;
  a.sizes[dims_a.back()] = b.sizes[dims_b.back()] = 1;
  return keep_at_most(scope, end_of(a), b.offset + pitch) && keep_at_most(scope, end_of(b), a.offset + pitch) &&
         keep_apart(scope, std::move(a), std::move(b));
}

class WriteGuard {
 public:
  explicit WriteGuard(Ledger& ledger) : ledger_(&ledger) {}

  void guard(AliasId written) const {
    if (ledger_->varies(written) && !keep_distinct(ledger_->scope(), ledger_->placed(written))) ledger_->pin(written);
  }

  void guard(const Step& step) const {
    if (step.written.empty()) return;
    std::map<BufferId, std::vector<AliasId>> sharers;
    const auto file = [&](AliasId alias) {
      if (alias != kNoAlias) sharers[ledger_->buffer_of(alias)].push_back(alias);
    };
    std::ranges::for_each(step.operands, file);
    std::ranges::for_each(step.written, file);
    for (const AliasId written : step.written) {
      guard(written);
      for (const AliasId other : sharers[ledger_->buffer_of(written)]) guard(step, written, other);
    }
  }

 private:
  void guard(const Step& step, AliasId written, AliasId other) const {
    if (!ledger_->varies(written) && !ledger_->varies(other)) return;
    const Placed a = ledger_->placed(written);
    const Placed b = ledger_->placed(other);
    // Among several writes, being one tensor is a hazard, which an empty example hides.
    const bool hides_hazard = step.written.size() > 1 && ledger_->scope().example(a.numel()) == 0;
    if (walk_alike(a, b) ? !hides_hazard : keep_apart(ledger_->scope(), a, b)) return;
    ledger_->pin(written);
    ledger_->pin(other);
  }

  Ledger* ledger_;
};

}  // namespace

void keep_within(sym::Scope& scope, const Placed& part, const Placed& whole) {
  if (part.dtype == whole.dtype && is_dense(whole) && keep_at_most(scope, whole.offset, part.offset) &&
      keep_at_most(scope, end_of(part), whole.offset + whole.numel())) {
    return;
  }
  pin(scope, part);
  pin(scope, whole);
}

void guard_writes(Ledger& ledger) {
  const WriteGuard writes(ledger);
  for (size_t buffer = 0; buffer < ledger.usages.size(); ++buffer) {
    if (ledger.usages[buffer].written) writes.guard(ledger.recording.buffers[buffer].origin);
  }
  for (const Step& step : ledger.recording.steps) writes.guard(step);
}

}  // namespace fusee::tracing

#include "sizes/reshape.h"

#include <c10/util/FunctionRef.h>

#include <span>

#include "sym/algebra.h"

namespace fusee::sizes {
namespace {

/// Neighbouring dimensions whose elements are evenly spaced. A view may divide a run in any way, but not join two.
struct Run {
  Expr size = 1;
  Expr stride = 1;
};

/// From the last dimension to the first.
std::vector<Run> runs_of(const Tensor& x) {
  std::vector<Run> runs;
  for (int dim = x.rank() - 1; dim >= 0; --dim) {
    if (x.sizes[dim] == 1) continue;
    if (!runs.empty() && x.strides[dim] == runs.back().size * runs.back().stride) {
      runs.back().size = runs.back().size * x.sizes[dim];
    } else {
      runs.push_back({x.sizes[dim], x.strides[dim]});
    }
  }
  return runs;
}

/// Deals the new dimensions out to the runs, from the last to the first.
class Dealer {
 public:
  Dealer(const Site& site, const Exprs& sizes) : site_(&site), left_(sizes), strides_(sizes.size()) {}

  /// Ends `run` where a new dimension ends, or else makes one run of it and `next`. Gives the run to go on with.
  Run advance(const Run& run, const Run& next) {
    if (deal_until(run, [&](const Expr& count) { return count == run.size; })) return next;
    const int64_t size = site_->example(run.size);
    const bool is_next_one = site_->example(next.size) == 1;
    if (size == 1) {
      site_->require_equal(run.size, 1);
      return next;
    }
    if (!is_next_one && holds(next.stride, run.size * run.stride)) return {run.size * next.size, run.stride};
    if (deal_until(run, [&](const Expr& count) { return holds(count, run.size); })) return next;
    site_->require_equal(next.size, 1);
    return run;
  }

  Exprs finish(const Run& last) && {
    deal(last, left_.size());
    return std::move(strides_);
  }

 private:
  /// Guards an equation only if it is true at the examples.
  bool holds(const Expr& a, const Expr& b) const {
    return site_->example(a) == site_->example(b) && site_->scope().equal(a, b);
  }

  /// Gives `run` the fewest dimensions whose number of elements `fills` it, and as eager does, the ones before those.
  bool deal_until(const Run& run, c10::function_ref<bool(const Expr&)> fills) {
    for (size_t count = 1; count <= left_.size(); ++count) {
      if (!fills(sym::product(left_.last(count)))) continue;
      while (count < left_.size() && left_.last(count + 1).front() == 1) ++count;
      deal(run, count);
      return true;
    }
    return false;
  }

  void deal(const Run& run, size_t count) {
    for (Expr stride = run.stride; count > 0; --count) {
      strides_[left_.size() - 1] = stride;
      stride = stride * left_.back();
      left_ = left_.first(left_.size() - 1);
    }
  }

  const Site* site_;
  std::span<const Expr> left_;
  Exprs strides_;
};

/// In `mask.view(batch, -1)` the batch is often another tensor's. An equation per dimension lets the scope replace one
/// size by the other, where one between products would leave a quotient in every size that follows.
void equate_leading(const Site& site, const Exprs& old_sizes, const Exprs& sizes) {
  for (size_t dim = 0; dim < std::min(old_sizes.size(), sizes.size()); ++dim) {
    if (site.example(old_sizes[dim]) != site.example(sizes[dim])) return;
    if (!old_sizes[dim].is_constant() && !sizes[dim].is_constant()) site.require_equal(old_sizes[dim], sizes[dim]);
  }
}

}  // namespace

Exprs sizes_holding(const Site& site, const Tensor& x, Exprs requested) {
  if (!sym::exact_quotient(x.numel(), sym::product(requested))) {
    equate_leading(site, x.sizes, requested);
    equate_leading(site, {x.sizes.rbegin(), x.sizes.rend()}, {requested.rbegin(), requested.rend()});
  }
  const Expr numel = x.numel();
  const auto open = std::ranges::find(requested, -1, [&](const Expr& size) { return site.example(size); });
  if (open == requested.end()) {
    requested = site.require_sizes(std::move(requested));
    site.require_equal(sym::product(requested), numel);
    return requested;
  }
  site.require_equal(std::exchange(*open, 1), -1);
  *open = site.require_multiple(numel, sym::product(site.require_sizes(requested)));
  return requested;
}

Exprs view_strides(const Site& site, const Tensor& x, const Exprs& sizes) {
  const std::vector<Run> runs = runs_of(x);
  if (runs.empty() || x.numel() == 0) return graph::Type::contiguous(x.dtype, sizes).strides;
  Dealer dealer(site, sizes);
  Run run = runs.front();
  for (const Run& next : std::span(runs).subspan(1)) run = dealer.advance(run, next);
  return std::move(dealer).finish(run);
}

}  // namespace fusee::sizes
